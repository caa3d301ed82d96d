"""`locksight audit`."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bot.store.audit_search import Entry, Filter
    from bot.store.database import Database

_TIME = "a date or time in ISO 8601 (UTC by default), or an age such as 12h or 7d"
_FILTER_OPTIONS = (
    click.option("--repo", metavar="OWNER/NAME", help="Only this repository, by any name."),
    click.option(
        "--pull", "--pr", type=click.IntRange(1, 2**31 - 1), metavar="N", help="Only this number."
    ),
    click.option("--actor", metavar="LOGIN", help="Only what this person caused."),
    click.option("--action", metavar="NAME", help="Such as finding.posted, or all of finding."),
    click.option("--delivery", metavar="GUID", help="Only what one webhook led to."),
    click.option("--since", metavar="TIME", help=f"From {_TIME}."),
    click.option("--until", metavar="TIME", help="Up to this time; a date includes that day."),
    click.option("--search", metavar="WORDS", help='Words or "phrases" that must all occur.'),
)


def _filtered(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(since: str | None, until: str | None, search: str | None, **options: Any) -> None:
        from bot.store.audit_search import Filter, parse_time

        wanted = Filter(
            **{name: options.pop(name) for name in ("repo", "pull", "actor", "action", "delivery")},
            since=parse_time(since) if since else None,
            until=parse_time(until, end_of_day=True) if until else None,
            text=search,
        )
        command(wanted, **options)

    for option in reversed(_FILTER_OPTIONS):
        option(run)
    return run


@click.group()
def audit() -> None:
    """Read, verify or export the server's audit log."""


@audit.command("list")
@_filtered
@click.option("--limit", type=click.IntRange(1, 10**9), default=100, show_default=True, metavar="N")
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text")
def list_entries(wanted: Filter, limit: int, format_: str) -> None:
    """Print the newest entries that match, oldest first."""
    from bot.store.audit_search import newest

    found = newest(_open_database(), wanted, limit + 1)
    shown = found[:limit][::-1]
    if format_ == "json":
        click.echo(json.dumps(shown, indent=2))
    elif shown:
        click.echo("\n".join(map(_as_line, shown)))
    else:
        click.echo("No entry matches.", err=True)
    if len(found) > limit:
        click.echo(f"Older entries match too; raise --limit from {limit}.", err=True)


@audit.command()
@_filtered
@click.option("--format", "format_", type=click.Choice(["jsonl", "csv"]), default="jsonl")
def export(wanted: Filter, format_: str) -> None:
    """Stream all entries that match, oldest first."""
    from bot.store.audit_export import FORMATS
    from bot.store.audit_search import stream

    for line in FORMATS[format_](stream(_open_database(), wanted)):
        sys.stdout.buffer.write(line.encode())
    sys.stdout.buffer.flush()


@audit.command()
@click.option("--head", metavar="HASH", help="A head that an earlier run printed.")
def verify(head: str | None) -> None:
    """Check the hash chain. Exits with 1 if it is broken."""
    from bot.store import audit_verify

    if head is not None and not re.fullmatch("[0-9a-f]{64}", head := head.strip().lower()):
        raise click.BadParameter("must be 64 hexadecimal digits", param_hint="--head")
    verdict = audit_verify.verify(_open_database(), head)
    if verdict.problem:
        click.echo(f"{verdict.problem}\nEntries that fit the chain: {verdict.intact}.")
        sys.exit(1)
    click.echo(f"The chain is intact. Entries: {verdict.intact}.")
    if verdict.kept_head_at is not None:
        click.echo(f"The kept head is that of entry {verdict.kept_head_at}.")
    click.echo(f"Head: {verdict.head}")


def _open_database() -> Database:
    from bot.settings import Preliminaries
    from bot.store.database import Database, url_in

    place = Preliminaries.load()  # Reading the log needs no credentials of the App.
    database = Database(place.database_url or url_in(place.data_dir))
    click.get_current_context().call_on_close(database.close)
    database.require_existing()
    return database


def _as_line(entry: Entry) -> str:
    from bot.review.text.audit import sentence

    place = (entry["repo"] or "-") + (f"#{entry['pull']}" if entry["pull"] else "")
    line = (
        f"{entry['id']:>6}  {entry['time'][:19]}Z  {entry['action']:<19}  {place}"
        f"  {entry['actor'] or '-'}  {sentence(entry['action'], entry['details'])}"
    )
    return "".join(character if character.isprintable() else " " for character in line).rstrip()
