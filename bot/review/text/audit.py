"""An audit entry as one line, and a webhook event as a heading."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bot.review.text.escape import shortened
from bot.store.audit_wording import wording

_LONGEST = 400
_EVENTS = {
    "pull_request.opened": "Opened",
    "pull_request.reopened": "Reopened",
    "pull_request.synchronize": "Pushed",
    "pull_request.ready_for_review": "Marked ready for review",
    "pull_request.edited": "Edited",
    "pull_request.closed": "Closed",
    "issue_comment.created": "Command",
    "pull_request_review_comment.created": "Command in a thread",
    "check_run.rerequested": "Re-run",
    "check_suite.rerequested": "Re-run",
    "merge_group.checks_requested": "Added to the merge queue",
}


def sentence(action: str, details: Mapping[str, Any]) -> str:
    return shortened(wording(action, details), _LONGEST)


def heading(action: str, details: Mapping[str, Any]) -> str:
    """For all that followed from the event whose first entry this is."""
    event = str(details.get("event") or action)
    return _EVENTS.get(event) or event.replace(".", " ").replace("_", " ").capitalize()
