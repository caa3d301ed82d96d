"""Advice on state that is used without its lock."""

from __future__ import annotations

from collections.abc import Sequence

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
from rules.ir.ops import Call, LockOp, Loop, Op
from rules.races.lapses import Race


def on_races(analysis: Analysis, races: Sequence[Race]) -> str:
    """It is about the first one's function."""
    race = races[0]
    access, lock, go = race.access, lock_name(analysis, race.cls), race.chain.started
    if race.verdict.severity == "note":
        return ""
    if go and go.event.holding(race.cls):
        # Its starter may keep the lock until the goroutine has ended.
        advice = "Collect the goroutines' results, and write them after all have finished."
        return advice * race.is_fan_out
    if access.is_atomic and race.locked <= 1:
        return "Make its other uses atomic too."
    if access.is_of_copy and not access.write and _has_unlocked(analysis, race):
        return f"Copy what is needed while `{lock}` is still held."
    if not can_name(race.body, race.cls):
        is_own = not any(map(is_callback, race.chain.edges))
        return is_own * f"`{lock}` can't be named here, so go through a function that takes it."
    if is_unfit_to_lock(analysis, race.body, race.holder(analysis.identity), race.line):
        return ""
    own = [other for other in races if other.body is race.body]
    if _has_waiting_rival(analysis, race) or _reads_a_handle(analysis, race):
        return ""
    return _where_to_hold(analysis, own, lock)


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
    return sorted({op.line for pair in pairs if control.leads_to(*pair) for op in pair})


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
