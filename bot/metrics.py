"""What one process counts for Prometheus. No label names a repository or a person."""

from __future__ import annotations

from prometheus_client import Counter, Histogram

WEBHOOKS = Counter("locksight_webhooks", "Answers to webhooks.", ["status"])
WEBHOOK_SECONDS = Histogram("locksight_webhook_seconds", "Time taken to answer a webhook.")
JOBS = Counter("locksight_job_attempts", "Attempts at jobs.", ["kind", "outcome"])
JOB_SECONDS = Histogram(
    "locksight_job_seconds",
    "Time taken by one attempt at a job.",
    ["kind"],
    buckets=(0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600),
)
