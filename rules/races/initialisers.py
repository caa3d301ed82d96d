"""Recognises a method that makes its object usable, as `Init` does where there is no constructor.

It alone fills in fields that start out nil, and that other functions use with neither a lock nor a
nil check. Those would crash or race if they ran before it had ended, so callers must see to that.
"""

from __future__ import annotations

from collections.abc import Set
from functools import cache

from rules.concurrency.contexts import loops_for_events
from rules.concurrency.gates import gates_before
from rules.ir.ops import Body, Call, MemoryOp, Op, Path, Test
from rules.locksets.call_graph import CallGraph
from rules.races.accesses import Access, Accesses
from rules.races.guards import Guards
from rules.thresholds import PARTS_MADE_BY_AN_INITIALISER, RIVALS_WEIGHED

_CAN_BE_NIL = ("pointer", "map", "chan", "interface", "func", "foreign")


class Initialisers:
    def __init__(
        self, accesses: Accesses, guards: Guards, graph: CallGraph, set_at_birth: Set[str]
    ) -> None:
        self._graph = graph
        self._accesses, self._guards, self._set_at_birth = accesses, guards, set_at_birth
        self._parts = cache(self._parts_made_by)

    def is_setting_up(self, body: Body, line: int) -> bool:
        """It is such a method, and has yet to start a goroutine or to begin serving."""
        if len(self._parts(body)) < PARTS_MADE_BY_AN_INITIALISER or loops_for_events(body):
            return False
        starts = (go for frame in self._graph.frames_of[body].values() for go in frame.starts)
        return all(go.call.line > line for go in starts)

    def takes_for_granted(self, read: Access, rivals: list[Access]) -> bool:
        """It goes through a field that they set only while it is nil, and never tests that."""
        location, body, writers = read.location, read.body, {rival.body for rival in rivals}
        if read.write or location.is_inside or not 0 < len(rivals) < RIVALS_WEIGHED:
            return False
        writes = (write for write in self._guards.live_writes(location) if write.body in writers)
        own = (use for use in self._accesses.at[location] if use.body.unit is body.unit)
        edges = (edge for frame in self._graph.frames_of[body].values() for edge in frame.calls)
        calls = (edge for edge in edges if _goes_through(edge.call, read.path))
        return (
            all(map(self._fills_a_nil, writes))
            and not any(map(_may_be_a_nil_check, own))
            and any(_goes_through(op, read.path) for op in body.ops() if op.line == read.line)
            and not any(_allows_nil(edge.callee.body) for edge in calls)
        )

    def _fills_a_nil(self, write: Access) -> bool:
        gates = gates_before(self._guards.protections.control(write.body), write.events[0].block)
        tests = {g.read for g in gates if g.path == write.path and not (g.comparison or g.truth)}
        event, reads = write.events[0], self._accesses.in_body[write.body]
        is_nil = any(a.op in tests and a.events[0].holds == event.holds for a in reads)
        is_nil &= not event.block.loop  # A loop may get there long after its object is in use.
        return is_nil and self._guards.shape(write.location) in ("pointer", "interface", "func")

    def _parts_made_by(self, body: Body) -> set[str]:
        uses = self._accesses.in_body.get(body, ()) if body.is_method else ()
        own = (use for use in uses if use.write and use.holder == (body.params[0],))
        return {write.location.anchor for write in own if self._is_relied_on(write)}

    def _is_relied_on(self, write: Access) -> bool:
        location, event, value = write.location, write.events[0], write.stored
        if value is None or value.truth is False or location.is_inside:
            return False
        if event.holds or event.block.is_branch or event.block.loop:
            return False
        if location.anchor in self._set_at_birth or self._guards.shape(location) not in _CAN_BE_NIL:
            return False
        others = [use for use in self._accesses.at[location] if use.body is not write.body]
        is_optional = any(map(_may_be_a_nil_check, others))
        is_only_read = not any(use.write for use in others)
        return is_only_read and not is_optional and any(not use.events[0].holds for use in others)


def _goes_through(op: Op, field: Path) -> bool:
    """It calls the field or a method of it, or uses a part of what it points at."""
    if type(op) is Call:
        subject = op.args[0] if op.has_receiver else op.callee
        return subject is not None and subject.path[: len(field)] == field
    return type(op) is MemoryOp and op.path[:-1] == field


def _allows_nil(method: Body) -> bool:
    return any(type(op) is Test and [op.key] == method.params[:1] for op in method.ops())


def _may_be_a_nil_check(read: Access) -> bool:
    """A predicate's condition is its result, and no test."""
    is_in_a_predicate = [type_.name for type_ in read.body.result_types] == ["bool"]
    return is_in_a_predicate or any(test.nil_check for test in read.tests)
