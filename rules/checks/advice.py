"""Checks a mend against the analysis before a comment proposes it."""

from __future__ import annotations

from rules.blocking.waits import Wait
from rules.checks.analysis import Analysis
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Body, Call, ChannelOp, LockOp, MemoryOp, Op, Path, Test
from rules.locksets.acquisitions import Taken
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.lock_order import Site
from rules.locksets.reach import MOST_DOUBT, Route
from rules.locksets.state import Event, Hold
from rules.pointers.identity import class_name
from rules.races.accesses import Access
from rules.symbols.types import COND, pointee


def lock_name(analysis: Analysis, cls: str) -> str:
    """A lock that is known only by its Cond is that Cond's `L`."""
    is_cond = pointee(analysis.types.declared_type(cls)).name == COND
    return class_name(cls) + ".L" * is_cond


def can_name(body: Body, cls: str) -> bool:
    """Another package's lock must be exported, and another function's is out of reach."""
    function, is_local, _ = cls.partition("|")
    if is_local:
        return function == body.unit.key
    is_own = cls.rpartition(":")[0] == body.unit.source.package
    return is_own or class_name(cls).rpartition(".")[2][:1].isupper()


def may_be_nil(body: Body, holder: Path, line: int) -> bool:
    """The function tests the lock's object for nil only further down."""
    tests = (op for op in body.ops() if type(op) is Test and op.nil_check)
    lines = [test.line for test in tests if test.key == body.unit.spell(holder)] if holder else []
    return bool(lines) and min(lines) > line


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


def extent(body: Body, line: int) -> range:
    """A line, or the whole loop that it opens."""
    ends = (block.loop.end for block in body.blocks if block.loop and block.loop.line == line)
    return range(line, max(ends, default=line) + 1)


def can_lock_around(analysis: Analysis, body: Body, line: int, cls: str) -> bool:
    """Whether taking a lock around a line, or the loop that it opens, would do no harm."""
    return can_name(body, cls) and can_hold_over(analysis, body, extent(body, line), cls)


def can_hold_over(analysis: Analysis, body: Body, lines: range, cls: str, inner: str = "") -> bool:
    """Not if the lock would be taken twice, invert an order, or cover a wait or a callback.

    `inner` is a lock that is held there now, but would be taken after this one.
    """
    entry, reach, order = analysis.entry, analysis.acquisitions.reach, analysis.order
    own = reach.mask((Taken(cls, False), Taken(cls, True)))
    if any(call.line in lines and _may_take_long(call) for call in body.calls):
        return False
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


def calls_back(op: Op) -> bool:
    """It calls a function that is kept in a variable, which may do anything."""
    if type(op) is not Call or op.mode == "go" or op.text == "func":
        return False
    return bool(op.callee and op.callee.path)


def _may_take_long(op: Op) -> bool:
    """It is a callback, or takes a context, which in Go marks a call that can wait."""
    given = op.args[op.has_receiver :] if type(op) is Call and op.mode != "go" else ()
    return calls_back(op) or any(arg.type.name == "context:Context" for arg in given[:1])


def can_write_lock(analysis: Analysis, body: Body, hold: Hold) -> bool:
    """Whether a read hold may shut out all readers: it is not nested, and waits for nothing."""
    cls, entry, frames = hold.lock.cls, analysis.entry, analysis.graph.frames_of[body].values()
    if any(entry.may[frame] & entry.bit(cls) for frame in frames):
        return False
    if any(nesting.held is hold for nesting in analysis.nestings):
        return False
    waits = (event for frame in frames for event, _ in analysis.waiting.own.get(frame, ()))
    calls = [edge for frame in frames for edge in frame.calls if hold in edge.event.holds]
    is_slow = any(hold in event.holds for event in waits)
    is_slow |= any(hold in e.holds and _may_take_long(e.op) for e in analysis.flows[body].events)
    return not (is_slow or any(analysis.waiting.through(e, cls, 0) for e in calls))


def held_after(analysis: Analysis, frame: Frame, event: Event, hold: Hold) -> list[Op]:
    """What the hold still covers once this operation is done."""
    control = analysis.effects.control(frame.body)
    later = (e.op for e in frame.events if hold in e.holds and control.can_follow(event.op, e.op))
    return list(dict.fromkeys(later))


def used_from(analysis: Analysis, frame: Frame, event: Event, hold: Hold) -> list[Access]:
    """The guarded state that the hold still covers, by this call or after this operation."""
    ops = dict.fromkeys((event.op, *held_after(analysis, frame, event, hold)))
    return [a for op in ops for a in analysis.sections.touched(frame.body, op, hold.lock.cls)]


def can_unlock_before(analysis: Analysis, route: Route, hold: Hold) -> bool:
    """Nothing from the route's first call on needs the hold, and no lock lies inside it."""
    (frame, event), cls = route.first, hold.lock.cls
    if runs_as_callback(route) or event.holds[-1:] != (hold,) or event.block.loop:
        return False
    later = held_after(analysis, frame, event, hold)
    is_recursion = frame.body in route.bodies[1:]
    if is_recursion or any(map(_acts, later)) or len(frame.flow.releases.get(hold.op, ())) != 1:
        return False
    used = used_from(analysis, frame, event, hold)
    used += (a for body in route.bodies[1:] for a in analysis.accesses.in_body.get(body, ()))
    bare = (a for a in used if a.body is frame.body or not a.events[0].holding(cls))
    guards = (analysis.guards.guard(access.location) for access in bare)
    return not any(guard and cls in guard.classes for guard in guards)


def _acts(op: Op) -> bool:
    """It may count on running in one hold with what came before."""
    if type(op) is Call:
        return (op.dispatch in ("static", "method") or calls_back(op)) and not is_deferred(op)
    return (type(op) is MemoryOp and op.write) or (type(op) is LockOp and op.action != "unlock")


def can_skip_locking(analysis: Analysis, route: Route, cls: str) -> bool:
    """Whether the route's last call could go to a copy of its callee that takes no lock.

    Its caller must always hold the lock, and the callee must not take it by any other way.
    """
    edge, entry, reach = route.edges[-1], analysis.entry, analysis.acquisitions.reach
    holds = [hold for hold in route.frame.flow.acquires.values() if hold.lock.cls == cls]
    needed = entry.bit(cls, write=not all(hold.read for hold in holds))
    frames = analysis.graph.frames_of[edge.caller.body].values()
    events = ((f, e) for f in frames for e in f.events if e.op is edge.call)
    again = reach.mask((Taken(cls, False), Taken(cls, True)))
    return (
        not (
            edge.doubt or edge.call.implicit or edge.invocation.indirect or route.frame.body.parent
        )
        and all(entry.surely_held(frame, event) & needed for frame, event in events)
        and not any(reach.through(e, "", MOST_DOUBT) & again for e in route.frame.calls)
        and not any(
            analysis.waiting.through(e, "", 0) for e in route.frame.calls if not e.event.holds
        )
    )


def on_order(analysis: Analysis, site: Site) -> str:
    """How to keep one lock from being taken under another."""
    held, taken = class_name(site.held.lock.cls), class_name(site.taken.cls)
    route, body, op = analysis.order.route(site), site.frame.body, site.event.op
    path = op.lock.path if type(op) is LockOp and site.edge is None else ()
    is_at_hand = len(path) in (1, 2) and (body.receives(path[0]) or ":" in path[0])
    others = analysis.order.sites((site.held.lock.cls, site.taken.cls))
    # If another function keeps to this order, turning it round would make a new cycle.
    is_alone = all(other.frame.body is body for other in others)
    between = range(site.held.op.line + 1, op.line)
    if (
        is_at_hand
        and is_alone
        and can_hold_over(analysis, body, between, site.taken.cls, site.held.lock.cls)
    ):
        return f"Take `{taken}` before `{held}`."
    if route and can_unlock_before(analysis, route, site.held):
        return f"Release `{held}` before line {op.line}."
    return "Take the two locks in one order everywhere."


def keeps_channel_open(analysis: Analysis, wait: Wait, cls: str) -> bool:
    """It sends on a channel whose closer takes this lock, so without it the send could panic."""
    entry, sent_on = analysis.entry, (channel for action, channel in wait.on if action == "send")
    return any(
        type(signal.event.op) is ChannelOp
        and signal.event.op.action == "close"
        and (
            entry.at(signal.event, entry.may[signal.frame]) & entry.bit(cls)
            or any(hold.lock.cls == cls for hold in signal.frame.flow.acquires.values())
        )
        for channel in sent_on
        for signal in analysis.signals.enders(wait, "receive", channel)
        if signal.event
    )
