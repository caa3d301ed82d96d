"""Tells whether one operation must have ended before another begins.

Each way of synchronising has two ends, which share a `Signal`. An operation comes before another
if it is followed by the giving end of a signal, and the other is preceded by the taking end.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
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
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.effects import Effects
from rules.locksets.entry import EntryLocks
from rules.thresholds import CALLERS_ASKED_FOR_ORDER, CALLS_TO_A_SIGNAL, WAYS_TOLD_APART

Kind = Literal["start", "close", "channel", "handshake", "group", "once", "flag"]


class Signal(NamedTuple):
    kind: Kind
    identity: str | Op | Flag


Signals = frozenset[Signal]
Ways = frozenset[Signals]
"""The signals on each of the ways to, or from, an operation."""
_NONE: Signals = frozenset()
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


class Point(NamedTuple):
    """An operation, and as much as is fixed of the calls and the `go` that lead to it."""

    body: Body
    op: Op
    edges: Sequence[Edge] = ()
    started: Edge | None = None


class HappensBefore:
    def __init__(self, effects: Effects, graph: CallGraph, entry: EntryLocks) -> None:
        self._effects, self._graph = effects, graph
        self._values, self._control = effects.values, effects.control
        self.flags = Flags(effects, graph, entry)
        self._taken_in = cache(self._taken_on_entering_blocks)
        self._takers = cache(self._ops_that_can_take)
        self._exits = cache(self._taken_by_exits)
        self._taken_before = cache(self._taken_by_then)
        self._taken_by_call = cache(self._taken_on_success)
        self._givers = cache(self._ops_that_can_give)
        self._gifts = cache(self._gifts_in)
        self._given_after = cache(self._given_later_in_body)
        self._above = cache(self._ways_above)
        self._relayed = cache(self._taken_by_closers)
        self._starts = cache(self._starting_calls)

    def keeps_apart(self, a: Point, b: Point) -> Kind | None:
        return self.orders(a, b) or self.orders(b, a)

    def orders(self, first: Point, later: Point) -> Kind | None:
        """The kind of signal by which `first` comes before `later`, on every way to each."""
        kind, ways_on = None, self._ways(first, taking=False)
        for taken in self._ways(later, taking=True) if all(ways_on) else ():
            for given in ways_on:
                if not (shared := taken & given):
                    return None
                kind = min(signal.kind for signal in shared)
        return kind

    def share_a_once(self, a: Point, b: Point) -> bool:
        """Both run only within one function that runs only once."""
        ways = self._ways(a, taking=False) | self._ways(b, taking=False)
        return any(
            type(signal.identity) is Call and signal.kind == "once"
            for signal in frozenset.intersection(*ways)
        )

    def follows_a_join(self, point: Point) -> bool:
        """Every way to it has waited for some group of goroutines."""
        ways = self._ways(point, taking=True)
        return all(any(signal.kind == "group" for signal in taken) for taken in ways)

    def joins(self, wait: Call, go: Edge) -> bool:
        """The goroutine is a member of the group that its starter waits for."""
        gifts = self._gifts(go.callee.body, CALLS_TO_A_SIGNAL)
        given = _NONE.union(*self._through(go, False, 0), *(signals for _, signals in gifts))
        return not given.isdisjoint(self._named("group", go.caller.body, wait.args[0]))

    def has_ended(self, goroutine: Body, point: Point) -> bool:
        """Every way to the point has taken a signal that is the goroutine's last act."""
        control, work = self._control(goroutine), goroutine.calls
        last = [
            signal
            for gift, signals in self._gifts(goroutine, 0)
            if not any(control.can_follow(gift, call) for call in work)
            for signal in signals
            if signal.kind in ("close", "group", "channel")
        ]
        return bool(last) and all(
            not way.isdisjoint(last) for way in self._ways(point, taking=True)
        )

    def sees_a_flag_of(self, setter: Body, point: Point) -> bool:
        """Every way to it has seen a flag up that `setter` raises. A second run may yet race."""
        raised = {self.flags.set_by(setter, op) for op in setter.ops()} - {None}
        signals = {Signal("flag", flag) for flag in raised if flag and self.flags.is_final(flag)}
        return bool(signals) and all(taken & signals for taken in self._ways(point, taking=True))

    def flags_won(self, point: Point) -> set[Flag]:
        """Those that every way to it has found in one state, and put into the other for good."""
        taken = frozenset.intersection(*self._ways(point, taking=True))
        flags = {signal.identity for signal in taken if isinstance(signal.identity, Flag)}
        return {flag for flag in flags if flag.opposite in flags and self.flags.is_final(flag)}

    def _ways(self, point: Point, *, taking: bool) -> Ways:
        own = self._near(point.body, point.op, taking)
        for edge in point.edges:
            own |= self._near(edge.caller.body, edge.call, taking)
            own |= _NONE if taking else self._once_run_by(edge)
        if point.started:
            above = self._through(point.started, taking, CALLERS_ASKED_FOR_ORDER)
        else:
            top = point.edges[0].caller.body if point.edges else point.body
            above = self._above(top, taking, CALLERS_ASKED_FOR_ORDER)
        ways = (own | signals for signals in above)
        return frozenset(way.union(*map(self._relayed, way)) if taking else way for way in ways)

    def _taken_by_closers(self, signal: Signal) -> Signals:
        """Who sees a channel closed comes after all that its closer had waited for."""
        taken = [self._taken_before(body, op) for body, op in self._closers.get(signal, ())]
        return frozenset.intersection(*taken) if taken else _NONE

    @cached_property
    def _closers(self) -> dict[Signal, list[tuple[Body, Op]]]:
        found: dict[Signal, list[tuple[Body, Op]]] = {}
        for body, flow in self._effects.flows.items():
            for op in (event.op for event in flow.events):
                is_close = type(op) is ChannelOp and op.action == "close"
                for signal in self._gives(body, op, 0) if is_close else ():
                    found.setdefault(signal, []).append((body, op))
        return found

    def _near(self, body: Body, op: Op, taking: bool) -> Signals:
        if op not in self._control(body).place:
            return _NONE
        return self._taken_before(body, op) if taking else self._given_after(body, op)

    def _ways_above(self, body: Body, taking: bool, depth: int) -> Ways:
        frames = self._graph.frames_of[body].values()
        edges = {(e.call, e.caller.body): e for f in frames for e in (*f.callers, *f.started_by)}
        if not depth or not 0 < len(edges) <= WAYS_TOLD_APART or body in self._graph.escapes:
            return frozenset([_NONE])
        ways = frozenset[Signals]().union(
            *(self._through(edge, taking, depth - 1) for edge in edges.values())
        )
        return ways if len(ways) <= WAYS_TOLD_APART else frozenset([frozenset.intersection(*ways)])

    def _through(self, edge: Edge, taking: bool, depth: int) -> Ways:
        caller, call = edge.caller.body, edge.call
        is_start = edge in edge.callee.started_by
        if is_start and not taking:
            is_member = edge.invocation.indirect and call.has_receiver and "Group." in call.name
            return frozenset([self._named("group", caller, call.args[0]) if is_member else _NONE])
        own = self._near(caller, call, taking) | ({Signal("start", call)} if is_start else _NONE)
        own |= _NONE if taking else self._once_run_by(edge)
        return frozenset(own | signals for signals in self._above(caller, taking, depth))

    def _once_run_by(self, edge: Edge) -> Signals:
        if edge.call.name == "sync:Once.Do":
            return self._named("once", edge.caller.body, edge.call.args[0])
        is_one = edge.call.name == ONCE_ONLY and not _is_made_in_a_loop(edge.caller.body)
        return frozenset([Signal("once", edge.call)]) if is_one else _NONE

    def _named(self, kind: Kind, body: Body, value: Value) -> Signals:
        return frozenset(Signal(kind, name) for name in self._values.identity(value, body.unit))

    def _taken_by_then(self, body: Body, op: Op) -> Signals:
        if is_deferred(op):
            ends = [self._taken_before(body, end) for end in body.returns]
            taken = frozenset.intersection(*ends) if ends else _NONE
            return taken.union(*self._taken_by_later_defers(body, op))
        block, position = self._control(body).place[op]
        taken = self._taken_in(body, CALLS_TO_A_SIGNAL)[block.index] or _NONE
        return self._after_ops(body, block.ops[: max(position, 0)], taken, CALLS_TO_A_SIGNAL)

    def _taken_by_later_defers(self, body: Body, deferred: Op) -> Iterator[Signals]:
        """Those that are always registered after it, and so run before it."""
        block, position = self._control(body).place[deferred]
        for call in (op for op in block.ops[position + 1 :] if type(op) is Call):
            if is_deferred(call) and is_group_wait(call):
                yield self._named("group", body, call.args[0])
            for callee in self._run_by(body, call) if is_deferred(call) else ():
                yield self._taken_by_call(callee, CALLS_TO_A_SIGNAL - 1)

    def _taken_on_entering_blocks(self, body: Body, depth: int) -> list[Signals | None]:
        """What every path to each block has taken."""
        taken: list[Signals | None] = [None] * len(body.blocks)
        takers, by_exits = self._takers(body), self._exits(body)
        blocks = {taker.block for taker in takers.values() if depth or taker.signals}
        by_ops = {block: self._after_ops(body, block.ops, _NONE, depth) for block in blocks}
        if not (by_exits or any(by_ops.values())):
            return taken
        taken[0], pending = _NONE, [0]
        while pending:
            block = body.blocks[heapq.heappop(pending)]
            leaving = _joined(taken[block.index] or _NONE, by_ops.get(block))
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
            polled = self.flags.polled(block, key) if truth else None
            closed = self._named("close", *polled[1:]) if polled else _NONE
            return closed | _of_flags(*self.flags.seen(body, block, key, truth))
        if case := self._control(body).chosen.get(to):
            return self._takes(body, case)
        if type(select := block.ops[-1]) is Select:
            return _of_flags(self.flags.seen_by_default(body, select))
        if (receive := self._control(body).ranged_over(block)) and to.loop is not block.loop:
            return self._named("close", body, receive.channel)
        return _NONE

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
            return _NONE if is_roomy else self._named("handshake", body, op.channel)
        if type(op) is ChannelOp and op.action == "receive":
            # A loop that empties a queue has seen one message, and more will follow.
            control = self._control(body)
            if op is control.ranged_over(control.place[op][0]):
                return _NONE  # Only the way out of the loop has seen the close.
            is_queue = control.leads_to(op, op)
            sent = _NONE if is_queue else self._named("channel", body, op.channel)
            return sent | self._named("close", body, op.channel)
        if type(op) is LockOp and op.once and op.action == "unlock":
            return self._named("once", body, op.lock)
        if type(op) is Call and op.name == ONCE_ONLY:
            return frozenset([Signal("once", op)])
        if flag := self.flags.set_by(body, op):
            return _of_flags(flag)
        if type(op) is Call and op.mode == "now" and is_group_wait(op):
            return self._named("group", body, op.args[0])
        return _NONE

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
            return _NONE
        taken, place = self._taken_in(callee, depth), self._control(callee).place
        fails = [type_.name for type_ in callee.result_types[-1:]] == ["error"]
        ends = [
            e for e in callee.returns if not fails or any(v.truth is False for v in e.values[-1:])
        ]
        blocks = (place[end][0] for end in ends or callee.returns)
        surely = frozenset.intersection(
            *(self._after_ops(callee, b.ops, taken[b.index] or _NONE, depth) for b in blocks)
        )
        always = (call for call in joins if not place[call][0].is_branch)
        return surely.union(*(self._named("group", callee, call.args[0]) for call in always))

    def _given_later_in_body(self, body: Body, op: Op) -> Signals:
        control = self._control(body)
        later = (
            signals
            for gift, signals in self._gifts(body, CALLS_TO_A_SIGNAL)
            if control.can_follow(op, gift) and not control.can_follow(gift, op)
        )
        # What runs only while a flag is down has ended by the time that it is seen up.
        seen = {signal.identity for signal in self._taken_before(body, op)}
        barred = {flag.opposite for flag in seen if isinstance(flag, Flag)}
        if not self.flags.is_locked(body, op):
            barred -= seen  # It has raised the flag itself, and let others see that.
        flags = (Signal("flag", flag) for flag in barred if self.flags.is_final(flag))
        return _NONE.union(flags, *later)

    def _gifts_in(self, body: Body, depth: int) -> list[tuple[Op, Signals]]:
        found = ((op, frozenset(self._gives(body, op, depth))) for op in self._givers(body))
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

    def _gives(self, body: Body, op: Op, depth: int) -> Iterator[Signal]:
        if type(op) is ChannelOp:
            yield from self._named(_GIVEN_BY[op.action], body, op.channel)
        elif type(op) is Call and op in self._starts(body):
            yield Signal("start", op)
        elif type(op) is Call and op.name == "sync:WaitGroup.Done":
            yield from self._named("group", body, op.args[0])
        elif type(op) is Call and depth and op.mode != "go":
            invocations = self._effects.invocations(body, op)
            for invocation in invocations if len(invocations) == 1 else ():
                callee = self._effects.identity.forwarders.worker(invocation.target.body)
                for _, signals in self._gifts(callee, depth - 1):
                    yield from signals

    def _starting_calls(self, body: Body) -> set[Call]:
        frames: list[Frame] = list(self._graph.frames_of[body].values())
        return {edge.call for frame in frames for edge in frame.starts}


def _of_flags(*flags: Flag | None) -> Signals:
    return frozenset(Signal("flag", flag) for flag in flags if flag)


def _joined(signals: Signals, more: Signals | None) -> Signals:
    """Most blocks add nothing, and can then share one set."""
    return signals | more if more else signals


def _is_made_in_a_loop(closure: Body) -> bool:
    loops = (block.loop for block in (closure.parent.blocks if closure.parent else ()))
    return any(loop.line <= closure.line <= loop.end for loop in loops if loop)


def _always_calls(helper: Body, parameter: str) -> bool:
    ops = (op for block in helper.blocks if not (block.tests or block.loop) for op in block.ops)
    calls = (op for op in ops if type(op) is Call and op.mode != "go")
    return any(call.callee and call.callee.path == (parameter,) for call in calls)
