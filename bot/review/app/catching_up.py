"""Records what reached GitHub although its reply, or its worker, was lost."""

from __future__ import annotations

from bot.review.app.ledger import Ledger
from bot.review.auditing import Audit
from bot.review.comments.reconcile import Discussion
from bot.review.result import Result

_FACTS = ("fingerprint", "rule", "severity", "path", "line", "function", "lock")


def record_missed(
    ledger: Ledger, audit: Audit, pull: int, head: str, result: Result, discussion: Discussion
) -> None:
    """For the review that follows an interrupted one."""
    actions = (f"finding.{turn}" for turn in ("posted", "fixed", "reopened", "renamed"))
    turns = ledger.entries(pull, *actions)
    last_turn = {entry["details"]["fingerprint"]: entry["action"] for entry in turns}
    for finding in result.faults:
        url = discussion.urls.get(finding.fingerprint)
        if url and finding.fingerprint not in last_turn:
            facts = {name: getattr(finding, name) for name in _FACTS}
            audit.record("finding.posted", **facts, head=head, url=url, late=True)
    for thread in discussion.fixed:
        if last_turn.get(thread.marker.fingerprint) != "finding.fixed":
            names = ("fingerprint", "rule", "path", "line")
            facts = {name: getattr(thread.marker, name) for name in names}
            audit.record("finding.fixed", **facts, head=head, url=thread.post.html_url, late=True)
