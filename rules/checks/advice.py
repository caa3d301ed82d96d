"""Checks a mend against the analysis before a comment proposes it."""

from __future__ import annotations

from rules.checks.analysis import Analysis
from rules.ir.ops import Body
from rules.locksets.acquisitions import Taken
from rules.locksets.call_graph import Edge
from rules.locksets.reach import MOST_DOUBT, Route


def runs_as_callback(route: Route) -> bool:
    """Then the lock is its caller's, and not its own to release."""
    return any(
        (edge.call.dispatch == "value" and edge.call.text != "func") or _is_stored_callback(edge)
        for edge in route.edges
    )


def _is_stored_callback(edge: Edge) -> bool:
    function = edge.invocation.function
    is_at_hand = function is not None and function.source.startswith("=")
    return edge.invocation.indirect and not is_at_hand


def can_lock_around(analysis: Analysis, body: Body, line: int, cls: str) -> bool:
    """Whether taking a lock around one line would neither take it twice nor invert an order."""
    entry, reach, order = analysis.entry, analysis.acquisitions.reach, analysis.order
    own = reach.mask((Taken(cls, False), Taken(cls, True)))
    for frame in analysis.graph.frames_of[body].values():
        events = (event for event in frame.events if event.op.line == line)
        held = {name for e in events for name in entry.classes(entry.at(e, entry.may[frame]))}
        if cls in held or any((cls, outer) in order for outer in held):
            return False
        for edge in (edge for edge in frame.calls if edge.call.line == line):
            below = reach.through(edge, "", MOST_DOUBT)
            if below & own or any((taken.cls, cls) in order for taken in reach.items(below)):
                return False
            if analysis.waiting.through(edge, "", 0):
                return False
        if any(event.op.line == line for event, _ in analysis.waiting.own.get(frame, ())):
            return False
    return True
