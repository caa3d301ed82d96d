"""A sweep locks each member of a list for its caller, who can't tell by name which those are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from rules.ir.ops import Body, Call, LockOp, Op
from rules.locksets.effects import Effects
from rules.locksets.state import Hold


class Sweeps:
    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._swept = cache(self._ops_after_a_sweep)

    def cover(self, body: Body, op: Op, cls: str) -> bool:
        """The operation follows a sweep over locks of this class, and precedes their release."""
        return cls in self._sweepers and op in self._swept(body, cls)

    @cached_property
    def _sweepers(self) -> dict[str, set[Body]]:
        found: dict[str, set[Body]] = {}
        for body, flow in self._effects.flows.items():
            looped = {step.op for step in flow.missteps if step.kind == "carried"}
            kept = (h for way in flow.exits for h in way.holds if h.op in looped)
            for cls in self._classes(body, kept) if looped and not flow.releases else ():
                found.setdefault(cls, set()).add(body)
        return found

    def _ops_after_a_sweep(self, body: Body, cls: str) -> set[Op]:
        calls = (call for call in body.calls if call.mode == "now")
        sweeps = [c for c in calls if not self._sweepers[cls].isdisjoint(self._callees(body, c))]
        if not sweeps:
            return set()
        releases = {op for op in body.ops() if self._frees(body, op, cls)}
        between = self._effects.control(body).between
        return {op for sweep in sweeps for op in between(sweep, releases)}

    def _frees(self, body: Body, op: Op, cls: str) -> bool:
        effects = self._effects
        if type(op) is LockOp:
            return op.action == "unlock" and cls in self._classes(body, [effects.hold(body, op)])
        callees = self._callees(body, op) if type(op) is Call else ()
        return any(cls in self._classes(b, effects.flows[b].expects.values()) for b in callees)

    def _callees(self, body: Body, call: Call) -> Iterator[Body]:
        return (invocation.target.body for invocation in self._effects.invocations(body, call))

    def _classes(self, body: Body, holds: Iterable[Hold]) -> set[str]:
        given = self._effects.given_locks
        return {cls for hold in holds for cls in (hold.lock.cls, *given(body, hold.lock))}
