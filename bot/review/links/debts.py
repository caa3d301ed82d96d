"""Ignore markers are debts: which ticket each stands on, and whether that ticket still holds."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from bot.jira.client import Jira
from bot.jira.tracker import Tracker
from rules import SEVERITY_RANK, Finding, Options, Report, Step, Suppression

RULE = "suppression"


@dataclass(frozen=True)
class Ticket:
    key: str
    url: str
    state: Literal["open", "resolved", "missing", "unknown"]
    status: str
    """In the tracker's own words, if it has any."""
    title: str = ""


def ticket_states(markers: Sequence[Suppression], jira: Jira) -> dict[Suppression, list[Ticket]]:
    keys = {marker: tickets_of(marker, jira.tracker) for marker in markers}
    issues = jira.issues(key for named in keys.values() for key in named)

    def ticket(key: str) -> Ticket:
        url, issue = jira.tracker.browse_url(key), issues.get(key)
        if issue and not issue.restricted:
            return Ticket(
                key, url, "resolved" if issue.resolved else "open", issue.status, issue.title
            )
        if jira.lacks(key):
            return Ticket(key, url, "missing", "Not found")
        return Ticket(key, url, "unknown", "Unknown")

    states = {marker: [ticket(key) for key in named] for marker, named in keys.items()}
    for marker, tickets in states.items():
        if not tickets and (placeholder := _placeholder(marker, jira.tracker)):
            tickets.append(Ticket(placeholder, "", "missing", "Not found"))
    return states


def tickets_of(marker: Suppression, tracker: Tracker) -> list[str]:
    """`SHIP-7: since SHIP-3 this is …` stands on SHIP-7 alone."""
    keys = tracker.keys_in(marker.reason)
    heading = [key for key in keys if re.search(rf"(?i)\b{key}[\])]?:", marker.reason)]
    if heading:
        return heading
    return [] if _placeholder(marker, tracker, ":") else keys


def with_debt_findings(
    report: Report, jira: Jira, options: Options, own_tickets: Collection[str] | None
) -> Report:
    """`own_tickets` are those of the change under review, and None in a scan."""
    if RULE in options.disabled:
        return report
    judged = {(finding.path, finding.line) for finding in report.findings if finding.rule == RULE}
    markers = [
        marker
        for marker in report.suppressions
        if options.reports_on(marker.path) and (marker.path, marker.line) not in judged
    ]
    # A review answers for the markers that it adds, and for those that it was meant to remove.
    new = [marker for marker in markers if marker.added or own_tickets is None]
    old = [marker for marker in markers if not marker.added]
    severity = options.severities.get(RULE, "warning")
    found = [
        replace(finding, severity=severity)
        for finding in (*_unfounded(new, jira), *_left_behind(old, jira.tracker, own_tickets or ()))
    ]
    findings = sorted((*report.findings, *found), key=lambda f: SEVERITY_RANK[f.severity])
    return replace(report, findings=tuple(findings))


def _unfounded(markers: Sequence[Suppression], jira: Jira) -> Iterator[Finding]:
    by_ticket: dict[Ticket, list[Suppression]] = defaultdict(list)
    for marker, tickets in ticket_states(markers, jira).items():
        if tickets and all(ticket.state in ("resolved", "missing") for ticket in tickets):
            by_ticket[tickets[0]].append(marker)
    for ticket, group in by_ticket.items():
        key = ticket.key
        subject = "This ignore waits" if len(group) == 1 else f"{len(group)} ignores wait"
        if ticket.state == "resolved":
            message = f"{subject} for {key}, which is resolved."
            advice = (
                "If the fault is mended, remove the marker. If not, reopen the ticket or name "
                "another; if the code is safe as it is, say why instead of naming one."
            )
        else:
            message = f"{subject} for {key}, which does not exist, or is hidden."
            advice = "Correct the key, or file the ticket and name it here."
        yield _finding("unfounded", key, group, message, advice)


def _left_behind(
    markers: Sequence[Suppression], tracker: Tracker, own_tickets: Collection[str]
) -> Iterator[Finding]:
    for key in own_tickets:
        if group := [marker for marker in markers if key in tickets_of(marker, tracker)]:
            count = "an ignore that waits" if len(group) == 1 else f"{len(group)} ignores that wait"
            message = f"This change is for {key}, but leaves {count} for that ticket."
            advice = "Remove each marker whose fault is mended, and give any other an open ticket."
            yield _finding("left behind", key, group, message, advice)


def _placeholder(marker: Suppression, tracker: Tracker, followed_by: str = "") -> str | None:
    """Such as SHIP-XXXX, written before the ticket was filed."""
    pattern = rf"\b({'|'.join(tracker.projects)})-(X{{2,8}}|N{{3,8}}|TODO|TBD)\b(?={followed_by})"
    found = re.search(pattern, marker.reason)
    return found[0] if found else None


def _finding(
    kind: str, key: str, markers: Sequence[Suppression], message: str, advice: str
) -> Finding:
    first = markers[0]
    return Finding(
        rule=RULE,
        severity="warning",
        path=first.path,
        line=first.line,
        function=first.function,
        lock="",
        message=message,
        fingerprint=hashlib.sha256(f"{RULE} {kind} {key}".encode()).hexdigest()[:16],
        advice=advice,
        trace=tuple(Step(m.path, m.line, f"`{m.marker}` names {key}") for m in markers),
    )
