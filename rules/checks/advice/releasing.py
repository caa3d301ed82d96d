"""Whether a function can let go of a lock sooner, or do without taking it again."""

from __future__ import annotations

from rules.checks.advice.holding import calls_back, slow_among
from rules.checks.analysis import Analysis
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Call, ChannelOp, LockOp, MemoryOp, Op, Select
from rules.locksets.acquisitions import Taken
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.reach import MOST_DOUBT, Route
from rules.locksets.state import Event, Hold
from rules.races.accesses import Access


def runs_as_callback(route: Route) -> bool:
    """Then the lock is its caller's, and not its own to release."""
    others = (edge for edge in route.edges if edge.callee.body.unit is not edge.caller.body.unit)
    return any(edge.call.dispatch == "value" or _is_stored_callback(edge) for edge in others)


def _is_stored_callback(edge: Edge) -> bool:
    function = edge.invocation.function
    is_at_hand = function is not None and function.source.startswith("=")
    return edge.invocation.indirect and not is_at_hand


def held_after(analysis: Analysis, frame: Frame, event: Event, hold: Hold) -> list[Op]:
    """What the hold still covers once this operation is done."""
    control = analysis.effects.control(frame.body)
    later = (e.op for e in frame.events if hold in e.holds and control.can_follow(event.op, e.op))
    return list(dict.fromkeys(later))


def used_from(analysis: Analysis, frame: Frame, event: Event, hold: Hold) -> list[Access]:
    """The state beside the lock that the hold still covers, in this call or after it."""
    operands = (use for use in getattr(event.op, "uses", ()) if isinstance(use, Op))
    ops = dict.fromkeys((event.op, *held_after(analysis, frame, event, hold), *operands))
    return [a for op in ops for a in analysis.sections.touched(frame.body, op, hold.lock.cls)]


def is_guarded_by(analysis: Analysis, access: Access, cls: str) -> bool:
    guard = analysis.guards.guard(access.location)
    return guard is not None and cls in guard.classes


def can_unlock_before(analysis: Analysis, route: Route, hold: Hold) -> bool:
    """The route's first call is the hold's last act, and neither needs it nor rests on a test."""
    (frame, event), cls = route.first, hold.lock.cls
    tests = (test for test, _ in event.block.tests if test.line >= hold.op.line)
    is_plain = not (event.block.loop or is_deferred(event.op) or any(tests) or hold.is_of_a_once)
    is_innermost = event.holds[-1:] == (hold,) and len(frame.flow.releases.get(hold.op, ())) == 1
    if not (is_plain and is_innermost) or runs_as_callback(route) or frame.body in route.bodies[1:]:
        return False
    if any(map(acts, held_after(analysis, frame, event, hold))):
        return False
    theirs = [a for body in route.bodies[1:] for a in analysis.accesses.in_body.get(body, ())]
    sections, written = analysis.sections, {a.location.anchor for a in theirs if a.write}
    given = sections.origins(frame.body, getattr(event.op, "uses", ()), event.op)
    reads = (a for op in given for a in sections.touched(frame.body, op, cls))
    if any(read.location.anchor in written for read in reads):
        return False  # The callee would write back what has gone stale.
    used = used_from(analysis, frame, event, hold) + theirs
    used += (a for a in analysis.accesses.in_body.get(frame.body, ()) if a.line == event.op.line)
    bare = (a for a in used if a.body is frame.body or not a.events[0].holding(cls))
    return not any(is_guarded_by(analysis, access, cls) for access in bare)


def acts(op: Op) -> bool:
    """It may count on running in one hold with what came before."""
    if type(op) is Call:
        return (op.dispatch in ("static", "method") or calls_back(op)) and not is_deferred(op)
    if type(op) is LockOp:
        return op.action != "unlock"
    return type(op) in (ChannelOp, Select) or (type(op) is MemoryOp and op.write)


def can_skip_locking(analysis: Analysis, route: Route, hold: Hold) -> bool:
    """Whether the route's last call could go to a copy of its callee that takes no lock.

    That call must only run under this hold, and the callee must do nothing slow outside its own.
    """
    edge, callee, cls = route.edges[-1], route.frame, hold.lock.cls
    if edge.call.dispatch != "static" or edge.call.implicit or edge.invocation.indirect:
        return False
    holds = [own for own in callee.flow.acquires.values() if own.lock.cls == cls]
    events = (event for event in route.first[0].flow.events if event.op is route.first[1].op)
    reach = analysis.acquisitions.reach
    again = reach.mask((Taken(cls, False), Taken(cls, True)))
    outside = {event.op for event in callee.events if not event.holding(cls)}
    return (
        all(own.read >= hold.read for own in holds)
        and all(event.holding(cls) for event in events)
        and all(_is_only_way_in(analysis, step) for step in route.edges[:-1])
        and not any(reach.through(call, "", MOST_DOUBT) & again for call in callee.calls)
        and not slow_among(analysis, callee.body, outside)
    )


def _is_only_way_in(analysis: Analysis, edge: Edge) -> bool:
    helper, graph = edge.callee.body, analysis.graph
    frames = graph.frames_of[helper].values()
    calls = {other.call for frame in frames for other in (*frame.callers, *frame.started_by)}
    return calls == {edge.call} and not (helper.is_exported or helper in graph.escapes)
