"""Tells whether one operation must have ended before another begins.

Each way of synchronising has two ends, which share a `Signal`. An operation comes before another
if it is followed by the giving end of a signal, and the other is preceded by the taking end.
"""

from __future__ import annotations

from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from rules.concurrency.flags import Flag, Flags
from rules.concurrency.signal_ends import NO_SIGNALS, Kind, Signal, SignalEnds, Signals
from rules.ir.control_flow import is_deferred
from rules.ir.ops import (
    FUNCTION_TOKEN,
    ONCE_ONLY,
    Body,
    Call,
    ChannelOp,
    Op,
    Select,
    Value,
    communications,
    values_given,
)
from rules.locksets.call_graph import CallGraph, Edge
from rules.locksets.effects import Effects
from rules.locksets.entry import EntryLocks
from rules.thresholds import CALLERS_ASKED_FOR_ORDER, CALLS_TO_A_SIGNAL, WAYS_TOLD_APART

Ways = frozenset[Signals]
"""The signals on each of the ways to, or from, an operation."""
_POINTS_KEPT = 4096


class Point(NamedTuple):
    """An operation, and as much as is fixed of the calls and the `go` that lead to it."""

    body: Body
    op: Op
    edges: tuple[Edge, ...] = ()
    started: Edge | None = None


class HappensBefore:
    def __init__(self, effects: Effects, graph: CallGraph, entry: EntryLocks) -> None:
        self._effects, self._graph = effects, graph
        self._control = effects.control
        self.flags = Flags(effects, graph, entry)
        self._ends = SignalEnds(effects, graph, self.flags)
        self._ways = lru_cache(_POINTS_KEPT)(self._ways_at)
        self._above = cache(self._ways_above)
        self._inherited = cache(self._taken_by_maker)
        self._handovers = cache(_handovers_of_closures)
        self._relayed = cache(self._taken_by_closers)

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

    def orders_for_good(self, first: Point, later: Point) -> bool:
        """By a signal that is given once. A message orders one exchange, and more may follow."""
        return all(
            any(
                signal.kind in ("start", "once") or self._is_latch(signal)
                for signal in given & taken
            )
            for given in self._ways(first, taking=False)
            for taken in self._ways(later, taking=True, is_direct=True)
        )

    def take_turns(self, a: Point, b: Point) -> bool:
        """Each waits for the other to end, as at a semaphore."""
        ways = (way for point in (a, b) for way in self._ways(point, taking=True))
        has_sent = all(any(signal.kind == "handshake" for signal in way) for way in ways)
        return has_sent and self.orders(a, b) == "handshake" == self.orders(b, a)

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

    def has_received(self, point: Point, channel: Value) -> bool:
        """On some way to it, a channel of the same name has been awaited."""
        closes = self._ends.named("close", point.body, channel)
        return any(closes & taken for taken in self._ways(point, taking=True))

    def joins(self, wait: Call, go: Edge) -> bool:
        """The goroutine is a member of the group that its starter waits for."""
        gifts = self._ends.gifts(go.callee.body, CALLS_TO_A_SIGNAL)
        given = NO_SIGNALS.union(*self._through(go, False, 0), *(signals for _, signals in gifts))
        return not given.isdisjoint(self._ends.named("group", go.caller.body, wait.args[0]))

    def has_ended(self, goroutine: Body, point: Point) -> bool:
        """Every way to the point has taken a signal that is the goroutine's last act."""
        last = self._last_acts(goroutine)
        return bool(last) and all(way & last for way in self._ways(point, taking=True))

    def is_awaited_before(self, starts: list[Edge], point: Point) -> bool:
        """Every path from a goroutine's start to the point waits for it. Others may skip both."""
        stops = {point.body: point.op, **{edge.caller.body: edge.call for edge in point.edges}}
        top = point.edges[0].caller.body if point.edges else point.body
        calls = {go.call for go in starts}

        def is_awaited(go: Edge) -> bool:
            starter, last = go.caller.body, self._last_acts(go.callee.body)
            if starter not in stops:
                return False
            # A helper may be called again, while the goroutine of its last call still runs.
            is_last = starter is top and not is_deferred(stops[starter])
            early = {stops[starter], *(() if is_last else starter.returns)}
            groups = frozenset(signal for signal in last if signal.kind == "group")
            # One receive collects one goroutine: no other may send, and no second run may start.
            own = frozenset(s for s in last if self._is_given_only_by(s, go.callee.body))
            return any(
                self._ends.reached_without(signals, starter, go.call).isdisjoint(barred)
                for signals, barred in ((groups, early), (own, early | calls))
                if signals
            )

        return bool(starts) and all(map(is_awaited, starts))

    def _is_given_only_by(self, signal: Signal, goroutine: Body) -> bool:
        kinds: tuple[Kind, ...] = ("channel", "close")
        givers = (self._givers.get(signal._replace(kind=kind), ()) for kind in kinds)
        return all(body is goroutine for some in givers for body, _ in some)

    def _last_acts(self, goroutine: Body) -> Signals:
        control = self._control(goroutine)
        work = [op for op in goroutine.ops() if type(op) is Call or getattr(op, "write", False)]
        return frozenset(
            signal
            for gift, signals in self._ends.gifts(goroutine, 0)
            if not any(control.can_follow(gift, op) for op in work)
            for signal in signals
            if signal.kind in ("close", "group", "channel")
        )

    def sees_a_flag_of(self, setter: Body, point: Point) -> bool:
        """Every way to it has seen a flag up that `setter` raises. A second run may yet race."""
        raised = {self.flags.set_by(setter, op) for op in setter.ops()} - {None}
        signals = {Signal("flag", flag) for flag in raised if flag and self.flags.is_final(flag)}
        return bool(signals) and all(taken & signals for taken in self._ways(point, taking=True))

    def flags_won(self, point: Point) -> set[Flag]:
        """Those that every way to it has found in one state, and put into the other for good."""
        flags = self.flags_seen(point)
        return {flag for flag in flags if flag.opposite in flags and self.flags.is_final(flag)}

    def flags_seen(self, point: Point) -> set[Flag]:
        """The states that every way to it has found, or has brought about."""
        taken = frozenset.intersection(*self._ways(point, taking=True))
        return {signal.identity for signal in taken if isinstance(signal.identity, Flag)}

    def _ways_at(self, point: Point, *, taking: bool, is_direct: bool = False) -> Ways:
        own = self._near(point.body, point.op, taking)
        own |= self._inherited(point.body) if taking else NO_SIGNALS
        for edge in point.edges:
            own |= self._near(edge.caller.body, edge.call, taking)
            own |= NO_SIGNALS if taking else self._once_run_by(edge)
        if point.started:
            above = self._through(point.started, taking, CALLERS_ASKED_FOR_ORDER)
        else:
            top = point.edges[0].caller.body if point.edges else point.body
            above = self._above(top, taking, CALLERS_ASKED_FOR_ORDER)
        ways = (own | signals for signals in above)
        if is_direct or not taking:
            return frozenset(ways)
        return frozenset(way.union(*map(self._relayed, way)) for way in ways)

    def _taken_by_maker(self, closure: Body) -> Signals:
        """Whoever runs a closure got it after its maker had taken these signals, for good."""
        if (maker := closure.parent) is None:
            return NO_SIGNALS
        handovers = self._handovers(maker).get(closure.key, ())
        taken = [self._ends.taken_before(maker, op) for op in handovers]
        surely = frozenset.intersection(*taken) if taken else NO_SIGNALS
        return frozenset(s for s in surely if s.kind == "once" or self._is_latch(s))

    def _taken_by_closers(self, signal: Signal) -> Signals:
        """Who sees a channel closed comes after all that its closer had waited for."""
        closers = self._givers.get(signal, ()) if signal.kind == "close" else ()
        taken = [self._ends.taken_before(body, op) for body, op in closers]
        return frozenset.intersection(*taken) if taken else NO_SIGNALS

    def _is_latch(self, signal: Signal) -> bool:
        """A channel that is closed and never sent on, so that a receive can mean nothing else."""
        is_closed = signal.kind == "close" and signal in self._givers
        return is_closed and signal._replace(kind="channel") not in self._givers

    @cached_property
    def _givers(self) -> dict[Signal, list[tuple[Body, Op]]]:
        found: dict[Signal, list[tuple[Body, Op]]] = {}
        for body, flow in self._effects.flows.items():
            ops = (event.op for event in flow.events if type(event.op) in (ChannelOp, Select))
            for case in (case for op in ops for case in communications(op)):
                for signal in self._ends.gives(body, case, 0):
                    found.setdefault(signal, []).append((body, case))
        return found

    def _near(self, body: Body, op: Op, taking: bool) -> Signals:
        if op not in self._control(body).place:
            return NO_SIGNALS
        return self._ends.taken_before(body, op) if taking else self._ends.given_after(body, op)

    def _ways_above(self, body: Body, taking: bool, depth: int) -> Ways:
        frames = self._graph.frames_of[body].values()
        edges = {(e.call, e.caller.body): e for f in frames for e in (*f.callers, *f.started_by)}
        if not depth or not 0 < len(edges) <= WAYS_TOLD_APART or body in self._graph.escapes:
            return frozenset([NO_SIGNALS])
        ways = frozenset[Signals]().union(
            *(self._through(edge, taking, depth - 1) for edge in edges.values())
        )
        return ways if len(ways) <= WAYS_TOLD_APART else frozenset([frozenset.intersection(*ways)])

    def _through(self, edge: Edge, taking: bool, depth: int) -> Ways:
        caller, call = edge.caller.body, edge.call
        is_start = edge in edge.callee.started_by
        if is_start and not taking:
            is_member = edge.invocation.indirect and call.has_receiver and "Group." in call.name
            groups = edge.groups or ([(caller, call.args[0])] if is_member else [])
            left = (self._ends.named("group", *group) for group in groups)
            return frozenset([self._once_run_by(edge).union(*left)])
        own = self._near(caller, call, taking) | (
            {Signal("start", call)} if is_start else NO_SIGNALS
        )
        own |= NO_SIGNALS if taking else self._once_run_by(edge)
        return frozenset(own | signals for signals in self._above(caller, taking, depth))

    def _once_run_by(self, edge: Edge) -> Signals:
        if edge.call.name == "sync:Once.Do":
            return self._ends.named("once", edge.caller.body, edge.call.args[0])
        is_one = edge.call.name == ONCE_ONLY and not _is_made_in_a_loop(edge.caller.body)
        return frozenset([Signal("once", edge.call)]) if is_one else NO_SIGNALS


def _handovers_of_closures(maker: Body) -> dict[str, list[Op]]:
    """For each function literal, where it is returned, stored, sent or passed on."""
    found: dict[str, list[Op]] = {}
    for op in (op for op in maker.ops() if not is_deferred(op)):
        for value in values_given(op):
            if value.source.startswith(FUNCTION_TOKEN) and not value.variable:
                found.setdefault(value.source[2:], []).append(op)
    return found


def _is_made_in_a_loop(closure: Body) -> bool:
    loops = (block.loop for block in (closure.parent.blocks if closure.parent else ()))
    return any(loop.line <= closure.line <= loop.end for loop in loops if loop)
