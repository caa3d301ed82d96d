"""Gathers each finding's leads from every source, and turns the best into links."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from bot.deadline import Deadline
from bot.git.history import Commit, History
from bot.git.process import GitError
from bot.jira.client import Jira
from bot.jira.issue import Issue
from bot.jira.tracker import Tracker
from bot.review.links import debts
from bot.review.links.change import Subject
from bot.review.links.connection import open_jira
from bot.review.links.leads import Lead, Rank, best_first
from bot.review.links.matches import Names, matching_leads
from bot.review.links.named import comment_at, named_at_code, named_by_change
from bot.review.links.origins import Origins
from bot.review.links.relations import related_leads
from bot.review.result import IssueLink, Result
from rules import Finding, Report

MAX_LINKS = 5
# Reading a change's own commit messages is no search, and a spent budget must not lose their keys.
_MESSAGES_SECONDS = 5


def link_to_jira(
    report: Report, subject: Subject, tracker: Tracker, cache_dir: Path, *, refresh: bool
) -> Result:
    deadline = Deadline(tracker.seconds)
    of_change = _leads_of_change(subject, tracker)
    # History gets at most half of the time, and goes first, so neither can starve the other.
    of_history = _leads_of_history(report, subject, tracker, Deadline(tracker.seconds / 2))
    own = [lead.key for lead in of_change if lead.rank == Rank.OWN_TICKET]
    with open_jira(tracker, cache_dir, deadline, refresh=refresh) as jira:
        in_review = subject.description is not None
        options = subject.config.options()
        report = debts.with_debt_findings(report, jira, options, own if in_review else None)
        leads = {
            finding: best_first([*named, *of_change, *of_history.get(finding, ())])
            for finding, named in _leads_at_code(report, subject, tracker)
        }
        _add_leads_of_tracker(leads, jira)
        issues = jira.issues(lead.key for found in leads.values() for lead in found[:MAX_LINKS])
        links = {f.fingerprint: _links(found, issues, jira) for f, found in leads.items()}
        return Result(report, links, tracker_trouble=jira.trouble)


def _leads_of_change(subject: Subject, tracker: Tracker) -> list[Lead]:
    if subject.description is None:
        return []
    commits: list[Commit] = []
    template = ""
    if checkout := subject.checkout:
        history = History(checkout.repository, checkout.base, Deadline(_MESSAGES_SECONDS))
        with suppress(GitError):
            commits = history.commits_up_to(checkout.head or "HEAD")
            if tracker.keys_in(subject.description.body):
                template = history.pull_request_templates()
    return named_by_change(tracker, subject.description, commits, template)


def _leads_of_history(
    report: Report, subject: Subject, tracker: Tracker, deadline: Deadline
) -> dict[Finding, list[Lead]]:
    if subject.checkout is None:
        return {}
    origins = Origins(subject.checkout, deadline)
    return {finding: origins.leads(finding, tracker) for finding in report.findings}


def _leads_at_code(
    report: Report, subject: Subject, tracker: Tracker
) -> Iterator[tuple[Finding, list[Lead]]]:
    read = cache(subject.checkout.read) if subject.checkout else None
    for finding in report.findings:
        pins = [pin.issue for pin in subject.config.jira.pinned if pin.applies_to(finding)]
        leads = [
            Lead(key, Rank.PINNED, "pinned in the config")
            for key in tracker.keys_in(" ".join(pins))
        ]
        leads += named_at_code(tracker, finding, report.suppressions)
        # The finding's own comments end at its function, and a caller may take the lock.
        if read and (taken := finding.acquired):
            keys = tracker.keys_in(comment_at(read(taken.path), taken.line))
            leads += [Lead(key, Rank.AT_THE_CODE, "named in a comment at the lock") for key in keys]
        yield finding, leads


def _add_leads_of_tracker(leads: dict[Finding, list[Lead]], jira: Jira) -> None:
    """Named issues are read first: if time runs out, it is the searches that are lost."""
    named = jira.issues(lead.key for found in leads.values() for lead in found[:MAX_LINKS])
    # A marker's finding is about its ticket, not about the code around it.
    names = {finding: Names.of(finding) for finding in leads if finding.rule != debts.RULE}
    related = {f: list(related_leads(jira.tracker, leads[f], named)) for f in names}
    jira.issues(lead.key for found in related.values() for lead in found)
    matches = jira.search([clause for each in names.values() for clause in each.searches()])
    for finding, each in names.items():
        candidates = [issue for clause in each.searches() for issue in matches[clause]]
        found = [*leads[finding], *related[finding], *matching_leads(each, candidates)]
        leads[finding] = best_first(found)


def _links(leads: Sequence[Lead], issues: Mapping[str, Issue], jira: Jira) -> tuple[IssueLink, ...]:
    links: dict[str, IssueLink] = {}
    for lead in leads:
        issue = issues.get(lead.key)
        if issue and not issue.restricted:
            url = jira.tracker.browse_url(issue.key)
            link = IssueLink(issue.key, url, lead.reason, issue.title, issue.status)
        elif issue and lead.is_from_tracker:
            continue
        else:
            status = "Not found" if jira.lacks(lead.key) else ""
            if status and not lead.is_deliberate:
                continue
            link = IssueLink(lead.key, jira.tracker.browse_url(lead.key), lead.reason, "", status)
        links.setdefault(link.key, link)
    return tuple(links.values())[:MAX_LINKS]
