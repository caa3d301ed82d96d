from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rules import grounds
from rules.blocking.waits import Wait
from rules.checks import wording
from rules.checks.advice.holding import (
    can_hold_over,
    can_lock_around,
    is_awaited_under,
    lock_name,
    ops_on,
)
from rules.checks.analysis import Analysis
from rules.checks.cond_misuse_silence import missing_wake_ups
from rules.checks.cond_misuse_wake_ups import lost_wake_ups
from rules.checks.fault import Check, Fault
from rules.concurrency.flags import Flag
from rules.ir.ops import ADDRESS_TOKEN, Body, Call, MemoryOp, Test
from rules.locksets.call_graph import Frame
from rules.locksets.state import Event
from rules.pointers.identity import source_name
from rules.report import Finding, Step
from rules.rule import Rule
from rules.verdicts import Ground, decide

RULE = Rule(
    id="cond-misuse",
    severity="error",
    summary="`Cond.Wait` is called without its lock, its condition is not checked again, or its "
    "wake-up is missing or can be lost.",
    harm="""`Wait` unlocks first, which is fatal unless the write lock is held. And between the
signal and the wake-up another goroutine can make the condition false again.""",
    bad="""func (s *Store) Take() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count == 0 {
		s.ready.Wait()
	}
	s.count--
}""",
    good="""func (s *Store) Take() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.count == 0 {
		s.ready.Wait()
	}
	s.count--
}""",
    limits="""Any loop around the wait, in the function or in a caller, counts as a second look. A
wake-up counts as lost only if it follows a change that takes no lock, such as a cancellation, and
is not repeated on a timer. It counts as missing if a function sets for good a flag that the waiter
tests, and there is no wake-up in that function, in what it calls or in its callers. In a review it
is also missing if a function stops waking, and still changes what the waiter looks at. A single
test is only a note if it is of a flag that every waker sets and nothing clears.""",
)


def find(analysis: Analysis) -> Iterator[Fault[Any]]:
    found = partial(_fault, analysis)
    for frame, waits in analysis.waiting.own.items():
        for op, wait in {event.op: wait for event, wait in waits if wait.frees}.items():
            assert type(op) is Call
            events = [event for event, _ in waits if event.op is op]
            cls, body = wait.frees or "", frame.body
            if _is_unlocked(analysis, frame, events, cls):
                yield found(cls, body, op, "unlocked", grounds.WAIT_WITHOUT_LOCK)
            elif _is_only_read_locked(analysis, frame, op, events, cls):
                yield found(cls, body, op, "read-locked", grounds.WAIT_UNDER_READ_LOCK)
            elif places := [*_unchecked(analysis, frame, events[0])]:
                for waiter, event, call in places:
                    fault = found(cls, waiter, call, "unchecked", grounds.WAIT_WITHOUT_LOOP)
                    is_settled = _is_one_shot(analysis, wait, event)
                    against = [grounds.ONE_SHOT.at(body, op.line)] * is_settled
                    if not is_settled and _is_a_barrier(analysis, wait, waiter, event):
                        against.append(grounds.BARRIER.at(body, op.line))
                    yield replace(fault, verdict=fault.verdict.citing(against))
            else:
                for waker, call in lost_wake_ups(analysis, wait, cls):
                    yield found(cls, waker, call, "lost", grounds.LOST_WAKE_UP, (body, op.line))
                yield from missing_wake_ups(analysis, RULE, wait, events[0])


def _fault(
    analysis: Analysis,
    cls: str,
    body: Body,
    call: Call,
    kind: str,
    ground: Ground,
    *lines: tuple[Body, int],
) -> Fault[Call]:
    return Fault(
        rule=RULE,
        cls=cls,
        body=body,
        line=call.line,
        kind=kind,
        cause=call,
        verdict=decide(ground.at(body, call.line, lock=source_name(cls))),
        evidence=call,
        describe=partial(_describe, analysis),
        lines=lines,
    )


def _is_unlocked(analysis: Analysis, frame: Frame, events: list[Event], cls: str) -> bool:
    if any(event.holds for event in events) or analysis.entry.may[frame]:
        return False
    callers = [frame]
    for caller in callers:
        takes_it = any(hold.lock.cls == cls for hold in caller.flow.acquires.values())
        if takes_it or caller.started_by or caller.body.is_exported or caller.body.name == "main":
            return True
        callers += dict.fromkeys(e.caller for e in caller.callers if e.caller not in callers)
    return False


def _is_only_read_locked(
    analysis: Analysis, frame: Frame, wait: Call, events: list[Event], cls: str
) -> bool:
    """`Wait` releases the write lock, unless the Cond was made with an `RLocker`."""
    lockers = analysis.values.objects(wait.args[0].source)
    entry, both = analysis.entry, analysis.entry.bit(cls) | analysis.entry.bit(cls, write=True)
    held = (entry.at(event, entry.may[frame]) & both for event in events)
    is_for_writers = all(locker.startswith(ADDRESS_TOKEN) for locker in lockers)
    return is_for_writers and all(locks == entry.bit(cls) for locks in held)


def _unchecked(analysis: Analysis, frame: Frame, wait: Event) -> Iterator[tuple[Body, Event, Call]]:
    """The wait itself, or the calls of a helper that only waits, and leaves the test to them."""
    places = [(frame, wait)]
    if not (frame.flow.acquires or any(type(op) is Test for op in frame.body.ops())):
        places = [
            (e.caller, e.event)
            for e in frame.callers_past_forwarders()
            if not (e.doubt or wait.block.loop)
        ]
    for waiter, event in places:
        if type(event.op) is Call and _is_unchecked(analysis, waiter, event):
            yield waiter.body, event, event.op


def _is_unchecked(analysis: Analysis, frame: Frame, wait: Event) -> bool:
    comes_again = analysis.effects.control(frame.body).leads_to(wait.op, wait.op)
    if wait.block.loop or comes_again or not wait.block.tests:
        return False
    is_recursive = any(edge.caller.body is frame.body for edge in frame.callers_past_forwarders())
    if is_recursive or any(edge.event.block.loop for edge in frame.callers):
        return False
    later = (op for block in frame.body.blocks for op in block.ops if op.line > wait.op.line)
    ruled_out = {event.op for event in frame.flow.events} - {event.op for event in frame.events}
    return not any(isinstance(op, Test) and op not in ruled_out for op in later)


def _is_a_barrier(analysis: Analysis, wait: Wait, waiter: Body, event: Event) -> bool:
    """All are woken at once, on a test of the same count, and the waiter then takes nothing."""

    def counts(event: Event) -> set[str]:
        tests = (test for test, _ in event.block.tests[-1:] if test.key.startswith("( "))
        return {word for test in tests for word in test.key.split() if word[0] in ".#"}

    follows, awaited = analysis.effects.control(waiter).leads_to, counts(event)
    later = (op for op in waiter.ops() if follows(event.op, op))
    wakers = [signal.event for signal in analysis.signals.enders(wait, *wait.on[0])]
    return (
        bool(wakers)
        and not any(type(op) is Call or getattr(op, "write", False) for op in later)
        and all(
            waker
            and getattr(waker.op, "name", "") == "sync:Cond.Broadcast"
            and counts(waker) == awaited != set()
            for waker in wakers
        )
    )


def _is_one_shot(analysis: Analysis, wait: Wait, event: Event) -> bool:
    """Go's `Wait` never wakes by itself, so one test is enough if each waker settles it."""
    flags, (test, truth) = analysis.happens_before.flags, event.block.tests[-1]
    fields = [use.path[-1] for use in test.uses if type(use) is MemoryOp]
    if truth or not fields or not flags.is_final(awaited := Flag(fields[-1], True)):
        return False
    wakers = [signal.frame.body for signal in analysis.signals.enders(wait, *wait.on[0])]
    return bool(wakers) and all(awaited in {flags.set_by(w, op) for op in w.ops()} for w in wakers)


def is_tested_unlocked(analysis: Analysis, lost: Fault[Call]) -> bool:
    """The waiter looks before it locks, so a lock around the wake-up is not enough."""
    waiter, line = lost.lines[0]
    events = analysis.flows[waiter].events
    waits = (event for event in events if event.op.line == line)
    holds = [(event, hold) for event in waits if (hold := event.holding(lost.cls))]
    tests = ((test, hold) for event, hold in holds for test, _ in event.block.tests)
    asking = ((test, hold) for test, hold in tests if any(type(use) is Call for use in test.uses))
    return {test.line < hold.op.line for test, hold in asking} == {True}


def _describe(analysis: Analysis, faults: Sequence[Fault[Call]]) -> Finding:
    fault, call = faults[0], faults[0].evidence
    trace = [Step(fault.body.file, fault.line, "the wait is here")]
    lock = lock_name(analysis, fault.cls)
    if fault.kind == "lost":
        waiter, line = fault.lines[0]
        others = [other.body.name for other in faults if other.body.unit is not fault.body.unit]
        more = f" The same goes for {wording.names(others)}." if others else ""
        is_safe = can_lock_around(analysis, fault.body, [call], fault.cls)
        is_shared = analysis.types.declared_type(fault.cls).name.endswith("RWMutex")
        advice = f"Hold `{lock}`{' for writing' * is_shared} around the wake-up"
        if is_tested_unlocked(analysis, fault):
            advice += f", and have `{waiter.name}` test its condition in the hold in which it waits"
        return fault.finding(
            f"This wake-up can be lost, as it does not hold `{lock}`.",
            [
                *(
                    Step(f.body.file, f.line, "the wake-up is given here, with no lock")
                    for f in faults
                ),
                Step(waiter.file, line, "the wait is here"),
            ],
            detail=f"`{waiter.name}` waits for something that changes outside the lock. If that "
            f"happens between its test and its `Wait`, it sleeps for ever.{more}",
            advice=f"{advice}." * is_safe,
        )
    if fault.kind == "read-locked":
        return fault.finding(
            f"`{call.text}` unlocks `{lock}`, which is only read-locked. That is a fatal error.",
            trace,
            advice="Take the write lock for this wait.",
        )
    if fault.kind == "unlocked":
        message = f"`{call.text}` is called without `{lock}`, which is a fatal error."
        tests = analysis.effects.control(fault.body).place[call][0].tests[-1:]
        asked = ops_on(fault.body, range(tests[0][0].line, call.line + 1)) - {call} if tests else ()
        starts = analysis.contexts.starts_of(fault.body)
        advice = f"Hold `{lock}` around the wait{' and the test before it' * bool(tests)}."
        is_safe = can_hold_over(analysis, fault.body, set(asked), fault.cls)
        is_safe &= not any(is_awaited_under(analysis, go, fault.cls) for go in starts)
        return fault.finding(message, trace, advice=advice * is_safe)
    return fault.finding(
        f"The condition is not checked again after `{call.text}`.",
        trace,
        detail="Another goroutine can change it between the signal and the wake-up.",
        advice="Wait in a `for` loop instead of an `if`.",
    )


CHECK = Check(RULE, find, asks_base=True)
