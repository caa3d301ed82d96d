"""Finds the issues that bear on each finding. See docs/jira.md."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from bot.deadline import Deadline
from bot.git.history import History
from bot.git.process import GitError
from bot.jira.tracker import Tracker
from bot.review.links.change import Checkout, Description, Forge, Subject
from bot.review.links.origins import Origins
from bot.review.result import IssueLink, Result
from rules import Report

__all__ = ["Checkout", "Description", "Forge", "Subject", "link"]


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
    result = Result(report)
    if tracker and tracker.projects:
        # Only a run with a tracker pays for loading an HTTP client.
        from bot.review.links.jira_links import link_to_jira

        result = link_to_jira(report, subject, tracker, cache_dir, refresh=refresh)
    checkout, forge = subject.checkout, subject.forge
    if checkout and forge and report.findings and not any(result.issues.values()):
        deadline = Deadline(forge.seconds)
        if not (tracker and _works_with(tracker, checkout, deadline)):
            return replace(result, issues=_github_links(report, checkout, forge, deadline))
    return result


def _works_with(tracker: Tracker, checkout: Checkout, deadline: Deadline) -> bool:
    """One server may review some projects that use its Jira, and others that have none."""
    with suppress(GitError):
        commits = History(checkout.repository, checkout.base, deadline).latest_commits()
        return any(tracker.keys_in(commit.message) for commit in commits)
    return True


def _github_links(
    report: Report, checkout: Checkout, forge: Forge, deadline: Deadline
) -> dict[str, tuple[IssueLink, ...]]:
    origins, describe = Origins(checkout, deadline), cache(forge.describe)
    found = {finding: origins.github_links(finding, forge) for finding in report.findings}
    return {finding.fingerprint: tuple(map(describe, links)) for finding, links in found.items()}
