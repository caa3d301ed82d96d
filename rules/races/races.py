"""Finds the accesses of guarded state that run without the guard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, reduce
from operator import and_
from typing import NamedTuple

from rules.ir.ops import Body, MemoryOp
from rules.locksets.entry import EntryLocks
from rules.races.accesses import Access, Accesses, Location
from rules.races.doubts import Doubts
from rules.races.fan_out import FanOut
from rules.races.goroutines import Goroutines
from rules.races.guards import Guard, Guards
from rules.races.precedent import EarlierGuard, Precedent
from rules.races.protection import Chain

_USES_THAT_SHOW_A_HABIT = 6
_ASTRAY_FOR_EACH_TAKER = 3


class Exposure(NamedTuple):
    """`body` is where the lock is missing: the access's own function, or one of its callers."""

    access: Access
    cls: str
    guard: Guard
    chain: Chain
    body: Body
    line: int
    locked: int
    uses: int
    is_clear: bool
    is_crowded: bool = False
    """Several goroutines that one loop starts all do it."""


class _Rivals(NamedTuple):
    """Where the accesses that one could race with are, and the locks that all of them hold."""

    bodies: list[Body]
    held: int


class Exposures:
    def __init__(
        self,
        goroutines: Goroutines,
        fan_out: FanOut,
        entry: EntryLocks,
        accesses: Accesses,
        guards: Guards,
    ) -> None:
        self._goroutines, self._entry, self._accesses = goroutines, entry, accesses
        self._guards, self._fan_out = guards, fan_out
        self._doubts = Doubts(guards, goroutines)
        self._at = cache(self._exposures_at)
        self._lapses = cache(self._blamed_lapses)

    def given(self, base: Precedent | None) -> list[Exposure]:
        """A lock that far more functions do without than take is for some special occasion."""
        earlier = base.guards if base else {}
        kept = {location for location, guard in earlier.items() if guard.was_kept}
        found = [
            exposure
            for location in self._accesses.at
            if (guard := self._guard(location, earlier.get(location)))
            for exposure in self._at(location, guard, location in kept)
        ]
        flows = self._guards.covers.flows.values()
        takers = _units_by_class((h.lock.cls, f.body) for f in flows for h in f.acquires.values())
        astray = _units_by_class((exposure.cls, exposure.body) for exposure in found)

        def is_excused(exposure: Exposure) -> bool:
            cls = exposure.cls
            is_special = astray[cls] >= _ASTRAY_FOR_EACH_TAKER * max(takers[cls], 2)
            is_proven = exposure.guard.declared or exposure.is_crowded
            return is_special and not is_proven and exposure.access.location not in kept

        return [e._replace(is_clear=False) if is_excused(e) else e for e in found]

    def _guard(self, location: Location, earlier: EarlierGuard | None) -> Guard | None:
        guard = self._guards.guard(location)
        if guard or not earlier or not any(access.write for access in self._accesses.at[location]):
            return guard
        is_still_there = set(earlier.classes) <= set(self._guards.candidates(location))
        return Guard(earlier.classes, None) if is_still_there else None

    def _exposures_at(self, location: Location, guard: Guard, was_kept: bool) -> list[Exposure]:
        crowded = list(self._crowded(location, guard))
        told = {exposure.access for exposure in crowded}
        others = self._exposures(location, guard, was_kept)
        return crowded + [exposure for exposure in others if exposure.access not in told]

    def _crowded(self, location: Location, guard: Guard) -> Iterator[Exposure]:
        """Such a write races with itself, however the state is used elsewhere."""
        is_own_slot = location.elements and not self._guards.is_map(location)
        for access in () if is_own_slot else self._guards.live_writes(location):
            if not access.through and (chain := self._fan_out.chain_to(access)):
                place = access.body, access.line
                is_clear = not self._doubts.are_stated(access, place)
                yield Exposure(access, guard.classes[0], guard, chain, *place, 0, 0, is_clear, True)

    def _blamed_lapses(
        self, location: Location, guard: Guard
    ) -> list[tuple[Access, str, Chain, Body, int]]:
        guards, accesses = self._guards, self._accesses.at[location]
        bare = [
            (access, cls) for access in accesses if (cls := self._missing(access, guard, accesses))
        ]
        if not bare:
            return []
        writes = guards.live_writes(location)
        live = [access for access in accesses if not guards.covers.is_construction(access)]
        of_read, of_write = self._rivals(writes), self._rivals(live)
        return [
            (access, cls, *blame)
            for access, cls in bare
            if guard.declared
            or not self._is_safe(access, writes, of_write if access.write else of_read)
            for blame in self._blame(access, cls)
        ]

    def _exposures(self, location: Location, guard: Guard, was_kept: bool) -> Iterator[Exposure]:
        guards, blamed = self._guards, self._lapses(location, guard)
        if not blamed:
            return
        covered = guards.covered(location, guard)
        uses = len({*covered, *(access for access, *_ in blamed)})
        astray = {body.unit for _, _, _, body, _ in blamed}
        is_kept = guards.is_kept(location, covered, len(astray))
        usual_share = 1 / 2 if uses < _USES_THAT_SHOW_A_HABIT else 3 / 4
        is_kept = is_kept and (len(covered) >= usual_share * uses or location.elements)
        is_kept = is_kept or was_kept
        for access, cls, chain, body, line in blamed:
            is_clear = guard.declared or (
                is_kept and not self._doubts.about(access, cls, chain, (body, line))
            )
            yield Exposure(access, cls, guard, chain, body, line, len(covered), uses, is_clear)

    def _missing(self, access: Access, guard: Guard, accesses: list[Access]) -> str | None:
        cover = self._guards.cover
        missing = [cls for cls in guard.classes if cover(access, cls).bare]
        if len(missing) == len(guard.classes):
            return missing[0]
        for cls in missing if access.write else ():
            others = [other for other in guard.classes if other not in missing]
            relying = (t for t in accesses if not t.write and t.events[0].holding(cls))
            if any(all(cover(t, other).bare for other in others) for t in relying):
                return cls
        return None

    def _rivals(self, accesses: list[Access]) -> _Rivals:
        held = reduce(and_, map(self._guards.covers.surely_held, accesses), -1)
        return _Rivals([access.body for access in accesses], held)

    def _is_safe(self, access: Access, writes: list[Access], rivals: _Rivals) -> bool:
        if not writes or self._guards.covers.surely_held(access) & rivals.held:
            return True
        if not access.write and self._is_behind_closed_marker(access, writes):
            return True
        if not access.write and all(
            w.body is access.body and w.line <= access.line for w in writes
        ):
            return True
        return self._goroutines.owns(access.body, rivals.bodies)

    def _is_behind_closed_marker(self, access: Access, writes: list[Access]) -> bool:
        """The function has set, under the lock, a field that stops every writer."""
        set_here = {
            earlier.location.anchor
            for earlier in self._accesses.in_body[access.body]
            if earlier.write and earlier.line < access.line and earlier.events[0].holds
        } - {access.location.anchor}
        others = (write for write in writes if write.body is not access.body)
        return bool(set_here) and all(set_here & _tested_fields(write) for write in others)

    def _blame(self, access: Access, cls: str) -> Iterator[tuple[Chain, Body, int]]:
        """The innermost function on each bare chain that no caller ever protects."""
        cover = self._guards.cover(access, cls)
        takes_it = any(
            h.lock.cls == cls for h in self._guards.covers.flows[access.body].acquires.values()
        )
        is_promised = (
            cls in self._guards.covers.promised.get(access.body, ()) and cover.bare[0].edges
        )
        if not (cover.locked or is_promised) or takes_it:
            yield cover.bare[0], access.body, access.line
            return
        bit, seen = self._entry.bit(cls), set()
        for chain in cover.bare:
            culprit = next(
                (e for e in reversed(chain.edges) if not self._entry.may[e.caller] & bit), None
            )
            culprit = culprit or (chain.edges[0] if chain.edges else chain.started)
            if culprit and culprit.call not in seen:
                seen.add(culprit.call)
                yield chain, culprit.caller.body, culprit.call.line


def _units_by_class(pairs: Iterable[tuple[str, Body]]) -> Counter[str]:
    return Counter(cls for cls, _ in {(cls, body.unit) for cls, body in pairs})


def _tested_fields(access: Access) -> set[str]:
    uses = [use for test, _ in access.events[0].block.tests for use in test.uses]
    return {use.path[-1] for use in uses if isinstance(use, MemoryOp)}
