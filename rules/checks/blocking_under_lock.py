from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from rules import grounds
from rules.blocking.durations import once, total_seconds
from rules.blocking.standoffs import Standoff
from rules.blocking.waits import SIGNALLED_KINDS, TIMED_KINDS, Wait, has_way_out
from rules.checks.analysis import Analysis
from rules.checks.blocking_dead_ends import evidence_of_dead_end, find_dead_end
from rules.checks.blocking_private import is_private_to_each_caller
from rules.checks.blocking_stall import Stall
from rules.checks.blocking_standoffs import find_standoff, judge_standoff
from rules.checks.blocking_text import describe
from rules.checks.fault import Check, Fault
from rules.checks.routes import against_route, hook_of, through_each_hook
from rules.checks.wide_calls import may_wait
from rules.concurrency.lifecycle import is_on_own_object
from rules.ir.ops import Body, Call
from rules.locksets.call_graph import Frame
from rules.locksets.reach import Route
from rules.pointers.identity import source_name
from rules.rule import Rule
from rules.thresholds import (
    FORKS_BEFORE_A_TIMED_WAIT,
    FORKS_BEFORE_A_WAIT,
)
from rules.verdicts import Citation, Verdict, decide

RULE = Rule(
    id="blocking-under-lock",
    severity="warning",
    summary="Something slow is reached while a lock is held.",
    harm="""Everyone who needs the lock waits for as long as the sleep, retry loop, channel
operation, WaitGroup, network or database call, fsync or subprocess takes. It is an error when the
goroutine that would end the wait needs that same lock, because then it can last for ever. So is a
loop that sleeps until guarded state changes. It is a warning when an accept loop or a `select` loop
holds the lock that its own `Close` or cancellation needs.""",
    bad="""func (s *Store) Size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.items)
}

func (s *Store) Refresh(url string) {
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
    limits="""A comment needs a victim: a function that needs the lock, does no slow work under it,
and does not want the wait's result. Without one the lock is there to serialise that work, and the
finding is a note. So is a wait on an object that each caller has made for itself, a short wait, a
send into a channel with room or to a goroutine that keeps receiving, and a wait for a goroutine
that has been told to stop. A deadlock that needs a buffer to fill up first is a note too, unless
the buffer has one slot and every call sends. So is one whose wait lies in just one of an
interface's several implementations, or beyond a third object. If no function takes the lock just to
return a value, only a retry, a poll, a sleep of known length or a wait that every call makes draws
a comment. A scan comments only on the plainest cases, since a wait that has lived under a lock for
long is usually meant. A review also comments where the change makes a quick lock slow, or its
longest timed wait longer, or removes the test of a channel's length before a send. Even then it is
a note if the change also adds the mutex, or if another object's method makes the request on only
some paths. Waits inside dependencies are known only from the catalog and `blocking_calls`.""",
)
# Keeping these in order, or others out until they end, is a common job for a lock.
_OFTEN_ORDERED = ("group", "fsync", "subprocess")


def find(analysis: Analysis) -> Iterator[Fault[Any]]:
    for frame in analysis.graph.frames:
        for stall in _stalls(analysis, frame):
            wait, cls = stall.wait, stall.hold.lock.cls
            verdict, route = _judge_a_feasible_route(analysis, stall)
            hook = hook_of(route) if route else ""
            passed = [(edge.caller.body, edge.call.line) for edge in route.edges] if route else []
            yield Fault(
                rule=RULE,
                cls=cls,
                body=frame.body,
                line=stall.event.op.line,
                kind=wait.kind,
                target="" if wait.body.unit is frame.body.unit else wait.body.unit.key,
                hook=hook,
                verdict=verdict,
                evidence=stall,
                describe=partial(describe, analysis),
                bound=stall.bound,
                lines=((wait.body, wait.op.line), *(passed[1:] if hook else ())),
                through=_parties(stall.standoff, route) if stall.standoff and route else (),
            )
    yield from may_wait(analysis, RULE)


def _parties(standoff: Standoff, route: Route) -> tuple[Body, ...]:
    return *standoff.route.bodies, standoff.signal.frame.body, *route.bodies


def _stalls(analysis: Analysis, frame: Frame) -> Iterator[Stall]:
    waiting = analysis.waiting
    for event, wait in waiting.own.get(frame, ()):
        holds = (hold for hold in event.holds if hold.lock.cls != wait.frees)
        yield from (Stall(frame, event, hold, wait, None, 0) for hold in holds)
    for edge in frame.calls:
        for hold in edge.event.holds:
            is_cut_short = False
            for wait, doubt in waiting.below(edge, hold.lock.cls):
                stall = Stall(frame, edge.event, hold, wait, edge, doubt)
                if (route := stall.route(analysis)) or not is_cut_short:
                    yield stall
                is_cut_short |= route is None
                for other in (
                    through_each_hook(waiting, route, hold.lock.cls, wait) if route else ()
                ):
                    yield replace(stall, detour=other, standoff=None)


def _judge_a_feasible_route(analysis: Analysis, stall: Stall) -> tuple[Verdict, Route | None]:
    route = stall.route(analysis)
    verdict = _judge(analysis, stall, route)
    is_dead = verdict.reasons[0].code == grounds.INFEASIBLE.code
    if route and is_dead and (other := next(analysis.feasibility.ways_round(route), None)):
        stall.detour = other
        return _judge(analysis, stall, other), other
    return verdict, route


def _judge(analysis: Analysis, stall: Stall, route: Route | None) -> Verdict:
    wait, hold, cls = stall.wait, stall.hold, stall.hold.lock.cls
    place, lock = (stall.frame.body, stall.event.op.line), source_name(cls)
    if analysis.acquisitions.is_on_new_object(stall.frame, hold, stall.event.op):
        return decide(grounds.UNSHARED.at(*place))
    if hold.read and not analysis.acquisitions.has_writer(cls):
        return decide(grounds.NO_WRITER.at(*place, lock=lock))
    is_latch = wait.kind == "receive" and analysis.signals.is_latch(wait)
    is_latch = is_latch and analysis.fields_changed_later.isdisjoint(wait.on[0][1].path[-1:])
    if analysis.waits.is_closed(wait, route.edges if route else (), is_latch=is_latch):
        return decide(grounds.CLOSED_CHANNEL.at(wait.body, wait.op.line))
    if route is None or not route.is_convincing:
        return decide(grounds.LONG_ROUTE.at(*place))
    if wait.frees and wait.frees not in analysis.acquisitions.of_class:
        return decide(grounds.UNKNOWN_COND_LOCK.at(*place))
    if wait.kind in SIGNALLED_KINDS and not wait.is_brief:
        stall.standoff = find_standoff(analysis, stall, route)
    if wait.kind in TIMED_KINDS or (wait.has_timeout and not stall.standoff):
        stall.seconds = total_seconds(wait, route, hold)
        stall.bound = stall.seconds or (math.inf if once(wait, route) else 0)
    if stall.standoff:
        return judge_standoff(analysis, stall, stall.standoff, route)
    if dead_end := find_dead_end(analysis, stall, route):
        stall.standoff = dead_end
        return decide(evidence_of_dead_end(stall, dead_end), against_route(analysis, route))
    has_result = wait.kind != "sleep" and not _finishes_an_exchange(analysis, stall, route)
    stall.victim = analysis.victims.of(hold, route, has_result=has_result)
    verdict = decide(_evidence(analysis, stall, route), _objections(analysis, stall, route))
    if (
        verdict.reasons[0].code == grounds.SLOW_CALL.code
        and verdict.is_comment
        and _is_left_to_another(route)
    ):
        return verdict.citing([grounds.OTHERS_BUSINESS.at(*place)])
    return verdict.citing(against_route(analysis, route)) if verdict.is_comment else verdict


def _is_left_to_another(route: Route) -> bool:
    """Another object makes the call, and is no callback, whose author may not know of the lock."""
    methods = (edge for edge in route.edges if edge.call.has_receiver)
    is_own = all(is_on_own_object(edge.caller.body, edge.call) for edge in methods)
    return not (is_own or hook_of(route))


def _finishes_an_exchange(analysis: Analysis, stall: Stall, route: Route) -> bool:
    """It reads an HTTP body whose request the lock does not cover, so that is not its job."""
    if route.edges or stall.wait.kind != "body":
        return False
    waits = analysis.waiting.own[stall.frame]
    is_alone = all(wait.kind == "body" for event, wait in waits if stall.hold in event.holds)
    calls = (edge for edge in stall.frame.calls if stall.hold in edge.event.holds)
    return is_alone and not any(analysis.waiting.through(e, stall.hold.lock.cls, 0) for e in calls)


def _evidence(analysis: Analysis, stall: Stall, route: Route) -> Citation:
    victim, wait, victims, cls = stall.victim, stall.wait, analysis.victims, stall.hold.lock.cls
    taken = stall.frame.body, stall.hold.op.line
    if victim is None:
        return grounds.NO_VICTIM.at(*taken, lock=source_name(cls))
    is_odd_one_out = wait.kind not in _OFTEN_ORDERED and victims.has_one_slow_user(cls)
    is_long = bool(stall.bound) if wait.kind in TIMED_KINDS else is_odd_one_out
    is_simple = not route.forks and not route.first[1].block.tests and not has_way_out(wait)
    is_lengthy = bool(stall.bound) or wait.kind in ("retry", "poll")
    if is_long and is_simple:
        ground = grounds.PLAIN_STALL
    elif not (is_lengthy or _is_broadcast(wait, route) or victims.has_getter(cls)):
        return grounds.NO_GETTER.at(*taken, lock=source_name(cls))
    elif wait.kind in TIMED_KINDS:
        ground = grounds.TIMED_WAIT
    else:
        ground = grounds.OPEN_WAIT if wait.kind in SIGNALLED_KINDS else grounds.SLOW_CALL
    return ground.at(victim.body, victim.line, victim=victim.body.name)


def _is_broadcast(wait: Wait, route: Route) -> bool:
    """It sends to one receiver after another, so the slowest holds up all."""
    return wait.kind == "send" and route.event.block.loop is not None


def _objections(analysis: Analysis, stall: Stall, route: Route) -> Iterator[Citation]:
    wait, signals, cls = stall.wait, analysis.signals, stall.hold.lock.cls
    is_signalled = wait.kind in SIGNALLED_KINDS
    is_queued = len(wait.on) > 1 or any(analysis.values.capacity(queue) for _, queue in wait.on)
    is_served = (is_queued or not _is_broadcast(wait, route)) and signals.has_one_consumer(wait)
    is_for_readiness = has_way_out(wait) and bool(route.edges) and signals.is_latch(wait)
    is_work = not (
        stall.victim and (stall.victim.is_getter or (wait.kind == "sleep" and stall.bound))
    )
    has_room = analysis.waits.has_room(wait)
    most = FORKS_BEFORE_A_TIMED_WAIT if wait.kind in TIMED_KINDS else FORKS_BEFORE_A_WAIT
    signs = (
        (grounds.SERIALISES, is_work and analysis.victims.serialises(cls)),
        (grounds.SHORT_WAIT, _is_short(analysis, stall, route)),
        (grounds.UNKNOWN_LENGTH, wait.kind == "sleep" and bool(route.edges) and not stall.bound),
        (grounds.ROOM_CHECKED, wait.is_measured),
        (grounds.HAS_ROOM, (wait.is_brief and not wait.is_measured) or has_room),
        (grounds.OWN_WORK, signals.is_own_work(wait)),
        (grounds.REPLY, _is_reply(analysis, stall, route)),
        (grounds.DRAINED, is_served),
        (grounds.ADMISSION, signals.admits_under(wait, cls) or _only_shuts_out(analysis, stall)),
        (grounds.STOPPING, is_signalled and _follows_stop_request(analysis, route)),
        (grounds.STOPPING, wait.kind == "subprocess" and _follows(analysis, route, "Process.Kill")),
        (grounds.DURING_TEARDOWN, _is_last_act(analysis, stall, route)),
        (grounds.ROUTINE_IO, wait.kind in ("fsync", "dns") and route.forks > 0),
        (grounds.OWN_FILE, wait.kind == "fsync" and _follows(analysis, route, "os:File.Write")),
        (grounds.GUESSED_TARGET, stall.doubt > 1),
        (grounds.MANY_FORKS, route.forks > most),
        (grounds.READINESS, is_for_readiness),
        (grounds.JUST_MADE, is_private_to_each_caller(analysis, stall)),
    )
    place, words = (wait.body, wait.op.line), {"lock": source_name(cls), "forks": route.forks}
    return (ground.at(*place, **words) for ground, holds in signs if holds)


def _only_shuts_out(analysis: Analysis, stall: Stall) -> bool:
    """The hold covers nothing but the wait for a group, so it is there to keep `Add` away."""
    if not analysis.signals.is_added_to_under(stall.wait, stall.hold.lock.cls):
        return False
    covered = (event.op for event in stall.frame.events if stall.hold in event.holds)
    acts = [op for op in covered if type(op) is Call or getattr(op, "write", False)]
    return acts == [stall.wait.op]


def _is_reply(analysis: Analysis, stall: Stall, route: Route) -> bool:
    wait, signals = stall.wait, analysis.signals
    receivers = signals.enders(wait, *wait.on[0]) if wait.kind == "send" else []
    is_filed = analysis.enabling(stall.hold, route, wait).is_asked_for(receivers)
    return is_filed or signals.is_reply(wait)


def _follows(analysis: Analysis, route: Route, method: str) -> bool:
    """Earlier under the same locks, the waiting function has made such a call on that object."""
    wait, holds = route.event.op, route.event.holds
    subject = wait.args[0].path if type(wait) is Call and wait.args else ()
    earlier = (e.op for e in route.frame.events if e.holds == holds and e.op is not wait)
    calls = (op for op in earlier if type(op) is Call and method in op.name and op.args)
    alike = (call for call in calls if subject and call.args[0].path[: len(subject)] == subject)
    return any(
        analysis.effects.control(route.frame.body).always_passes(call, wait) for call in alike
    )


def _is_short(analysis: Analysis, stall: Stall, route: Route) -> bool:
    wait, least = stall.wait, analysis.options.min_wait_seconds
    if stall.seconds is not None:
        return stall.seconds < least
    each = once(wait, route) if wait.kind == "sleep" and route.forks else None
    return (wait.has_timeout and bool(wait.on)) or (each is not None and each < least)


def _is_last_act(analysis: Analysis, stall: Stall, route: Route) -> bool:
    """The holder, or its helper, ends something else as well, so it is shutting its object down."""
    holder = stall.frame.body
    helpers = (e.callee.body for e in route.edges[:1] if is_on_own_object(holder, e.call))
    endings = (op for body in (holder, *helpers) for op in analysis.lifecycle.endings(body))
    is_ending = any(op is not stall.wait.op for op in endings)
    return is_ending and stall.wait.kind not in TIMED_KINDS


def _follows_stop_request(analysis: Analysis, route: Route) -> bool:
    """Something has been closed, cancelled or shut down on the way to the wait."""
    events = (*(edge.event for edge in route.edges), route.event)
    frames = (*(edge.caller for edge in route.edges), route.frame)
    return any(
        request.line < event.op.line
        and analysis.effects.control(frame.body).can_follow(request, event.op)
        for frame, event in zip(frames, events, strict=True)
        for request in analysis.lifecycle.stop_requests(frame)
    )


CHECK = Check(RULE, find)
