"""What the App does around a review: check runs, dismissals, merge queues. Start at `rounds`."""
