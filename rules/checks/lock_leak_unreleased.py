"""Tells a forgotten unlock from a function whose job is to return with the lock held."""

from __future__ import annotations

from collections.abc import Iterator

from rules.checks.analysis import Analysis
from rules.ir.ops import Body, LockOp, Unit
from rules.locksets.state import Flow, Hold
from rules.symbols.types import owner


class Unreleased:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._paired: set[str] = set()
        self._freed_for_others: set[str] = set()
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
                    self._freed_for_others.add(cls)

    def _is_taken_in(self, unit: Unit, cls: str) -> bool:
        flows = (self._analysis.flows[body] for body in unit.bodies)
        return any(hold.lock.cls == cls for flow in flows for hold in flow.acquires.values())

    def of(self, flow: Flow) -> Iterator[Hold]:
        """What it takes and leaves on every path, while all other users pair that lock."""
        for op, hold in flow.acquires.items():
            is_forgotten = (
                op.mode == "now"
                and op not in flow.releases
                and not self._has_other_releaser(flow, hold.lock.cls)
                and _is_simply_left(flow, hold)
                and self._does_work(flow, hold)
            )
            if is_forgotten and not self._is_meant(flow.body):
                yield hold

    def has_no_heir(self, flow: Flow, hold: Hold) -> bool:
        """It unlocks to try again and returns locked, yet no code could take the lock over."""
        cls = hold.lock.cls
        is_left = all(hold in way.holds for way in flow.exits) and hold.op in flow.releases
        if not is_left or flow.body.parent or not cls.rpartition(".")[2][:1].islower():
            return False
        is_returned = any(map(self._analysis.types.is_lock, flow.body.result_types))
        is_freed = cls in self._freed_for_others or any(cls == c for _, c in self._freed_in)
        return not (is_returned or is_freed or self._is_meant(flow.body))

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
        return any(hold in event.holds for access in beside for event in access.events)

    def _is_meant(self, body: Body) -> bool:
        """It shuts its object down, has a contract, or returns something that can unlock."""
        return (
            self._analysis.lifecycle.tears_down(body)
            or self._analysis.contexts.is_main(body)
            or body in self._analysis.contracts.of_function
            or any(type_.kind == "func" for type_ in body.result_types)
        )


def _is_simply_left(flow: Flow, hold: Hold) -> bool:
    is_taken_once = sum(other.lock == hold.lock for other in flow.acquires.values()) == 1
    is_left = bool(flow.exits) and all(hold in way.holds for way in flow.exits)
    return is_taken_once and is_left and not flow.missteps
