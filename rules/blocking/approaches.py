"""Finds where a goroutine takes a lock on its way to a signal."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from rules.blocking.enabling import Enabling
from rules.blocking.signals import Signal, Signals
from rules.blocking.waits import Wait
from rules.ir.control_flow import is_deferred
from rules.ir.ops import (
    Assign,
    Body,
    Call,
    ChannelOp,
    Op,
    Path,
    Select,
    communications,
)
from rules.locksets.acquisitions import Acquisitions, Taken
from rules.locksets.call_graph import Frame
from rules.locksets.effects import Effects
from rules.locksets.reach import Route
from rules.locksets.state import Event

MOST_CALLERS_UP = 3
_MOST_CALLERS = 24


class Question(NamedTuple):
    wait: Wait
    cls: str
    read: bool
    enabling: Enabling | None = None


class Way(NamedTuple):
    """How a signal is reached: `site` is the signal itself, or a call that leads to it."""

    signal: Signal
    site: Signal
    channel: Path
    """As the site's function names it."""
    harmless: frozenset[Op]
    up: int
    """How many more levels of callers are asked."""


class Approaches:
    def __init__(self, signals: Signals, effects: Effects, acquisitions: Acquisitions) -> None:
        self._signals, self._acquisitions = signals, acquisitions
        self._control, self._to_caller = effects.control, effects.identity.to_caller
        self.before_callees_join = cache(self._ops_before_callees_join)
        self.to_lock = cache(self._route_to_lock)

    def in_the_way(self, question: Question, way: Way) -> Route | None:
        """An acquisition before the signal: in this function, or else in each of its callers."""
        (wait, cls, _, enabling), (signal, site, channel, harmless, up) = question, way
        frame = site.frame
        if wait.body.parent is frame.body:  # A closure can't be waiting before it has been made.
            harmless |= {op for op in frame.body.ops() if op.line <= wait.body.end}
        if (outside := self._before_joining(wait, site)) is not None:
            harmless, up = harmless.union(outside), 0
        while route := self.to_lock(frame, site.event, cls, harmless, 0):
            if not (enabling and (over := self._over_by_then(enabling, way, harmless))):
                return route
            harmless, up = harmless | over, 0
        if enabling and enabling.making(site, channel):
            return None
        callers = [edge for edge in frame.callers if edge.caller.body is not wait.body]
        if not up or frame.started_by or not 0 < len(callers) <= _MOST_CALLERS:
            return None
        routes = []
        for edge in callers:
            outer = channel and self._to_caller(channel, edge.invocation)
            above = Way(signal, Signal(edge.caller, edge.event), outer, harmless, up - 1)
            routes.append(self.in_the_way(question, above))
            if not routes[-1]:
                return None
        return routes[0]

    def _over_by_then(self, enabling: Enabling, way: Way, harmless: frozenset[Op]) -> set[Op]:
        """The acquisitions that enable the wait, and all that only ever runs before one of them."""
        site, control = way.site, self._control(way.site.frame.body)
        before = self._ops_before(site.frame, site.event) - harmless
        steps = (op for op in enabling.locking_steps(site.frame) if op in before)
        over = {op for op in steps if enabling.is_over(op, site, way.signal, way.channel)}
        return over.union(
            op
            for step in over
            for op in before
            if control.can_follow(op, step) and not control.can_follow(step, op)
        )

    def before_listening(self, signal: Signal, channel: Path) -> set[Op]:
        """All but what a function does between two receives from a channel that it has made."""
        body, receive = signal.frame.body, signal.event and signal.event.op
        ops, control = set(body.ops()), self._control(body)
        makings = {op for op in ops if type(op) is Assign and op.value.path == channel[:1]}
        if not (isinstance(receive, ChannelOp | Select) and makings):
            return ops
        later = set(control.between(receive, makings))
        is_again = receive in later and all(c.action == "receive" for c in communications(receive))
        return ops - later if is_again else ops

    def _before_joining(self, wait: Wait, done: Signal) -> list[Op] | None:
        """If the function adds itself to the group: what it does while it is no member."""
        body, control = done.frame.body, self._control(done.frame.body)
        is_group = wait.kind == "group"
        joins = self._signals.enders(wait, "admission", wait.on[0][1]) if is_group else ()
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
        joins = self._signals.own_joins(wait)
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
        if not up or frame.started_by or not frame.callers or len(frame.callers) > _MOST_CALLERS:
            return None
        routes = [self.to_lock(e.caller, e.event, cls, harmless, up - 1) for e in frame.callers]
        return routes[0] if all(routes) else None
