"""Recognises a function that has moved its object into a state at which the others turn back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from rules.concurrency.flags import copied_into_variables
from rules.concurrency.gates import Gate, Given, gates_before
from rules.ir.ops import Block, Body, Call, Constant, MemoryOp, Op, Return
from rules.locksets.effects import Effects
from rules.races.accesses import Access

Stop = tuple[Body, Op, Block]


class Move(NamedTuple):
    """A constant is stored in a field, under the lock."""

    op: Op
    field: str
    state: Constant
    is_won: bool
    """The same hold has tested the field, so two goroutines can't both make the move."""


class States:
    def __init__(self, effects: Effects) -> None:
        self._effects, self._control = effects, effects.control
        self._copies = cache(copied_into_variables)
        self._writes = cache(self._locked_writes)

    def is_claimed(
        self, access: Access, cls: str, stops: Sequence[Stop], others: Sequence[Access]
    ) -> bool:
        """`stops` lead to the access, and `others` are its rivals in other functions."""
        moves = (move for stop in stops for move in self._last_moves(stop, cls))
        return any(
            all(self._turns_back(rival, move, cls) for rival in others)
            for move in moves
            if move.is_won and move.state is not None and move.field != access.location.anchor
        )

    def _turns_back(self, rival: Access, move: Move, cls: str) -> bool:
        body, event = rival.body, rival.events[0]
        gates = list(gates_before(self._control(body), event.block))
        gates += self._gates_in_helpers((body, rival.op, event.block), cls)
        return any(g.path[-1] == move.field and g.admits(move.state) is False for g in gates)

    def _last_moves(self, stop: Stop, cls: str) -> Iterator[Move]:
        """Those that are made on every way to the stop, and not followed by another."""
        body, op, _ = stop
        control = self._control(body)
        made = [(move, True) for move in self._moves_in(body, cls, {})]
        for call, helper, given, ends in self._helpers_before(stop, cls):
            passes = self._control(helper).always_passes
            made += (
                (move._replace(op=call), all(passes(move.op, end) for end in ends))
                for move in self._moves_in(helper, cls, given)
            )
        made = [(move, is_sure) for move, is_sure in made if control.leads_to(move.op, op)]
        for move, is_sure in made:
            later = (o.op for o, _ in made if o.field == move.field and o.op.line > move.op.line)
            is_last = not any(control.leads_to(move.op, other) for other in later)
            if is_sure and is_last and control.always_passes(move.op, op):
                yield move

    def _moves_in(self, body: Body, cls: str, given: Given) -> Iterator[Move]:
        for write, is_won in self._writes(body, cls):
            value = write.value and given.get(write.value.variable, write.value)
            state = value.constant if value and not value.path else None
            yield Move(write, write.path[-1], state, is_won)

    def _locked_writes(self, body: Body, cls: str) -> list[tuple[MemoryOp, bool]]:
        """Each with whether its hold has tested the same field."""
        flow, found = self._effects.flows[body], dict[MemoryOp, bool]()
        holds = {event.op: event.holding(cls) for event in flow.events} if flow.acquires else {}
        for event in flow.events if holds else ():
            write, hold = event.op, holds[event.op]
            if hold and type(write) is MemoryOp and write.write:
                uses = (use for test, _ in event.block.tests for use in test.uses)
                reads = (use for use in uses if type(use) is MemoryOp and use.path == write.path)
                found[write] = any(holds.get(read) == hold for read in reads)
        return list(found.items())

    def _helpers_before(
        self, stop: Stop, cls: str
    ) -> Iterator[tuple[Call, Body, Given, list[Return]]]:
        """Those that write under the lock, with the returns that their results leave possible."""
        body, op, block = stop
        tests = ((t.uses[-1], truth) for t, truth in block.tests if t.uses and t.key[:2] != "( ")
        results = {
            self._copies(body).get(use) if isinstance(use, str) else use: truth
            for use, truth in tests
        }
        for call in (c for c in body.calls if c.dispatch == "static" and c.mode == "now"):
            helper = self._effects.values.bodies.get(call.name)
            helper = helper and self._effects.identity.forwarders.worker(helper)
            if helper and self._writes(helper, cls) and self._control(body).leads_to(call, op):
                pairs = zip(helper.params, call.args, strict=False)
                given = {name: arg for name, arg in pairs if name not in helper.unit.reassigned}
                ends = [end for end in helper.returns if _can_answer(end, results.get(call))]
                yield call, helper, given, ends

    def _gates_in_helpers(self, stop: Stop, cls: str) -> Iterator[Gate]:
        for call, helper, given, ends in self._helpers_before(stop, cls):
            control = self._control(helper)
            is_sure = len(ends) == 1 and self._control(stop[0]).always_passes(call, stop[1])
            if is_sure:
                block, _ = control.place[ends[0]]
                yield from gates_before(control, block)
                yield from _gates_on_parameters(helper, block, given)


def _can_answer(end: Return, result: bool | None) -> bool:
    """`result` is True for true or for an error, and None if the caller has not looked."""
    return result is None or not end.values or end.values[-1].truth in (None, result)


def _gates_on_parameters(helper: Body, block: Block, given: Given) -> Iterator[Gate]:
    """As `s.state == from` is in a helper that makes any move."""
    for test, truth in block.tests:
        _, sign, _ = helper.unit.comparisons.get(test.key, ("", "", None))
        reads = [use for use in test.uses if type(use) is MemoryOp]
        args = [given[use] for use in test.uses if isinstance(use, str) and use in given]
        constants = [arg.constant for arg in args if arg.constant is not None and not arg.path]
        if sign == "==" and len(reads) == len(constants) == 1:
            yield Gate(reads[0], reads[0].path, truth, (sign, constants[0]))
