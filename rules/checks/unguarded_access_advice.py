"""The part of `unguarded-access` that says how to mend a race."""

from __future__ import annotations

from rules.checks.advice import can_lock_around, can_name, extent, lock_name, may_be_nil
from rules.checks.analysis import Analysis
from rules.checks.routes import is_callback
from rules.races.lapses import Race


def advice_on(analysis: Analysis, race: Race) -> str:
    access, lock, go = race.access, lock_name(analysis, race.cls), race.chain.started
    if go and race.is_fan_out and go.event.holding(race.cls):
        return "Collect the goroutines' results, and write them after all have finished."
    if access.is_atomic:
        return "Make its other uses atomic too."
    is_copy = access.is_of_copy and not access.write and _has_unlocked(analysis, race)
    if is_copy or wants_only_a_copy(analysis, race):
        return f"Copy what is needed while `{lock}` is still held."
    if race.verdict.severity == "note":
        return ""
    if not can_name(race.body, race.cls):
        is_own = not any(map(is_callback, race.chain.edges))
        return (
            f"`{lock}` can't be named from here, so go through a function that takes it." * is_own
        )
    if may_be_nil(race.body, race.holder(analysis.identity), race.line):
        return ""
    if not can_lock_around(analysis, race.body, race.line, race.cls):
        return ""
    if _has_waiting_rival(analysis, race):
        return ""
    if not access.write and _shares_its_line(race):
        return f"Copy what line {race.line} reads while holding `{lock}`, and go on with the copy."
    return f"Hold `{lock}` on line {race.line}."


def wants_only_a_copy(analysis: Analysis, race: Race) -> bool:
    """After its unlock the function passes a field to a call that should stay outside the lock."""
    access = race.access
    if access.write or access.through or access.location.is_inside:
        return False
    is_after_a_hold = _has_unlocked(analysis, race)
    return is_after_a_hold and not can_lock_around(analysis, race.body, race.line, race.cls)


def _has_unlocked(analysis: Analysis, race: Race) -> bool:
    """The function itself has held the lock before it makes the access."""
    holds = analysis.flows[race.body].acquires.values() if race.body is race.access.body else ()
    return any(hold.lock.cls == race.cls and hold.op.line < race.line for hold in holds)


def _shares_its_line(race: Race) -> bool:
    """The line, or the loop that it opens, also calls methods that do not need the lock."""
    lines, needing = extent(race.body, race.line), {edge.call for edge in race.chain.edges}
    calls = (call for call in race.body.calls if call.line in lines and call not in needing)
    return not race.access.through and any(
        c.has_receiver and c.dispatch != "foreign" for c in calls
    )


def _has_waiting_rival(analysis: Analysis, race: Race) -> bool:
    """The other side waits under the lock, perhaps for this very goroutine."""
    frames = analysis.graph.frames_of[race.rivals[0].body].values()
    waits = (each for frame in frames for each in analysis.waiting.own.get(frame, ()))
    return any(event.holding(race.cls) and wait.frees != race.cls for event, wait in waits)
