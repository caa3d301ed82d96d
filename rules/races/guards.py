"""Infers which lock guards which state, from the writes that hold it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from rules.locksets.effects import Effects
from rules.races.accesses import Access, Accesses, Location
from rules.races.precedent import EarlierGuard
from rules.races.protection import Protections

_NO_LOCK = ""
_MOST_LAPSES = 3


class Guard(NamedTuple):
    classes: tuple[str, ...]
    """A write holds them all, and a read needs any one."""
    evidence: Access | None
    """A write that does. None if the guard is declared, or known from the base."""
    declared: bool = False


class Guards:
    def __init__(
        self, effects: Effects, accesses: Accesses, covers: Protections, declared: Mapping[str, str]
    ) -> None:
        """`declared` gives the lock that an annotation names for a field."""
        self.types = effects.values.types
        self.lent = effects.lent()
        self.covers, self.cover = covers, covers.of
        self._guardable = self.types.guardable
        self._accesses, self._declared = accesses, declared
        self.live_writes = cache(self._live_writes)
        self.guard = cache(self._guard)

    def candidates(self, location: Location) -> tuple[str, ...]:
        return self._guardable.get(location.anchor, ())

    def is_map(self, location: Location) -> bool:
        return (
            self.types.shape(self.types.declared_type(location.inner or location.anchor)) == "map"
        )

    def is_slice(self, location: Location) -> bool:
        field_type = self.types.field_type(location.inner or location.anchor)
        return self.types.shape(field_type) in ("slice", "array")

    def covered(self, location: Location, guard: Guard) -> list[Access]:
        accesses = self._accesses.at.get(location, ())
        return [t for t in accesses if any(self.cover(t, cls).locked for cls in guard.classes)]

    def is_kept(self, location: Location, covered: list[Access], astray: int) -> bool:
        """Whether the code mostly keeps to the guard, so that a lapse is unlikely to be meant."""
        locked = len({access.body.unit for access in covered})
        if location.elements and self.is_map(location):
            return astray <= min(2 * locked, 2 * _MOST_LAPSES)
        has_reader = any(not access.write for access in covered) or locked > 1
        return has_reader and astray <= min(1 + locked // 2, _MOST_LAPSES)

    def as_precedent(self) -> Iterator[tuple[Location, EarlierGuard]]:
        for location, accesses in self._accesses.at.items():
            if guard := self.guard(location):
                bare = (
                    t for t in accesses if all(self.cover(t, cls).bare for cls in guard.classes)
                )
                astray = len({access.body.unit for access in bare})
                is_kept = self.is_kept(location, self.covered(location, guard), astray)
                yield location, EarlierGuard(guard.classes, is_kept)

    def _live_writes(self, location: Location) -> list[Access]:
        """Those that can run after construction."""
        writes = (access for access in self._accesses.at.get(location, ()) if access.write)
        return [write for write in writes if (c := self.cover(write, _NO_LOCK)).bare or c.unknown]

    def _guard(self, location: Location) -> Guard | None:
        if (cls := self._declared.get(location.anchor)) and not location.inner:
            return Guard((cls,), None, declared=True)
        writes = self.live_writes(location)
        locked = {
            cls: [write for write in writes if self.is_write_locked(write, cls)]
            for cls in self.candidates(location)
        }
        always = {
            cls: [w for w in found if not self.cover(w, cls).bare] for cls, found in locked.items()
        }
        locked = always if any(always.values()) else locked
        counts = Counter({cls: len(found) for cls, found in locked.items() if found})
        if not counts:
            return None
        uses = self._accesses.at[location]
        # Among equals, the lock that is taken last is the one that was taken for this state.
        innermost = Counter(t.events[0].holds[-1].lock.cls for t in uses if t.events[0].holds)
        ranked = sorted(counts, key=lambda cls: (-counts[cls], -innermost[cls]))
        best = ranked[0]
        classes = tuple(cls for cls in ranked if 2 * counts[cls] > counts[best])
        direct = (write for write in locked[best] if write.events[0].holding(best))
        return Guard(classes, next(direct, locked[best][0]))

    def is_write_locked(self, access: Access, cls: str) -> bool:
        return any(not (c.hold and c.hold.read) for c in self.cover(access, cls).locked)
