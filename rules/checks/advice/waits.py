"""Advice on a wait under a lock."""

from __future__ import annotations

from rules.blocking.waits import SIGNALLED_KINDS, TIMED_KINDS, Wait
from rules.checks.advice.holding import is_range
from rules.checks.advice.releasing import (
    acts,
    held_after,
    is_guarded_by,
    runs_as_callback,
    used_from,
)
from rules.checks.analysis import Analysis
from rules.checks.blocking_stall import Stall
from rules.checks.wording import names
from rules.ir.ops import Call, ChannelOp, MemoryOp
from rules.locksets.reach import Route
from rules.races.accesses import Access


def on_stalls(analysis: Analysis, own: list[Stall], everything: list[Stall]) -> str:
    """`own` are those of the first one's hold."""
    first, cls = own[0], own[0].hold.lock.cls
    wait, route = first.wait, first.route(analysis)
    if route is None or not (first.victim or first.standoff) or _is_for_the_wait(analysis, first):
        return ""
    if first.standoff and first.standoff.gives_up:
        return "The receiver can leave without reading, so the send must be able to give up too."
    if first.hold.is_of_a_once:
        return ""
    if any(_keeps_channel_open(analysis, stall.wait, cls) for stall in everything):
        return "Don't just unlock first: a send in this hold could then meet a closed channel."
    if runs_as_callback(route):
        return "Wait after the unlock, and not in the callback, which must not release the lock."
    if first.standoff and first.standoff.awaits:
        return _on_a_dead_end(analysis, first, route)
    if wait.kind == "socket" or wait.kind in SIGNALLED_KINDS:
        is_one_wait = len({stall.event.op for stall in own}) == 1
        return _on_signalled(analysis, first, route) * is_one_wait
    loop = first.event.block.loop
    if loop and loop.line > first.hold.op.line and type(first.event.op) is not Call:
        accesses = analysis.accesses.in_body.get(first.frame.body, ())
        if is_range(first.frame.body, loop) or any(a.line == loop.line for a in accesses):
            return _on_signalled(analysis, first, route)
        return "Take the lock inside the loop, only for the work of each turn."
    work = "retry" if wait.kind == "retry" else "do the slow work"
    if not (rest := _rest_of_hold(analysis, first, route)):
        return f"Copy what is needed while locked, unlock, then {work}."
    return (
        f"Copy what is needed while locked, unlock and {work}, then lock again and check that the "
        f"state still holds before {rest}."
    )


def _is_for_the_wait(analysis: Analysis, stall: Stall) -> bool:
    """The lock keeps slow calls in turn, an `Add` from the `Wait`, or others from its workers."""
    is_call = stall.wait.kind not in (*TIMED_KINDS, *SIGNALLED_KINDS)
    takes_turns = is_call and not analysis.victims.has_one_slow_user(stall.hold.lock.cls)
    workers = {go.callee for go in stall.frame.starts if stall.hold in go.event.holds}
    has_workers = bool(workers - {stall.standoff and stall.standoff.route.first[0]})
    return takes_turns or has_workers or analysis.signals.is_joined_at_will(stall.wait)


def _on_a_dead_end(analysis: Analysis, stall: Stall, route: Route) -> str:
    """A connection's lock may be there to keep its readers in turn."""
    awaits = stall.standoff and stall.standoff.awaits
    if awaits == "state":
        return "Release the lock around the sleep, and test again after it." * (not route.edges)
    is_done = not _used_later(analysis, stall, route)
    return "Unlock before the wait begins." * (awaits == "stop" and is_done)


def _on_signalled(analysis: Analysis, stall: Stall, route: Route) -> str:
    """A send that is followed by bookkeeping could be made twice once the lock is gone."""
    is_send = stall.wait.kind == "socket" or any(does == "send" for does, _ in stall.wait.on)
    loop, later = stall.event.block.loop, held_after(analysis, stall.frame, stall.event, stall.hold)
    used = _used_later(analysis, stall, route)
    goes_on = any(op is not stall.event.op and acts(op) for op in later)
    goes_on |= any(access.write for access in used)
    if loop and loop.line > stall.hold.op.line:
        goes_on |= len({access.location.anchor for access in used}) > 1
        is_safe = is_range(stall.frame.body, loop) and not goes_on
        return "Copy what the loop goes over while locked, unlock, then run it." * is_safe
    if is_send:
        advice = "Copy what is needed while locked, unlock, then send."
        order = " If messages must go out in order, use a second lock just for sending."
        return (advice + order) * (not goes_on)
    if flags := _flags_of_a_close(analysis, stall, used):
        return f"Write {flags} and copy what is needed while locked, unlock, and only then wait."
    advice = "Copy what is needed while locked, unlock, and only then wait."
    if rest := _rest_of_hold(analysis, stall, route):
        advice += f" Then lock again, and check that the state still holds before {rest}."
    return advice


def _flags_of_a_close(analysis: Analysis, stall: Stall, used: list[Access]) -> str:
    """What keeps a second caller from closing a channel again, but is written after the wait."""
    held = (event for event in stall.frame.events if stall.hold in event.holds)
    closes = (e for e in held if type(e.op) is ChannelOp and e.op.action == "close")
    tests = [test for e in closes if e.op.line < stall.event.op.line for test, _ in e.block.tests]
    tested = {getattr(op, "path", ()) for op in analysis.sections.tested(stall.frame.flow, tests)}
    return names(access.text for access in used if access.write and access.path in tested)


def _used_later(analysis: Analysis, stall: Stall, route: Route) -> list[Access]:
    """The guarded state that the holder, or its helper, uses from the wait on."""
    loops = ((body, event.block.loop or event.op) for body, event in route.stops[1:])
    passed = {body: start.line for body, start in loops}
    return [
        access
        for access in used_from(analysis, stall.frame, stall.event, stall.hold)
        if access.line >= passed.get(access.body, 0)
        and is_guarded_by(analysis, access, stall.hold.lock.cls)
    ]


def _rest_of_hold(analysis: Analysis, stall: Stall, route: Route) -> str:
    used, own = _used_later(analysis, stall, route), stall.frame.body
    if writes := [access for access in used if access.write and not access.through]:
        return f"writing {names(a.text if a.body is own else a.location.name for a in writes)}"
    later = held_after(analysis, stall.frame, stall.event, stall.hold)
    paths = [op.path for op in later if type(op) is MemoryOp]
    paths += (arg.path for op in later if type(op) is Call for arg in op.args)
    goes_on = any(path[:1] == stall.hold.lock.path[:1] for path in paths)
    return "going on" * (goes_on or any(access.write for access in used))


def _keeps_channel_open(analysis: Analysis, wait: Wait, cls: str) -> bool:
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
