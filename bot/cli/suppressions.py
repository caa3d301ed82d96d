"""`locksight scan --suppressions`: every ignore marker, with its ticket and status."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict

import click

from bot.cli.linking import local_tracker, warn_of_trouble
from bot.cli.output import say, warn_of_skipped
from bot.config import Config
from bot.deadline import Deadline
from bot.folders import cache_dir
from bot.review.links.connection import open_jira
from bot.review.links.debts import Ticket, ticket_states
from bot.review.text.as_json import SCHEMA_VERSION, dump_json
from bot.review.text.escape import code, link, plain, printable
from rules import Report, Suppression

_Ledger = dict[Suppression, list[Ticket]]
_COLOURS = {"open": "green", "resolved": "red", "missing": "red", "unknown": "yellow"}
_TALLIES = {
    "open": "with an open ticket",
    "resolved": "with a resolved ticket",
    "missing": "with a ticket that does not exist",
    "unknown": "with a ticket that could not be read",
    "none": "without a ticket",
}
_MAX_REASON = 200


def list_suppressions(report: Report, config: Config, output_format: str, *, refresh: bool) -> int:
    """Prints the list, and returns the exit status: 1 if a marker's ticket no longer holds."""
    markers = [marker for marker in report.suppressions if config.paths(marker.path)]
    ledger: _Ledger = {marker: [] for marker in sorted(markers, key=lambda m: (m.path, m.line))}
    tracker = local_tracker()
    tracker = tracker and tracker.limited_to(config.jira.projects)
    has_tracker = bool(tracker and tracker.projects)
    if tracker and has_tracker:
        with open_jira(tracker, cache_dir(), Deadline(tracker.seconds), refresh=refresh) as jira:
            ledger |= ticket_states(markers, jira)
            warn_of_trouble(jira.trouble)
    elif markers:
        click.echo("Set LOCKSIGHT_JIRA_URL and LOCKSIGHT_JIRA_PROJECTS to see tickets.", err=True)
    if output_format == "json":
        click.echo(_as_json(ledger, report))
    else:
        blocks = _as_text(ledger) if output_format == "text" else _as_markdown(ledger)
        say("\n\n".join([*blocks, _tally(ledger, has_tracker)]))
        warn_of_skipped(report.skipped)
    return int(any(_state(tickets) in ("resolved", "missing") for tickets in ledger.values()))


def _as_json(ledger: _Ledger, report: Report) -> str:
    rows = [
        asdict(marker) | {"issues": [asdict(ticket) for ticket in tickets]}
        for marker, tickets in ledger.items()
    ]
    skipped = [asdict(skipped) for skipped in report.skipped]
    document = {"schema": SCHEMA_VERSION, "suppressions": rows, "skipped": skipped}
    return dump_json(document)


def _as_text(ledger: _Ledger) -> list[str]:
    blocks = []
    for marker, tickets in ledger.items():
        place = click.style(printable(f"{marker.path}:{marker.line}:"), bold=True)
        inside = marker.function and f" in {marker.function}"
        lines = [f"{place} {printable(_spelling(marker) + inside)}"]
        lines.append(f"  {printable(marker.reason[:_MAX_REASON]) or 'No reason is given.'}")
        for ticket in tickets:
            status = click.style(f"[{printable(ticket.status)}]", fg=_COLOURS[ticket.state])
            rest = printable(" ".join(filter(None, (ticket.title, ticket.url))))
            lines.append(f"  {ticket.key} {status} {rest}".rstrip())
        blocks.append("\n".join(lines))
    return blocks


def _as_markdown(ledger: _Ledger) -> list[str]:
    rows = ["| Place | Marker | Ticket | Status | Reason |", "| --- | --- | --- | --- | --- |"]
    for marker, tickets in ledger.items():
        cells = (
            code(f"{marker.path}:{marker.line}").replace("|", "\\|"),
            code(_spelling(marker)),
            ", ".join(link(plain(t.key), t.url) if t.url else plain(t.key) for t in tickets),
            ", ".join(plain(ticket.status) for ticket in tickets),
            plain(marker.reason[:_MAX_REASON]),
        )
        rows.append(f"| {' | '.join(cells)} |")
    return ["\n".join(rows)] if ledger else []


def _spelling(marker: Suppression) -> str:
    names_rules = marker.marker == "locksight:ignore" and marker.rules
    return f"{marker.marker} {','.join(marker.rules)}" if names_rules else marker.marker


def _state(tickets: list[Ticket]) -> str:
    """A marker holds as long as one of its tickets may."""
    states = {ticket.state for ticket in tickets}
    return next((s for s in ("open", "unknown", "resolved", "missing") if s in states), "none")


def _tally(ledger: _Ledger, has_tracker: bool) -> str:
    total = f"{len(ledger) or 'No'} ignore marker{'' if len(ledger) == 1 else 's'}"
    counts = Counter(map(_state, ledger.values()))
    parts = [f"{counts[state]} {words}" for state, words in _TALLIES.items() if counts[state]]
    return f"{total}: {', '.join(parts)}." if parts and has_tracker else f"{total}."
