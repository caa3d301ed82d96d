"""Tells a forgotten unlock from a function whose job is to return with the lock held."""

from __future__ import annotations

from collections.abc import Iterator

from rules.checks.analysis import Analysis
from rules.concurrency.lifecycle import is_on_own_object
from rules.ir.ops import Body, Call, ChannelOp, LockOp, MemoryOp, Op, Unit
from rules.locksets.state import Flow, Hold
from rules.symbols.types import owner


class Unreleased:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._paired: set[str] = set()
        self._freed_for_others: dict[str, list[Body]] = {}
        self._freed_in: set[tuple[Unit, str]] = set()
        for flow in analysis.flows.values():
            if flow.acquires or flow.expects or flow.releases:
                self._note_releases(flow)

    def _note_releases(self, flow: Flow) -> None:
        own = {op for op in flow.releases if op in flow.acquires}
        self._paired.update(hold.lock.cls for op, hold in flow.acquires.items() if op in own)
        paired = {release for op in own for release in flow.releases[op]}
        for event in flow.events:
            op = event.op
            if type(op) is LockOp and op.action == "unlock" and op not in paired:
                cls = self._analysis.effects.hold(flow.body, op).lock.cls
                is_retaken = cls in flow.expects and not flow.outcomes
                if is_retaken or self._is_taken_in(flow.body.unit, cls):
                    self._freed_in.add((flow.body.unit, cls))
                else:
                    self._freed_for_others.setdefault(cls, []).append(flow.body)

    def _is_taken_in(self, unit: Unit, cls: str) -> bool:
        flows = (self._analysis.flows[body] for body in unit.bodies)
        return any(hold.lock.cls == cls for flow in flows for hold in flow.acquires.values())

    def of(self, flow: Flow) -> Iterator[Hold]:
        """What it takes and never releases, while nobody does so for it."""
        for op, hold in flow.acquires.items():
            is_left = op.mode == "now" and op not in flow.releases and not flow.missteps
            is_left = is_left and any(hold in way.holds for way in flow.exits)
            if is_left and (
                self._is_forgotten(flow, hold) or self._has_lost_its_unlock(flow, hold)
            ):
                yield hold

    def _is_forgotten(self, flow: Flow, hold: Hold) -> bool:
        """All other users pair the lock. A `TryLock` that is kept serves as a flag."""
        twins = [op for op, other in flow.acquires.items() if other.lock == hold.lock]
        return (
            all(op.action == "lock" and op not in flow.releases for op in twins)
            and not self._has_other_releaser(flow, hold.lock.cls)
            and self._does_work(flow, hold)
            and not self._is_meant(flow.body)
        )

    def _has_lost_its_unlock(self, flow: Flow, hold: Hold) -> bool:
        """The base released it, and the change has not moved that release elsewhere."""
        body, cls, base = flow.body, hold.lock.cls, self._analysis.base
        earlier = base.holdings.get(body.unit.key, {}).get(cls) if base else None
        if not (base and earlier and earlier.ends_free) or self._hands_it_on(body):
            return False
        is_moved = any(map(base.changes, self._freed_for_others.get(cls, ())))
        is_moved |= (body.unit, cls) in self._freed_in or self._is_freed_by_parent(body, cls)
        callers = (self._analysis.flows[caller] for caller in self._analysis.effects.callers[body])
        return not (is_moved or any(type(op) is Call for c in callers for op in c.releases))

    def has_no_heir(self, flow: Flow, hold: Hold) -> bool:
        """It unlocks to try again and returns locked, yet no code could take the lock over."""
        cls = hold.lock.cls
        is_left = all(hold in way.holds for way in flow.exits) and hold.op in flow.releases
        if not is_left or flow.body.parent or not cls.rpartition(".")[2][:1].islower():
            return False
        is_freed = cls in self._freed_for_others or any(cls == c for _, c in self._freed_in)
        return not (is_freed or self._is_meant(flow.body))

    def _has_other_releaser(self, flow: Flow, cls: str) -> bool:
        """If nobody pairs the lock, its releases may lie outside the tree."""
        is_freed = cls in self._freed_for_others or (flow.body.unit, cls) in self._freed_in
        return is_freed or cls not in self._paired or self._is_freed_by_parent(flow.body, cls)

    def _is_freed_by_parent(self, closure: Body, cls: str) -> bool:
        """The function around it runs it, and yet ends with the lock free."""
        frames = self._analysis.graph.frames_of[closure].values()
        callers = {edge.caller.body for frame in frames for edge in frame.callers}
        if closure.parent is None or closure.parent not in callers:
            return False
        exits = self._analysis.flows[closure.parent].exits
        return bool(exits) and all(hold.lock.cls != cls for way in exits for hold in way.holds)

    def _does_work(self, flow: Flow, hold: Hold) -> bool:
        accesses = self._analysis.accesses.in_body.get(flow.body, ())
        struct = owner(hold.lock.cls)
        beside = (t for t in accesses if owner(t.location.anchor) == struct or not t.holder)
        if any(hold in event.holds for access in beside for event in access.events):
            return True
        # Other packages can release an exported lock, so a function may only take it for them.
        is_hidden = hold.lock.cls.rpartition(".")[2][:1].islower()
        return any(
            _has_an_effect(op)
            if is_hidden
            else type(op) is Call and is_on_own_object(flow.body, op)
            for op in (event.op for event in flow.events if hold in event.holds)
        )

    def _is_meant(self, body: Body) -> bool:
        """What shuts an object down may lock its users out for good."""
        is_last = self._analysis.lifecycle.tears_down(body) or self._analysis.contexts.is_main(body)
        return is_last or self._hands_it_on(body)

    def _hands_it_on(self, body: Body) -> bool:
        """It has a contract, or returns something that can unlock."""
        types = self._analysis.types
        can_unlock = any(
            type_.kind == "func" or types.is_lock(type_) for type_ in body.result_types
        )
        return can_unlock or body in self._analysis.contracts.of_function


def _has_an_effect(op: Op) -> bool:
    return op.write if type(op) is MemoryOp else type(op) in (Call, ChannelOp)
