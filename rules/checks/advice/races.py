"""Advice on state that is used without its lock."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from rules.checks import wording
from rules.checks.advice.holding import (
    can_lock_around,
    can_name,
    is_range,
    is_unfit_to_lock,
    lock_name,
    ops_on,
    slow_among,
    takes_lock,
    waits_under,
)
from rules.checks.analysis import Analysis
from rules.checks.routes import is_callback
from rules.ir.control_flow import is_deferred
from rules.ir.ops import FUNCTION_TOKEN, Call, ChannelOp, LockOp, Loop, Op, Select, Value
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
    own = [other for other in races if other.body is race.body]
    if _has_waiting_rival(analysis, race) or _reads_a_handle(analysis, race):
        return ""
    return _where_to_hold(analysis, own, lock)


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


def _where_to_hold(analysis: Analysis, races: list[Race], lock: str) -> str:
    race, lines = races[0], sorted({race.line for race in races})
    body, ops = race.body, {_needing_op(race) for race in races}
    writes = any(each.access.write for each in races)

    def can_hold(ops: set[Op]) -> bool:
        return can_lock_around(analysis, body, ops, race.cls)

    loops = (block.loop for block in body.blocks if block.loop and block.loop.line in lines)
    if loop := next((loop for loop in loops if is_range(body, loop)), None):
        if can_hold(ops_on(body, range(lines[0], max(lines[-1], loop.end) + 1))):
            return f"Hold `{lock}` over the whole loop on line {loop.line}."
        is_safe = not writes and can_hold(ops)
        return is_safe * f"Copy what the loop goes over while holding `{lock}`, and use the copy."
    if joined := _lines_that_belong_together(analysis, races):
        between = ops_on(body, range(joined[0], joined[-1] + 1))
        events = (e for e in analysis.flows[body].events if e.op in between)
        bare = {e.op for e in events if not e.holding(race.cls) and type(e.op) is not LockOp}
        return can_hold(bare) * f"Make the uses on {wording.lines(joined)} in one hold of `{lock}`."
    what = "call" if any(type(op) is Call for op in ops) else "write" if writes else "read"
    places = f"{what}{'s' * (len(lines) > 1)} on {wording.lines(lines)}"
    if not writes and can_hold(ops) and takes_lock(analysis, body, ops_on(body, lines), race.cls):
        return f"Copy what is needed under `{lock}` first, as a call beside it takes that lock."
    is_collection = analysis.guards.shape(race.access.location) in ("map", "slice")
    if not writes and is_collection and slow_among(analysis, body, ops_on(body, lines) - ops):
        return can_hold(ops) * f"Copy it under `{lock}` first, and make the call with the copy."
    if not writes or (len(ops) == 1 and not slow_among(analysis, body, ops_on(body, lines) - ops)):
        return can_hold(ops) * f"Hold `{lock}` just for the {places}."
    if can_hold(ops_on(body, lines)):
        return f"Hold `{lock}` on {wording.lines(lines)}."
    return can_hold(ops) * f"Get the value into a local first, then hold `{lock}` for the {places}."


def _lines_that_belong_together(analysis: Analysis, races: list[Race]) -> list[int]:
    """A write, or the use of an element, may rest on an earlier read, locked or not."""
    body, anchors = races[0].body, {race.access.location.anchor for race in races}
    accesses = analysis.accesses.in_body.get(body, ())
    related = [access for access in accesses if access.location.anchor in anchors]
    resting: set[Op] = {access.op for access in related if access.write or access.location.elements}
    needing = {_needing_op(race): race.access.write for race in races}
    resting.update(op for op, is_write in needing.items() if is_write)
    writing = {op.line for op, is_write in needing.items() if is_write}
    control = analysis.effects.control(body)
    pairs = (
        (first, later)
        for first in (*needing, *(access.op for access in related))
        for later in resting
        if first.line < later.line and (first in needing or later in needing)
        if not (first.line in writing and _ends_before(control.place[first][0].loop, later))
    )
    choices = {op for op in body.ops() if type(op) is Select and not op.has_default}
    ahead = cache(lambda first: set(control.between(first, choices)))
    near = (pair for pair in pairs if pair[1] in ahead(pair[0]))
    return sorted({op.line for pair in near for op in pair})


def _ends_before(loop: Loop | None, later: Op) -> bool:
    """What follows a loop of writes belongs to none of its turns."""
    return loop is not None and loop.end < later.line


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


def _needing_op(race: Race) -> Op:
    """The access, or the call that leads to it."""
    calls = (edge.call for edge in race.chain.edges if edge.caller.body is race.body)
    return race.access.op if race.body is race.access.body else next(calls, race.access.op)


def _has_unlocked(analysis: Analysis, race: Race) -> bool:
    """The function itself has held the lock before it makes the access."""
    holds = analysis.flows[race.body].acquires.values() if race.body is race.access.body else ()
    return any(hold.lock.cls == race.cls and hold.op.line < race.line for hold in holds)


def _has_waiting_rival(analysis: Analysis, race: Race) -> bool:
    """The other side waits under the lock, perhaps for this very goroutine."""
    frames = analysis.graph.frames_of[race.rivals[0].body].values()
    return any(wait for frame in frames for wait in waits_under(analysis, frame, race.cls))
