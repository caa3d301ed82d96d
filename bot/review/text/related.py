"""A finding's related issues as Markdown."""

from __future__ import annotations

from collections.abc import Sequence

from bot.review.result import IssueLink
from bot.review.text.escape import link, plain, prose, shortened

_MAX_TITLE = 90
_MAX_NOTE = 160


def render_related(issues: Sequence[IssueLink]) -> str:
    entries = [_entry(issue) for issue in issues]
    if len(entries) > 1 and any(issue.title for issue in issues):
        return "Related:\n" + "\n".join(f"- {entry}" for entry in entries)
    return f"Related: {' · '.join(entries)}" if entries else ""


def _entry(issue: IssueLink) -> str:
    status = plain(shortened(issue.status, _MAX_TITLE))
    note = "; ".join(filter(None, (status, prose(shortened(issue.reason, _MAX_NOTE)))))
    title = plain(shortened(issue.title, _MAX_TITLE))
    return " ".join(filter(None, (link(plain(issue.key), issue.url), title, f"({note})")))
