"""Finds who ends a wait."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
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
    Select,
    Unit,
    Value,
    communications,
)
from rules.locksets.call_graph import CallGraph, Frame
from rules.locksets.effects import Effects
from rules.locksets.launchers import GROUP_STARTS
from rules.locksets.reach import Reach
from rules.locksets.state import Event
from rules.pointers.identity import is_field
from rules.symbols.types import owner
from rules.thresholds import CALLS_TO_A_SIGNAL

_ENDS = {"send": "receive", "close": "receive", "receive": "send"}
_SIGNALLING_CALLS = {
    "sync:WaitGroup.Add": "admission",
    "sync:WaitGroup.Done": "group",
    "sync:Cond.Signal": "cond",
    "sync:Cond.Broadcast": "cond",
}


class Signal(NamedTuple):
    frame: Frame
    event: Event | None
    """None: the function's return is the signal."""

    @property
    def line(self) -> int:
        return self.event.op.line if self.event else self.frame.body.end

    def with_its_callers(self) -> list[Signal]:
        """Itself, and the calls that lead to it from nearby."""
        found = level = [self]
        for _ in range(CALLS_TO_A_SIGNAL):
            edges = (edge for site in level for edge in site.frame.callers if not edge.doubt)
            level = list(dict.fromkeys(Signal(edge.caller, edge.event) for edge in edges))
            found = found + level
        return found

    def is_given_by(self, body: Body) -> bool:
        """By that function, or by a helper that serves no other."""
        frame = self.frame
        callers = {edge.caller.body for edge in frame.callers}
        return frame.body is body or (callers == {body} and not frame.started_by)

    @property
    def is_consumer(self) -> bool:
        """It is in the loop of a goroutine, or of a service that a dependency runs."""
        frames = (self.frame, *(edge.caller for edge in self.frame.callers))
        is_service = not self.frame.callers and self.frame.body.is_exported
        is_running = is_service or any(frame.started_by for frame in frames)
        return bool(self.event and self.event.block.loop) and is_running


class Signals:
    def __init__(self, graph: CallGraph, effects: Effects, waiting: Reach[Wait]) -> None:
        self._values, self._control, self._waiting = effects.values, effects.control, waiting
        self._signals: defaultdict[tuple[str, str], list[Signal]] = defaultdict(list)
        self.given = cache(self._signals_on)
        for frame in graph.frames:
            for ends, value, signal in _signals_in(frame):
                for name in sorted(self._values.identity(value, frame.body.unit)):
                    self._signals[ends, name].append(_where_deferred(signal))
            for go in frame.starts:
                own = [(frame.body, go.call.args[0])] if go.call.name in GROUP_STARTS else []
                for body, group in go.groups or own:
                    for name in sorted(self._values.identity(group, body.unit)):
                        self._signals["group", name].append(Signal(go.callee, None))

    def enders(self, wait: Wait, action: str, value: Value) -> list[Signal]:
        others, ops = self.given(action, frozenset(self._values.identity(value, wait.body.unit)))
        if wait.op in ops:
            others = [s for s in others if s.event is None or s.event.op is not wait.op]
        if action == "cond":
            return [signal for signal in others if not _is_on_another_cond(signal, value)]
        getter, _ = wait.body.unit.results.get(value.path[0] if value.path else "", (None, 0))
        if getter and getter.dispatch == "static" and getter.has_receiver and len(value.path) == 1:
            return [lifted for s in others for lifted in _on_same_latch(s, getter, wait.body.unit)]
        return others

    def channel_of(self, signal: Signal, wait: Wait, awaited: Value) -> Path:
        """The awaited channel, as the function that gives the signal names it."""
        names, unit = self._values.identity(awaited, wait.body.unit), signal.frame.body.unit
        channels = (
            (case.channel for case in communications(signal.event.op)) if signal.event else ()
        )
        return next((c.path for c in channels if names & self._values.identity(c, unit)), ())

    def _signals_on(self, action: str, names: frozenset[str]) -> tuple[list[Signal], set[Op]]:
        found = [s for name in sorted(names) for s in self._signals.get((action, name), ())]
        return list(dict.fromkeys(found)), {signal.event.op for signal in found if signal.event}

    def is_reply(self, wait: Wait) -> bool:
        """It answers on a channel that the asker made for this, and is waiting on."""
        if wait.kind != "send":
            return False
        enders = self.enders(wait, *wait.on[0])
        return bool(enders) and all(self.hands_over_later(s, wait.on[0][1]) for s in enders)

    def is_latch(self, wait: Wait) -> bool:
        """Its channels are only ever closed, after which it no longer waits."""
        enders = [signal for on in wait.on for signal in self.enders(wait, *on)]
        return bool(enders) and only_cancels(enders)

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
        return bool(self.admissions(wait, cls))

    def is_added_to_under(self, wait: Wait, cls: str) -> bool:
        """The awaited group grows under this lock, whoever will then leave it."""
        joins = self.enders(wait, "admission", wait.on[0][1]) if wait.kind == "group" else ()
        return any(join.event and join.event.holding(cls) for join in joins)

    def is_joined_at_will(self, wait: Wait) -> bool:
        """Goroutines add themselves to the awaited group, and may do so during the wait."""
        return bool(self.own_joins(wait))

    def admissions(self, wait: Wait, cls: str) -> frozenset[Op]:
        """The acquisitions that are made to join the awaited group, by who will then leave it."""
        joins = self.own_joins(wait)
        events = [s.event for s in joins if s.event]
        callers = (edge for join in joins for edge in join.frame.callers_past_forwarders())
        events += (edge.event for edge in callers if not edge.caller.starts)
        return frozenset(h.op for event in events for h in event.holds if h.lock.cls == cls)

    def own_joins(self, wait: Wait) -> list[Signal]:
        """Where a goroutine adds itself to the awaited group, and not one that it starts."""
        joins = self.enders(wait, "admission", wait.on[0][1]) if wait.kind == "group" else ()
        return [join for join in joins if not join.frame.starts]

    def hands_over_later(self, signal: Signal, channel: Value) -> bool:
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


def woken_by(unit: Unit, bodies: Mapping[str, Body]) -> set[str]:
    """The fields whose Cond a function, or a helper that it names, wakes."""
    calls = [call for body in unit.bodies for call in body.calls]
    calls += [inner for call in calls if call.name in bodies for inner in bodies[call.name].calls]
    wake_ups = (call for call in calls if _SIGNALLING_CALLS.get(call.name) == "cond")
    return {step for call in wake_ups for step in call.args[0].path[1:][-1:]}


def _signals_in(frame: Frame) -> Iterator[tuple[str, Value, Signal]]:
    for event in frame.events:
        op = event.op
        if type(op) is ChannelOp:
            yield _ENDS[op.action], op.channel, Signal(frame, event)
        elif type(op) is Select:
            yield from ((_ENDS[c.action], c.channel, Signal(frame, event)) for c in op.cases)
        elif type(op) is Call and op.name in _SIGNALLING_CALLS:
            yield _SIGNALLING_CALLS[op.name], op.args[0], Signal(frame, event)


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


def _is_on_another_cond(signal: Signal, cond: Value) -> bool:
    """A Cond goes by its lock, which several fields of one struct may share."""
    call = signal.event and signal.event.op
    if type(call) is not Call or call.name not in _SIGNALLING_CALLS:
        return False
    if len(cond.path) < 2 or len(call.args[0].path) < 2:
        return False
    ours, theirs = cond.path[-1], call.args[0].path[-1]
    return ours != theirs and is_field(ours) and is_field(theirs) and owner(ours) == owner(theirs)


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


def only_cancels(signals: list[Signal]) -> bool:
    """A channel that is only ever closed is a way to shut down, not the awaited event."""
    return all(s.event and getattr(s.event.op, "action", "") == "close" for s in signals)
