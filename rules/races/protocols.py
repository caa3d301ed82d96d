"""Ways in which goroutines agree who may use some state, so that one can do without its lock.

Whether every party keeps to the agreement at all times is not checked, so these are conventions.
"""

from __future__ import annotations

from collections.abc import Iterator

from rules import grounds
from rules.concurrency.contexts import Contexts, is_handler
from rules.ir.ops import Block, Body, Call, MemoryOp, Op, Test
from rules.locksets.effects import Effects
from rules.races.accesses import Access
from rules.races.protection import Chain
from rules.verdicts import Ground

Stop = tuple[Body, Op, Block]


class Protocols:
    def __init__(self, effects: Effects, contexts: Contexts) -> None:
        self._effects, self._contexts = effects, contexts

    def kept_by(
        self, access: Access, cls: str, chain: Chain, rivals: list[Access]
    ) -> Iterator[Ground]:
        stops: list[Stop] = [
            (edge.caller.body, edge.call, edge.event.block) for edge in chain.edges
        ]
        stops.append((access.body, access.op, access.events[0].block))
        others = [rival for rival in rivals if all(rival.body is not body for body, *_ in stops)]
        claimed = {field for stop in stops for field in self._claims(stop, cls)}
        claimed.discard(access.location.anchor)
        if any(all(field in _fields_tested_before(r) for r in others) for field in claimed):
            yield grounds.CLAIMED
        if any(_counts_down(test) for *_, block in stops for test, _ in block.tests):
            yield grounds.LAST_ONE_OUT
        if others and self._precedes_serving(stops[0]) and all(map(self._is_served, others)):
            yield grounds.DURING_START

    def _claims(self, stop: Stop, cls: str) -> Iterator[str]:
        """The fields that it has tested and then set, in one hold, on every way to the stop."""
        body, op, _ = stop
        flow, control = self._effects.flows[body], self._effects.control(body)
        holds = {event.op: event.holding(cls) for event in flow.events} if flow.acquires else {}
        for event in flow.events if holds else ():
            write, hold = event.op, holds[event.op]
            if hold and type(write) is MemoryOp and write.write and _sets_a_state(write):
                reads = (use for test, _ in event.block.tests for use in test.uses)
                same = (use for use in reads if type(use) is MemoryOp and use.path == write.path)
                if any(holds.get(use) == hold for use in same) and control.always_passes(write, op):
                    yield write.path[-1]

    def _precedes_serving(self, stop: Stop) -> bool:
        body, op, _ = stop
        catalog, control = self._effects.values.types.catalog, self._effects.control(body)
        serving = [c for c in body.calls if ":" in c.name and catalog.wait_kind(c.name) == "serve"]
        return bool(serving) and not any(control.leads_to(call, op) for call in serving)

    def _is_served(self, rival: Access) -> bool:
        """Only the handlers of a server run it."""
        roots = self._contexts.all_roots(rival.body)
        starts = [go for root in roots for go in root.started_by]
        is_registered = all(is_handler(go) and "Handle" in go.call.name for go in starts)
        return bool(roots) and all(root.started_by for root in roots) and is_registered


def _sets_a_state(write: MemoryOp) -> bool:
    return write.value is not None and not write.value.path and write.value.constant is not None


def _fields_tested_before(access: Access) -> set[str]:
    uses = (use for test, _ in access.events[0].block.tests for use in test.uses)
    return {use.path[-1] for use in uses if type(use) is MemoryOp}


def _counts_down(test: Test) -> bool:
    atomics = (use for use in test.uses if type(use) is Call and use.name[:12] == "sync/atomic:")
    return any(call.args[-1].constant == -1 and "Add" in call.name for call in atomics if call.args)
