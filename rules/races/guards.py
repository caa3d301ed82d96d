"""Infers which lock guards which state, from the accesses that hold it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from rules.concurrency.ownership import Sharing
from rules.ir.ops import MemoryOp
from rules.locksets.effects import Effects
from rules.races.accesses import Access, Accesses, Location
from rules.races.precedent import EarlierGuard, Guarding
from rules.races.protection import NO_LOCK, Chain, Protections
from rules.thresholds import FUNCTIONS_ASTRAY


class Guard(NamedTuple):
    classes: tuple[str, ...]
    """A write holds them all, and a read needs any one."""
    evidence: Access | None
    """A write that does, or else a read. None if the guard is declared, or known from the base."""
    declared: bool = False

    @property
    def is_of_readers(self) -> bool:
        return self.evidence is not None and not self.evidence.write


class Guards:
    def __init__(
        self,
        effects: Effects,
        accesses: Accesses,
        protections: Protections,
        declared: Mapping[str, str],
    ) -> None:
        """`declared` gives the lock that an annotation names for a field or a variable."""
        self.types = effects.values.types
        self.lent, self.releasers = effects.lent(), effects.releasers
        self.forwarders, self.work = effects.identity.forwarders, effects.identity.work
        self.protections, self.protection = protections, protections.of
        self._accesses, self._declared = accesses, declared
        self.live = cache(self._live)
        self.live_writes = cache(self._live_writes)
        self.guard = cache(self._guard)
        self.locked = cache(self._locked)
        self.read_locked = cache(self._read_locked)

    def candidates(self, location: Location) -> tuple[str, ...]:
        return self._accesses.guardable.get(location.anchor, ())

    def shape(self, location: Location) -> str:
        return self.types.shape(self.types.declared_type(location.inner or location.anchor))

    def is_map(self, location: Location) -> bool:
        if not location.is_local:
            return self.shape(location) == "map"
        accesses = self._accesses.at[location]
        return any(access.path[0] in access.body.unit.maps for access in accesses)

    def is_slice(self, location: Location) -> bool:
        if location.is_local:
            return not self.is_map(location)
        return self.shape(location) in ("slice", "array")

    def sharing(self, access: Access) -> Sharing:
        return None if self._is_offered(access) else self.protection(access, NO_LOCK).sharing

    def _is_offered(self, access: Access) -> bool:
        """A library's method that locks is meant for sharing, whatever the tree's callers do."""
        is_library = self.forwarders.is_exported(access.body) and access.body.is_importable
        is_locked = bool(access.events[0].holds)
        return is_library and is_locked and not self.protections.is_construction(access)

    def is_only_for_construction(self, access: Access) -> bool:
        found = self.protection(access, NO_LOCK)
        return found.constructed and not (found.bare or found.unknown)

    def _locked(self, location: Location, classes: tuple[str, ...]) -> list[Access]:
        accesses = self._accesses.at.get(location, ())
        return [a for a in accesses if any(self.protection(a, cls).locked for cls in classes)]

    def _read_locked(self, location: Location, cls: str) -> list[Access]:
        return [
            access
            for access in self.live(location)
            if any(way.hold and way.hold.read for way in self.protection(access, cls).locked)
        ]

    def is_kept(self, location: Location, locked: list[Access], astray: int) -> bool:
        """Whether the code mostly keeps to the guard, so that a lapse is unlikely to be meant."""
        keepers = len({access.body.unit for access in locked})
        if location.elements and self.is_map(location):
            return astray <= min(2 * keepers, 2 * FUNCTIONS_ASTRAY)
        return astray <= min(1 + keepers // 2, FUNCTIONS_ASTRAY)

    def as_precedent(self) -> Guarding:
        guards, unguarded = [], []
        for location, accesses in self._accesses.at.items():
            guard = self.guard(location)
            if guard and not guard.is_of_readers:
                guards.append((location, self._as_earlier(location, guard, accesses)))
            elif self.live_writes(location):
                unguarded.append(location)
        return Guarding(guards, unguarded)

    def _as_earlier(self, location: Location, guard: Guard, uses: list[Access]) -> EarlierGuard:
        locked, cls = self.locked(location, guard.classes), guard.classes[0]
        bare = [a for a in uses if all(self.protection(a, c).bare for c in guard.classes)]
        astray = frozenset(access.body.unit.key for access in bare)
        strays, writers = self._strays(bare, cls), self._strays([a for a in bare if a.write], cls)
        keepers = {access.body.unit.key for access in locked}
        keepers |= _callers(c for a in locked for c in self.protection(a, cls).locked)
        ways = ((access, self.protection(access, cls)) for access in uses)
        keepers -= {a.body.unit.key for a, way in ways if way.unknown and not way.locked}
        is_kept = self.is_kept(location, locked, len(astray))
        keeping = frozenset(keepers - strays)
        users = frozenset(a.body.unit.key for a in bare if not getattr(a.op, "counts", False))
        return EarlierGuard(guard.classes, is_kept, keeping, strays, writers, users)

    def _strays(self, bare: list[Access], cls: str) -> frozenset[str]:
        callers = _callers(chain for a in bare for chain in self.protection(a, cls).bare)
        return frozenset(callers.union(access.body.unit.key for access in bare))

    def _is_live(self, access: Access) -> bool:
        found = self.protection(access, NO_LOCK)
        return bool(found.bare or found.unknown) or self._is_offered(access)

    def _live(self, location: Location) -> list[Access]:
        """The accesses that can run once the object is shared."""
        return list(filter(self._is_live, self._accesses.at.get(location, ())))

    def _live_writes(self, location: Location) -> list[Access]:
        accesses = self._accesses.at.get(location, ())
        return [access for access in accesses if access.write and self._is_live(access)]

    def _guard(self, location: Location) -> Guard | None:
        is_inline = self.types.shape(self.types.declared_type(location.anchor)) == "struct"
        if (cls := self._declared.get(location.anchor)) and (is_inline or not location.inner):
            return Guard((cls,), None, declared=True)
        if not (writes := self.live_writes(location)):
            return None
        plain = [write for write in writes if not write.is_atomic]
        return self._of_writers(location, plain) or self._of_readers(location)

    def _of_writers(self, location: Location, writes: list[Access]) -> Guard | None:
        uses = self._accesses.at[location]
        candidates = self.candidates(location)
        covered: defaultdict[str, list[Access]] = defaultdict(list)
        for write in writes:
            for cls in self.protections.may_cover(write, candidates):
                covered[cls] += [write] if self.is_write_locked(write, cls) else []
        locked = {cls: covered[cls] for cls in sorted(covered, key=candidates.index)}
        always = {
            cls: [w for w in found if not self.protection(w, cls).bare]
            for cls, found in locked.items()
        }
        locked = always if any(always.values()) else locked
        counts = Counter({cls: len(found) for cls, found in locked.items() if found})
        if not counts:
            return None
        # Among equals, the lock that is taken last is the one that was taken for this state.
        innermost = Counter(a.events[0].holds[-1].lock.cls for a in uses if a.events[0].holds)
        ranked = sorted(counts, key=lambda cls: (-counts[cls], -innermost[cls]))
        best = ranked[0]
        classes = tuple(cls for cls in ranked if 2 * counts[cls] > counts[best])
        direct = (write for write in locked[best] if write.events[0].holding(best))
        return Guard(classes, next(direct, locked[best][0]))

    def _of_readers(self, location: Location) -> Guard | None:
        """No write holds a lock, but a reader takes one just before it looks."""
        candidates = self.candidates(location)
        for read in self._accesses.at[location]:
            holds = () if read.write or read.is_atomic else self.protections.innermost_holds(read)
            if holds and holds[-1].lock.cls in candidates and not self._is_counted_along(read):
                return Guard((holds[-1].lock.cls,), read)
        return None

    def _is_counted_along(self, read: Access) -> bool:
        """Its size is taken together with that of other state, for which the lock may be meant."""
        beside = (a for a in self._accesses.in_body[read.body] if a.line == read.line)
        is_size = type(read.op) is MemoryOp and read.op.counts
        return is_size and any(a.location.anchor != read.location.anchor for a in beside)

    def is_write_locked(self, access: Access, cls: str) -> bool:
        return any(not (c.hold and c.hold.read) for c in self.protection(access, cls).locked)


def _callers(chains: Iterable[Chain]) -> set[str]:
    return {edge.caller.body.unit.key for chain in chains for edge in chain.edges}
