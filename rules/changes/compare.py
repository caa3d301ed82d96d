"""Decides which faults a change introduces, and which it removes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

from rules.checks.blocking_text import Stall
from rules.checks.fault import Fault
from rules.go.program import short
from rules.go.types import owner
from rules.report import SEVERITY_RANK, Severity


class Sighting(NamedTuple):
    """A fault as plain data. `number` is its position among its tree's faults."""

    number: int
    rule: str
    cls: str
    unit: str
    kind: str
    target: str
    function: str
    place: int | str
    """The line in a file that is unchanged, and else what the line does."""
    severity: Severity
    bound: float
    wait: tuple[str, float | None] | None
    is_ignored: bool

    @classmethod
    def of(cls, number: int, fault: Fault, *, may_have_moved: bool, is_ignored: bool) -> Sighting:
        stall = fault.evidence
        return cls(
            number,
            *fault.key,
            fault.body.name,
            fault.spelling if may_have_moved else fault.line,
            fault.severity,
            fault.bound,
            (stall.wait.kind, stall.seconds) if isinstance(stall, Stall) else None,
            is_ignored,
        )

    @property
    def key(self) -> tuple[object, ...]:
        return self[1:6]

    @property
    def waiting_place(self) -> tuple[str, str, str, str]:
        return self.rule, self.cls, self.kind, self.target or self.unit


# From exact to loose. The later ones pair what is left when a function was renamed or extracted, a
# callee or field was renamed, or a package moved.
_KEYS: tuple[Callable[[Sighting], Hashable], ...] = (
    lambda s: (s.key, s.place),
    lambda s: s.key,
    lambda s: (s.rule, short(s.cls), s.kind, short(s.target)),
    lambda s: (s.rule, short(s.cls), s.function, s.kind),
    lambda s: (s.rule, s.function.rpartition(".")[2], s.kind, s.target.rpartition(".")[2]),
    lambda s: (s.rule, owner(s.cls), s.unit, s.kind, owner(s.target)),
)


def compare(
    base: list[Sighting], head: list[Sighting], faults: list[Fault]
) -> tuple[list[Fault], list[Sighting]]:
    """The new among the head's `faults`, and the fixed ones. A second identical fault is new."""
    old, new, grown = _worst_first(base), _worst_first(head), []
    for key in _KEYS:
        waiting: dict[Hashable, list[Sighting]] = {}
        for sighting in reversed(old):
            waiting.setdefault(key(sighting), []).append(sighting)
        unmatched = []
        for sighting in new:
            if not (twins := waiting.get(key(sighting))):
                unmatched.append(sighting)
            elif sighting.bound > twins.pop().bound > 0:
                grown.append(sighting)
        left = {sighting.number for twins in waiting.values() for sighting in twins}
        old, new = [sighting for sighting in old if sighting.number in left], unmatched
    deadlocks = {s._replace(kind=s.kind[:-1]).key for s in old if s.kind.endswith("!")}
    new = [sighting for sighting in new if sighting.key not in deadlocks]  # It has only eased.
    known = _Known(base)
    found = [known.weigh(sighting, faults[sighting.number]) for sighting in new]
    found += (known.recall(faults[sighting.number]) for sighting in grown)
    found += (faults[s.number] for s in _no_longer_ignored(base, head, new + grown))
    return found, old


def _worst_first(sightings: list[Sighting]) -> list[Sighting]:
    return sorted(sightings, key=lambda s: (SEVERITY_RANK[s.severity], -s.bound))


def _no_longer_ignored(
    base: list[Sighting], head: list[Sighting], new: list[Sighting]
) -> list[Sighting]:
    """Old faults whose marker the change takes away."""
    ignored = {s.key for s in base if s.is_ignored} - {s.key for s in base if not s.is_ignored}
    ignored -= {sighting.key for sighting in new}
    return [sighting for sighting in head if sighting.key in ignored and not sighting.is_ignored]


class _Known:
    """What the base already did under each lock."""

    def __init__(self, base: list[Sighting]) -> None:
        self._routes = {sighting.waiting_place for sighting in base}
        self._waits: dict[tuple[str, str], list[tuple[str, float | None]]] = {}
        for sighting in base:
            if sighting.wait and sighting.severity != "note":
                self._waits.setdefault((sighting.unit, sighting.cls), []).append(sighting.wait)

    def recall(self, fault: Fault) -> Fault:
        if isinstance(fault.evidence, Stall):
            fault.evidence.earlier = tuple(self._waits.get((fault.body.unit.key, fault.cls), ()))
        return fault

    def weigh(self, sighting: Sighting, fault: Fault) -> Fault:
        """Another route to a callee that already waited under that lock is only a note."""
        stall = self.recall(fault).evidence
        is_route = isinstance(stall, Stall) and stall.wait.body.unit is not fault.body.unit
        is_known = sighting.waiting_place in self._routes
        is_more_of_the_same = isinstance(stall, Stall) and stall.doubt and stall.earlier
        if is_route and (is_known or is_more_of_the_same) and fault.severity == "warning":
            return replace(fault, severity="note")
        return fault
