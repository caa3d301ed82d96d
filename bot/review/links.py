"""Finds the tracker's issues that bear on each finding."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from bot.config import Jira
from bot.jira.tracker import Tracker
from bot.review.result import IssueLink
from rules.report import Finding

MAX_LINKS = 5


def link_issues(
    findings: Iterable[Finding], tracker: Tracker | None, *, title: str, jira: Jira
) -> dict[str, tuple[IssueLink, ...]]:
    """By fingerprint, best first."""
    if tracker is None:
        return {}
    tracker = replace(tracker, projects=jira.projects or tracker.projects)
    keys = tracker.keys_in(title)[:MAX_LINKS]
    links = tuple(IssueLink(key, tracker.browse_url(key), "in the title") for key in keys)
    return {finding.fingerprint: links for finding in findings}
