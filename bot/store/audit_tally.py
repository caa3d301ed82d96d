"""What became of each rule's findings."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from bot.store.audit_lives import Entry, Life, lives_of
from bot.store.audit_search import Filter, stream
from bot.store.database import Database

_PULLS_AT_ONCE = 500


@dataclass(frozen=True)
class RuleTally:
    """Each finding that was `found` counts in one state. `posted` ones got a comment."""

    rule: str
    posted: int = 0
    fixed: int = 0
    dismissed: int = 0
    found: int = 0
    open: int = 0
    ignored: int = 0
    withdrawn: int = 0


def tally_by_rule(database: Database, wanted: Filter) -> list[RuleTally]:
    """Of the findings with an entry that matches, as they stood at `until`. Most found first."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for life in _lives(database, wanted):
        rule = str(life.facts.get("rule", "unknown"))
        counts[rule].update({"found": 1, "posted": int(life.is_posted), life.state: 1})
    tallies = [RuleTally(rule, **numbers) for rule, numbers in counts.items()]
    return sorted(tallies, key=lambda tally: (-tally.found, tally.rule))


def _lives(database: Database, wanted: Filter) -> Iterator[Life]:
    """Whole, also where they began before the entries that match."""
    matching = {
        entry["id"]: (entry["repo_id"], entry["pull"])
        for entry in stream(database, replace(wanted, action="finding"))
        if entry["pull"]
    }
    for entries in _by_pull(database, set(matching.values()), wanted.until):
        for life in lives_of(entries):
            if any(entry["id"] in matching for entry in life.entries):
                yield life


def _by_pull(
    database: Database, pulls: set[tuple[int, int]], until: datetime | None
) -> Iterator[list[Entry]]:
    numbers = sorted({number for _, number in pulls})
    for start in range(0, len(numbers), _PULLS_AT_ONCE):
        some = frozenset(numbers[start : start + _PULLS_AT_ONCE])
        by_pull: defaultdict[tuple[int, int], list[Entry]] = defaultdict(list)
        for entry in stream(database, Filter(action="finding", pulls=some, until=until)):
            if (pull := (entry["repo_id"], entry["pull"])) in pulls:
                by_pull[pull].append(entry)
        yield from by_pull.values()
