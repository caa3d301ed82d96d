"""Finds, within one function and its near callees, the ends of signals around an operation."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from rules.concurrency.contexts import is_group_wait
from rules.concurrency.flags import Flag, Flags
from rules.ir.control_flow import is_deferred
from rules.ir.ops import (
    FUNCTION_TOKEN,
    ONCE_ONLY,
    Block,
    Body,
    Call,
    ChannelOp,
    LockOp,
    MemoryOp,
    Op,
    Select,
    Test,
    Value,
)
from rules.locksets.call_graph import CallGraph, Frame
from rules.locksets.effects import Effects
from rules.thresholds import CALLS_TO_A_SIGNAL

Kind = Literal["start", "close", "channel", "handshake", "group", "once", "flag"]
SIGNAL_NAMES: dict[Kind, str] = {
    "start": "the start of a goroutine",
    "close": "the closing of a channel",
    "channel": "a channel",
    "handshake": "a handshake on a channel",
    "group": "a wait for the goroutines",
    "once": "a `sync.Once`",
    "flag": "a flag that is set under the lock",
}


class Signal(NamedTuple):
    kind: Kind
    identity: str | Op | Flag


Signals = frozenset[Signal]
NO_SIGNALS: Signals = frozenset()
_GIVEN_BY: dict[str, Kind] = {"receive": "handshake", "send": "channel", "close": "close"}
_CAN_TAKE = frozenset({Call, ChannelOp, LockOp})
_CHOOSE = frozenset({Test, Select, ChannelOp})
ONCE_CALLS = ("sync:Once.Do", ONCE_ONLY)
Exit = tuple[Block, str, bool]


class _Taker(NamedTuple):
    """An operation that takes signals itself, or runs functions that may."""

    block: Block
    signals: Signals
    callees: list[Body]


class SignalEnds:
    def __init__(self, effects: Effects, graph: CallGraph, flags: Flags) -> None:
        self._effects, self._graph, self._flags = effects, graph, flags
        self._values, self._control = effects.values, effects.control
        self._taken_in = cache(self._taken_on_entering_blocks)
        self._takers = cache(self._ops_that_can_take)
        self._exits = cache(self._taken_by_exits)
        self.taken_before = cache(self._taken_by_then)
        self._taken_by_call = cache(self._taken_on_success)
        self._givers = cache(self._ops_that_can_give)
        self.gifts = cache(self._gifts_in)
        self.given_after = cache(self._given_later_in_body)
        self._starts = cache(self._starting_calls)

    def named(self, kind: Kind, body: Body, value: Value) -> Signals:
        return frozenset(Signal(kind, name) for name in self._values.identity(value, body.unit))

    def _taken_by_then(self, body: Body, op: Op) -> Signals:
        if is_deferred(op):
            ends = [self.taken_before(body, end) for end in body.returns]
            taken = frozenset.intersection(*ends) if ends else NO_SIGNALS
            return taken.union(*self._taken_by_later_defers(body, op))
        block, position = self._control(body).place[op]
        taken = self._taken_in(body, CALLS_TO_A_SIGNAL)[block.index] or NO_SIGNALS
        return self._after_ops(body, block.ops[: max(position, 0)], taken, CALLS_TO_A_SIGNAL)

    def reached_without(self, signals: Signals, body: Body, first: Op) -> set[Op]:
        """The operations that can follow `first` before any of these signals is taken."""
        start, position = self._control(body).place[first]
        reached, seen = set[Op](), set[Block]()
        pending = [(start, start.ops[position + 1 :])]
        for block, ops in pending:
            for op in ops:
                reached.add(op)
                if signals & self._after_ops(body, [op], NO_SIGNALS, CALLS_TO_A_SIGNAL):
                    break
            else:
                taken = self._exits(body)
                ways = (
                    way for way in block.exits if signals.isdisjoint(taken.get((block, way), ()))
                )
                following = {to for to, _, _ in ways} - seen
                seen |= following
                pending += ((to, to.ops) for to in following)
        return reached

    def _taken_by_later_defers(self, body: Body, deferred: Op) -> Iterator[Signals]:
        """Those that are always registered after it, and so run before it."""
        block, position = self._control(body).place[deferred]
        for call in (op for op in block.ops[position + 1 :] if type(op) is Call):
            if is_deferred(call) and is_group_wait(call):
                yield self.named("group", body, call.args[0])
            for callee in self._run_by(body, call) if is_deferred(call) else ():
                yield self._taken_by_call(callee, CALLS_TO_A_SIGNAL - 1)

    def _taken_on_entering_blocks(self, body: Body, depth: int) -> list[Signals | None]:
        """What every path to each block has taken."""
        taken: list[Signals | None] = [None] * len(body.blocks)
        takers, by_exits = self._takers(body), self._exits(body)
        blocks = {taker.block for taker in takers.values() if depth or taker.signals}
        by_ops = {block: self._after_ops(body, block.ops, NO_SIGNALS, depth) for block in blocks}
        if not (by_exits or any(by_ops.values())):
            return taken
        taken[0], pending = NO_SIGNALS, [0]
        while pending:
            block = body.blocks[heapq.heappop(pending)]
            leaving = _joined(taken[block.index] or NO_SIGNALS, by_ops.get(block))
            for way in block.exits:
                target = way[0].index
                known, arriving = taken[target], _joined(leaving, by_exits.get((block, way)))
                if known is None or not known <= arriving:
                    taken[target] = arriving if known is None else known & arriving
                    heapq.heappush(pending, target)
        return taken

    def _taken_by_exits(self, body: Body) -> dict[tuple[Block, Exit], Signals]:
        forks = (block for block in body.blocks if block.ops and type(block.ops[-1]) in _CHOOSE)
        return {
            (block, way): signals
            for block in forks
            for way in block.exits
            if (signals := self._on_the_way(body, block, way))
        }

    def _on_the_way(self, body: Body, block: Block, way: Exit) -> Signals:
        to, key, truth = way
        if type(block.ops[-1]) is Test:
            polled = self._flags.polled(block, key) if truth else None
            closed = self.named("close", *polled[1:]) if polled else NO_SIGNALS
            return closed | _of_flags(*self._flags.seen(body, block, key, truth))
        if case := self._control(body).chosen.get(to):
            return self._takes(body, case)
        if type(select := block.ops[-1]) is Select:
            return _of_flags(self._flags.seen_by_default(body, select))
        if (receive := self._control(body).ranged_over(block)) and to.loop is not block.loop:
            return self.named("close", body, receive.channel)
        return NO_SIGNALS

    def _after_ops(self, body: Body, ops: list[Op], taken: Signals, depth: int) -> Signals:
        for taker in filter(None, map(self._takers(body).get, ops)):
            taken |= taker.signals
            for callee in taker.callees if depth else ():
                taken |= self._taken_by_call(callee, depth - 1)
        return taken

    def _ops_that_can_take(self, body: Body) -> dict[Op, _Taker]:
        found = {}
        for block in body.blocks:
            for op in block.ops:
                can_take = op.write if type(op) is MemoryOp else type(op) in _CAN_TAKE
                if can_take and not is_deferred(op):
                    signals = self._takes(body, op)
                    callees = (
                        self._run_by(body, op) if type(op) is Call and op.mode == "now" else []
                    )
                    if signals or callees:
                        found[op] = _Taker(block, signals, callees)
        return found

    def _takes(self, body: Body, op: Op) -> Signals:
        if type(op) is ChannelOp and op.action == "send":
            is_roomy = (self._values.capacity(op.channel) or 0) > 1  # It awaits no one receive.
            return NO_SIGNALS if is_roomy else self.named("handshake", body, op.channel)
        if type(op) is ChannelOp and op.action == "receive":
            # A loop that empties a queue has seen one message, and more will follow.
            control = self._control(body)
            if op is control.ranged_over(control.place[op][0]):
                return NO_SIGNALS  # Only the way out of the loop has seen the close.
            is_queue = control.leads_to(op, op)
            sent = NO_SIGNALS if is_queue else self.named("channel", body, op.channel)
            return sent | self.named("close", body, op.channel)
        if type(op) is LockOp and op.once and op.action == "unlock":
            return self.named("once", body, op.lock)
        if type(op) is Call and op.name == ONCE_ONLY:
            return frozenset([Signal("once", op)])
        if flag := self._flags.set_by(body, op):
            return _of_flags(flag)
        if type(op) is Call and op.mode == "now" and is_group_wait(op):
            return self.named("group", body, op.args[0])
        return NO_SIGNALS

    def _run_by(self, body: Body, call: Call) -> list[Body]:
        """The functions that have surely returned once the call has."""
        invocations = self._effects.invocations(body, call)
        if len(invocations) != 1 or (invocations[0].indirect and call.name not in ONCE_CALLS):
            return []
        callee = invocations[0].target.body
        run_by_it = callee, *self._closures_run_by(callee, call)
        return [b for b in map(self._effects.identity.forwarders.worker, run_by_it) if b.returns]

    def _closures_run_by(self, helper: Body, call: Call) -> Iterator[Body]:
        """Those among its arguments that it always calls before it returns."""
        for name, arg in zip(helper.params, call.args, strict=False):
            if arg.source.startswith(FUNCTION_TOKEN) and _always_calls(helper, name):
                yield from filter(None, [self._values.bodies.get(arg.source[2:])])

    def _taken_on_success(self, callee: Body, depth: int) -> Signals:
        """What a function has taken whenever it has not failed."""
        takers = self._takers(callee).values()
        joins = [call for call in callee.calls if is_deferred(call) and is_group_wait(call)]
        if not (joins or self._exits(callee) or any(depth or taker.signals for taker in takers)):
            return NO_SIGNALS
        taken, place = self._taken_in(callee, depth), self._control(callee).place
        blocks = (place[end][0] for end in callee.successful_returns())
        surely = frozenset.intersection(
            *(self._after_ops(callee, b.ops, taken[b.index] or NO_SIGNALS, depth) for b in blocks)
        )
        always = (call for call in joins if not place[call][0].is_branch)
        return surely.union(*(self.named("group", callee, call.args[0]) for call in always))

    def _given_later_in_body(self, body: Body, op: Op) -> Signals:
        control = self._control(body)
        later = (
            signals
            for gift, signals in self.gifts(body, CALLS_TO_A_SIGNAL)
            if control.can_follow(op, gift) and not control.can_follow(gift, op)
        )
        # What runs only while a flag is down has ended by the time that it is seen up.
        seen = {signal.identity for signal in self.taken_before(body, op)}
        barred = {flag.opposite for flag in seen if isinstance(flag, Flag)}
        if not self._flags.is_locked(body, op):
            barred -= seen  # It has raised the flag itself, and let others see that.
        flags = (Signal("flag", flag) for flag in barred if self._flags.is_final(flag))
        return NO_SIGNALS.union(flags, *later)

    def _gifts_in(self, body: Body, depth: int) -> list[tuple[Op, Signals]]:
        found = ((op, frozenset(self.gives(body, op, depth))) for op in self._givers(body))
        return [(op, signals) for op, signals in found if signals]

    def _ops_that_can_give(self, body: Body) -> list[Op]:
        starts, found = self._starts(body), list[Op]()
        for op in body.ops():
            if type(op) is Select:
                found += op.cases
            elif type(op) is Call:
                is_followed = len(self._effects.invocations(body, op)) == 1
                found += [op] * (is_followed or op in starts or op.name == "sync:WaitGroup.Done")
            elif type(op) is ChannelOp:
                found.append(op)
        return found

    def gives(self, body: Body, op: Op, depth: int) -> Iterator[Signal]:
        if type(op) is ChannelOp:
            yield from self.named(_GIVEN_BY[op.action], body, op.channel)
        elif type(op) is Call and op in self._starts(body):
            yield Signal("start", op)
        elif type(op) is Call and op.name == "sync:WaitGroup.Done":
            yield from self.named("group", body, op.args[0])
        elif type(op) is Call and depth and op.mode != "go":
            invocations = self._effects.invocations(body, op)
            for invocation in invocations if len(invocations) == 1 else ():
                callee = self._effects.identity.forwarders.worker(invocation.target.body)
                for _, signals in self.gifts(callee, depth - 1):
                    yield from signals

    def _starting_calls(self, body: Body) -> set[Call]:
        frames: list[Frame] = list(self._graph.frames_of[body].values())
        return {edge.call for frame in frames for edge in frame.starts}


def _of_flags(*flags: Flag | None) -> Signals:
    return frozenset(Signal("flag", flag) for flag in flags if flag)


def _joined(signals: Signals, more: Signals | None) -> Signals:
    """Most blocks add nothing, and can then share one set."""
    return signals | more if more else signals


def _always_calls(helper: Body, parameter: str) -> bool:
    ops = (op for block in helper.blocks if not (block.tests or block.loop) for op in block.ops)
    calls = (op for op in ops if type(op) is Call and op.mode != "go")
    return any(call.callee and call.callee.path == (parameter,) for call in calls)
