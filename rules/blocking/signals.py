"""Finds who ends a wait, and whether they need a lock on their way there."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from rules.blocking.waits import Wait
from rules.ir.control_flow import is_deferred
from rules.ir.ops import (
    MADE_TOKEN,
    Body,
    Call,
    ChannelOp,
    MemoryOp,
    Op,
    Path,
    Return,
    Select,
    Unit,
    Value,
    communications,
)
from rules.locksets.acquisitions import Acquisitions, Taken
from rules.locksets.call_graph import CallGraph, Frame
from rules.locksets.effects import Effects
from rules.locksets.reach import Reach, Route
from rules.locksets.state import Event
from rules.symbols.types import owner

_ENDS = {"send": "receive", "close": "receive", "receive": "send"}
_SIGNALLING_CALLS = {
    "sync:WaitGroup.Add": "admission",
    "sync:WaitGroup.Done": "group",
    "sync:Cond.Signal": "cond",
    "sync:Cond.Broadcast": "cond",
}
_GROUP_STARTS = ("sync:WaitGroup.Go", "golang.org/x/sync/errgroup:Group.Go")
_MOST_CALLERS_UP = 3
_MOST_SIGNALS = 24


class Signal(NamedTuple):
    frame: Frame
    event: Event | None
    """None: the function's return is the signal."""

    @property
    def line(self) -> int:
        return self.event.op.line if self.event else self.frame.body.end

    @property
    def is_consumer(self) -> bool:
        """It is in the loop of a goroutine, or of a service that a dependency runs."""
        frames = (self.frame, *(edge.caller for edge in self.frame.callers))
        is_service = not self.frame.callers and self.frame.body.is_exported
        is_running = is_service or any(frame.started_by for frame in frames)
        return bool(self.event and self.event.block.loop) and is_running


class Standoff(NamedTuple):
    """Whoever would give `signal` first goes along `route` to the lock."""

    signal: Signal
    route: Route
    gives_up: bool = False
    """It goes there after it has stopped listening."""


class Signals:
    def __init__(
        self, graph: CallGraph, effects: Effects, acquisitions: Acquisitions, waiting: Reach[Wait]
    ) -> None:
        self._values, self._control, self._waiting = effects.values, effects.control, waiting
        self._acquisitions = acquisitions
        self._signals: defaultdict[tuple[str, str], list[Signal]] = defaultdict(list)
        self._given = cache(self._signals_on)
        self.standoff = cache(self._standoff)
        self._before_callees_join = cache(self._ops_before_callees_join)
        self._needs = cache(self._route_to_lock)
        for frame in graph.frames:
            for ends, value, signal in _signals_in(frame):
                for name in sorted(self._values.identity(value, frame.body.unit)):
                    self._signals[ends, name].append(_where_deferred(signal))

    def enders(self, wait: Wait, action: str, value: Value) -> list[Signal]:
        others, ops = self._given(action, frozenset(self._values.identity(value, wait.body.unit)))
        if wait.op in ops:
            others = [s for s in others if s.event is None or s.event.op is not wait.op]
        getter, _ = wait.body.unit.results.get(value.path[0] if value.path else "", (None, 0))
        if getter and getter.dispatch == "static" and getter.has_receiver and len(value.path) == 1:
            return [lifted for s in others for lifted in _on_same_latch(s, getter, wait.body.unit)]
        return others

    def _signals_on(self, action: str, names: frozenset[str]) -> tuple[list[Signal], set[Op]]:
        found = [s for name in sorted(names) for s in self._signals.get((action, name), ())]
        return list(dict.fromkeys(found)), {signal.event.op for signal in found if signal.event}

    def is_reply(self, wait: Wait) -> bool:
        """It answers on a channel that the asker made for this, and is waiting on."""
        if wait.kind != "send":
            return False
        enders = self.enders(wait, *wait.on[0])
        return bool(enders) and all(self._hands_over_later(s, wait.on[0][1]) for s in enders)

    def is_latch(self, wait: Wait) -> bool:
        """Its channels are only ever closed, after which it no longer waits."""
        enders = [signal for on in wait.on for signal in self.enders(wait, *on)]
        return bool(enders) and _only_cancels(enders)

    def has_one_consumer(self, wait: Wait) -> bool:
        """It sends to a queue that a goroutine of its own keeps emptying."""
        enders = [signal for on in wait.on if on[0] == "send" for signal in self.enders(wait, *on)]
        units = {signal.frame.body.unit for signal in enders}
        return len(units) == 1 and any(s.is_consumer and not self._passes_on(s) for s in enders)

    def _passes_on(self, consumer: Signal) -> bool:
        """It sends what it gets to a channel from elsewhere, so it is no faster than that one."""
        return any(
            wait.kind == "send" and event.block.loop and not self.enders(wait, *wait.on[0])
            for event, wait in self._waiting.own.get(consumer.frame, ())
        )

    def is_own_work(self, wait: Wait) -> bool:
        """The function shares its work among goroutines of its own, and collects it."""
        unit = wait.body.unit
        own = {(root,) for root in (*unit.made, *unit.results)}
        if not wait.on or any(value.path not in own for _, value in wait.on):
            return False
        enders = [signal.frame for on in wait.on for signal in self.enders(wait, *on)]
        return bool(enders) and all(
            frame.body.unit is unit or any(go.caller.body.unit is unit for go in frame.started_by)
            for frame in enders
        )

    def admits_under(self, wait: Wait, cls: str) -> bool:
        """The lock is held while a WaitGroup is joined, so it keeps new members out of the wait."""
        return bool(self._admissions(wait, cls))

    def is_joined_at_will(self, wait: Wait) -> bool:
        """Goroutines add themselves to the awaited group, and may do so during the wait."""
        return bool(self._own_joins(wait))

    def _admissions(self, wait: Wait, cls: str) -> frozenset[Op]:
        """The acquisitions that are made to join the awaited group, by who will then leave it."""
        joins = self._own_joins(wait)
        events = [s.event for s in joins if s.event]
        callers = (edge for join in joins for edge in join.frame.callers_past_forwarders())
        events += (edge.event for edge in callers if not edge.caller.starts)
        return frozenset(h.op for event in events for h in event.holds if h.lock.cls == cls)

    def _own_joins(self, wait: Wait) -> list[Signal]:
        """Where a goroutine adds itself to the awaited group, and not one that it starts."""
        joins = self.enders(wait, "admission", wait.on[0][1]) if wait.kind == "group" else ()
        return [join for join in joins if not join.frame.starts]

    def _standoff(self, wait: Wait, cls: str, read: bool) -> Standoff | None:
        """For a WaitGroup one blocked member is enough; otherwise every signaller must be."""
        if wait.has_timeout or (read and not self._acquisitions.has_writer(cls)):
            return None
        found, admissions = None, self._admissions(wait, cls)
        for action, value in wait.on:
            signals = self.enders(wait, action, value)
            signals = [signal for signal in signals if signal.frame.body is not wait.body]
            if action == "send" and not signals and len(wait.on) == 1:
                closers = self.enders(wait, "receive", value)
                signals = [signal for signal in closers if _only_cancels([signal])]
            if len(signals) > _MOST_SIGNALS:
                continue
            signals = [s for s in signals if not self._comes_too_late(wait, s, signals)]
            by_function: dict[str, Standoff | None] = {}
            for signal in signals:
                is_own = wait.body.parent is signal.frame.body
                # A closure can't be waiting before it has been made.
                earlier = (op for op in signal.frame.body.ops() if op.line <= wait.body.end)
                harmless = admissions.union(earlier) if is_own else admissions
                outside = self._before_joining(wait, signal) if action == "group" else None
                harmless |= self._before_callees_join(wait)
                harmless |= self._once_cancelled(wait, signal.frame.body)
                is_deferred_closure = _deferring(signal) is not signal
                up = _MOST_CALLERS_UP if outside is None else int(is_deferred_closure)
                route = self._needs(
                    signal.frame, signal.event, cls, harmless.union(outside or ()), up
                )
                is_too_early = not is_own and self._hands_over_later(signal, value)
                if route and (not route.is_convincing or is_too_early):
                    route = None
                leaving = (
                    self._after_giving_up(wait, signal, cls) if route or is_too_early else None
                )
                route = leaving or route
                key = signal.frame.body.key
                if not by_function.get(key):
                    by_function[key] = Standoff(signal, route, bool(leaving)) if route else None
            blocked = [standoff for standoff in by_function.values() if standoff]
            if blocked and (action == "group" or len(blocked) == len(by_function)):
                found = found or blocked[0]
            elif action == "receive" and (
                any(map(_is_timed, signals)) or not _only_cancels(signals)
            ):
                return None
        return None if found and self._is_cancelled_first(wait, found.route) else found

    def _comes_too_late(self, wait: Wait, signal: Signal, signals: list[Signal]) -> bool:
        """The waiter's own goroutine is of another round, or has sent the one value by then."""
        frame, starts = signal.frame, signal.frame.started_by
        if not starts or any(go.caller.body is not wait.body for go in starts):
            return False
        control = self._control(wait.body)
        if wait.kind == "group" and wait.on[0][1].path[0] in wait.body.locals:
            waits = (call for call in wait.body.calls if call.name == getattr(wait.op, "name", ""))
            others = {c for c in waits if c.args[0].path == wait.on[0][1].path} - {wait.op}
            later = (op for go in starts for op in control.between(go.call, others))
            return not is_deferred(wait.op) and wait.op not in later
        if wait.kind != "receive" or not (signal.event and _only_cancels([signal])):
            return False
        reads = [op for op in wait.body.ops() if ("receive", wait.on[0][1].path) in _directions(op)]
        is_one = len(reads) == 1 and not control.leads_to(wait.op, wait.op)
        sends = (s.event for s in signals if s.frame is frame and s.event and s is not signal)
        return is_one and any(not (send.block.tests or send.block.loop) for send in sends)

    def _after_giving_up(self, wait: Wait, signal: Signal, cls: str) -> Route | None:
        """The receiver can leave its `select` by another case, and then needs the lock."""
        frame, select = signal.frame, signal.event and signal.event.op
        is_bound = wait.kind == "send" and self._values.capacity(wait.on[0][1]) == 0
        if not (is_bound and type(select) is Select and type(wait.op) is ChannelOp):
            return None
        control, unit = self._control(frame.body), frame.body.unit
        sent_on = self._values.identity(wait.on[0][1], wait.body.unit)
        later: set[Op] = set()
        for arm, case in control.chosen.items():
            if case in select.cases and sent_on.isdisjoint(
                self._values.identity(case.channel, unit)
            ):
                later.update(arm.ops[:1], control.between(arm.ops[0], [select]) if arm.ops else ())
        if any(type(op) is Return for op in later):
            later.update(
                op for op in frame.body.ops() if is_deferred(op) and control.leads_to(op, select)
            )
        later -= self._once_cancelled(wait, frame.body)
        route = self._needs(frame, None, cls, frozenset(frame.body.ops()) - later, 0)
        return route if route and route.is_convincing else None

    def _once_cancelled(self, wait: Wait, ender: Body) -> frozenset[Op]:
        """What the ender does only after a cancellation that also ends the wait."""
        ways_out = {
            name
            for action, channel in wait.on
            if action == "receive" and wait.kind == "select"
            for name in self._cancellations(wait.body, channel)
        }
        control = self._control(ender)
        gates = [
            op
            for op in (control.place if ways_out else ())
            if type(op) is ChannelOp and op.action == "receive"
            if ways_out & self._cancellations(ender, op.channel)
        ]
        ops = (op for op in ender.ops() if gates)
        return frozenset(op for op in ops if any(control.always_passes(g, op) for g in gates))

    def _cancellations(self, body: Body, channel: Value) -> frozenset[str]:
        """Names for a context that is kept in a field, or for a channel that is only closed."""
        getter, _ = body.unit.results.get("".join(channel.path), (None, 0))
        if getter and getter.name == "context:Context.Done":
            return frozenset(getter.args[0].path[1:][-1:])
        names = self._values.identity(channel, body.unit)
        enders, _ = self._given("receive", names)
        return names if enders and _only_cancels(enders) else frozenset()

    def _is_cancelled_first(self, wait: Wait, route: Route) -> bool:
        """On its way to the lock, the ender closes another of the channels that are awaited."""
        frame, event = route.first
        enders = (s for on in wait.on if on[0] == "receive" for s in self.enders(wait, *on))
        closes = (s.event.op for s in enders if s.frame is frame and s.event and _only_cancels([s]))
        control = self._control(frame.body)
        return any(not is_deferred(op) and control.always_passes(op, event.op) for op in closes)

    def _before_joining(self, wait: Wait, done: Signal) -> list[Op] | None:
        """If the function adds itself to the group: what it does while it is no member."""
        done = _deferring(done)
        body, control = done.frame.body, self._control(done.frame.body)
        joins = self.enders(wait, "admission", wait.on[0][1])
        adds = [join.event.op for join in joins if join.event and join.frame is done.frame]
        if not done.event or not any(control.always_passes(add, done.event.op) for add in adds):
            return None
        inside = {op for add in adds for op in control.between(add, [done.event.op])}
        return (
            self._not_after(body, adds)
            if is_deferred(done.event.op)
            else [op for op in body.ops() if op not in inside]
        )

    def _ops_before_callees_join(self, wait: Wait) -> frozenset[Op]:
        """What functions do before they call a helper that adds them to the group."""
        calls: dict[Body, list[Call]] = {}
        joins = self._own_joins(wait)
        for edge in (edge for join in joins for edge in join.frame.callers_past_forwarders()):
            calls.setdefault(edge.caller.body, []).append(edge.call)
        return frozenset(
            op
            for body, joining in calls.items()
            for op in self._not_after(body, joining)
            if any(self._control(body).can_follow(op, call) for call in joining)
        )

    def _not_after(self, body: Body, firsts: Sequence[Op]) -> list[Op]:
        control = self._control(body)
        return [op for op in body.ops() if not any(control.can_follow(f, op) for f in firsts)]

    def _hands_over_later(self, signal: Signal, channel: Value) -> bool:
        """It made the channel for this one exchange, so nobody waits on it before it is ready."""
        body, op = signal.frame.body, signal.event and signal.event.op
        if type(op) is ChannelOp and op.action == "close" and not self._is_after_a_store(body, op):
            return False  # It closes the last round's, and makes one for the next.
        made = [
            t.rpartition("|") for t in self._values.tokens(channel.source) if t[:2] == MADE_TOKEN
        ]
        return any(unit[2:] == body.unit.key and root in body.locals for unit, _, root in made)

    def _is_after_a_store(self, body: Body, close: ChannelOp) -> bool:
        """The channel is a local one, or the function has put it into its field by then."""
        path, control = close.channel.path, self._control(body)
        stores = (op for op in body.ops() if type(op) is MemoryOp and op.write and op.path == path)
        is_kept = len(path) > 1 and path[0] in body.params
        return not is_kept or any(control.can_follow(store, close) for store in stores)

    def _ops_before(self, frame: Frame, signal: Event | None) -> set[Op]:
        control = self._control(frame.body)
        return {op for op in frame.body.ops() if not signal or control.can_follow(op, signal.op)}

    def _route_to_lock(
        self, frame: Frame, signal: Event | None, cls: str, harmless: frozenset[Op], up: int
    ) -> Route | None:
        reach = self._acquisitions.reach
        before = self._ops_before(frame, signal) - harmless
        for event, taken in reach.own.get(frame, ()):
            if taken.cls == cls and event.op in before:
                return Route((), frame, event)
        for doubt in (0, 1, 2):
            for edge in frame.calls:
                if edge.event.op not in before:
                    continue
                for taken in (Taken(cls, False), Taken(cls, True)):
                    if reach.through(edge, cls, doubt) & reach.mask([taken]):
                        route = reach.route(edge, cls, taken, doubt)
                        if route is None or route.event.op not in harmless:
                            return route
        if not up or frame.started_by or not frame.callers or len(frame.callers) > _MOST_SIGNALS:
            return None
        routes = [self._needs(e.caller, e.event, cls, harmless, up - 1) for e in frame.callers]
        return routes[0] if all(routes) else None


def _directions(op: Op) -> list[tuple[str, Path]]:
    return [(case.action, case.channel.path) for case in communications(op)]


def _signals_in(frame: Frame) -> Iterator[tuple[str, Value, Signal]]:
    for event in frame.events:
        op = event.op
        if type(op) is ChannelOp:
            yield _ENDS[op.action], op.channel, Signal(frame, event)
        elif type(op) is Select:
            yield from ((_ENDS[c.action], c.channel, Signal(frame, event)) for c in op.cases)
        elif type(op) is Call and op.name in _SIGNALLING_CALLS:
            yield _SIGNALLING_CALLS[op.name], op.args[0], Signal(frame, event)
    for edge in frame.starts:
        if edge.call.name in _GROUP_STARTS:
            yield "group", edge.call.args[0], Signal(edge.callee, None)


def _where_deferred(signal: Signal) -> Signal:
    """`defer func() { wg.Done() }()` is the same as `defer wg.Done()`."""
    body, alone = signal.frame.body, [signal.event.op] if signal.event else None
    does_more = body.calls != alone or body.has_locks or body.blocks[0].exits[1:]
    return signal if does_more else _deferring(signal)


def _deferring(signal: Signal) -> Signal:
    """The `defer` of the closure that gives the signal, if it is given in that way."""
    callers = signal.frame.callers
    is_here = len(callers) == 1 and callers[0].caller.body is signal.frame.body.parent
    is_put_off = is_here and is_deferred(callers[0].call) and signal.event
    return Signal(callers[0].caller, callers[0].event) if is_put_off else signal


def _on_same_latch(signal: Signal, getter: Call, unit: Unit) -> list[Signal]:
    """For `<-x.done.Done()` the signal is `x.done.Fire()`, not the `close` that all such share."""
    frame, latch = signal.frame, getter.args[0].path
    if frame.body.parent and frame.callers:
        frame = frame.callers[0].caller
    if len(latch) < 2 or frame.started_by or owner(frame.body.key) != owner(getter.name):
        return [signal]
    callers = frame.callers_past_forwarders()
    calls = (edge for edge in callers if edge.call.has_receiver and edge.call.args[0].path)
    return [
        Signal(edge.caller, edge.event)
        for edge in calls
        if edge.caller.body.unit.node(edge.call.args[0].path) == unit.node(latch)
    ] or [signal]


def _only_cancels(signals: list[Signal]) -> bool:
    """A channel that is only ever closed is a way to shut down, not the awaited event."""
    return all(s.event and getattr(s.event.op, "action", "") == "close" for s in signals)


def _is_timed(signal: Signal) -> bool:
    return any(go.call.name == "time:AfterFunc" for go in signal.frame.started_by)
