"""The HTTP side: one blueprint a module, and one handler an event type under `events`."""
