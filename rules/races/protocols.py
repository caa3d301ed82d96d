"""Ways in which goroutines agree who may use some state, so that one can do without its lock.

Whether every party keeps to the agreement at all times is not checked, so these are conventions.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rules import grounds
from rules.concurrency.contexts import Contexts, is_handler
from rules.ir.ops import Block, Body, Call, MemoryOp, Op, Path, Test
from rules.locksets.effects import Effects
from rules.races.accesses import Access
from rules.races.protection import Chain
from rules.verdicts import Ground

Stop = tuple[Body, Op, Block]


class Gate(NamedTuple):
    """A test of a field, and how it must come out."""

    field: str
    words: tuple[str, ...]
    truth: bool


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
        gates = {gate for stop in stops for gate in self._claims(stop, cls)}
        passed = [{gate for gate, _ in _gates(rival.events[0].block)} for rival in others]
        own = access.location.anchor
        if any(gate.field != own and all(gate in theirs for theirs in passed) for gate in gates):
            yield grounds.CLAIMED
        if any(_has_counted_to_zero(*test) for *_, block in stops for test in block.tests):
            yield grounds.LAST_ONE_OUT
        elections = {path for *_, block in stops for path in _won_elections(block)}
        if any(all(won in _won_elections(r.events[0].block) for r in rivals) for won in elections):
            yield grounds.ELECTED
        if access.holder and self._is_recycled(access, chain):
            yield grounds.RECYCLED
        if others and self._precedes_serving(stops[0]) and all(map(self._is_served, others)):
            yield grounds.DURING_START

    def _claims(self, stop: Stop, cls: str) -> Iterator[Gate]:
        """The gates that it has passed and then shut, in one hold, on every way to the stop."""
        body, op, _ = stop
        flow, control = self._effects.flows[body], self._effects.control(body)
        holds = {event.op: event.holding(cls) for event in flow.events} if flow.acquires else {}
        for event in flow.events if holds else ():
            write, hold = event.op, holds[event.op]
            if hold and type(write) is MemoryOp and sets_a_state(write):
                yield from (
                    gate
                    for gate, read in _gates(event.block)
                    if read.path == write.path and holds.get(read) == hold
                    if control.always_passes(write, op)
                )

    def _is_recycled(self, access: Access, chain: Chain) -> bool:
        """The function, or a caller, goes on to put the object into a `sync.Pool`."""
        stops: list[tuple[Body, Op, Path]] = [(access.body, access.op, access.holder)]
        for edge in reversed(chain.edges):
            outer = self._effects.identity.to_caller(stops[-1][2], edge.invocation)
            if not outer:
                break
            stops.append((edge.caller.body, edge.call, outer))
        return any(
            call.args[-1].path == holder and self._effects.control(body).can_follow(op, call)
            for body, op, holder in stops
            for call in body.calls
            if call.name == "sync:Pool.Put" and call.mode == "now"
        )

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


def sets_a_state(op: MemoryOp) -> bool:
    return op.value is not None and not op.value.path and op.value.constant is not None


def _gates(block: Block) -> Iterator[tuple[Gate, MemoryOp]]:
    for test, truth in block.tests:
        for read in (use for use in test.uses if type(use) is MemoryOp):
            words = tuple(word for word in test.key.split() if word != read.path[0])
            yield Gate(read.path[-1], words, truth), read


def _won_elections(block: Block) -> set[str]:
    """The fields on which a compare-and-swap has succeeded."""
    calls = (use for test, truth in block.tests if truth for use in test.uses if type(use) is Call)
    swaps = (c for c in calls if c.name.startswith("sync/atomic:") and "CompareAndSwap" in c.name)
    return {call.args[0].path[-1] for call in swaps if call.args and call.args[0].path}


def _has_counted_to_zero(test: Test, truth: bool) -> bool:
    atomics = (use for use in test.uses if type(use) is Call and use.name[:12] == "sync/atomic:")
    counts_down = any(c.args and c.args[-1].constant == -1 and "Add" in c.name for c in atomics)
    return counts_down and test.against_zero == ("==" if truth else ">")
