"""Recognises a function that has moved its object into a state at which the others turn back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from rules.concurrency.flags import copied_into_variables
from rules.concurrency.gates import Gate, Given, constant_of, gates_before
from rules.ir.ops import Block, Body, Call, Constant, MemoryOp, Op, Path, Return
from rules.locksets.effects import Effects
from rules.races.accesses import Access, Accesses, Location

Stop = tuple[Body, Op, Block]


class Helper(NamedTuple):
    """A callee that writes under the lock."""

    call: Call
    body: Body
    given: Given


class Move(NamedTuple):
    """A field is written under the lock, by the function or a helper."""

    write: MemoryOp
    helper: Helper | None
    state: Constant
    is_won: bool
    """The same hold has tested the field, so two goroutines can't both make the move."""

    @property
    def op(self) -> Op:
        return self.helper.call if self.helper else self.write

    @property
    def field(self) -> str:
        return self.write.path[-1]

    @property
    def holder(self) -> Path:
        """As the caller of the helper names it."""
        root, *steps = self.write.path[:-1] or ("",)
        given = self.helper.given.get(root) if self.helper else None
        return (*given.path, *steps) if given else self.write.path[:-1]


class States:
    def __init__(self, effects: Effects, accesses: Accesses) -> None:
        self._accesses = accesses
        self._effects, self._control = effects, effects.control
        self._copies = cache(copied_into_variables)
        self._writes, self._helpers = cache(self._locked_writes), cache(self._writing_helpers)
        self._moves = cache(self._moves_by_field)

    def is_claimed(
        self, access: Access, cls: str, stops: Sequence[Stop], rivals: Sequence[Access]
    ) -> bool:
        """`stops` lead to the access."""
        others = [rival for rival in rivals if all(rival.body is not body for body, *_ in stops)]
        return any(
            self._is_passed_by_all(stop[0], move, others)
            or (bool(rivals) and all(self._turns_back(r, stop[0], move, cls) for r in rivals))
            for stop in stops
            for move in self._last_moves(stop, cls)
            if move.field != access.location.anchor
            if not move.helper or stop[0] is not access.body or move.holder == access.holder
        )

    def _is_passed_by_all(self, mover: Body, move: Move, others: Sequence[Access]) -> bool:
        """The function has shut the very gate that the others must pass."""
        shut = {gate[2:] for gate in self._gates_of(mover, move)}
        passed = (self._gates(rival.body, rival.events[0].block, move.field) for rival in others)
        return not move.helper and all(shut & {gate[2:] for gate in gates} for gates in passed)

    def _turns_back(self, rival: Access, mover: Body, move: Move, cls: str) -> bool:
        """It tests the state in the hold of its access, or has won a state that bars the move."""
        body, event = rival.body, rival.events[0]
        if hold := event.holding(cls):
            held = {e.op for e in self._effects.flows[body].events if hold in e.holds}
            gates = [g for g in self._gates(body, event.block, move.field) if g.read in held]
        else:
            own, moves = (
                self._gates_of(mover, move),
                self._last_moves((body, rival.op, event.block), cls),
            )
            barring = (m for m in moves if m.field == move.field and _rules_out(own, m.state))
            gates = [gate for theirs in barring for gate in self._gates_of(body, theirs)]
        return _rules_out(gates, move.state) and not self._is_reopened(gates, mover, move, cls)

    def _is_reopened(self, gates: list[Gate], mover: Body, move: Move, cls: str) -> bool:
        """Another function stores a state that lets the rival in, whatever the state was."""
        writes = (a for a in self._accesses.at.get(Location(move.field), ()) if a.write)
        return any(
            not _rules_out(gates, constant_of(write.stored))
            and (write.op, True) not in self._writes(write.body, cls)
            and write.holder[0] not in write.body.unit.made
            for write in writes
            if write.body is not mover and write.holder
        )

    def _gates(self, body: Body, block: Block, field: str) -> list[Gate]:
        return [gate for gate in gates_before(self._control(body), block) if gate.path[-1] == field]

    def _gates_of(self, mover: Body, move: Move) -> list[Gate]:
        """What the state must be for the move to be made."""
        body = move.helper.body if move.helper else mover
        block, _ = self._control(body).place[move.write]
        given = _gates_on_parameters(move.helper, block) if move.helper else ()
        return self._gates(body, block, move.field) + [g for g in given if g.path[-1] == move.field]

    def _last_moves(self, stop: Stop, cls: str) -> Iterator[Move]:
        """The won ones that are made on every way to the stop, and not followed by another."""
        body, op, block = stop
        control = self._control(body)
        for moves in self._moves(body, cls):
            move = next((m for m in reversed(moves) if control.leads_to(m.op, op)), None)
            if move is None or not move.is_won or not control.always_passes(move.op, op):
                continue
            helper = move.helper
            ends = self._ends(body, block, helper) if helper else ()
            if not helper or all(
                self._control(helper.body).always_passes(move.write, e) for e in ends
            ):
                yield move

    def _moves_by_field(self, body: Body, cls: str) -> list[list[Move]]:
        """For each field with a won move, all its moves in the order of the source."""
        moves = [*self._moves_in(body, cls, None)]
        moves += (m for h in self._helpers(body, cls) for m in self._moves_in(h.body, cls, h))
        found: dict[str, list[Move]] = {}
        for move in sorted(moves, key=lambda move: move.op.line):
            found.setdefault(move.write.path[-1], []).append(move)
        return [some for some in found.values() if any(move.is_won for move in some)]

    def _moves_in(self, body: Body, cls: str, helper: Helper | None) -> Iterator[Move]:
        given = helper.given if helper else {}
        for write, is_won in self._writes(body, cls):
            value = write.value and given.get(write.value.variable, write.value)
            state = value.constant if value and not value.path else None
            yield Move(write, helper, state, is_won and state is not None)

    def _locked_writes(self, body: Body, cls: str) -> list[tuple[MemoryOp, bool]]:
        """Each with whether its hold has tested the same field."""
        flow, found = self._effects.flows[body], dict[MemoryOp, bool]()
        holds = {event.op: event.holding(cls) for event in flow.events} if flow.acquires else {}
        for event in flow.events if holds else ():
            write, hold = event.op, holds[event.op]
            if hold and type(write) is MemoryOp and write.write:
                uses = (use for test, _ in event.block.tests for use in test.uses)
                reads = (use for use in uses if type(use) is MemoryOp and use.path == write.path)
                found[write] = write.path[-1][0] != "[" and any(
                    holds.get(read) == hold for read in reads
                )
        return list(found.items())

    def _writing_helpers(self, body: Body, cls: str) -> list[Helper]:
        found = []
        for call in (c for c in body.calls if c.dispatch == "static" and c.mode == "now"):
            callee = self._effects.values.bodies.get(call.name)
            callee = callee and self._effects.identity.forwarders.worker(callee)
            if callee and self._writes(callee, cls):
                pairs = zip(callee.params, call.args, strict=False)
                given = {name: arg for name, arg in pairs if name not in callee.unit.reassigned}
                found.append(Helper(call, callee, given))
        return found

    def _ends(self, caller: Body, block: Block, helper: Helper) -> list[Return]:
        """The returns that it can have come back by, if its caller gets to this block."""
        tests = ((t.uses[-1], truth) for t, truth in block.tests if t.uses and t.key[:2] != "( ")
        copies = self._copies(caller)
        asked = (
            truth
            for use, truth in tests
            if helper.call in (use, type(use) is str and copies.get(use))
        )
        result = next(asked, None)
        return [end for end in helper.body.returns if _can_answer(end, result)]


def _rules_out(gates: list[Gate], state: Constant) -> bool:
    return any(gate.admits(state) is False for gate in gates)


def _can_answer(end: Return, result: bool | None) -> bool:
    """`result` is True for true or for an error, and None if the caller has not looked."""
    return result is None or not end.values or end.values[-1].truth in (None, result)


def _gates_on_parameters(helper: Helper, block: Block) -> Iterator[Gate]:
    """As `s.state == from` is in a helper that makes any move."""
    for test, truth in block.tests:
        _, sign, _ = helper.body.unit.comparisons.get(test.key, ("", "", None))
        reads = [use for use in test.uses if type(use) is MemoryOp]
        args = [helper.given[u] for u in test.uses if isinstance(u, str) and u in helper.given]
        constants = [arg.constant for arg in args if arg.constant is not None and not arg.path]
        if sign == "==" and len(reads) == len(constants) == 1:
            yield Gate(reads[0], reads[0].path, truth, (sign, constants[0]))
