"""Weighs each access of guarded state that runs without the guard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from rules import grounds
from rules.concurrency.contexts import Contexts, loops_for_events
from rules.concurrency.ownership import Ownership
from rules.concurrency.witnesses import Witnesses
from rules.ir.ops import Body
from rules.locksets.call_graph import CallGraph
from rules.pointers.identity import is_field, source_name
from rules.races.accesses import Access, Accesses, Location
from rules.races.conventions import Conventions, sets_up
from rules.races.guards import Guard, Guards
from rules.races.lapses import Lapses, Race
from rules.races.precedent import EarlierGuard, Precedent
from rules.thresholds import (
    ASTRAY_FOR_EACH_TAKER,
    LOCKED_SHARE_OF_A_HABIT,
    LOCKED_SHARE_OF_FEW_USES,
    RIVALS_WEIGHED,
    STRAYS_BESIDE_A_COLLECTION,
    STRAYS_BESIDE_A_FIELD,
    USES_THAT_SHOW_A_HABIT,
)
from rules.verdicts import Citation, decide

_OF_A_DISTANT_LAPSE = frozenset(
    ground.code for ground in (grounds.GUARDED_MAP, grounds.KEPT_GUARD, grounds.READERS_LOCK)
)


@dataclass(eq=False)
class Races:
    accesses: Accesses
    guards: Guards
    lapses: Lapses
    conventions: Conventions
    witnesses: Witnesses
    contexts: Contexts
    graph: CallGraph
    ownership: Ownership

    def __post_init__(self) -> None:
        self._against = cache(self._objections_by_convention)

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
        unguarded = (at for at in self.accesses.at if at.is_local and not self.guards.guard(at))
        found += (
            race for at in unguarded if at not in earlier for race in self.lapses.piled_up(at)
        )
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
                yield grounds.SPECIAL_LOCK.at(race.body, race.line, lock=source_name(cls))
            if race.verdict.is_comment and not self._is_proved(race):
                lapses = lapses_in[race.body, cls]
                is_rewritten = base is not None and race.body.unit.key in base.holdings
                yield from self._as_a_stray(race, lapses, strays[cls], is_rewritten=is_rewritten)
                yield from self._lack_of_a_witness(race)
            if _is_taken_away(race):
                yield from self._against_a_lost_hold(race, was_kept=location in kept)
            is_abandoned = location in earlier and not (takers[cls] or _is_taken_away(race))
            if is_abandoned and not (location.elements and self.guards.is_map(location)):
                yield grounds.LOCK_DELETED.at(race.body, race.line)
            if base and _is_older(race, base, earlier.get(location)):
                yield grounds.EXPOSED.at(race.body, race.line)

        return [replace(race, verdict=race.verdict.citing(objections(race))) for race in found]

    def _as_a_stray(
        self, race: Race, lapses: list[Race], strays: int, *, is_rewritten: bool
    ) -> Iterator[Citation]:
        """`lapses` are all those of its function, and `strays` the functions that have some."""
        if self._contradicts_itself(race):
            return
        is_plain, is_collection = self._is_plain_omission(lapses), race.access.location.elements
        most = STRAYS_BESIDE_A_COLLECTION if is_collection else STRAYS_BESIDE_A_FIELD
        if not (is_collection or is_plain or self._keeps_changing(race)):
            ground = grounds.STRAY_USE if is_rewritten else grounds.SET_ONCE
            yield ground.at(race.body, race.line)
        elif strays > most or not (is_plain or is_collection):
            yield grounds.STRAY_USE.at(race.body, race.line)
        else:
            return
        if race.verdict.reasons[0].code == grounds.GUARDED_BEFORE.code and self._is_weak(race):
            words = {"locked": race.locked_lines, "lock": source_name(race.cls)}
            yield grounds.WEAK_HABIT.at(race.body, race.line, **words)

    def _against_a_lost_hold(self, race: Race, *, was_kept: bool) -> Iterator[Citation]:
        """A hold may have covered a read only by the way, if the field is merely set up."""
        access, location = race.access, race.access.location
        if access.write or location.elements or location.is_local:
            return
        writes = self.guards.live_writes(location)
        if writes and all(map(self._is_by_its_maker, writes)) and not race.chain.sharing:
            yield grounds.WRITTEN_BY_MAKER.at(writes[0].body, writes[0].line)
        elif self.guards.shape(location) not in ("map", "slice") and not self._keeps_changing(race):
            writers = [write.body for write in writes]
            is_set_up = all(map(self._sets_several, writers)) and not any(
                map(self._is_repeated, writes)
            )
            if not was_kept or (is_set_up and self.witnesses.seldom_meet(access.body, writers)):
                yield grounds.SET_ONCE.at(race.body, race.line)

    def _is_by_its_maker(self, write: Access) -> bool:
        body, root = write.body, write.path[0]
        return body.parent is None and bool(body.result_types) and self.ownership.is_new(body, root)

    def _sets_several(self, body: Body) -> bool:
        return len({a.location.anchor for a in self.accesses.in_body[body] if a.write}) > 1

    def _is_weak(self, race: Race) -> bool:
        """It reads a field that is only ever set, and too few uses lock to show that they must."""
        access = race.access
        is_habit = race.locked >= max(USES_THAT_SHOW_A_HABIT, LOCKED_SHARE_OF_A_HABIT * race.uses)
        is_only_set = all(map(sets_up, self.guards.live_writes(access.location)))
        knows_of_it = self.lapses.takes(access.body, race.cls)
        return is_only_set and not (is_habit or access.write or knows_of_it)

    def _lack_of_a_witness(self, race: Race) -> Iterator[Citation]:
        rivals, code = [rival.body for rival in race.rivals], race.verdict.reasons[0].code
        is_distant = code in _OF_A_DISTANT_LAPSE and not self._is_direct(race.access)
        if all(map(self.witnesses.only_initialises, rivals)):
            yield grounds.WRITTEN_BY_INIT.at(rivals[0], race.rivals[0].line)
        elif (is_distant and not self._contradicts_itself(race)) or not (
            self.witnesses.can_meet(race.body, rivals)
            or (self._meets_itself(race) and not self.witnesses.is_idle(race.body))
            or self._meets_another_run(race)
        ):
            yield grounds.NO_WITNESS.at(race.body, race.line)

    def _meets_another_run(self, race: Race) -> bool:
        """One of many like goroutines makes the access, and the others get to a locked rival."""
        roots = set(self.contexts.all_roots(race.body))
        return any(
            self.lapses.conflicts.are_of_two_runs(race.access, rival)
            and not roots.isdisjoint(self.contexts.all_roots(rival.body))
            for rival in race.rivals
            if self.guards.protection(rival, race.cls).locked
        )

    def _outlives_the_hold(self, race: Race) -> bool:
        """A closure that is started under the lock, as if that covered it."""
        go, entry = race.chain.started, self.lapses.entry
        is_in_place = go and go.call.mode == "go" and go.caller.body is race.access.body.parent
        return bool(
            go and is_in_place and entry.surely_held(go.caller, go.event) & entry.bit(race.cls)
        )

    def _is_direct(self, access: Access) -> bool:
        """It is of the function's own object or package. Another's may belong to the function."""
        unit, holder, types = access.body.unit, access.holder, self.guards.types
        while len(holder) > 1 and types.shape(types.declared_type(holder[-1])) == "struct":
            holder = holder[:-1]  # A struct within a struct is part of the same object.
        is_makers = (
            len(holder) == 1 and holder[0] in unit.made and holder[0] not in access.body.locals
        )
        return is_makers or holder in ((), tuple(unit.bodies[0].params[:1]))

    def _is_proved(self, race: Race) -> bool:
        """By an annotation, by the base, or by goroutines that are seen to share the object."""
        chain = race.chain
        if race.verdict.reasons[0].kind != "statistic":
            return True
        if chain.sharing:
            top = chain.top(race.access.body)
            return any(goroutine.unit is top.unit for goroutine in chain.sharing)
        if chain.started is None or not self.contexts.fans_out(chain.started):
            return False
        holder = replace(race, body=chain.top(race.access.body)).holder(self.lapses.identity)
        names = [step.strip("[]") for step in holder[-1:] if not is_field(step)]
        return not any(self.contexts.differs_by_turn(chain.started, name) for name in names)

    def _contradicts_itself(self, race: Race) -> bool:
        is_mixed = bool(race.chain.sometimes) or race.access.is_atomic
        return is_mixed or self._meets_itself(race) or self._outlives_the_hold(race)

    def _meets_itself(self, race: Race) -> bool:
        """Two runs of the function are the parties, and nothing that it calls could order them."""
        access, body = race.access, race.access.body
        if not any(rival.body is body and rival.write for rival in race.rivals):
            return False
        is_leaf = all(call.dispatch == "foreign" for call in body.calls)
        is_of_an_entry = access.write and len(access.holder) == 1 and body is race.body
        is_of_an_entry &= not any(
            self.lapses.entry.may[f] for f in self.graph.frames_of[body].values()
        )
        return (
            not body.calls
            or (is_leaf and self.lapses.takes(body, race.cls))
            or (is_of_an_entry and self.ownership.is_found_or_filed(body, access.holder[0]))
        )

    def _is_plain_omission(self, lapses: list[Race]) -> bool:
        """An accessor or a method does without the lock, and the state keeps changing."""
        body, accesses = lapses[0].body, [race.access for race in lapses]
        is_accessor = not body.has_locks and all(c.dispatch == "foreign" for c in body.calls)
        is_direct = all(map(self._is_direct, accesses))
        has_several = len({access.location.anchor for access in accesses}) > 1
        is_method = is_direct and (has_several or any(access.write for access in accesses))
        return (is_accessor or is_method) and any(map(self._keeps_changing, lapses))

    def _keeps_changing(self, race: Race) -> bool:
        """It is no matter of setting a field once: it builds on itself, or goroutines write it."""
        writes = self.guards.live_writes(race.access.location)
        if race.guard.is_of_readers and self.lapses.keeps_writing(race.access):
            return True
        if (
            race.access.write
            and race.access.events[0].block.loop
            and loops_for_events(race.access.body)
        ):
            return True
        is_exported = self.guards.forwarders.is_exported
        if any(map(self._is_a_public_setter, writes)):
            return True  # A public setter can be called at any time.
        if not all(map(sets_up, writes)) or len({write.body for write in writes}) > 2:
            return True
        parties = race.access.body, race.rivals[0].body
        is_offered = is_exported(parties[0]) and parties[0].is_importable and not parties[0].calls
        is_concurrent = all(map(self.contexts.goroutine_above, parties[is_offered:]))
        # The object's maker, at most one call away, has given it to a goroutine.
        is_concurrent |= bool(race.chain.sharing) and len(race.chain.edges) <= 1
        return is_concurrent and any(map(self._is_repeated, writes))

    def _is_a_public_setter(self, write: Access) -> bool:
        """It stores an exported function's parameter: its own, or one that it is passed."""
        body, is_exported = write.body, self.guards.forwarders.is_exported
        stored, top = write.stored.variable if write.stored else "", body.unit.bodies[0]
        if stored in top.params and is_exported(top) and not body.is_returned:
            return True
        if stored not in body.params:
            return False
        position = body.params.index(stored)
        edges = (edge for frame in self.graph.frames_of[body].values() for edge in frame.callers)
        return any(
            is_exported(edge.caller.body) and arg.variable in edge.caller.body.params
            for edge in edges
            if edge.call.dispatch == "static" and edge.event.holds
            for arg in edge.call.args[position : position + 1]
        )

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
            if is_same or not self.guards.locked(location, earlier.classes):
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
        crowded = list(self.lapses.fanned_out(location, guard))
        told = {race.access for race in crowded}
        lapses = [race for race in self.lapses.at(location, guard) if race.access not in told]
        if earlier and (rewritten := earlier.keepers & altered):
            own = (a for a in self.accesses.at[location] if a.body.unit.key in rewritten)
            lapses += filter(None, (self.lapses.unaided(access, guard) for access in own))
        live = [race for race in lapses if race.rivals and not race.verdict.severity]
        if not live:
            return crowded + lapses
        locked = self.guards.locked(location, guard.classes)
        uses = len({*locked, *(race.access for race in live)})
        # A reader also counts the unlocked uses that have been cleared.
        all_uses = {*locked, *self.guards.live(location)}
        locked_lines, lines = (len({(a.body, a.line) for a in some}) for some in (locked, all_uses))
        usual = (
            LOCKED_SHARE_OF_FEW_USES if uses < USES_THAT_SHOW_A_HABIT else LOCKED_SHARE_OF_A_HABIT
        )
        astray = len({race.body.unit for race in live})
        is_kept = self.guards.is_kept(location, locked, astray)
        is_kept &= len(locked) >= usual * uses or location.elements or astray == 1

        def weighed(lapse: Race) -> Race:
            race = replace(
                lapse, locked=len(locked), uses=uses, locked_lines=locked_lines, lines=lines
            )
            blamed, access = (race.body, race.line), race.access
            involved = {access.body.unit.key, *(e.caller.body.unit.key for e in race.chain.edges)}
            is_taken_away = bool(earlier and not earlier.keepers.isdisjoint(involved & altered))
            if is_taken_away:
                evidence = grounds.LOCK_TAKEN_AWAY.at(*blamed, lock=source_name(race.cls))
            else:
                was_kept = earlier is not None and earlier.was_kept
                evidence = self._evidence(race, is_kept=is_kept, was_kept=was_kept)
            objections = [*self._against(lapse, is_taken_away)]
            if self._is_in_another_phase(race, locked):
                objections.append(grounds.OTHER_PHASE.at(*blamed, lock=source_name(race.cls)))
            return replace(race, verdict=decide(evidence, () if guard.declared else objections))

        settled = (race for race in lapses if race.verdict.severity or not race.rivals)
        return [*crowded, *map(weighed, live), *settled]

    def _objections_by_convention(self, race: Race, is_taken_away: bool) -> list[Citation]:
        against = self.conventions.whoever_wrote_it if is_taken_away else self.conventions.against
        return [*against(race.access, race.cls, race.chain, (race.body, race.line), race.rivals)]

    def _is_in_another_phase(self, race: Race, locked: list[Access]) -> bool:
        """Only other uses without the lock are left as its rivals, so no lock is meant for this."""
        is_ordered = race.verdict.reasons[0].code == grounds.ORDERED.code
        starts_of_top = self.contexts.starts_of(race.chain.top(race.access.body))
        go = race.chain.started or next(iter(starts_of_top), None)
        calls = [e.call for e in race.chain.edges if e.call.has_receiver]
        is_crowded = go and self.contexts.fans_out(go, calls[0].args[0].path if calls else ())
        is_all = len(race.rivals) < RIVALS_WEIGHED and set(locked).isdisjoint(race.rivals)
        if not (is_ordered and is_all) or is_crowded:
            return False
        roots = [root for rival in race.rivals for root in self.contexts.all_roots(rival.body)]
        starts = {start.call for root in roots for start in root.started_by}
        fronts = self.guards.forwarders.fronts(race.body)
        is_offered = any(root.body in fronts and not root.started_by for root in roots)
        return not is_offered and starts <= {go.call if go else None}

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
        elif self.lapses.takes(access.body, race.cls):
            ground = grounds.OUTSIDE_OWN_REGION
        else:
            ground = grounds.KEPT_GUARD
        counts = {"locked": race.locked_lines, "uses": race.lines, "user": access.body.name}
        return ground.at(race.body, race.line, lock=source_name(race.cls), **counts)


def _is_older(race: Race, base: Precedent, earlier: EarlierGuard | None) -> bool:
    """The function did without the lock before, and has not had one to give up."""
    if race.access.location in base.unguarded:
        return not base.changes(race.body)
    keys = [race.body.unit.key, *(edge.caller.body.unit.key for edge in race.chain.edges)]
    had_the_lock = any(race.cls in base.holdings.get(key, ()) for key in keys)
    is_known = earlier is not None and keys[0] in (
        earlier.stray_writers if race.access.write else earlier.strays
    )
    if earlier and not (race.access.write or race.access.location.elements):
        # The read may have moved into a new helper of the function that made it.
        older = (key for key in (keys[0], *reversed(keys[1:])) if not base.adds(key))
        is_known |= next(older, "") in earlier.stray_users
    return is_known and not (_is_taken_away(race) or had_the_lock)


def _is_taken_away(race: Race) -> bool:
    return race.verdict.reasons[0].code == grounds.LOCK_TAKEN_AWAY.code


def _units_by_class(pairs: Iterable[tuple[str, Body]]) -> Counter[str]:
    return Counter(cls for cls, _ in {(cls, body.unit) for cls, body in pairs})
