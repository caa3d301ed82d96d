"""Storage that has been taken out of shared state, and the new storage that takes its place."""

from __future__ import annotations

from functools import cache

from rules.concurrency.contexts import Contexts
from rules.ir.ops import Block, Body, MemoryOp
from rules.locksets.call_graph import CallGraph, Frame
from rules.locksets.effects import Effects
from rules.locksets.entry import EntryLocks
from rules.locksets.state import Event
from rules.races.accesses import Access, Accesses, Location
from rules.races.guards import Guards


class Replacements:
    def __init__(
        self,
        effects: Effects,
        accesses: Accesses,
        guards: Guards,
        graph: CallGraph,
        entry: EntryLocks,
        contexts: Contexts,
    ) -> None:
        self._effects, self._accesses, self._guards = effects, accesses, guards
        self._graph, self._entry, self._contexts = graph, entry, contexts
        self.fills_replacement = cache(self._fills_replacement)
        self._renewals = cache(self._stores_of_new_values)

    def uses_what_is_taken_out(self, access: Access) -> bool:
        if not access.is_of_copy:
            return False
        givers = (access.getter or access.body, *self._fetchers(access))
        return any(self.is_taken_out(b, access.location) for b in givers) or self._is_evicted(
            access
        )

    def is_handed_over(self, getter: Body, leaving: Block, location: Location) -> bool:
        """The function replaces or deletes what it returns, so the caller now owns it."""
        place = self._effects.control(getter).place
        calls = (call for call in getter.calls if call.mode == "defer")
        whole = location if location.elements else Location(location.anchor)
        deferred = [
            self._guards.forwarders.worker(target.body)
            for call in calls
            for target in (i.target for i in self._effects.invocations(getter, call))
            if target.body.parent
            or (not location.is_inside and set(place[call][0].tests) <= set(leaving.tests))
        ]
        if not location.is_inside and self.is_replaced_by_helper(getter, location):
            return True
        return any(
            isinstance(access.op, MemoryOp)
            and access.write
            and access.location in (location, whole)
            and not access.op.inserts
            and not (access.op.value and location.anchor in access.op.value.path)
            and (location.elements or set(access.events[0].block.tests) <= set(leaving.tests))
            for body in (getter, *deferred)
            for access in self._accesses.in_body.get(body, ())
        )

    def _is_evicted(self, access: Access) -> bool:
        """It uses an entry that its function has since overwritten, or its starter deleted."""
        if not access.location.inner or access.depth < 2 or access.steps[1][0] != "[":
            return False
        body, entry = access.body, access.path[: len(access.holder) + 2]
        if getattr(access.op, "path", ())[: len(entry)] != entry:
            return False
        uses, key = [], entry[-1][1:-1]
        if body.parent:
            calls = (c for c in body.parent.calls if c.callee and c.callee.source[2:] == body.key)
            uses += [(body.parent, call) for call in calls]
        for user, use in [(body, access.op), *uses]:
            control = self._guards.protections.control(user)
            own = [a for a in self._accesses.in_body.get(user, ()) if a.state == access.state]
            fetches = [a.op for a in own if a.path == entry and not a.write]
            removals = [a.op for a in own if _deletes(a) and key in a.op.uses]
            removals += (a.op for a in own if a.path == entry and _renews(a))
            is_filed_again = any(a.stored and a.stored.path == entry for a in own)
            if (
                fetches
                and not is_filed_again
                and any(
                    control.always_passes(removal, use)
                    and not any(control.leads_to(removal, fetch) for fetch in fetches)
                    for removal in removals
                )
            ):
                return True
        return False

    def _fetchers(self, access: Access) -> list[Body]:
        """The helper whose result it uses."""
        op, unit = access.op, access.body.unit
        call, _ = unit.results.get(op.path[0] if type(op) is MemoryOp else "", (None, 0))
        frames = self._graph.frames_of[access.body].values() if call else ()
        callees = (
            edge.callee.body for frame in frames for edge in frame.calls if edge.call is call
        )
        return list(map(self._guards.forwarders.worker, callees))

    def is_taken_out(self, body: Body, location: Location) -> bool:
        """It deletes what it has fetched, or it or a helper replaces that, so it alone has it."""
        slots = Location(location.anchor), Location(location.anchor, elements=True)
        part = Location(location.anchor, location.inner) if location.elements else None
        return any(self.is_replaced_by_helper(body, slot) for slot in slots) or any(
            access.write
            and access.location.anchor == location.anchor
            and (not access.location.inner or access.location == part)
            and not (isinstance(access.op, MemoryOp) and access.op.inserts)
            and not access.is_of_copy
            for access in self._accesses.in_body.get(body, ())
        )

    def is_replaced_by_helper(self, body: Body, slot: Location) -> bool:
        in_body = self._accesses.in_body
        own = (a for a in in_body.get(body, ()) if a.location == slot and not a.is_of_copy)
        fetched = max((access.line for access in own), default=0)
        edges = (edge for frame in self._graph.frames_of[body].values() for edge in frame.calls)
        helpers = (e.callee.body for e in edges if e.event.holds and e.call.line > fetched)
        workers = map(self._guards.forwarders.worker, helpers)
        uses = (access for helper in workers for access in in_body.get(helper, ()))
        is_gone = _deletes if slot.elements else _replaces_always
        return any(access.location == slot and is_gone(access) for access in uses)

    def _fills_replacement(self, write: Access) -> bool:
        """A new value has just been put there, which nobody has been given yet."""
        if not write.location.is_inside:
            return False
        body, slot = write.body, Location(write.location.anchor)
        frames = self._graph.frames_of[body].values()
        callers = [edge for frame in frames for edge in frame.callers_past_forwarders()]
        is_open = self._guards.forwarders.is_exported(body) or self._contexts.starts_of(body)
        is_private = bool(callers) and not is_open
        return (
            self._follows_its_own_replacement(write)
            or any(self._is_replaced_in_the_hold(frame, write.events[0], slot) for frame in frames)
            or (
                is_private
                and all(self._is_replaced_in_the_hold(e.caller, e.event, slot) for e in callers)
            )
        )

    def _is_replaced_in_the_hold(self, frame: Frame, event: Event, slot: Location) -> bool:
        """Earlier under the same locks, the function or a helper always stores a new value."""
        renewals, worker = self._renewals(slot), self._guards.forwarders.worker
        if not (renewals and self._entry.surely_held(frame, event)):
            return False
        steps = [(access.events[0], [access]) for access in renewals.get(frame.body, ())]
        steps += (
            (e.event, renewals.get(worker(e.callee.body), [])) for e in frame.calls if not e.doubt
        )
        control = self._guards.protections.control(frame.body)
        return any(
            (access.body is frame.body or _replaces_always(access))
            and earlier.holds == event.holds
            and control.always_passes(earlier.op, event.op)
            for earlier, accesses in steps
            for access in accesses
        )

    def _stores_of_new_values(self, slot: Location) -> dict[Body, list[Access]]:
        found: dict[Body, list[Access]] = {}
        for access in self._accesses.at.get(slot, ()):
            if _replaces(access) and _is_made_there(access):
                found.setdefault(access.body, []).append(access)
        return found

    def _follows_its_own_replacement(self, write: Access) -> bool:
        slot, tests = Location(write.location.anchor), set(write.events[0].block.tests)
        return any(
            access.write
            and access.location == slot
            and access.line <= write.line
            and not (access.stored and access.path in (access.stored.path, access.stored.backed_by))
            and access.stored is not None
            and (access.stored.truth is not None or access.line < write.line)
            and tests.issuperset(access.events[0].block.tests)
            for access in self._accesses.in_body[write.body]
        )


def _is_made_there(write: Access) -> bool:
    stored = write.stored
    return stored is not None and (
        stored.truth is True or "".join(stored.path) in write.body.unit.made
    )


def _renews(write: Access) -> bool:
    return write.stored is not None and (
        _is_made_there(write) or write.stored.variable in write.body.params
    )


def _deletes(access: Access) -> bool:
    is_direct = type(access.op) is MemoryOp and not access.op.inserts and access.depth == 1
    return access.write and is_direct and getattr(access.op, "value", None) is None


def _replaces(access: Access) -> bool:
    return access.write and access.stored is not None and access.stored.path[:1] != access.path[:1]


def _replaces_always(access: Access) -> bool:
    return _replaces(access) and not access.events[0].block.tests
