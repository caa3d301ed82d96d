"""Recognises, by what they do, the functions that start an object's goroutines or end them.

Callers keep such functions apart from the object's other users in ways that can't be seen, so this
is a convention and never a proof.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache

from rules.concurrency.contexts import (
    Contexts,
    initialises_package,
    is_group_wait,
    loops_for_events,
)
from rules.ir.ops import Body, Call, ChannelOp, MemoryOp, Op, Value
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.pointers.forwarders import is_forwarder
from rules.thresholds import CALLS_WITHIN_A_PHASE

# Methods of dependencies and of `io.Closer`, whose names a project can't choose.
_CLOSERS = (".Close", ".Shutdown", ".GracefulStop", ".Stop", ".ShutDown")


class Lifecycle:
    def __init__(self, graph: CallGraph, contexts: Contexts) -> None:
        self._graph, self._contexts = graph, contexts
        self.stop_requests = cache(self._stop_requests)
        self.endings = cache(_endings)
        self._does = cache(self._does_itself_or_by_helper)
        self._within = cache(self._is_only_within)

    def starts_up(self, body: Body) -> bool:
        """It starts the object's lasting goroutines, or only such functions call it."""
        return self._within(body, self._starts_a_service, CALLS_WITHIN_A_PHASE)

    def tears_down(self, body: Body) -> bool:
        """It tells the object's goroutines to end, or only such functions call it."""
        return self._within(body, _ends_something, CALLS_WITHIN_A_PHASE)

    def _stop_requests(self, frame: Frame) -> list[Op]:
        """Where it closes, cancels or shuts down anything, its object's or not."""
        stoppers = {e.call for e in frame.calls if self._does(e.callee.body, _ends_something, 1)}
        return [
            op
            for op in frame.body.ops()
            if op in stoppers
            or _ends(frame.body, op)
            or (type(op) is ChannelOp and op.action == "close")
            or (type(op) is Call and op.callee and op.callee.type.name.startswith("context:"))
        ]

    def _is_only_within(self, body: Body, sign: Callable[[Body], bool], depth: int) -> bool:
        if self._does(body, sign, 1):
            return True
        frames = self._graph.frames_of[body].values()
        callers = {edge.caller.body for frame in frames for edge in frame.callers}
        is_repeated = any(edge.event.block.loop for frame in frames for edge in frame.callers)
        if not depth or not callers or is_repeated or any(frame.started_by for frame in frames):
            return False
        return all(self._within(caller, sign, depth - 1) for caller in callers)

    def _does_itself_or_by_helper(
        self, body: Body, sign: Callable[[Body], bool], depth: int
    ) -> bool:
        if sign(body):
            return True
        frames = self._graph.frames_of[body].values()
        if is_forwarder(body):
            callees = (edge.callee.body for frame in frames for edge in frame.calls)
            return any(self._does(b, sign, depth) for b in callees if not is_forwarder(b))
        helpers = {
            edge.callee.body
            for frame in (frames if depth else ())
            for edge in frame.calls
            if not edge.doubt and not edge.event.block.loop
            if is_on_own_object(body, edge.call)
            or (sign is _ends_something and _only_passes_on_to_a_part(body, edge.call))
        }
        return any(self._does(helper, sign, depth - 1) for helper in helpers)

    def _starts_a_service(self, body: Body) -> bool:
        if initialises_package(body) or self._contexts.is_main(body):
            return initialises_package(body)
        frames = self._graph.frames_of[body].values()
        starts = (go for frame in frames for go in frame.starts if not go.event.block.loop)
        started = (go.callee for go in starts if _is_own(body, go))
        return any(map(self._contexts.is_service, started))


def _is_own(body: Body, go: Edge) -> bool:
    """The goroutine serves the function's receiver, or an object that the function makes."""
    root = go.call.args[0].path[:1] if go.call.has_receiver and not go.invocation.indirect else ()
    return not root or not body.is_method or root[0] == body.params[0]


def is_on_own_object(body: Body, call: Call) -> bool:
    is_closure = call.name == "sync:Once.Do" or call.text == "func"
    return is_closure or (call.has_receiver and call.args[0].path == tuple(body.params[:1]))


def _only_passes_on_to_a_part(body: Body, call: Call) -> bool:
    """It is asked for nothing itself, and calls a method of something that its object keeps."""
    is_on_a_part = call.has_receiver and body.is_method and _is_kept(body, call.args[0])
    return is_on_a_part and _only_ends(body, call) and not loops_for_events(body)


def _ends_something(body: Body) -> bool:
    """A function that serves a request, or is itself the loop, may end things in passing."""
    if not _endings(body) or loops_for_events(body):
        return False
    given = zip(body.params[1:], body.param_types[1:], strict=True)
    return not _mentions(body, {name for name, type_ in given if type_.kind != "named"})


def _mentions(body: Body, params: set[str]) -> bool:
    ops = (op for inner in body.unit.bodies for op in inner.ops())
    return bool(params) and not all(params.isdisjoint(_roots(op)) for op in ops)


def _roots(op: Op) -> Iterator[str]:
    """The variables that an operation mentions."""
    yield from (use for use in getattr(op, "uses", ()) if isinstance(use, str))
    yield from getattr(op, "path", ())[:1]
    operands = (getattr(op, name, None) for name in ("value", "callee", "channel", "lock"))
    for value in filter(None, (*operands, *getattr(op, "args", ()), *getattr(op, "values", ()))):
        yield from value.path[:1]
    for case in getattr(op, "cases", ()):
        yield from _roots(case)


def _endings(body: Body) -> list[Op]:
    return [op for block in body.blocks if not block.loop for op in block.ops if _ends(body, op)]


def _ends(body: Body, op: Op) -> bool:
    """It closes, cancels or joins something that its object keeps, or sends on it a last time."""
    if type(op) is ChannelOp:
        return op.action == "close" and _is_kept(body, op.channel)
    if type(op) is MemoryOp and op.write and op.value is not None and op.value.truth is False:
        return any(
            type(send) is ChannelOp and send.action == "send" and send.channel.path == op.path
            for send in body.ops()
        )
    if type(op) is not Call or op.mode == "go":
        return False
    if op.callee is not None:
        return op.callee.type.name.startswith("context:Cancel") and _is_kept(body, op.callee)
    is_closer = op.dispatch != "static" and op.name.endswith(_CLOSERS) and _only_ends(body, op)
    return (is_closer or is_group_wait(op)) and op.has_receiver and _is_kept(body, op.args[0])


def _only_ends(body: Body, closer: Call) -> bool:
    """It is asked for nothing, or only given a context that bounds the closer."""
    passed = {arg.variable for arg in closer.args if arg.type.name == "context:Context"}
    return not _mentions(body, set(body.params[1:]) - passed)


def _is_kept(body: Body, value: Value) -> bool:
    return len(value.path) > 1 and body.receives(value.path[0]) and value.path[-1][0] != "["
