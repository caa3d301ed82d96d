"""Finds whether those who end a wait need a lock on their way there."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from rules.blocking.approaches import MOST_CALLERS_UP, Approaches, Question, Way
from rules.blocking.enabling import Enabling
from rules.blocking.signals import Signal, Signals, only_cancels
from rules.blocking.waits import Wait
from rules.concurrency.cancellations import watched
from rules.concurrency.signal_ends import ONCE_CALLS
from rules.ir.control_flow import is_deferred
from rules.ir.ops import (
    Body,
    ChannelOp,
    Op,
    Path,
    Return,
    Select,
    Value,
    communications,
)
from rules.locksets.acquisitions import Acquisitions
from rules.locksets.call_graph import Edge
from rules.locksets.effects import Effects
from rules.locksets.reach import Route

_MOST_SIGNALS = 24


class Standoff(NamedTuple):
    """Whoever would give `signal` first goes along `route` to the lock."""

    signal: Signal
    route: Route
    gives_up: bool = False
    """It goes there after it has stopped listening."""
    awaits: str = ""
    """Unless it is another goroutine's signal: `stop`, `peer`, `state` or `itself`."""


class Standoffs:
    def __init__(self, signals: Signals, effects: Effects, acquisitions: Acquisitions) -> None:
        self._signals, self._acquisitions = signals, acquisitions
        self._values, self._control = effects.values, effects.control
        self._at_first_sight = cache(self._standoff)
        self._approaches = Approaches(signals, effects, acquisitions)

    def of(self, enabling: Enabling) -> Standoff | None:
        """Most waits have none, whichever way the holder comes to them."""
        wait, hold = enabling.wait, enabling.hold
        question = Question(wait, hold.lock.cls, hold.read)
        return self._at_first_sight(question) and self._standoff(
            question._replace(enabling=enabling)
        )

    def on_the_way_to(self, signal: Signal, cls: str) -> Route | None:
        """Where the lock is taken before the signal can be given."""
        route = self._approaches.to_lock(
            signal.frame, signal.event, cls, frozenset(), MOST_CALLERS_UP
        )
        return route if route and route.is_convincing else None

    def _standoff(self, question: Question) -> Standoff | None:
        """For a WaitGroup one blocked member is enough; otherwise every signaller must be."""
        wait, cls, read, _ = question
        if wait.has_timeout or (read and not self._acquisitions.has_writer(cls)):
            return None
        found = None
        for action, value in wait.on:
            signals = self._signals.enders(wait, action, value)
            signals = [signal for signal in signals if not signal.is_given_by(wait.body)]
            if action == "send" and not signals and len(wait.on) == 1:
                closers = self._signals.enders(wait, "receive", value)
                signals = [signal for signal in closers if only_cancels([signal])]
            if len(signals) > _MOST_SIGNALS:
                continue
            signals = [s for s in signals if not self._comes_too_late(wait, s, signals)]
            by_function: dict[Body, Standoff | None] = {}
            for signal in signals:
                if not by_function.get(signal.frame.body):
                    by_function[signal.frame.body] = self._held_up(question, signal, value)
            blocked = [standoff for standoff in by_function.values() if standoff]
            if blocked and (action == "group" or len(blocked) == len(by_function)):
                found = found or blocked[0]
            elif action == "receive" and (
                any(map(_is_timed, signals)) or not only_cancels(signals)
            ):
                return None
        return None if found and self._is_cancelled_first(wait, found.route) else found

    def _held_up(self, question: Question, signal: Signal, awaited: Value) -> Standoff | None:
        wait, cls = question.wait, question.cls
        harmless = self._signals.admissions(wait, cls) | self._approaches.before_callees_join(wait)
        harmless |= self._once_cancelled(wait, signal.frame.body)
        channel = self._signals.channel_of(signal, wait, awaited)
        way = Way(signal, signal, channel, harmless, MOST_CALLERS_UP)
        route = self._approaches.in_the_way(question._replace(enabling=None), way)
        is_own = wait.body.parent is signal.frame.body
        is_too_early = not is_own and self._signals.hands_over_later(signal, awaited)
        if not is_too_early and not (route and route.is_convincing):
            return None
        if leaving := self._after_giving_up(wait, signal, cls):
            return Standoff(signal, leaving, gives_up=True)
        if is_too_early:
            harmless |= self._approaches.before_listening(signal, channel)
            way = way._replace(harmless=harmless, up=0)
        route = self._approaches.in_the_way(question, way)
        return Standoff(signal, route) if route and route.is_convincing else None

    def _comes_too_late(self, wait: Wait, signal: Signal, signals: list[Signal]) -> bool:
        """The waiter's own goroutine is of another round, or has sent the one value by then."""
        frame, starts = signal.frame, signal.frame.started_by
        if not starts or any(go.caller.body is not wait.body for go in starts):
            return False
        control = self._control(wait.body)
        if wait.kind == "group" and wait.on[0][1].path[0] in wait.body.locals:
            waits = (call for call in wait.body.calls if call.name == getattr(wait.op, "name", ""))
            others = {c for c in waits if c.args[0].path == wait.on[0][1].path} - {wait.op}
            later = {op for go in starts for op in control.between(go.call, others)}
            is_restart = not others and self._restarts(wait, starts)
            return not (is_deferred(wait.op) or wait.op in later or is_restart)
        if wait.kind != "receive" or not (signal.event and only_cancels([signal])):
            return False
        reads = [op for op in wait.body.ops() if ("receive", wait.on[0][1].path) in _directions(op)]
        is_one = len(reads) == 1 and not control.leads_to(wait.op, wait.op)
        sends = (s.event for s in signals if s.frame is frame and s.event and s is not signal)
        return is_one and any(not (send.block.tests or send.block.loop) for send in sends)

    def _restarts(self, wait: Wait, starts: list[Edge]) -> bool:
        """A method waits for its last call's goroutine, starts the next, and does not join it."""
        body, control = wait.body, self._control(wait.body)
        receiver = tuple(body.params[:1]) if body.is_method else ()
        helpers = [call for call in body.calls if call.dispatch == "static" and call.mode != "go"]
        own = [call for call in helpers if any(arg.path[:1] == receiver for arg in call.args)]
        return wait.on[0][1].path[:1] == receiver and any(
            control.leads_to(wait.op, go.call)
            and not any(control.can_follow(go.call, call) for call in own)
            and all(edge.call.name not in ONCE_CALLS for edge in go.caller.callers)
            for go in starts
        )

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
        route = self._approaches.to_lock(frame, None, cls, frozenset(frame.body.ops()) - later, 0)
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
        if (context := watched(body, channel)) != channel.path:
            return frozenset(context[1:][-1:])
        names = self._values.identity(channel, body.unit)
        enders, _ = self._signals.given("receive", names)
        return names if enders and only_cancels(enders) else frozenset()

    def _is_cancelled_first(self, wait: Wait, route: Route) -> bool:
        """On its way to the lock, the ender closes another of the channels that are awaited."""
        frame, event = route.first
        enders = (
            s for on in wait.on if on[0] == "receive" for s in self._signals.enders(wait, *on)
        )
        sites = (site for s in enders if only_cancels([s]) for site in s.with_its_callers())
        closes = (site.event.op for site in sites if site.frame is frame and site.event)
        control = self._control(frame.body)
        return any(not is_deferred(op) and control.always_passes(op, event.op) for op in closes)


def _directions(op: Op) -> list[tuple[str, Path]]:
    return [(case.action, case.channel.path) for case in communications(op)]


def _is_timed(signal: Signal) -> bool:
    return any(go.call.name == "time:AfterFunc" for go in signal.frame.started_by)
