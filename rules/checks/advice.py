"""Checks a mend against the analysis before a comment proposes it."""

from __future__ import annotations

from rules.blocking.waits import Wait
from rules.checks.analysis import Analysis
from rules.ir.ops import Body, ChannelOp
from rules.locksets.acquisitions import Taken
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.reach import MOST_DOUBT, Route
from rules.locksets.state import Event, Hold
from rules.races.accesses import Access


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
    """Whether taking a lock around a line, or the loop that it opens, would do no harm."""
    ends = (block.loop.end for block in body.blocks if block.loop and block.loop.line == line)
    return can_hold_over(analysis, body, range(line, max(ends, default=line) + 1), cls)


def can_hold_over(analysis: Analysis, body: Body, lines: range, cls: str, inner: str = "") -> bool:
    """Not if the lock would be taken twice, invert an order, or be held through a wait.

    `inner` is a lock that is held there now, but would be taken after this one.
    """
    entry, reach, order = analysis.entry, analysis.acquisitions.reach, analysis.order
    own = reach.mask((Taken(cls, False), Taken(cls, True)))
    for frame in analysis.graph.frames_of[body].values():
        events = (event for event in frame.events if event.op.line in lines)
        held = {name for e in events for name in entry.classes(entry.at(e, entry.may[frame]))}
        if cls in held or any((cls, outer) in order for outer in held - {inner}):
            return False
        for edge in (edge for edge in frame.calls if edge.call.line in lines):
            below = reach.through(edge, "", MOST_DOUBT)
            if below & own or any((taken.cls, cls) in order for taken in reach.items(below)):
                return False
            if analysis.waiting.through(edge, "", 0):
                return False
        if any(event.op.line in lines for event, _ in analysis.waiting.own.get(frame, ())):
            return False
    return True


def used_from(analysis: Analysis, frame: Frame, event: Event, hold: Hold) -> list[Access]:
    """The guarded state that the hold still covers, by this call or after this operation."""
    control, sections = analysis.effects.control(frame.body), analysis.sections
    later = (e.op for e in frame.events if hold in e.holds and control.can_follow(event.op, e.op))
    ops = dict.fromkeys((event.op, *later))
    return [access for op in ops for access in sections.touched(frame.body, op, hold.lock.cls)]


def keeps_channel_open(analysis: Analysis, wait: Wait, cls: str) -> bool:
    """It sends on a channel that is closed under this lock, so without it the send could panic."""
    entry, sent_on = analysis.entry, (channel for action, channel in wait.on if action == "send")
    return any(
        type(signal.event.op) is ChannelOp
        and signal.event.op.action == "close"
        and entry.at(signal.event, entry.may[signal.frame]) & entry.bit(cls)
        for channel in sent_on
        for signal in analysis.signals.enders(wait, "receive", channel)
        if signal.event
    )
