"""Decides which faults a change introduces, and which it removes."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from rules.changes.records import FaultRecord, WaitLength
from rules.report import SEVERITY_RANK
from rules.symbols.program import short
from rules.symbols.types import owner

# From exact to loose. The later ones pair what is left when a function was renamed or extracted, a
# callee or field was renamed, or a package moved.
_KEYS: tuple[Callable[[FaultRecord], Hashable], ...] = (
    lambda s: (s.key, s.line if s.spelling is None else s.spelling),
    lambda s: s.key,
    lambda s: (s.rule, short(s.cls), s.kind, short(s.target)),
    lambda s: (s.rule, short(s.cls), s.function, s.kind),
    lambda s: (s.rule, s.function.rpartition(".")[2], s.kind, s.target.rpartition(".")[2]),
    lambda s: (s.rule, owner(s.cls), s.unit, s.kind, owner(s.target)),
)


def compare(
    base: list[FaultRecord], head: list[FaultRecord]
) -> tuple[list[FaultRecord], list[FaultRecord]]:
    """The head's new faults, and the base's fixed ones. A second identical fault is new."""
    old, new, grown = _worst_first(base), _worst_first(head), []
    for key in _KEYS:
        waiting: dict[Hashable, list[FaultRecord]] = {}
        for record in reversed(old):
            waiting.setdefault(key(record), []).append(record)
        unmatched = []
        for record in new:
            if not (twins := waiting.get(key(record))):
                unmatched.append(record)
            elif record.bound > twins.pop().bound > 0:
                grown.append(record)
        left = {record for twins in waiting.values() for record in twins}
        old, new = [record for record in old if record in left], unmatched
    deadlocks = {s._replace(kind=s.kind[:-1]).key for s in old if s.kind.endswith("!")}
    new = [record for record in new if record.key not in deadlocks]  # It has only eased.
    known = _Known(base)
    unveiled = _no_longer_ignored(base, head, new + grown)
    return [*map(known.weigh, new), *map(known.recall, grown), *unveiled], old


def _worst_first(records: list[FaultRecord]) -> list[FaultRecord]:
    return sorted(records, key=lambda s: (SEVERITY_RANK[s.severity], -s.bound))


def _no_longer_ignored(
    base: list[FaultRecord], head: list[FaultRecord], new: list[FaultRecord]
) -> list[FaultRecord]:
    """Old faults whose marker the change takes away."""
    ignored = {s.key for s in base if s.markers} - {s.key for s in base if not s.markers}
    ignored -= {record.key for record in new}
    return [record for record in head if record.key in ignored and not record.markers]


class _Known:
    """What the base already did under each lock."""

    def __init__(self, base: list[FaultRecord]) -> None:
        self._routes = {record.waiting_place for record in base}
        self._waits: dict[tuple[str, str], list[WaitLength]] = {}
        for record in base:
            if record.wait and record.severity != "note":
                self._waits.setdefault((record.unit, record.cls), []).append(record.wait)

    def recall(self, record: FaultRecord) -> FaultRecord:
        earlier = self._waits.get((record.unit, record.cls), ()) if record.wait else ()
        return record._replace(earlier=tuple(earlier))

    def weigh(self, record: FaultRecord) -> FaultRecord:
        """Another route to a callee that already waited under that lock is only a note."""
        record = self.recall(record)
        waits_in_callee = record.wait and record.target
        is_known = record.waiting_place in self._routes
        is_more_of_the_same = record.is_doubtful and record.earlier
        if waits_in_callee and (is_known or is_more_of_the_same) and record.severity == "warning":
            return record._replace(severity="note")
        return record
