"""Tells a forgotten unlock from a function whose job is to return with the lock held."""

from __future__ import annotations

from collections.abc import Iterator

from rules.checks.analysis import Analysis
from rules.concurrency.lifecycle import is_on_own_object
from rules.ir.ops import (
    ADDRESS_TOKEN,
    READER_TOKEN,
    Body,
    Call,
    ChannelOp,
    LockOp,
    MemoryOp,
    Op,
    Return,
    Unit,
    Value,
    communications,
)
from rules.locksets.pairing import (
    count_regions,
    count_unpaired,
    has_untyped_call,
    never_released,
    passes_its_address,
)
from rules.locksets.state import Exit, Flow, Hold
from rules.pointers.identity import is_hidden
from rules.symbols.types import owner, pointee


class Unreleased:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._paired: set[str] = set()
        self._freed_for_others: dict[str, list[Body]] = {}
        self._freed_in: set[tuple[Unit, str]] = set()
        for flow in analysis.flows.values():
            if flow.body.has_locks:
                self._note_releases(flow)

    def _note_releases(self, flow: Flow) -> None:
        own = {op for op in flow.releases if op in flow.acquires}
        self._paired.update(hold.lock.cls for op, hold in flow.acquires.items() if op in own)
        paired = {release for op in own for release in flow.releases[op]}
        for event in flow.events:
            op = event.op
            if type(op) is LockOp and op.action == "unlock" and op not in paired:
                cls = self._analysis.effects.hold(flow.body, op).lock.cls
                given_up = (hold.lock.cls for way in flow.exits for hold in way.dropped)
                is_retaken = cls in flow.expects and cls not in given_up
                if is_retaken or count_regions(self._analysis.effects, flow.body.unit, cls):
                    self._freed_in.add((flow.body.unit, cls))
                else:
                    self._freed_for_others.setdefault(cls, []).append(flow.body)
                # A pointer or a `Locker` releases any of the locks that it may be.
                for token in self._analysis.values.objects(op.lock.source):
                    if token.startswith((ADDRESS_TOKEN, READER_TOKEN)) and token[2:] != cls:
                        self._freed_for_others.setdefault(token[2:], []).append(flow.body)

    def of(self, flow: Flow) -> Iterator[Hold]:
        """What it takes and never releases, while nobody does so for it."""
        if not flow.acquires or has_untyped_call(flow.body.unit, ("Unlock", "RUnlock")):
            return
        for hold in never_released(flow):
            if self._is_forgotten(flow, hold) or self._has_lost_its_unlock(flow, hold):
                yield hold

    def _is_forgotten(self, flow: Flow, hold: Hold) -> bool:
        """All other users pair the lock. A `TryLock` that is kept serves as a flag."""
        twins = [op for op, other in flow.acquires.items() if other.lock.cls == hold.lock.cls]
        return (
            all(op.action == "lock" and op not in flow.releases for op in twins)
            and not self._has_other_releaser(flow, hold.lock.cls)
            and self._does_work(flow, hold)
            and not self._is_meant(flow.body, hold.lock.cls)
        )

    def _has_lost_its_unlock(self, flow: Flow, hold: Hold) -> bool:
        """The base released it, and the change has not moved that release elsewhere."""
        body, cls, base = flow.body, hold.lock.cls, self._analysis.base
        if not (base and (earlier := base.holding(body, cls))) or self._keeps_it(body, cls):
            return False
        if count_regions(self._analysis.effects, body.unit, cls) > earlier.regions:
            return False  # It may be a new acquisition, as in locking hand over hand.
        kept, strays = count_unpaired(self._analysis.effects, body.unit, cls)
        is_moved = strays > earlier.never_taken or self._is_freed_by_a_caller(body)
        if releasers := self._freed_for_others.get(cls):
            is_moved |= any(map(base.changes, releasers)) or self._gives_out_an_object(body)
            is_moved |= not self._analysis.contexts.reached_from(body).isdisjoint(releasers)
        only_locks = all(type(event.op) is Return for event in flow.events if event.holds)
        return kept > earlier.never_released and not (is_moved or only_locks)

    def has_no_heir(self, flow: Flow, hold: Hold) -> bool:
        """It unlocks to try again and returns locked, yet no code could take the lock over."""
        cls = hold.lock.cls
        is_left = all(hold in way.holds for way in flow.exits) and hold.op in flow.releases
        if not is_left or flow.body.parent or not is_hidden(cls):
            return False
        is_freed = cls in self._freed_for_others or any(cls == c for _, c in self._freed_in)
        return not (is_freed or self._is_meant(flow.body, cls))

    def fails_without_its_key(self, flow: Flow, way: Exit, hold: Hold) -> bool:
        """Other returns give out what unlocks, and this one gives nil in its place."""
        keys = {
            position
            for other in flow.exits
            if hold in other.holds and False in way.results
            for position, value in enumerate(other.op.values[: len(way.results)])
            if self._unlocks(value, hold.lock.cls)
        }
        is_keyless = bool(keys) and all(way.results[n] is False for n in keys)
        return is_keyless and hold in way.holds and not self._has_a_spare(flow.body, hold.lock.cls)

    def _has_a_spare(self, body: Body, cls: str) -> bool:
        """It may run a release itself, or a caller releases by other means than the result."""
        flows, frames = self._analysis.flows, self._analysis.graph.frames_of[body].values()
        if any(cls in flows[below].expects for below in self._analysis.contexts.called_from(body)):
            return True
        return any(
            not (type(op) is Call and _is_on_result(op, edge.call))
            for frame in frames
            for edge in frame.callers
            for op in edge.caller.flow.releases.get(edge.call, ())
        )

    def _unlocks(self, value: Value, cls: str) -> bool:
        """It is a function that releases the lock, or an object with a method that does."""
        values, releasers = self._analysis.values, self._analysis.effects.releasers(cls)
        functions = {target.body for target in values.functions(values.tokens(value.source))}
        struct = pointee(value.type).name
        is_handle = struct != owner(cls) and any(owner(body.key) == struct for body in releasers)
        return is_handle or not functions.isdisjoint(releasers)

    def _has_other_releaser(self, flow: Flow, cls: str) -> bool:
        """If nobody pairs the lock, its releases may lie outside the tree."""
        is_freed = cls in self._freed_for_others or (flow.body.unit, cls) in self._freed_in
        return is_freed or cls not in self._paired or self._is_freed_by_a_caller(flow.body)

    def _is_freed_by_a_caller(self, body: Body) -> bool:
        frames = self._analysis.graph.frames_of[body].values()
        return any(edge.call in edge.caller.flow.releases for f in frames for edge in f.callers)

    def _does_work(self, flow: Flow, hold: Hold) -> bool:
        accesses = self._analysis.accesses.in_body.get(flow.body, ())
        is_beside, cls = self._analysis.types.is_beside, hold.lock.cls
        beside = (t for t in accesses if is_beside(t.location.anchor, cls) or not t.holder)
        if any(hold in event.holds for access in beside for event in access.events):
            return True
        if any(step.kind == "carried" and step.hold == hold for step in flow.missteps):
            return True
        # Other packages can release an exported lock, so a function may only take it for them.
        return any(
            _has_an_effect(op)
            if is_hidden(hold.lock.cls)
            else type(op) is Call and is_on_own_object(flow.body, op)
            for op in (event.op for event in flow.events if hold in event.holds)
        )

    def _is_meant(self, body: Body, cls: str) -> bool:
        """What shuts an object down may lock its users out for good."""
        return self._analysis.lifecycle.tears_down(body) or self._keeps_it(body, cls)

    def _keeps_it(self, body: Body, cls: str) -> bool:
        """It has a contract, gives out something that can unlock, or ends the process."""
        types = self._analysis.types
        can_unlock = any(
            type_.kind == "func"
            or types.is_lock(type_)
            or (pointee(type_).name == owner(cls) and not is_hidden(cls))
            for type_ in body.result_types
        )
        return (
            can_unlock
            or passes_its_address(body.unit, cls)
            or body in self._analysis.contracts.of_function
            or self._analysis.contexts.is_main(body)
            or self._precedes_an_exit(body)
        )

    def _precedes_an_exit(self, body: Body) -> bool:
        """Each of its callers goes on to a call that does not return."""
        fronts = self._analysis.identity.forwarders.fronts(body)
        frames = (f for front in fronts for f in self._analysis.graph.frames_of[front].values())
        edges = [e for frame in frames for e in frame.callers if e.caller.body not in fronts]
        control = self._analysis.effects.control
        return bool(edges) and not any(
            control(edge.caller.body).leads_to(edge.call, later)
            for edge in edges
            for later in (edge.call, *edge.caller.body.returns)
        )

    def _gives_out_an_object(self, body: Body) -> bool:
        shapes = (self._analysis.types.shape(t) for t in body.result_types if t.name != "error")
        sends = (case for op in body.ops() for case in communications(op) if case.value)
        return any(sends) or not {"pointer", "interface", "struct", "foreign"}.isdisjoint(shapes)


def _is_on_result(call: Call, maker: Call) -> bool:
    roots = (value.path[0] for value in (call.callee, *call.args) if value and value.path)
    return any(root.partition(".")[0] == maker.result for root in roots)


def _has_an_effect(op: Op) -> bool:
    return op.write if type(op) is MemoryOp else type(op) in (Call, ChannelOp)
