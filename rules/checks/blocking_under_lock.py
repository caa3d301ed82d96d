from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from rules.blocking.durations import once, total_seconds
from rules.blocking.signals import Standoff
from rules.blocking.waits import (
    SIGNALLED_KINDS,
    TIMED_KINDS,
    Wait,
    follows_stop_request,
    has_way_out,
)
from rules.checks.analysis import Analysis
from rules.checks.blocking_text import Stall, describe
from rules.checks.blocking_victims import Waiters
from rules.checks.fault import Check, Fault
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.reach import Route
from rules.locksets.state import Event, Hold
from rules.report import Severity
from rules.rule import Rule

RULE = Rule(
    id="blocking-under-lock",
    severity="warning",
    summary="Something slow is reached while a lock is held.",
    harm="""Everyone who needs the lock waits for as long as the sleep, retry loop, channel
operation, WaitGroup, network or database call, fsync or subprocess takes. It is an error when the
goroutine that would end the wait needs that same lock, because then it can last for ever.""",
    bad="""func (s *Store) Refresh(url string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reply, _ = http.Get(url)
}""",
    good="""func (s *Store) Refresh(url string) {
	reply, _ := http.Get(url)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reply = reply
}""",
    limits="""Waits inside dependencies are known only from the catalog and `blocking_calls`. A
short wait, a semaphore, a channel with room for the value, a reply to a waiting caller, and a mutex
that exists to serialise slow work, or to keep a channel open during a send, are at most notes. So
is waiting for a goroutine that has been told to stop, or for a WaitGroup that is joined under the
lock, unless a member needs it again.""",
)


def find(analysis: Analysis) -> Iterator[Fault]:
    waiters = Waiters(analysis)
    for frame in analysis.graph.frames:
        for event, hold, wait, edge, doubt in _waits_under_locks(analysis, frame):
            stall = Stall(frame, event, hold, wait, edge, doubt)
            if severity := _judge(analysis, waiters, stall):
                yield Fault(
                    RULE,
                    hold.lock.cls,
                    frame.body,
                    event.op.line,
                    f"{wait.kind}!" if stall.standoff else wait.kind,
                    "" if wait.body.unit is frame.body.unit else wait.body.unit.key,
                    (frame.body.unit.key, hold.lock.cls),
                    partial(describe, analysis, waiters),
                    severity,
                    stall.bound,
                    stall,
                    ((wait.body, wait.op.line),),
                )


def _waits_under_locks(
    analysis: Analysis, frame: Frame
) -> Iterator[tuple[Event, Hold, Wait, Edge | None, int]]:
    for event, wait in analysis.waiting.own.get(frame, ()):
        yield from ((event, h, wait, None, 0) for h in event.holds if h.lock.cls != wait.frees)
    for edge in frame.calls:
        for hold in edge.event.holds:
            for wait, doubt in analysis.waiting.below(edge, hold.lock.cls):
                yield edge.event, hold, wait, edge, doubt


def _judge(analysis: Analysis, waiters: Waiters, stall: Stall) -> Severity | None:
    wait, hold, cls = stall.wait, stall.hold, stall.hold.lock.cls
    if analysis.acquisitions.is_on_new_object(stall.frame, hold):
        return None
    if hold.read and not analysis.acquisitions.has_writer(cls):
        return None
    if wait.frees and wait.frees not in analysis.acquisitions.of_class:
        return None  # The Cond's lock goes by another name, and may well be this one.
    if not waiters.exist(cls, wait):
        return None
    route = stall.route(analysis)
    if route is None or not route.is_convincing:
        return None
    if wait.kind in SIGNALLED_KINDS and not wait.is_brief:
        stall.standoff = _standoff(analysis, stall)
    if wait.kind in TIMED_KINDS or (wait.has_timeout and not stall.standoff):
        stall.seconds = total_seconds(wait, route, hold)
        stall.bound = stall.seconds or (math.inf if once(wait, route) else 0)
    if any(body.is_test_support for body in route.bodies) or "ForTest" in wait.text:
        return "note"
    if stall.standoff:
        return "error"
    is_minor = (
        stall.doubt > 1
        or (stall.frame.body.is_teardown and wait.kind not in TIMED_KINDS)
        or waiters.serialises(cls, stall.frame.body, wait)
        or analysis.signals.admits_under(wait, cls)
        or _ends_soon(analysis, stall, route)
        or _is_remote(analysis, stall, route)
    )
    return "note" if is_minor else "warning"


def _standoff(analysis: Analysis, stall: Stall) -> Standoff | None:
    found = analysis.signals.standoff(stall.wait, stall.hold.lock.cls, stall.hold.read)
    if found is None or stall.doubt + found.route.doubt > 3:
        return None
    # An ender that runs the holder's own function is a shared helper, serving another object.
    if any(edge.callee.body is stall.frame.body for edge in found.route.edges):
        return None
    # So is a type that only wraps a WaitGroup, and runs whatever it is given.
    _, awaited = stall.wait.on[0]
    is_wrapped = len(awaited.path) > 2 and awaited.path[-1].endswith(".WaitGroup")
    if is_wrapped and any(edge.call.dispatch == "value" for edge in found.route.edges):
        return None
    # A buffer of one fills only if it is sent to again and again.
    is_one_shot = analysis.waits.has_room(stall.wait) and not found.signal.is_consumer
    return None if is_one_shot else found


def _ends_soon(analysis: Analysis, stall: Stall, route: Route) -> bool:
    wait, signals = stall.wait, analysis.signals
    if stall.seconds is not None and stall.seconds < analysis.options.min_wait_seconds:
        return True
    is_bounded = len(wait.on) > 1 or any(analysis.waits.capacity(queue) for _, queue in wait.on)
    is_stopping = any(body.is_teardown for body in route.bodies)
    return (
        wait.is_brief
        or (wait.has_timeout and stall.seconds is None and bool(wait.on))
        or analysis.waits.has_room(wait)
        or signals.is_own_work(wait)
        or signals.is_reply(wait)
        or (signals.has_one_consumer(wait) and is_bounded)
        or (wait.kind in SIGNALLED_KINDS and (is_stopping or follows_stop_request(wait)))
    )


def _is_remote(analysis: Analysis, stall: Stall, route: Route) -> bool:
    """Several calls down, some waits are the callee's ordinary business, or a rare fallback."""
    if len(route.edges) < 2:
        return False
    is_for_readiness = has_way_out(stall.wait) and analysis.signals.is_latch(stall.wait)
    if stall.wait.kind in SIGNALLED_KINDS and (len(route.edges) > 3 or is_for_readiness):
        return True
    if len(route.edges) + stall.doubt > 5 and stall.wait.kind not in TIMED_KINDS:
        return True
    if stall.hold.read and (
        len(route.edges) > 3 or analysis.acquisitions.is_gate(stall.hold.lock.cls)
    ):
        return True
    if stall.wait.kind == "sleep":
        each = once(stall.wait, route)
        if each is None:
            return len(route.edges) + stall.doubt > 3
        return stall.seconds is None and each < analysis.options.min_wait_seconds
    is_routine = stall.wait.kind in ("fsync", "dns")
    return is_routine or (stall.hold.read and stall.wait.kind not in TIMED_KINDS)


CHECK = Check(RULE, find)
