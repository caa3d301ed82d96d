"""Finds the issues that bear on each finding. See docs/jira.md."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from bot.config import Jira
from bot.deadline import Deadline
from bot.jira.tracker import Tracker
from bot.review.links.change import Checkout, Description, Forge, Subject
from bot.review.links.origins import Origins
from bot.review.result import IssueLink, Result
from rules.report import Finding, Report

__all__ = ["Checkout", "Description", "Forge", "Subject", "link"]

_HISTORY_ALONE_SECONDS = 2


def link(
    report: Report,
    subject: Subject,
    tracker: Tracker | None,
    cache_dir: Path,
    *,
    refresh: bool = False,
) -> Result:
    """The report with its links, and with the findings about ignore markers' tickets."""
    if not (report.findings or report.suppressions):
        return Result(report)
    tracker = tracker and tracker.limited_to(subject.config.jira.projects)
    if tracker and tracker.projects:
        # Only a run with a tracker pays for loading an HTTP client.
        from bot.review.links.jira_links import link_to_jira

        return link_to_jira(report, subject, tracker, cache_dir, refresh=refresh)
    if subject.checkout and subject.forge:
        return Result(report, _github_links(report, subject.checkout, subject.forge))
    return Result(report)


def _github_links(
    report: Report, checkout: Checkout, forge: Forge
) -> dict[str, tuple[IssueLink, ...]]:
    origins, describe = Origins(checkout, Deadline(_HISTORY_ALONE_SECONDS)), cache(forge.describe)
    found = {finding: origins.github_links(finding, forge) for finding in report.findings}
    return {finding.fingerprint: tuple(map(describe, links)) for finding, links in found.items()}


def link_issues(
    findings: Iterable[Finding], tracker: Tracker | None, *, title: str, jira: Jira
) -> dict[str, tuple[IssueLink, ...]]:
    """The title's keys alone, bare."""
    if tracker is None:
        return {}
    keys = tracker.limited_to(jira.projects).keys_in(title)
    links = tuple(IssueLink(key, tracker.browse_url(key), "in the title") for key in keys)
    return {finding.fingerprint: links for finding in findings}
