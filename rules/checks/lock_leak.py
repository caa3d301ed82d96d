from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from rules import grounds
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.checks.lock_leak_handovers import is_left_for_another
from rules.checks.lock_leak_latent import call_that_cannot_fail, is_a_lost_candidate
from rules.checks.lock_leak_text import Leak, describe
from rules.checks.lock_leak_unreleased import Unreleased
from rules.ir.ops import Body, Call, Jump, LockOp, MemoryOp
from rules.locksets.outcomes import are_told_apart, differ_by_flag
from rules.locksets.pairing import is_held_by_the_batch
from rules.locksets.state import Exit, Flow, Hold
from rules.rule import Rule
from rules.verdicts import decide

RULE = Rule(
    id="lock-leak",
    severity="error",
    summary="A path leaves a lock held that should have been released.",
    harm="""The next goroutine to ask for the lock waits for ever. The usual causes are an early
`return`, `continue` or `break`, a `defer` inside a loop, and `defer mu.Lock()` for `Unlock`.""",
    bad="""func (s *Store) Add(key string) {
	s.mu.Lock()
	if s.closed {
		return
	}
	s.items[key] = true
	s.mu.Unlock()
}""",
    good="""func (s *Store) Add(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.items[key] = true
}""",
    limits="""A function that returns locked on every successful path is taken to mean it, and so is
one whose callers release the lock. If it returns a function or an object that unlocks, a path that
returns nil in its place is a leak. One that never unlocks is reported if nothing else could do so
for it, or if a change takes its unlock away and puts it nowhere else. Tests of one thing against
constants, such as `k == 1` and `k > 1`, are matched with each other. A loop is taken to be able to
run any number of times. A `switch` with no `default` is taken to be able to match no case, unless
it has a case for every constant of its type. A leak after the error of a function that never
returns one is a warning.""",
)


def find(analysis: Analysis) -> Iterator[Fault[Leak]]:
    unreleased = Unreleased(analysis)
    for flow in analysis.flows.values():
        seen: set[object] = set()
        forgotten = (("never", hold.op.line, hold) for hold in unreleased.of(flow))
        for kind, line, hold in [*_leaks(analysis, flow, unreleased)] or forgotten:
            if (line, hold.op) not in seen:
                seen.add((line, hold.op))
                releases = flow.releases.get(hold.op, ())
                last = max((op.line for op in releases), default=None)
                releaser = _partial_release(analysis, flow, hold, line)
                is_mixed = bool(releaser) or _also_arrives_free(flow, hold, line)
                leak = Leak(hold, last, is_mixed, releaser)
                place = flow.body, line
                ends = (way for way in flow.exits if way.op.line == line)
                is_keyless = any(unreleased.fails_without_its_key(flow, end, hold) for end in ends)
                may_be_handed = kind in ("continue", "return") and not is_keyless
                is_handed = may_be_handed and is_left_for_another(analysis, flow, hold, line)
                against = [grounds.HANDED_OVER.at(*place)] * is_handed
                if kind in ("return", "continue") and _asks_a_releaser(analysis, flow, hold, line):
                    against.append(grounds.MAY_BE_RELEASED.at(*place))
                is_mid_batch = kind == "return" and _is_in_its_loop(flow, hold, line)
                if not is_mid_batch and is_held_by_the_batch(analysis.effects, flow, hold.lock.cls):
                    against.append(grounds.COUNTED.at(*place))
                if kind == "return" and (call := call_that_cannot_fail(analysis, flow, line)):
                    against.append(grounds.CANNOT_FAIL.at(flow.body, call.line, call=call.text))
                if kind == "return" and is_a_lost_candidate(analysis, flow, hold, line):
                    against.append(grounds.NEVER_SHARED.at(*place))
                yield Fault(
                    rule=RULE,
                    cls=hold.lock.cls,
                    body=flow.body,
                    line=line,
                    kind=kind,
                    cause=(flow.body, hold.lock.cls),
                    verdict=decide(grounds.LEAK.at(*place), against),
                    evidence=leak,
                    describe=partial(describe, analysis),
                )


def _is_in_its_loop(flow: Flow, hold: Hold, line: int) -> bool:
    loops = (event.block.loop for event in flow.events if event.op is hold.op)
    return any(loop.line < line < loop.end for loop in loops if loop)


def _also_arrives_free(flow: Flow, hold: Hold, line: int) -> bool:
    jumps = (e.holds for e in flow.events if type(e.op) is Jump and e.op.line == line)
    ends = (way.holds for way in flow.exits if way.op.line == line)
    return any(all(h.lock.cls != hold.lock.cls for h in holds) for holds in (*jumps, *ends))


def _partial_release(analysis: Analysis, flow: Flow, hold: Hold, line: int) -> Call | None:
    for call in flow.releases.get(hold.op, ()):
        if type(call) is Call and call.line <= line:
            outcomes, _ = analysis.effects.of_call(flow.body, call)
            if any(not o.released for o in outcomes) and _also_arrives_free(flow, hold, line):
                return call
    control, ends = (
        analysis.effects.control(flow.body),
        [w.op for w in flow.exits if w.op.line == line],
    )
    calls = (e.op for e in flow.events if type(e.op) is Call and hold in e.holds)
    on_the_way = (call for call in calls if all(control.always_passes(call, end) for end in ends))
    unclear = (c for c in on_the_way if ends and _releases_unclearly(analysis, flow.body, c, hold))
    return next(unclear, None)


def _releases_unclearly(analysis: Analysis, body: Body, call: Call, hold: Hold) -> bool:
    """Some of the callee's exits have unlocked, but a caller can't tell them from the others."""
    is_clear = analysis.effects.of_call(body, call)[0]
    helpers = (i.target.body for i in analysis.effects.invocations(body, call) if not is_clear)
    workers = map(analysis.identity.forwarders.worker, helpers)
    exits = (way for worker in workers for way in analysis.flows[worker].exits)
    return any(gone.lock.cls == hold.lock.cls for way in exits for gone in way.dropped)


def _asks_a_releaser(analysis: Analysis, flow: Flow, hold: Hold, line: int) -> bool:
    """It returns on the answer of a helper that at times unlocks, and that may be what it says."""
    blocks = (event.block for event in flow.events if event.op.line == line)
    passed = (passed for block in blocks for passed in block.tests[-1:])
    tests = [test for test, is_true in passed if is_true or test.key.startswith("( ")]
    calls = (op for op in analysis.sections.tested(flow, tests) if type(op) is Call)
    return any(_releases_unclearly(analysis, flow.body, call, hold) for call in calls)


def _leaks(
    analysis: Analysis, flow: Flow, unreleased: Unreleased
) -> Iterator[tuple[str, int, Hold]]:
    carried = set()
    for kind, op, hold in flow.missteps:
        releases = flow.releases.get(hold.op, ())
        if kind == "panic":
            yield "panic", op.line, hold
        elif kind == "carried" and hold.lock.is_definite and _defers_in_loop(flow, hold):
            carried.add(hold.op)
            yield "defer in loop", hold.op.line, hold
        elif kind == "carried" and any(getattr(op, "mode", "") == "now" for op in releases):
            if jump := _jump_with(flow, hold, "continue") or _break_of_a_case(flow, hold):
                carried.add(hold.op)
                yield jump.keyword, jump.line, hold
            elif hold.lock.is_definite:
                carried.add(hold.op)
                yield "next turn", hold.op.line, hold
    for way in flow.exits:
        for hold in way.holds:
            if isinstance(hold.op, LockOp) and hold.op.mode == "defer":
                if len(way.holds) > 1:
                    yield "deferred lock", hold.op.line, hold
            elif _drops_its_unlock(analysis, flow, hold):
                yield "dropped unlock", hold.op.line, hold
            elif _hangs_before(analysis, flow, way, hold):
                continue
            elif hold.op not in carried and (
                _is_oversight(analysis, flow, way, hold)
                or unreleased.has_no_heir(flow, hold)
                or unreleased.fails_without_its_key(flow, way, hold)
            ):
                jump = _jump_with(flow, hold, "break")
                is_cause = jump and way.op.line > jump.line and _is_left_by(flow, hold, way)
                yield (
                    ("break", jump.line, hold)
                    if jump and is_cause
                    else ("return", way.op.line, hold)
                )


def _hangs_before(analysis: Analysis, flow: Flow, way: Exit, hold: Hold) -> bool:
    """Every way to this exit takes the lock a second time, which is `double-lock`'s to tell."""
    control = analysis.effects.control(flow.body)
    twins = [op for op, other in flow.acquires.items() if other.lock == hold.lock and not op.read]
    return hold.lock.is_definite and any(
        (op.action, op.mode) == ("lock", "now")
        and all(hold in event.holds for event in flow.events if event.op is op)
        and bool(flow.releases.get(op))
        and control.always_passes(op, way.op)
        for op in twins
    )


def _drops_its_unlock(analysis: Analysis, flow: Flow, hold: Hold) -> bool:
    """`defer s.hold()` for `defer s.hold()()`."""
    call = hold.op
    is_deferred = type(call) is Call and (call.mode, call.dispatch) == ("defer", "static")
    callee = analysis.values.bodies.get(call.name) if type(call) is Call and is_deferred else None
    return callee is not None and [type_.kind for type_ in callee.result_types] == ["func"]


def _is_oversight(analysis: Analysis, flow: Flow, way: Exit, hold: Hold) -> bool:
    if any(len({h for h in e.holds if h.op is hold.op}) > 1 for e in flow.events) and isinstance(
        hold.op, Call
    ):
        return False  # One call took several locks of a class, and their releases can't be paired.
    alike = {hold.op, *(op for op, other in flow.acquires.items() if other.lock == hold.lock)}
    releases = [release for op in alike for release in flow.releases.get(op, ())]
    if not hold.lock.is_definite:
        releases = [op for op in releases if getattr(op, "mode", "") != "defer"]
    if not releases or any(gone.lock.cls == hold.lock.cls for gone in way.dropped):
        return False
    if any(isinstance(h.op, LockOp) and h.op.mode == "defer" for h in way.holds):
        return False
    free = [other for other in flow.exits if all(h.lock.cls != hold.lock.cls for h in other.holds)]
    if _is_noted_for_later(analysis, flow, way, hold):
        return False
    if not free and _jump_with(flow, hold, "break") and _is_left_by(flow, hold, way):
        callers = analysis.effects.callers[flow.body]
        return not any(_takes_over(analysis, caller, hold.lock.cls) for caller in callers)
    if not free:
        return way.results[-1:] == (True,) and flow.body.result_types[-1].name == "error"
    if all(differ_by_flag(flow.body, way, other) for other in free) and not _is_early(way, flow):
        return False
    if all(are_told_apart(flow.body, way, other) for other in free if other.op is not way.op):
        is_untold = not all(are_told_apart(flow.body, way, other) for other in free)
        has_callers = bool(analysis.effects.callers[flow.body])
        return (is_untold and not has_callers) or not _is_handed_over(analysis, flow, way, hold)
    return True


def _is_noted_for_later(analysis: Analysis, flow: Flow, way: Exit, hold: Hold) -> bool:
    """It records that it keeps the lock, and another function unlocks if it finds that record."""
    if way.results[-1:] == (True,):
        return False
    accesses = analysis.accesses.in_body.get(flow.body, ())
    written = {t.path[-1] for t in accesses if t.write and any(hold in e.holds for e in t.events)}
    for other in analysis.flows.values() if written else ():
        release = other.expects.get(hold.lock.cls)
        if release and all(own.lock.cls != hold.lock.cls for own in other.acquires.values()):
            tests = (test for e in other.events if e.op is release.op for test, _ in e.block.tests)
            if any(type(u) is MemoryOp and u.path[-1] in written for t in tests for u in t.uses):
                return True
    return False


def _is_early(way: Exit, flow: Flow) -> bool:
    return way.op is not flow.body.returns[-1] and not flow.body.parent


def _is_handed_over(analysis: Analysis, flow: Flow, way: Exit, hold: Hold) -> bool:
    if any(value.type.kind == "func" and value.truth for value in way.op.values):
        return True
    frames = analysis.graph.frames_of[flow.body].values()
    callers = [edge.caller.body for frame in frames for edge in frame.callers]
    if not callers:
        return any(result is not None for result in way.results) and not _is_early(way, flow)
    return any(_takes_over(analysis, caller, hold.lock.cls) for caller in callers)


def _takes_over(analysis: Analysis, caller: Body, cls: str) -> bool:
    """It releases the lock that it was handed, or does nothing but pass it on."""
    flow = analysis.flows[caller]
    if any(isinstance(op, Call) for op in flow.releases):
        return True
    own = (hold for body in caller.unit.bodies for hold in analysis.flows[body].acquires.values())
    return all(hold.lock.cls != cls for hold in own) and (
        analysis.effects.releases(caller, cls) or bool(flow.outcomes and caller.result_types)
    )


def _defers_in_loop(flow: Flow, hold: Hold) -> bool:
    looped = {op for block in flow.body.blocks if block.loop for op in block.ops}
    return any(
        isinstance(op, LockOp) and op.mode == "defer" and op.lock.path == hold.op.lock.path
        for op in looped
        if isinstance(hold.op, LockOp)
    )


def _jump_with(flow: Flow, hold: Hold, keyword: str) -> Jump | None:
    """A jump out of the loop turn in which the lock was taken, at best one that always has it."""
    loop = next((event.block.loop for event in flow.events if event.op is hold.op), None)
    jumps = [event for event in flow.events if type(event.op) is Jump]
    for event in sorted(jumps, key=lambda event: _also_arrives_free(flow, hold, event.op.line)):
        if isinstance(event.op, Jump) and event.op.keyword == keyword and loop:
            is_held = any(h.op is hold.op and h.lock.path[0] != "?" for h in event.holds)
            # A label can take it out of an inner loop too.
            lands_in = loop if keyword == "continue" else loop.outer
            ends_the_turn = any(target.loop is lands_in for target, _, _ in event.block.exits)
            ends_the_turn |= event.block.loop is loop
            if is_held and ends_the_turn and hold.op.line < event.op.line <= loop.end:
                return event.op
    return None


def _break_of_a_case(flow: Flow, hold: Hold) -> Jump | None:
    """It leaves a `select` or a `switch` with the lock, and then nothing ends the hold."""
    jump = _jump_with(flow, hold, "break")
    blocks = {event.op: event.block for event in flow.events}
    after = [target for target, _, _ in blocks[jump].exits] if jump else []
    is_in_the_loop = any(target.loop is blocks[hold.op].loop for target in after)
    releases = (blocks[op].index for op in flow.releases.get(hold.op, ()) if op in blocks)
    return jump if is_in_the_loop and all(index < after[0].index for index in releases) else None


def _is_left_by(flow: Flow, hold: Hold, way: Exit) -> bool:
    loop = next((event.block.loop for event in flow.events if event.op is hold.op), None)
    return loop is not None and way.op.line > loop.end


CHECK = Check(RULE, find, asks_base=True)
