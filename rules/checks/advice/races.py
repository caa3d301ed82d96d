"""Advice on state that is used without its lock."""

from __future__ import annotations

from collections.abc import Sequence

from rules.checks.advice.extent import Extent
from rules.checks.advice.holding import (
    can_name,
    is_awaited_under,
    is_range,
    is_unfit_to_lock,
    lock_name,
    slow_among,
    takes_lock,
    waits_under,
)
from rules.checks.analysis import Analysis
from rules.checks.routes import is_callback
from rules.ir.control_flow import is_deferred
from rules.ir.ops import FUNCTION_TOKEN, Body, Call, ChannelOp, Op, Select, Value
from rules.locksets.call_graph import Edge
from rules.races.lapses import Race


def on_races(analysis: Analysis, races: Sequence[Race]) -> str:
    """It is about the first one's function."""
    race = races[0]
    access, lock, go = race.access, lock_name(analysis, race.cls), race.chain.started
    if race.verdict.severity == "note":
        return ""
    if handover := _handed_over_under_the_lock(analysis, race):
        # Its maker may wait for it, or for room in its queue, and keep the lock meanwhile.
        is_one_look = all(
            _is_read_once(analysis, other) for other in races if other.body is race.body
        )
        if is_one_look or type(handover) is ChannelOp:
            advice = f"Copy it into a local before line {handover.line}, while `{lock}` is held."
            return advice * is_one_look
    if go and go.event.holding(race.cls):
        # Its starter may keep the lock until the goroutine has ended.
        advice = "Collect the goroutines' results, and write them after all have finished."
        return advice * race.is_fan_out
    if access.is_atomic and race.locked <= 1:
        return "Make its other uses atomic too."
    if access.is_of_copy and not access.write and _has_unlocked(analysis, race):
        return f"Copy what is needed while `{lock}` is still held."
    if _returns_an_iterator_over_it(race):
        return f"Copy it while `{lock}` is held, and return an iterator over the copy."
    if not can_name(race.body, race.cls):
        is_own = not any(map(is_callback, race.chain.edges))
        return is_own * f"`{lock}` can't be named here, so go through a function that takes it."
    if is_unfit_to_lock(analysis, race.body, race.holder(analysis.identity), race.line):
        return ""
    if race.chain.other or _has_waiting_rival(analysis, race) or _reads_a_handle(analysis, race):
        return ""
    is_promised = race.cls in analysis.contracts.promised.get(race.body, ())
    if (
        is_promised
        or is_awaited_under(analysis, go, race.cls)
        or _is_run_by_a_taker(analysis, race)
    ):
        return ""
    if race.body.line == race.body.end and _is_deferred(analysis, race.body):
        return f"Defer a function that holds `{lock}` for this."
    if later := _left_for_later(race):
        return on_a_later_call(analysis, later, race.cls)
    own = [other for other in races if other.body is race.body and not _left_for_later(other)]
    return Extent(analysis, own, lock).advice()


def _is_deferred(analysis: Analysis, closure: Body) -> bool:
    frames = analysis.graph.frames_of[closure].values() if closure.parent else ()
    return any(is_deferred(edge.call) for frame in frames for edge in frame.callers)


def _is_run_by_a_taker(analysis: Analysis, race: Race) -> bool:
    """A helper such as `withLock` runs this callback, and is what needs mending."""
    frames = analysis.graph.frames_of[race.body].values() if race.body.parent else ()
    runners = (e.caller for frame in frames for e in (*frame.callers, *frame.started_by))
    others = (runner for runner in runners if runner.body.unit is not race.body.unit)
    return any(h.lock.cls == race.cls for other in others for h in other.flow.acquires.values())


def rests_on_its_starter(analysis: Analysis, race: Race) -> bool:
    """Its starter tests or goes on to change the same state, so a later hold sees another one."""
    if not (handover := _handed_over_under_the_lock(analysis, race)) or not race.body.parent:
        return False
    starter, control = race.body.parent, analysis.effects.control(race.body.parent)
    tests = [test for test, _ in control.place[handover][0].tests]
    tested = analysis.sections.tested(analysis.flows[starter], tests)
    uses = (a for a in analysis.accesses.in_body.get(starter, ()) if a.state == race.access.state)
    return any(a.op in tested or (a.write and control.leads_to(handover, a.op)) for a in uses)


def _left_for_later(race: Race) -> Edge | None:
    """The blamed line only starts, registers or defers the function that makes the access."""
    if race.body is race.access.body:
        return None
    edge = next((e for e in race.chain.edges if e.caller.body is race.body), race.chain.started)
    return edge if edge and (edge is race.chain.started or is_deferred(edge.call)) else None


def on_a_later_call(analysis: Analysis, edge: Edge, cls: str) -> str:
    """A hold around a `go` or a `defer` would be over before the work begins."""
    callee, lock = edge.callee.body, lock_name(analysis, cls)
    ops = set(callee.ops())
    if callee.parent or slow_among(analysis, callee, ops) or takes_lock(analysis, callee, ops, cls):
        return ""
    if any(block.loop and not is_range(callee, block.loop) for block in callee.blocks):
        return ""
    verb = "Defer" if is_deferred(edge.call) else "Start" if edge.is_go else "Pass"
    return f"{verb} a function that holds `{lock}` while it calls `{callee.name}`."


def _returns_an_iterator_over_it(race: Race) -> bool:
    ends = (end for end in race.body.returns if end.line == race.line)
    unread = (value.backed_by for end in ends for value in end.values if value.variable)
    is_there = any(path and race.access.location.anchor in path for path in unread)
    return is_there and can_name(race.body, race.cls)


def _handed_over_under_the_lock(analysis: Analysis, race: Race) -> Op | None:
    """The `go` or the send that passes the closure on, if its maker holds the lock there."""
    closure, entry = race.body, analysis.entry
    frames = analysis.graph.frames_of[closure.parent].values() if closure.parent else ()
    found = (
        (event.op, entry.surely_held(frame, event) & entry.bit(race.cls))
        for frame in frames
        for event in frame.events
        if (given := _passed_on(event.op)) and given.source == FUNCTION_TOKEN + closure.key
    )
    return next((op for op, is_held in found if is_held), None)


def _passed_on(op: Op) -> Value | None:
    if type(op) is Call and op.mode == "go":
        return op.callee
    return op.value if type(op) is ChannelOp else None


def _is_read_once(analysis: Analysis, race: Race) -> bool:
    """The closure starts with a look at a field, so a copy is as good as the field."""
    access, block = race.access, race.access.events[0].block
    is_plain = not (access.write or access.through or access.location.elements or block.loop)
    is_plain &= analysis.guards.shape(access.location) not in ("map", "slice")
    earlier = (op for op in race.body.ops() if op.line < access.line)
    waits = any(type(op) in (Call, ChannelOp, Select) and not is_deferred(op) for op in earlier)
    return is_plain and access.body is race.body and not waits


def _reads_a_handle(analysis: Analysis, race: Race) -> bool:
    """Whoever replaces the object also acts on it, perhaps to close it, so a copy is of no use."""
    access, unit = race.access, race.rivals[0].body.unit
    if access.write or access.location.is_inside:
        return False
    calls = (call for body in unit.bodies for call in body.calls if call.has_receiver)
    receivers = (call.args[0].path for call in calls)
    paths = (p for path in receivers for p in (path, *unit.assigned.get("".join(path[:1]), ())))
    is_value = analysis.guards.shape(access.location) in ("basic", "struct", "slice", "map")
    return not is_value and any(path[-1:] == (access.location.anchor,) for path in paths)


def _has_unlocked(analysis: Analysis, race: Race) -> bool:
    """The function itself has held the lock before it makes the access."""
    holds = analysis.flows[race.body].acquires.values() if race.body is race.access.body else ()
    return any(hold.lock.cls == race.cls and hold.op.line < race.line for hold in holds)


def _has_waiting_rival(analysis: Analysis, race: Race) -> bool:
    """The other side waits under the lock, perhaps for this very goroutine."""
    frames = analysis.graph.frames_of[race.rivals[0].body].values()
    return any(wait for frame in frames for wait in waits_under(analysis, frame, race.cls))
