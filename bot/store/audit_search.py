"""Reads the audit log: filtered, a page at a time, and only what the reader may see."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import sqlalchemy as sa

from bot.errors import LocksightError
from bot.store.audit import audit_log, stamp
from bot.store.audit_matching import Words
from bot.store.database import Connection, Database

Entry = dict[str, Any]
LARGEST_PULL = 2**31 - 1

# No index serves free text, so one page looks at no more entries than this.
SEARCHED_PER_PAGE = 20_000
_BATCH = 2000
_AGE = re.compile(r"(\d{1,5})([mhdw])")
_AGE_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_log = audit_log.c


class BadFilter(LocksightError):
    """The reader's mistake, which a page shows beside its form."""


@dataclass(frozen=True)
class Filter:
    repo: str | None = None
    """Also finds what was logged under the repository's other names."""
    pull: int | None = None
    actor: str | None = None
    action: str | None = None
    """A whole name, or the part before its dot."""
    delivery: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    """Exclusive."""
    text: str | None = None
    visible_repo_ids: frozenset[int] | None = None
    """None for the whole log."""
    repo_id: int | None = None
    pulls: frozenset[int] | None = None

    def __post_init__(self) -> None:
        for name in ("repo", "actor", "action", "delivery", "text"):
            if not (getattr(self, name) or "").isprintable():
                raise BadFilter(f"The {name} holds a character that cannot be printed.")


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    before: int | None
    """Where the next, older page starts. A search for text may have one after an empty page."""


def parse_time(text: str, *, end_of_day: bool = False) -> datetime:
    """A date or time in ISO 8601, in UTC unless it says otherwise, or an age such as `7d`."""
    text = text.strip()
    try:
        if age := _AGE.fullmatch(text):
            return datetime.now(UTC) - timedelta(**{_AGE_UNITS[age[2]]: int(age[1])})
        moment = datetime.fromisoformat(text)
        if end_of_day and len(text) <= len("YYYY-MM-DD"):
            moment += timedelta(days=1)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise BadFilter(
            f"{text!r} is not a time. Write 2030-01-31, 2030-01-31T14:00, or an age such as 7d."
        ) from None


def page(connection: Connection, wanted: Filter, size: int, before: int | None = None) -> Page:
    """Newest first."""
    conditions = _indexed_conditions(connection, wanted)
    if before is not None:
        conditions.append(_log.id < before)
    floor, words = None, Words(wanted.text or "")
    if wanted.text:
        ids = sa.select(_log.id).where(*conditions).order_by(_log.id.desc())
        floor = connection.scalar(ids.offset(SEARCHED_PER_PAGE).limit(1))
        conditions += [*words.narrowing(), _log.id >= (floor or 0)]
    rows = _backwards(connection, conditions, _BATCH if wanted.text else size + 1)
    found = list(islice(filter(words.are_in, map(_entry, rows)), size + 1))
    return Page(found[:size], found[size - 1]["id"] if len(found) > size else floor)


def newest(database: Database, wanted: Filter, count: int) -> list[Entry]:
    found: list[Entry] = []
    before = None
    with database.reading() as connection:
        while len(found) < count:
            older = page(connection, wanted, count - len(found), before)
            found += older.entries
            if (before := older.before) is None:
                break
    return found


def stream(database: Database, wanted: Filter) -> Iterator[Entry]:
    """Oldest first, in constant memory, and with no transaction open while the reader dawdles."""
    with database.reading() as connection:
        conditions = _indexed_conditions(connection, wanted)
    words = Words(wanted.text or "")
    rows = stored_rows(database, [*conditions, *words.narrowing()])
    return filter(words.are_in, map(_entry, rows))


def stored_rows(
    database: Database, conditions: Sequence[sa.ColumnElement[bool]] = ()
) -> Iterator[sa.RowMapping]:
    first = query = audit_log.select().where(*conditions).order_by(_log.id).limit(_BATCH)
    while True:
        with database.reading() as connection:
            rows = connection.execute(query).mappings().all()
        yield from rows
        if len(rows) < _BATCH:
            return
        query = first.where(_log.id > rows[-1]["id"])


def known_actions(connection: Connection) -> list[str]:
    # One index seek a name, where DISTINCT would read every entry.
    names = sa.select(sa.func.min(_log.action).label("name")).cte("names", recursive=True)
    following = sa.select(sa.func.min(_log.action)).where(_log.action > names.c.name)
    names = names.union_all(sa.select(following.scalar_subquery()).where(names.c.name.is_not(None)))
    return [name for name in connection.scalars(sa.select(names.c.name)) if name]


def _indexed_conditions(connection: Connection, wanted: Filter) -> list[sa.ColumnElement[bool]]:
    conditions: list[sa.ColumnElement[bool]] = []
    if wanted.visible_repo_ids is not None:
        # Written into the statement: a large organisation has more than a driver can bind.
        ids = sorted(wanted.visible_repo_ids)
        conditions.append(_log.repo_id.in_(sa.bindparam("ids", ids, literal_execute=True)))
    if wanted.repo:
        conditions.append(_under_any_name(connection, wanted.repo, conditions))
    if wanted.repo_id is not None:
        conditions.append(_log.repo_id == wanted.repo_id)
    if wanted.pulls is not None:
        conditions.append(_log.pull.in_(sorted(wanted.pulls)))
    if wanted.actor:
        conditions.append(sa.func.lower(_log.actor) == sa.func.lower(wanted.actor))
    if wanted.pull is not None:
        conditions.append(_log.pull == wanted.pull)
    if wanted.delivery:
        conditions.append(_log.delivery == wanted.delivery)
    if wanted.action:
        known = known_actions(connection)
        names = [name for name in known if wanted.action in (name, name.partition(".")[0])]
        conditions.append(_log.action.in_(names) if names else sa.false())
    if wanted.since:
        first = _first_id_from(connection, wanted.since)
        conditions.append(sa.false() if first is None else _log.id >= first)
    if wanted.until and (too_late := _first_id_from(connection, wanted.until)) is not None:
        conditions.append(_log.id < too_late)
    return conditions


def _under_any_name(
    connection: Connection, repo: str, visible: Sequence[sa.ColumnElement[bool]]
) -> sa.ColumnElement[bool]:
    """All of the repository that last had this name, and what others logged while they had it."""
    has_name = sa.func.lower(_log.repo) == sa.func.lower(repo)
    holders = sa.select(_log.repo_id).where(has_name, *visible).limit(1)
    first, last = (connection.scalar(holders.order_by(way)) for way in (_log.id, _log.id.desc()))
    if last is None:
        return has_name
    is_last: sa.ColumnElement[bool] = _log.repo_id == last
    return is_last if first == last else is_last | has_name


def _first_id_from(connection: Connection, moment: datetime) -> int | None:
    later = sa.select(_log.id).where(_log.time >= stamp(moment))
    first: int | None = connection.scalar(later.order_by(_log.time, _log.id).limit(1))
    return first


def _backwards(
    connection: Connection, conditions: Sequence[sa.ColumnElement[bool]], batch: int
) -> Iterator[sa.RowMapping]:
    first = query = audit_log.select().where(*conditions).order_by(_log.id.desc()).limit(batch)
    while True:
        rows = connection.execute(query).mappings().all()
        yield from rows
        if len(rows) < batch:
            return
        query = first.where(_log.id < rows[-1]["id"])


def _entry(row: sa.RowMapping) -> Entry:
    try:
        details = json.loads(row["details"])
    except (ValueError, TypeError):
        details = None
    # A log that was tampered with is the one that most needs reading.
    if not isinstance(details, dict):
        details = {"unreadable": str(row["details"])}
    return {**row, "details": details}
