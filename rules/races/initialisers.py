"""Recognises a method that makes its object usable, as `Init` does where there is no constructor.

It alone fills in fields that start out nil, and that other functions use with neither a lock nor a
nil check. Those would crash or race if they ran before it had ended, so callers must see to that.
"""

from __future__ import annotations

from collections.abc import Set
from functools import cache

from rules.concurrency.contexts import loops_for_events
from rules.ir.ops import Body
from rules.locksets.call_graph import CallGraph
from rules.races.accesses import Access, Accesses
from rules.races.guards import Guards
from rules.thresholds import PARTS_MADE_BY_AN_INITIALISER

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


def _may_be_a_nil_check(read: Access) -> bool:
    """A predicate's condition is its result, and no test."""
    is_in_a_predicate = [type_.name for type_ in read.body.result_types] == ["bool"]
    return is_in_a_predicate or any(test.nil_check for test in read.tests)
