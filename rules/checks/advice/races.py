"""Advice on state that is used without its lock."""

from __future__ import annotations

from collections.abc import Sequence

from rules.checks import wording
from rules.checks.advice.holding import (
    can_lock_around,
    can_name,
    is_unfit_to_lock,
    lock_name,
    ops_on,
)
from rules.checks.analysis import Analysis
from rules.checks.routes import is_callback
from rules.ir.ops import Body, Call, MemoryOp, Op
from rules.pointers.identity import ANY_ELEMENT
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
    """Reads can be locked one by one, but a write belongs in one hold with what it rests on."""
    race, lines = races[0], sorted({race.line for race in races})
    body, ops = race.body, {_needing_op(race) for race in races}

    def can_hold(ops: set[Op]) -> bool:
        return can_lock_around(analysis, body, ops, race.cls)

    writes = any(each.access.write for each in races)
    loops = [block.loop for block in body.blocks if block.loop and block.loop.line in lines]
    ranges = (
        op for op in ops_on(body, lines) if type(op) is MemoryOp and op.path[-1] == ANY_ELEMENT
    )
    ranged = {op.line for op in ranges}
    if loop := next((loop for loop in loops if loop.line in ranged), None):
        if can_hold(ops_on(body, range(lines[0], max(lines[-1], loop.end) + 1))):
            return f"Hold `{lock}` over the whole loop on line {loop.line}."
        is_safe = not writes and can_hold(ops)
        return is_safe * f"Copy what the loop goes over while holding `{lock}`, and use the copy."
    if writes and _are_in_a_row(analysis, body, ops) and len(lines) > 1:
        is_safe = can_hold(ops_on(body, range(lines[0], lines[-1] + 1)))
        return is_safe * f"Make the uses on {wording.lines(lines)} in one hold of `{lock}`."
    call = next((op for op in ops if type(op) is Call), None)
    what = "call" if call else "write" if writes else "read"
    places = f"{what}{'s' * (len(lines) > 1)} on {wording.lines(lines)}"
    if writes and len(ops) > 1:
        return can_hold(ops_on(body, lines)) * f"Hold `{lock}` on {wording.lines(lines)}."
    return can_hold(ops) * f"Hold `{lock}` just for the {places}."


def _are_in_a_row(analysis: Analysis, body: Body, ops: set[Op]) -> bool:
    """One of them can lead to one on a later line, as those in two cases of a switch can't."""
    control = analysis.effects.control(body)
    return any(a.line < b.line and control.leads_to(a, b) for a in ops for b in ops)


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
    waits = (each for frame in frames for each in analysis.waiting.own.get(frame, ()))
    return any(event.holding(race.cls) and wait.frees != race.cls for event, wait in waits)
