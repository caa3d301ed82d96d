"""Records what reached GitHub although its reply, or its worker, was lost."""

from __future__ import annotations

from bot.review.app.ledger import Ledger
from bot.review.auditing import Audit
from bot.review.comments.reconcile import Discussion
from bot.review.result import Result
from bot.store.audit_lives import POSTED

_FACTS = ("fingerprint", "aliases", "rule", "severity", "path", "line", "function", "lock")


def record_missed(
    ledger: Ledger, audit: Audit, pull: int, head: str, result: Result, discussion: Discussion
) -> None:
    """For the review that follows an interrupted one."""
    posted = {
        life.fingerprint
        for life in ledger.lives(pull)
        if any(entry["action"] == POSTED for entry in life.entries)
    }
    for finding in result.faults:
        url = discussion.urls.get(finding.fingerprint)
        if url and finding.fingerprint not in posted:
            facts = {name: getattr(finding, name) for name in _FACTS}
            audit.record(POSTED, **facts, head=head, url=url, late=True)
