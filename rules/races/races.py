"""Finds the accesses of guarded state that run without the guard, and weighs each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from rules import grounds
from rules.concurrency.contexts import Contexts
from rules.concurrency.witnesses import Witnesses
from rules.ir.ops import Body, Path
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.entry import EntryLocks
from rules.pointers.identity import Identity, class_name
from rules.races.accesses import Access, Accesses, Location
from rules.races.conflicts import Conflicts
from rules.races.conventions import Conventions, sets_up, stores_parameter
from rules.races.guards import Guard, Guards
from rules.races.precedent import EarlierGuard, Precedent
from rules.races.protection import Chain
from rules.thresholds import (
    ASTRAY_FOR_EACH_TAKER,
    CALLS_BELOW_A_GUARD,
    LOCKED_SHARE_OF_A_HABIT,
    LOCKED_SHARE_OF_FEW_USES,
    STRAYS_BESIDE_A_COLLECTION,
    STRAYS_BESIDE_A_FIELD,
    USES_THAT_SHOW_A_HABIT,
)
from rules.verdicts import Citation, Verdict, decide

_OF_A_DISTANT_LAPSE = frozenset(
    ground.code for ground in (grounds.GUARDED_MAP, grounds.KEPT_GUARD, grounds.READERS_LOCK)
)


@dataclass(frozen=True, slots=True)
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

    @property
    def is_fan_out(self) -> bool:
        return self.verdict.reasons[0].code == grounds.FAN_OUT.code


@dataclass(eq=False)
class Races:
    accesses: Accesses
    guards: Guards
    conflicts: Conflicts
    conventions: Conventions
    witnesses: Witnesses
    contexts: Contexts
    graph: CallGraph
    entry: EntryLocks
    identity: Identity

    def __post_init__(self) -> None:
        self._lapses = cache(self._lapses_at)

    def given(self, base: Precedent | None) -> list[Race]:
        """The cleared ones too."""
        earlier = base.guards if base else {}
        altered = frozenset(base.altered if base else ())
        kept = {location for location, guard in earlier.items() if guard.was_kept}
        found = [
            race
            for location in self.accesses.at
            if (guard := self._guard(location, earlier.get(location)))
            for race in self._races_at(location, guard, earlier.get(location), altered)
        ]
        flows = self.guards.protections.flows.values()
        takers = _units_by_class((h.lock.cls, f.body) for f in flows for h in f.acquires.values())
        astray = _units_by_class(
            (race.cls, race.body) for race in found if race.rivals and not race.guard.is_of_readers
        )

        lapses_in: dict[tuple[Body, str], list[Race]] = {}
        for race in (race for race in found if race.verdict.is_comment):
            lapses_in.setdefault((race.body, race.cls), []).append(race)
        strays = _units_by_class((cls, body) for body, cls in lapses_in)

        def objections(race: Race) -> Iterator[Citation]:
            cls, location = race.cls, race.access.location
            is_special = astray[cls] >= ASTRAY_FOR_EACH_TAKER * max(takers[cls], 2)
            is_shown = race.verdict.reasons[0].kind != "statistic" or location in kept
            if is_special and not is_shown:
                yield grounds.SPECIAL_LOCK.at(race.body, race.line, lock=class_name(cls))
            if race.verdict.is_comment and not self._is_proved(race):
                lapses = lapses_in[race.body, cls]
                is_rewritten = base is not None and race.body.unit.key in base.holdings
                yield from self._as_a_stray(race, lapses, strays[cls], is_rewritten=is_rewritten)
                yield from self._lack_of_a_witness(race)
            if base and _is_older(race, base, earlier.get(location)):
                yield grounds.EXPOSED.at(race.body, race.line)

        return [replace(race, verdict=race.verdict.citing(objections(race))) for race in found]

    def _as_a_stray(
        self, race: Race, lapses: list[Race], strays: int, *, is_rewritten: bool
    ) -> Iterator[Citation]:
        """`lapses` are all those of its function, and `strays` the functions that have some."""
        is_of_map = race.access.location.elements and self.guards.is_map(race.access.location)
        was_kept = race.verdict.reasons[0].code == grounds.GUARDED_BEFORE.code
        if self._contradicts_itself(race) or (is_of_map and was_kept):
            return
        is_plain, is_collection = self._is_plain_omission(lapses), race.access.location.elements
        most = STRAYS_BESIDE_A_COLLECTION if is_collection else STRAYS_BESIDE_A_FIELD
        if not (is_collection or is_plain or self._keeps_changing(race)):
            ground = grounds.STRAY_USE if is_rewritten else grounds.SET_ONCE
            yield ground.at(race.body, race.line)
        elif strays > most or not (is_plain or is_collection):
            yield grounds.STRAY_USE.at(race.body, race.line)

    def _lack_of_a_witness(self, race: Race) -> Iterator[Citation]:
        rivals, code = [rival.body for rival in race.rivals], race.verdict.reasons[0].code
        is_distant = code in _OF_A_DISTANT_LAPSE and not _is_direct(race.access)
        if all(map(self.witnesses.only_initialises, rivals)):
            yield grounds.WRITTEN_BY_INIT.at(rivals[0], race.rivals[0].line)
        elif (is_distant and not self._contradicts_itself(race)) or not (
            self.witnesses.can_meet(race.body, rivals) or _is_rewritten_in_place(race)
        ):
            yield grounds.NO_WITNESS.at(race.body, race.line)

    def _is_proved(self, race: Race) -> bool:
        """By an annotation, by the base, or by goroutines that the function itself starts."""
        chain = race.chain
        if race.verdict.reasons[0].kind != "statistic":
            return True
        if chain.sharing:
            top = chain.top(race.access.body)
            return any(goroutine.unit is top.unit for goroutine in chain.sharing)
        return chain.started is not None and self.contexts.fans_out(chain.started)

    def _contradicts_itself(self, race: Race) -> bool:
        return bool(race.chain.sometimes) or race.access.is_atomic or _is_rewritten_in_place(race)

    def _is_plain_omission(self, lapses: list[Race]) -> bool:
        """An accessor or a method does without the lock, and the state keeps changing."""
        body, accesses = lapses[0].body, [race.access for race in lapses]
        is_accessor = not body.has_locks and all(c.dispatch == "foreign" for c in body.calls)
        is_direct = all(map(_is_direct, accesses))
        has_several = len({access.location.anchor for access in accesses}) > 1
        is_method = is_direct and (has_several or any(access.write for access in accesses))
        return (is_accessor or is_method) and any(map(self._keeps_changing, lapses))

    def _keeps_changing(self, race: Race) -> bool:
        """It is no matter of setting a field once: it builds on itself, or goroutines write it."""
        writes = self.guards.live_writes(race.access.location)
        if race.guard.is_of_readers and self._keeps_writing(race.access):
            return True
        if any(write.body.is_exported and stores_parameter(write) for write in writes):
            return True  # A public setter can be called at any time.
        if not all(map(sets_up, writes)) or len({write.body for write in writes}) > 2:
            return True
        parties = race.access.body, race.rivals[0].body
        is_concurrent = all(self.contexts.goroutine_above(body) for body in parties)
        return is_concurrent and any(map(self._is_repeated, writes))

    def _is_repeated(self, write: Access) -> bool:
        frames = self.graph.frames_of[write.body].values()
        calls = (edge.event for frame in frames for edge in frame.callers)
        return any(event.block.loop for event in (write.events[0], *calls))

    def _guard(self, location: Location, earlier: EarlierGuard | None) -> Guard | None:
        guard = self.guards.guard(location)
        if not earlier or (guard and guard.declared) or not self.guards.live_writes(location):
            return guard
        if guard and not guard.is_of_readers:
            is_same = not set(earlier.classes).isdisjoint(guard.classes)
            if set(guard.classes) < set(earlier.classes) <= set(self.guards.candidates(location)):
                return guard._replace(classes=earlier.classes)
            if is_same or not self.guards.locked(location, Guard(earlier.classes, None)):
                return guard
        is_still_there = set(earlier.classes) <= set(self.guards.candidates(location))
        return Guard(earlier.classes, None) if is_still_there else guard

    def _races_at(
        self,
        location: Location,
        guard: Guard,
        earlier: EarlierGuard | None,
        altered: frozenset[str],
    ) -> list[Race]:
        crowded = list(self._fanned_out(location, guard))
        told = {race.access for race in crowded}
        lapses = [race for race in self._lapses(location, guard) if race.access not in told]
        live = [race for race in lapses if race.rivals and not race.verdict.severity]
        if not live:
            return crowded + lapses
        locked = self.guards.locked(location, guard)
        uses = len({*locked, *(race.access for race in live)})
        usual = (
            LOCKED_SHARE_OF_FEW_USES if uses < USES_THAT_SHOW_A_HABIT else LOCKED_SHARE_OF_A_HABIT
        )
        astray = len({race.body.unit for race in live})
        is_kept = self.guards.is_kept(location, locked, astray)
        is_kept &= len(locked) >= usual * uses or location.elements or astray == 1

        def weighed(race: Race) -> Race:
            race = replace(race, locked=len(locked), uses=uses)
            blamed, access = (race.body, race.line), race.access
            involved = {access.body.unit.key, *(e.caller.body.unit.key for e in race.chain.edges)}
            if earlier and not earlier.keepers.isdisjoint(involved & altered):
                evidence = grounds.LOCK_TAKEN_AWAY.at(*blamed, lock=class_name(race.cls))
                against = self.conventions.whoever_wrote_it
            else:
                was_kept = earlier is not None and earlier.was_kept
                evidence = self._evidence(race, is_kept=is_kept, was_kept=was_kept)
                against = self.conventions.against
            objections = against(access, race.cls, race.chain, blamed, race.rivals)
            return replace(race, verdict=decide(evidence, () if guard.declared else objections))

        settled = (race for race in lapses if race.verdict.severity or not race.rivals)
        return [*crowded, *map(weighed, live), *settled]

    def _evidence(self, race: Race, *, is_kept: bool, was_kept: bool) -> Citation:
        access, location = race.access, race.access.location
        if race.guard.declared:
            ground = grounds.DECLARED_GUARD
        elif was_kept:
            ground = grounds.GUARDED_BEFORE
        elif race.guard.is_of_readers:
            ground = grounds.READERS_LOCK if is_kept else grounds.RARELY_KEPT
        elif location.is_local:
            ground = grounds.LOCAL_GUARD
        elif not is_kept:
            ground = grounds.RARELY_KEPT
        elif access.getter:
            ground = grounds.USED_AFTER_ESCAPE
        elif location.elements and self.guards.is_map(location):
            ground = grounds.GUARDED_MAP
        elif self._takes(access.body, race.cls):
            ground = grounds.OUTSIDE_OWN_REGION
        else:
            ground = grounds.KEPT_GUARD
        counts = {"locked": race.locked, "uses": race.uses, "user": access.body.name}
        return ground.at(race.body, race.line, lock=class_name(race.cls), **counts)

    def _lapses_at(self, location: Location, guard: Guard) -> list[Race]:
        """Each with its rivals, or with the proof that it has none."""
        found, accesses = [], self.accesses.at[location]
        # Only its readers speak for such a guard, so one of them must be the other party.
        readers = self.guards.locked(location, guard) if guard.is_of_readers else None
        for access in accesses:
            if guard.is_of_readers and not (
                self._keeps_writing(access) or self._is_locked_for(guard, access)
            ):
                continue
            cls = self._missing(access, guard, accesses)
            if not cls and (cut_short := self._cut_short(access, guard)):
                found.append(cut_short)
            for chains, body, line in self._blame(access, cls) if cls else ():
                for chain in chains:
                    rivals, proof = self.conflicts.of(access, chain, readers)
                    if rivals:
                        break
                if guard.declared and not rivals and proof.reason.code != grounds.UNSHARED.code:
                    rivals = [access]
                race = Race(access, cls or "", guard, chain, body, line, rivals, decide(proof))
                found.append(race)
        return found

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
        return is_bare and is_dedicated and not getter.calls and not access.location.is_local

    def _keeps_writing(self, access: Access) -> bool:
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
        for cls in missing if access.write else ():
            others = [other for other in guard.classes if other not in missing]
            relying = (a for a in accesses if not a.write and a.events[0].holding(cls))
            if any(all(protection(a, other).bare for other in others) for a in relying):
                return cls
        return None

    def _takes(self, body: Body, cls: str) -> bool:
        return any(h.lock.cls == cls for h in self.guards.protections.flows[body].acquires.values())

    def _blame(self, access: Access, cls: str) -> Iterator[tuple[list[Chain], Body, int]]:
        """The innermost function on each bare chain that no caller ever protects."""
        found = self.guards.protection(access, cls)
        is_promised = cls in self.guards.protections.promised.get(access.body, ())
        if not (found.locked or (is_promised and found.bare[0].edges)) or self._takes(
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

    def _fanned_out(self, location: Location, guard: Guard) -> Iterator[Race]:
        """Such a write races with itself, however the state is used elsewhere."""
        is_own_slot = location.elements and not self.guards.is_map(location)
        for write in () if is_own_slot else self.guards.live_writes(location):
            if write.through or write.is_atomic or any(event.holds for event in write.events):
                continue
            frames = self.graph.frames_of[write.body].values() if write.holder else ()
            running = (frame for frame in frames if write.events[0] in frame.events)
            if chain := next(
                filter(None, (self._loop_above(f, write.holder) for f in running)), None
            ):
                place = write.body, write.line
                against = [grounds.TEST_DOUBLE.at(*place)] if write.body.is_test_support else []
                verdict = decide(grounds.FAN_OUT.at(*place), against)
                yield Race(write, guard.classes[0], guard, chain, *place, [write], verdict)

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


def _is_older(race: Race, base: Precedent, earlier: EarlierGuard | None) -> bool:
    """The function did without the lock before, and has not had one to give up."""
    if race.access.location in base.unguarded:
        return not base.changes(race.body)
    keys = [race.body.unit.key, *(edge.caller.body.unit.key for edge in race.chain.edges)]
    is_taken_away = race.verdict.reasons[0].code == grounds.LOCK_TAKEN_AWAY.code
    had_the_lock = any(race.cls in base.holdings.get(key, ()) for key in keys)
    is_known = earlier is not None and keys[0] in (
        earlier.stray_writers if race.access.write else earlier.strays
    )
    return is_known and not (is_taken_away or had_the_lock)


def _is_rewritten_in_place(race: Race) -> bool:
    """A function with no calls also writes it, so two of its own runs are the parties."""
    body = race.access.body
    return not body.calls and any(rival.body is body and rival.write for rival in race.rivals)


def _is_direct(access: Access) -> bool:
    """It is of the function's own object or package. One that reaches into another may own it."""
    return access.holder in ((), tuple(access.body.unit.bodies[0].params[:1]))


def _units_by_class(pairs: Iterable[tuple[str, Body]]) -> Counter[str]:
    return Counter(cls for cls, _ in {(cls, body.unit) for cls, body in pairs})
