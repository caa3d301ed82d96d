"""Decides which faults a change introduces, and which it removes."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from rules.changes.sightings import Sighting, WaitLength
from rules.go.program import short
from rules.go.types import owner
from rules.report import SEVERITY_RANK

# From exact to loose. The later ones pair what is left when a function was renamed or extracted, a
# callee or field was renamed, or a package moved.
_KEYS: tuple[Callable[[Sighting], Hashable], ...] = (
    lambda s: (s.key, s.line if s.spelling is None else s.spelling),
    lambda s: s.key,
    lambda s: (s.rule, short(s.cls), s.kind, short(s.target)),
    lambda s: (s.rule, short(s.cls), s.function, s.kind),
    lambda s: (s.rule, s.function.rpartition(".")[2], s.kind, s.target.rpartition(".")[2]),
    lambda s: (s.rule, owner(s.cls), s.unit, s.kind, owner(s.target)),
)


def compare(base: list[Sighting], head: list[Sighting]) -> tuple[list[Sighting], list[Sighting]]:
    """The head's new faults, and the base's fixed ones. A second identical fault is new."""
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
        left = {sighting for twins in waiting.values() for sighting in twins}
        old, new = [sighting for sighting in old if sighting in left], unmatched
    deadlocks = {s._replace(kind=s.kind[:-1]).key for s in old if s.kind.endswith("!")}
    new = [sighting for sighting in new if sighting.key not in deadlocks]  # It has only eased.
    known = _Known(base)
    unveiled = _no_longer_ignored(base, head, new + grown)
    return [*map(known.weigh, new), *map(known.recall, grown), *unveiled], old


def _worst_first(sightings: list[Sighting]) -> list[Sighting]:
    return sorted(sightings, key=lambda s: (SEVERITY_RANK[s.severity], -s.bound))


def _no_longer_ignored(
    base: list[Sighting], head: list[Sighting], new: list[Sighting]
) -> list[Sighting]:
    """Old faults whose marker the change takes away."""
    ignored = {s.key for s in base if s.markers} - {s.key for s in base if not s.markers}
    ignored -= {sighting.key for sighting in new}
    return [sighting for sighting in head if sighting.key in ignored and not sighting.markers]


class _Known:
    """What the base already did under each lock."""

    def __init__(self, base: list[Sighting]) -> None:
        self._routes = {sighting.waiting_place for sighting in base}
        self._waits: dict[tuple[str, str], list[WaitLength]] = {}
        for sighting in base:
            if sighting.wait and sighting.severity != "note":
                self._waits.setdefault((sighting.unit, sighting.cls), []).append(sighting.wait)

    def recall(self, sighting: Sighting) -> Sighting:
        earlier = self._waits.get((sighting.unit, sighting.cls), ()) if sighting.wait else ()
        return sighting._replace(earlier=tuple(earlier))

    def weigh(self, sighting: Sighting) -> Sighting:
        """Another route to a callee that already waited under that lock is only a note."""
        sighting = self.recall(sighting)
        waits_in_callee = sighting.wait and sighting.target
        is_known = sighting.waiting_place in self._routes
        is_more_of_the_same = sighting.is_doubtful and sighting.earlier
        if waits_in_callee and (is_known or is_more_of_the_same) and sighting.severity == "warning":
            return sighting._replace(severity="note")
        return sighting
