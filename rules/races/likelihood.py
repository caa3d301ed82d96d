"""How likely a race is to happen: whether the state keeps changing, and who is seen to meet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from rules import grounds
from rules.concurrency.contexts import Contexts, loops_for_events
from rules.concurrency.ownership import Ownership
from rules.concurrency.witnesses import Witnesses
from rules.ir.ops import Body
from rules.locksets.call_graph import CallGraph
from rules.pointers.identity import source_name
from rules.races.accesses import Access, Accesses
from rules.races.conventions import sets_up
from rules.races.guards import Guards
from rules.races.lapses import Lapses, Race
from rules.thresholds import (
    LOCKED_SHARE_OF_A_HABIT,
    STRAYS_BESIDE_A_COLLECTION,
    STRAYS_BESIDE_A_FIELD,
    USES_THAT_SHOW_A_HABIT,
)
from rules.verdicts import Citation

_OF_A_DISTANT_LAPSE = frozenset(
    ground.code for ground in (grounds.GUARDED_MAP, grounds.KEPT_GUARD, grounds.READERS_LOCK)
)


@dataclass(eq=False)
class Likelihood:
    accesses: Accesses
    guards: Guards
    lapses: Lapses
    witnesses: Witnesses
    contexts: Contexts
    graph: CallGraph
    ownership: Ownership

    def as_a_stray(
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

    def against_a_lost_hold(self, race: Race, *, was_kept: bool) -> Iterator[Citation]:
        """A hold may have covered a read only by the way, if the field is merely set up."""
        access, location = race.access, race.access.location
        if access.write or location.elements or location.is_local:
            return
        writes = self.guards.live_writes(location)
        if writes and all(map(self._is_by_its_maker, writes)) and not race.chain.sharing:
            yield grounds.WRITTEN_BY_MAKER.at(writes[0].body, writes[0].line)
        elif self.guards.shape(location) not in ("map", "slice") and not self._keeps_changing(race):
            writers = [write.body for write in writes]
            is_set_up = all(self._sets_several(w) and not self._is_repeated(w) for w in writes)
            if not was_kept or (is_set_up and self.witnesses.seldom_meet(access.body, writers)):
                yield grounds.SET_ONCE.at(race.body, race.line)

    def _is_by_its_maker(self, write: Access) -> bool:
        """A method that makes an object mostly files it, for others to find at once."""
        body, root = write.body, write.path[0]
        is_returned = any(value.path == (root,) for end in body.returns for value in end.values)
        is_constructor = is_returned and body.parent is None and not body.is_method
        is_beside_its_goroutines = bool(self.guards.protections.sharing(write))
        return is_constructor and self.ownership.is_new(body, root) and not is_beside_its_goroutines

    def _sets_several(self, write: Access) -> bool:
        alike = (a for a in self.accesses.in_body[write.body] if a.holder == write.holder)
        return len({access.location.anchor for access in alike if access.write}) > 1

    def _is_weak(self, race: Race) -> bool:
        """It reads a field that is only ever set, and too few uses lock to show that they must."""
        access = race.access
        is_habit = race.locked >= max(USES_THAT_SHOW_A_HABIT, LOCKED_SHARE_OF_A_HABIT * race.uses)
        is_only_set = all(map(sets_up, self.guards.live_writes(access.location)))
        knows_of_it = self.lapses.takes(access.body, race.cls)
        return is_only_set and not (is_habit or access.write or knows_of_it)

    def lack_of_a_witness(self, race: Race) -> Iterator[Citation]:
        rivals, code = [rival.body for rival in race.rivals], race.verdict.reasons[0].code
        is_distant = code in _OF_A_DISTANT_LAPSE and not self._is_direct(race.access)
        is_alone = self.witnesses.is_idle(race.body) or self.witnesses.is_left_to_main(race.body)
        if (is_distant and not self._contradicts_itself(race)) or not (
            self.witnesses.can_meet(race.body, rivals)
            or (self._meets_itself(race) and not is_alone)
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
        is_in_place = go and go.is_go and go.caller.body is race.access.body.parent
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

    def is_proved(self, race: Race) -> bool:
        """By an annotation, by the base, or by goroutines that are seen to share the object."""
        chain = race.chain
        if race.verdict.reasons[0].kind != "statistic":
            return True
        if chain.sharing:
            top = chain.top(race.access.body)
            return any(goroutine.unit is top.unit for goroutine in chain.sharing)
        return chain.started is not None and self.contexts.crowds_in_on(
            chain.started, chain.edges, race.access.holder
        )

    def _contradicts_itself(self, race: Race) -> bool:
        is_mixed = bool(race.chain.sometimes) or race.access.is_atomic
        return is_mixed or self._meets_itself(race) or self._outlives_the_hold(race)

    def _meets_itself(self, race: Race) -> bool:
        """Two runs of the function are the parties, and nothing that it calls could order them."""
        access, body = race.access, race.access.body
        if not any(rival.body is body and rival.write for rival in race.rivals):
            return False
        is_of_an_entry = access.write and len(access.holder) == 1 and body is race.body
        is_of_an_entry &= not any(
            self.lapses.entry.may[f] for f in self.graph.frames_of[body].values()
        )
        return (
            not self.lapses.identity.work(body)
            or (self._is_a_leaf(body) and self.lapses.takes(body, race.cls))
            or (is_of_an_entry and self.ownership.is_found_or_filed(body, access.holder[0]))
        )

    def _is_a_leaf(self, body: Body) -> bool:
        return all(call.dispatch == "foreign" for call in self.lapses.identity.work(body))

    def _is_plain_omission(self, lapses: list[Race]) -> bool:
        """An accessor or a method does without the lock, and the state keeps changing."""
        body, accesses = lapses[0].body, [race.access for race in lapses]
        is_accessor = not body.has_locks and self._is_a_leaf(body)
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
        is_offered = is_exported(parties[0]) and parties[0].is_importable
        is_offered &= not self.lapses.identity.work(parties[0])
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
