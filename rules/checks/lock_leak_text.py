"""Words the comments of `lock-leak`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rules.checks import wording
from rules.checks.advice.holding import ops_on, slow_among, takes_lock
from rules.checks.advice.releasing import is_guarded_by
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.ir.ops import Body, Call, Jump, Op
from rules.locksets.state import Hold
from rules.report import Finding, Step


class Leak(NamedTuple):
    hold: Hold
    released_at: int | None
    is_on_some_paths: bool
    """Other paths to the same line come without the lock, so one more unlock would be fatal."""
    released_by: Call | None
    """A call before that line, which releases the lock on some of its paths only."""


def _can_defer(analysis: Analysis, body: Body, hold: Hold) -> bool:
    """Not in a loop, which would come round first, and not with slow work still to come."""
    events = analysis.flows[body].events
    is_in_a_loop = any(event.block.loop for event in events if event.op is hold.op)
    rest = {event.op for event in events if hold in event.holds}
    return not (is_in_a_loop or slow_among(analysis, body, rest))


def _how_to_unlock(analysis: Analysis, body: Body, hold: Hold) -> str:
    """If the call that locked has returned a function that unlocks, that is the way."""
    call = hold.op
    callees = analysis.identity.targets(call) if type(call) is Call else ()
    firsts = {analysis.types.shape(t) for c in callees for t in c.body.result_types[:1]}
    name = body.unit.names.get((call.result,)) if firsts == {"func"} else None
    if name:
        return f"Call `{body.unit.spell((call.result,))}`"
    return "Unlock" if _release(hold) == "Unlock" else "Call `RUnlock`"


def _on_leaving(analysis: Analysis, fault: Fault[Leak]) -> str:
    """What comes after the unlock must not need the lock."""
    body, hold = fault.body, fault.evidence.hold
    leaving = ops_on(body, [fault.line])
    if fault.kind == "return":
        leaving.update(
            u for end in body.returns if end in leaving for u in end.uses if isinstance(u, Op)
        )
    else:
        control, takings = analysis.effects.control(body), analysis.flows[body].acquires
        leaving = {
            op for jump in leaving if type(jump) is Jump for op in control.between(jump, takings)
        }
    used = (a for op in leaving for a in analysis.sections.touched(body, op, fault.cls))
    bare = (a for a in used if a.body is body or not a.events[0].holding(fault.cls))
    if not any(is_guarded_by(analysis, access, fault.cls) for access in bare):
        return f"{_how_to_unlock(analysis, body, hold)} before the `{fault.kind}`."
    if fault.kind != "return" or takes_lock(analysis, body, leaving, fault.cls):
        return ""
    if slow_among(analysis, body, leaving):
        return "Copy what the `return` needs into a local, and unlock before it."
    return f"Defer `{_release(hold)}` before the `return`, whose results need the lock."


def _release(hold: Hold) -> str:
    """The `Locker` of a read side has an `Unlock`."""
    return "RUnlock" if getattr(hold.op, "read", hold.read) else "Unlock"


def meant_to_release(analysis: Analysis, body: Body, deferred: Hold) -> Hold:
    """The hold during which a second acquisition is deferred, or else that one itself."""
    events = (event for event in analysis.flows[body].events if event.op is deferred.op)
    holds = (hold for event in events for hold in event.holds if hold.op is not deferred.op)
    earlier = (h for h in analysis.flows[body].acquires.values() if h.op.line < deferred.op.line)
    alike = (hold for hold in (*holds, *reversed([*earlier])) if hold.lock == deferred.lock)
    return next(alike, deferred)


def describe(analysis: Analysis, faults: Sequence[Fault[Leak]]) -> Finding:
    fault, leak = faults[0], faults[0].evidence
    body, hold = fault.body, leak.hold
    lock = wording.lock_text(body, hold)
    unlock, user = _release(hold), "writer" if hold.read else "user"
    detail = f"It is {wording.mode(hold)} on line {hold.op.line}"
    detail += (
        f"; other paths release it, as on line {leak.released_at}." if leak.released_at else "."
    )
    if len(faults) > 1:
        detail += f" The same happens on {wording.lines(f.line for f in faults[1:])}."
    message = (
        f"`{lock}` is still held after this `{fault.kind}`, so its next {user} waits for ever."
    )
    advice = _on_leaving(analysis, fault)
    if fault.kind == "return" and fault.line == body.end:
        message = (
            f"`{lock}` is still held when the function ends, so its next {user} waits for ever."
        )
        advice = f"{_how_to_unlock(analysis, body, hold)} on this path too."
    elif fault.kind == "deferred lock":
        message = f"This `defer` takes `{lock}` again instead of releasing it."
        detail = "The function never releases the lock."
        advice = f"Defer `{_release(meant_to_release(analysis, body, hold))}`."
    elif fault.kind == "dropped unlock":
        message = f"This `defer` takes `{lock}` when the function returns, and never releases it."
        detail = f"`{hold.op.text}` locks and returns the function that unlocks, which is dropped."
        advice = "Add a second pair of parentheses, to lock now and defer the unlock."
    elif fault.kind == "panic":
        detail += " The panic is recovered, and the program carries on without releasing it."
        advice = f"Release it with a deferred `{unlock}`."
    elif fault.kind == "never":
        message = f"`{lock}` is never released, so its next {user} waits for ever."
        detail = f"No path through `{body.name}` unlocks it, and no caller does."
        advice = f"Add the `{unlock}` where the work that needs the lock ends."
        if _can_defer(analysis, body, hold):
            advice = f"Defer `{unlock}` after taking it."
    elif fault.kind in ("defer in loop", "next turn"):
        message = f"`{lock}` is still held when the loop comes round to lock it again."
        advice = "Unlock on the paths through the loop that still hold it."
        if fault.kind == "defer in loop":
            detail = "The deferred unlock runs only when the function returns."
            advice = "In place of the `defer`, unlock at every end of a turn."
    if fault.kind in ("return", "break", "continue") and leak.is_on_some_paths:
        message = (
            f"`{lock}` can stay held after this `{fault.kind}`, and its next {user} then hangs."
        )
        if fault.kind == "return" and fault.line == body.end:
            message = (
                f"`{lock}` can stay held when the function ends, and its next {user} then hangs."
            )
        advice = "Release it only on the path that keeps it, as on the others it is already free."
        if call := leak.released_by:
            detail = f"`{call.text}` releases it on some of its paths, but not on all."
            advice = f"Have `{call.text}` release it on every path."
    trace = [wording.taken(body, hold)]
    trace += (Step(body.file, f.line, "the lock is still held here") for f in faults)
    if fault.severity == "note":
        advice = ""  # A second unlock would be fatal.
    return fault.finding(message, trace, detail=detail, advice=advice, acquired=trace[0])
