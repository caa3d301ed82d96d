"""Finds the accesses of guarded state that run without the guard, and whose fault that is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from rules import grounds
from rules.concurrency.contexts import Contexts
from rules.ir.ops import Block, Body, Path
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.entry import EntryLocks
from rules.pointers.identity import Identity, source_name
from rules.races.accesses import Access, Accesses, Location
from rules.races.conflicts import Conflicts
from rules.races.conventions import sets_up
from rules.races.guards import Guard, Guards
from rules.races.protection import Chain
from rules.races.protocols import Protocols
from rules.thresholds import (
    BARE_WAYS_WEIGHED,
    CALLS_BELOW_A_GUARD,
)
from rules.verdicts import Verdict, decide


@dataclass(eq=False, frozen=True, slots=True)
class Race:
    """`body` is where the lock is missing: the access's own function, or one of its callers."""

    access: Access
    cls: str
    guard: Guard
    chain: Chain
    body: Body
    line: int
    rivals: list[Access]
    verdict: Verdict
    locked: int = 0
    uses: int = 0
    locked_lines: int = 0
    lines: int = 0
    """The same counts as a reader makes them, to whom `n++` is one use."""

    @property
    def is_fan_out(self) -> bool:
        return self.verdict.reasons[0].code == grounds.FAN_OUT.code

    def holder(self, identity: Identity) -> Path:
        """The object whose lock is missing, as `body` names it. Empty if it has no name for it."""
        body, holder, edges = self.access.body, self.access.holder, list(self.chain.edges)
        while body is not self.body and edges:
            edge = edges.pop()
            body, holder = edge.caller.body, holder and identity.to_caller(holder, edge.invocation)
        return holder if body is self.body else ()


@dataclass(eq=False)
class Lapses:
    accesses: Accesses
    guards: Guards
    conflicts: Conflicts
    contexts: Contexts
    graph: CallGraph
    entry: EntryLocks
    identity: Identity
    protocols: Protocols

    def __post_init__(self) -> None:
        self.at = cache(self._lapses_at)

    def _lapses_at(self, location: Location, guard: Guard) -> list[Race]:
        """Each with its rivals, or with the proof that it has none."""
        found, accesses = [], self.accesses.at[location]
        # Only its readers speak for such a guard, so one of them must be the other party.
        readers = self.guards.locked(location, guard.classes) if guard.is_of_readers else None
        for access in accesses:
            if guard.is_of_readers and not (
                self.keeps_writing(access) or self._is_locked_for(guard, access)
            ):
                continue
            cls = self._missing(access, guard, accesses)
            if not cls and (cut_short := self._cut_short(access, guard)):
                found.append(cut_short)
            if not cls:
                continue
            for chains, body, line in self._blame(access, cls):
                for chain in self._with_other_callers(access, cls, chains):
                    rivals, proof = self.conflicts.of(access, chain, readers)
                    if rivals:
                        break
                if guard.declared and not rivals and proof.reason.code != grounds.UNSHARED.code:
                    rivals = [access]
                race = Race(access, cls, guard, chain, body, line, rivals, decide(proof))
                found.append(race)
        return found

    def _with_other_callers(self, access: Access, cls: str, chains: list[Chain]) -> Iterator[Chain]:
        """Only so many ways are kept, and the arguments of all those may rule the access out."""
        yield from chains
        ways = self.guards.protection(access, cls)
        has_more = len(ways.bare) >= BARE_WAYS_WEIGHED and not (ways.locked or ways.constructed)
        if has_more and all(self.conflicts.is_infeasible(access, chain) for chain in chains):
            frames = self.graph.frames_of[access.body].values()
            yield from (Chain((edge,)) for frame in frames for edge in frame.callers)

    def once_made(self, race: Race) -> Race | None:
        """The same lapse, on a way that does not come from the object's maker."""
        for chains, body, line in self._blame(race.access, race.cls):
            for chain in chains if (body, line) == (race.body, race.line) else ():
                if not chain.sharing and (rivals := self.conflicts.of(race.access, chain).rivals):
                    return replace(race, chain=chain, rivals=rivals)
        return None

    def unaided(self, access: Access, guard: Guard) -> Race | None:
        """Its callers can't be told for sure, but none that it may have holds the lock."""
        protections = self.guards.protections
        frames = self.graph.frames_of[access.body].values()
        ways = [self.guards.protection(access, cls) for cls in guard.classes]
        if any(way.locked or way.bare or way.is_cut_short or not way.unknown for way in ways):
            return None
        if any(protections.may_hold(frame, cls) for frame in frames for cls in guard.classes):
            return None
        roots = self.contexts.all_roots(access.body)
        if not any(root.started_by or root.body.is_method for root in roots):
            return None  # It may only serve constructors.
        starts = (go for root in roots for go in root.started_by)
        held = (self.entry.at(go.event, self.entry.may[go.caller]) for go in starts)
        if any(locks & self.entry.bit(cls) for locks in held for cls in guard.classes):
            return None  # Its starter may keep the lock while it waits.
        rivals, proof = self.conflicts.of(access, Chain())
        place = access.body, access.line
        return Race(access, guard.classes[0], guard, Chain(), *place, rivals, decide(proof))

    def _cut_short(self, access: Access, guard: Guard) -> Race | None:
        """The search for the lock ended before any caller was seen to hold it."""
        ways = [self.guards.protection(access, cls) for cls in guard.classes]
        if not all(way.is_cut_short and not way.locked for way in ways):
            return None
        place = access.body, access.line
        rivals, _ = self.conflicts.of(access, Chain())
        verdict = decide(grounds.MANY_CALLERS.at(*place))
        return (
            Race(access, guard.classes[0], guard, Chain(), *place, rivals, verdict)
            if rivals
            else None
        )

    def _is_locked_for(self, guard: Guard, access: Access) -> bool:
        """A getter takes the lock for nothing but what this writes without it."""
        getter = guard.evidence.body if guard.evidence else access.body
        is_dedicated = all(
            a.location.anchor == access.location.anchor for a in self.accesses.in_body[getter]
        )
        is_bare = access.write and not any(event.holds for event in access.events)
        is_dedicated &= not self.identity.work(getter)
        return is_bare and is_dedicated and not access.location.is_local

    def keeps_writing(self, access: Access) -> bool:
        """An unlocked write that goes on while others read: it is atomic, or a goroutine's."""
        roots = self.contexts.of(access.body)
        is_of_services = bool(roots) and all(root.started_by for root in roots or ())
        is_plain = not (access.location.inner or access.location.is_local) and not any(
            event.holds for event in access.events
        )
        return access.write and is_plain and (access.is_atomic or is_of_services)

    def _missing(self, access: Access, guard: Guard, accesses: list[Access]) -> str | None:
        protection = self.guards.protection
        missing = [cls for cls in guard.classes if protection(access, cls).bare]
        if len(missing) == len(guard.classes):
            return missing[0]
        if not missing:
            return None
        if not access.write:
            return self._missing_for_a_read(access, guard, missing)
        # Unless some write holds them all they are rivals, and only the commonest is the guard.
        writes = (write for write in accesses if write.write)
        are_joint = any(all(protection(w, c).locked for c in guard.classes) for w in writes)
        for cls in (cls for cls in missing if are_joint or cls == guard.classes[0]):
            others = [other for other in guard.classes if other not in missing]
            relying = (a for a in accesses if not a.write and a.events[0].holding(cls))
            if any(all(protection(a, other).bare for other in others) for a in relying):
                return cls
        return None

    def _missing_for_a_read(self, read: Access, guard: Guard, missing: list[str]) -> str | None:
        """Its callers hold a lock that only some writers have, and not the one that all do."""
        protection, writes = self.guards.protection, self.guards.live_writes(read.location)
        held = [cls for cls in guard.classes if cls not in missing]
        if any(event.holding(cls) for event in read.events for cls in held):
            return None  # It relies on that lock, so the write that lacks it is at fault.
        is_exposed = any(all(protection(write, cls).bare for cls in held) for write in writes)
        kept = (cls for cls in missing if not any(protection(w, cls).bare for w in writes))
        return next(kept, None) if is_exposed else None

    def takes(self, body: Body, cls: str) -> bool:
        flows = self.guards.protections.flows
        inline = (b for b in body.unit.bodies if b.parent is body and b.has_locks)
        own = (body, *filter(Body.called_on_the_spot, inline))
        return any(hold.lock.cls == cls for each in own for hold in flows[each].acquires.values())

    def _blame(self, access: Access, cls: str) -> Iterator[tuple[list[Chain], Body, int]]:
        """The innermost function on each bare chain that no caller ever protects."""
        found = self.guards.protection(access, cls)
        is_promised = cls in self.guards.protections.promised.get(access.body, ())
        if not (found.locked or (is_promised and found.bare[0].edges)) or self.takes(
            access.body, cls
        ):
            yield found.bare, access.body, access.line
            return
        bit = self.entry.bit(cls)
        culprits: dict[tuple[Body, int], list[Chain]] = {}
        for chain in found.bare:
            unlocked = (e for e in reversed(chain.edges) if not self.entry.may[e.caller] & bit)
            if edge := next(unlocked, chain.edges[0] if chain.edges else chain.started):
                culprits.setdefault((edge.caller.body, edge.call.line), []).append(chain)
            elif chain.sharing:
                culprits.setdefault((access.body, access.line), []).append(chain)
        yield from ((chains, body, line) for (body, line), chains in culprits.items())

    def fanned_out(self, location: Location, guard: Guard) -> Iterator[Race]:
        """Such a write races with itself, however the state is used elsewhere."""
        is_own_slot = location.elements and not self.guards.is_map(location)
        for write in () if is_own_slot else self.guards.live_writes(location):
            if write.through or write.is_atomic or any(event.holds for event in write.events):
                continue
            frames = self.graph.frames_of[write.body].values() if write.holder else ()
            running = (frame for frame in frames if write.events[0] in frame.events)
            chain = next(filter(None, (self._loop_above(f, write.holder) for f in running)), None)
            if chain and not self._is_within_its_own_entry(write, chain):
                yield self._fan_out(write, guard, chain)

    def _is_within_its_own_entry(self, write: Access, chain: Chain) -> bool:
        """It changes what a map holds under the goroutine's own key, and not the map."""
        if chain.started is None or write.depth < 2:
            return False
        key = write.steps[1][1:-1]
        for edge in reversed(chain.edges):
            key = "".join(self.identity.to_caller((key,), edge.invocation)[:1])
        return self.contexts.differs_by_turn(chain.started, key)

    def piled_up(self, location: Location) -> Iterator[Race]:
        """Goroutines from one loop all add to a variable of their starter, under no lock."""
        is_own_slot = location.inner or (location.elements and not self.guards.is_map(location))
        guard = Guard(self.guards.candidates(location)[:1], None)
        for write in () if is_own_slot else self.guards.live_writes(location):
            is_locked = write.is_atomic or any(event.holds for event in write.events)
            if is_locked or sets_up(write) or is_for_one_turn(write.body, write.events[0].block):
                continue
            starts = self.contexts.starts_of(write.body)
            crowded = (go for go in starts if self.contexts.shares_local(go, write.path[0]))
            if (go := next(crowded, None)) and self.conflicts.of(
                write, Chain(started=go), [write]
            ).rivals:
                yield self._fan_out(write, guard, Chain(started=go))

    def _fan_out(self, write: Access, guard: Guard, chain: Chain) -> Race:
        place = write.body, write.line
        cls, doubles = guard.classes[0], [grounds.TEST_DOUBLE] * write.body.is_test_support
        signs = (*doubles, *self.protocols.kept_by(write, cls, chain, []))
        against = (ground.at(*place, lock=source_name(cls)) for ground in signs)
        verdict = decide(grounds.FAN_OUT.at(*place), against)
        return Race(write, cls, guard, chain, *place, [write], verdict)

    def _loop_above(self, frame: Frame, holder: Path, edges: tuple[Edge, ...] = ()) -> Chain | None:
        """From a `go` in a loop down to the frame, with no lock at all on the way."""
        for go in frame.started_by:
            if not go.doubt and self.contexts.fans_out(go, holder):
                return Chain(edges, None, go)
        for edge in frame.callers if len(edges) < CALLS_BELOW_A_GUARD else ():
            if edge.doubt or edge.event.holds or edge.invocation.indirect:
                continue
            outer = self.identity.to_caller(holder, edge.invocation)
            if outer and (chain := self._loop_above(edge.caller, outer, (edge, *edges))):
                return chain
        return None


def is_for_one_turn(body: Body, block: Block) -> bool:
    """It depends on the exact value of something that the goroutine is given, such as its index."""
    passed = (body.unit.comparisons.get(test.key) for test, _ in block.tests)
    names = (name for name, sign, _ in filter(None, passed) if sign == "==")
    return any(body.receives(name) for name in names if not name.startswith("( "))
