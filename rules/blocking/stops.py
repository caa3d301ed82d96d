"""Finds the waits that go on until they are stopped, and who stops them.

Such a wait is an accept loop, a read from an idle peer, or a `select` loop that only a
cancellation leaves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from rules.blocking.signals import Signal, Signals, only_cancels
from rules.blocking.waits import Wait
from rules.concurrency.cancellations import Cancellations, watched
from rules.ir.ops import (
    Body,
    Call,
    ChannelOp,
    LockOp,
    MemoryOp,
    Op,
    Path,
    Return,
    Select,
    communications,
)
from rules.locksets.call_graph import CallGraph
from rules.locksets.effects import Effects
from rules.pointers.identity import is_field

_CLOSERS = ("Close", "Shutdown", "Stop", "GracefulStop")
_DEADLINES = (".SetDeadline", ".SetReadDeadline")


class Stop(NamedTuple):
    field: str
    """It holds what is closed, or the function that cancels."""
    signals: list[Signal]


class Stops:
    def __init__(
        self, graph: CallGraph, effects: Effects, signals: Signals, contexts: Cancellations
    ) -> None:
        self._graph, self._signals, self._control = graph, signals, effects.control
        self._bodies, self._contexts = effects.values.bodies, contexts

    def of(self, wait: Wait) -> list[Stop]:
        if type(wait.op) is Call:
            fields = _streams(wait, wait.op)
            is_bounded = fields and wait.body.unit.source.package in self._with_deadlines
            return [] if is_bounded else [self._stop(field, _CLOSERS) for field in fields]
        cases = self._ways_out(wait)
        is_a_loop = len(cases) < len(communications(wait.op))
        ways = [self._cancellations(wait, case, is_a_loop=is_a_loop) for case in cases]
        return [stop for way in ways for stop in way or ()] if None not in ways else []

    def _stop(self, field: str, methods: tuple[str, ...]) -> Stop:
        calls = (signal for method in methods for signal in self._calls.get((field, method), ()))
        return Stop(field, _but_for_its_maker(field, calls))

    def _ways_out(self, wait: Wait) -> list[ChannelOp]:
        """Without the cases after which it only comes back to wait again, with the same locks."""
        if type(wait.op) is ChannelOp:
            return [wait.op]
        assert type(wait.op) is Select
        control, found = self._control(wait.body), []
        for case in wait.op.cases:
            later = list(control.between(case, [wait.op]))
            if any(type(op) is Return or _releases(op) for op in later):
                found.append(case)
        return found

    def _cancellations(self, wait: Wait, case: ChannelOp, *, is_a_loop: bool) -> list[Stop] | None:
        """None if something else can end it. A single wait for a channel is a plain standoff."""
        if case.action != "receive":
            return None
        if (context := watched(wait.body, case.channel)) != case.channel.path:
            cancels = self._contexts.cancel_fields(wait.body, context)
            return None if cancels is None else [self._stop(field, ("",)) for field in cancels]
        enders, field = self._signals.enders(wait, "receive", case.channel), case.channel.path[-1:]
        if not (enders and only_cancels(enders)):
            return None
        return [Stop(name, _but_for_its_maker(name, enders)) for name in field if is_a_loop]

    @cached_property
    def _with_deadlines(self) -> set[str]:
        """The packages that set one on any connection."""
        calls = ((body, call) for body in self._bodies.values() for call in body.calls)
        return {body.unit.source.package for body, call in calls if call.name.endswith(_DEADLINES)}

    @cached_property
    def _calls(self) -> dict[tuple[str, str], list[Signal]]:
        """By field and method; a call of the field itself has no method."""
        found = defaultdict(list)
        for frame in self._graph.frames:
            for event in frame.events:
                if type(call := event.op) is not Call or call.dispatch == "static":
                    continue
                if call.callee:
                    subject, verb = call.callee.path, ""
                elif (verb := call.name.rpartition(".")[2]) in _CLOSERS and call.args:
                    subject = call.args[0].path
                else:
                    continue
                for field in _fields(frame.body, subject):
                    found[field, verb].append(Signal(frame, event))
        return found


def _but_for_its_maker(field: str, signals: Iterable[Signal]) -> list[Signal]:
    """A function that makes the thing too has taken the lock for that, ahead of any wait."""

    def makes_it(body: Body) -> bool:
        writes = (op for op in body.ops() if type(op) is MemoryOp and op.path[-1] == field)
        return any(op.value and op.value.truth is not False for op in writes)

    return [signal for signal in signals if not makes_it(signal.frame.body)]


def is_a_read(wait: Wait) -> bool:
    return wait.kind == "socket" and getattr(wait.op, "name", "").rpartition(".")[2][:4] == "Read"


def _streams(wait: Wait, call: Call) -> list[str]:
    """The fields that hold the listener, the server or the connection."""
    accepts = wait.kind == "dial" and call.name.rpartition(".")[2].startswith("Accept")
    if not (wait.kind == "serve" or accepts or is_a_read(wait)):
        return []
    return [field for arg in call.args[:2] for field in _fields(wait.body, arg.path)]


def _fields(body: Body, path: Path) -> list[str]:
    """The field that a value is, or those that a variable is loaded from or stored in."""
    if len(path) != 1:
        return [step for step in path[-1:] if is_field(step)]
    loaded = (source[-1] for source in body.unit.assigned.get(path[0], ()) if len(source) > 1)
    writes = (
        op for op in body.ops() if type(op) is MemoryOp and op.value and op.value.path == path
    )
    return list(filter(is_field, (*loaded, *(write.path[-1] for write in writes))))


def _releases(op: Op) -> bool:
    return type(op) is LockOp and op.action == "unlock" and op.mode == "now"
