from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from rules import grounds
from rules.checks import wording
from rules.checks.advice.holding import (
    can_hold_over,
    can_write_lock,
    changed_under,
    on_write_lock,
    ops_on,
)
from rules.checks.analysis import Analysis
from rules.checks.bad_unlock_by_helper import in_helpers
from rules.checks.fault import Check, Fault
from rules.concurrency.gates import gates_before
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Body, LockOp, MemoryOp, Op, Return
from rules.locksets.pairing import (
    count_regions,
    count_unpaired,
    has_untyped_call,
    is_held_by_the_batch,
    never_released,
    never_taken,
    passes_its_address,
)
from rules.locksets.state import Flow, Hold, Misstep
from rules.pointers.identity import UNKNOWN_ROOT, is_hidden, source_name
from rules.races.precedent import Precedent
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.types import scope_of
from rules.verdicts import decide

RULE = Rule(
    id="bad-unlock",
    severity="error",
    summary="A lock is released that is not held, or in the wrong mode.",
    harm="""The runtime stops the whole process with a fatal error that `recover` can't catch, or,
worse, another goroutine's hold is released.""",
    bad="""func (s *Store) Size() int {
	s.mu.RLock()
	defer s.mu.Unlock()
	return len(s.items)
}""",
    good="""func (s *Store) Size() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.items)
}""",
    limits="""A function may release its caller's lock. That is reported if no caller holds
it and no function returns with it held, if a caller then unlocks it as well, or if a change takes
the acquisition away and puts it nowhere else.""",
)


def find(analysis: Analysis) -> Iterator[Fault[Any]]:
    for flow in analysis.flows.values():
        missteps = [step for step in flow.missteps if step.kind in ("twice", "mode")]
        missteps += [*_never_held(analysis, flow)] or _no_longer_held(analysis, flow)
        for step in {step.op: step for step in missteps}.values():
            body, cls = flow.body, step.hold.lock.cls
            is_counted = step.kind != "mode" and is_held_by_the_batch(analysis.effects, flow, cls)
            against = [grounds.COUNTED.at(body, step.op.line)] * is_counted
            if step.kind == "not held" and (field := _field_that_mirrors(analysis, flow, step)):
                against.append(grounds.MIRRORED.at(body, step.op.line, field=source_name(field)))
            is_writer = (
                step.kind == "mode" and step.hold.read and changed_under(analysis, body, step.hold)
            )
            yield Fault(
                rule=RULE,
                cls=cls,
                body=body,
                line=step.op.line,
                kind="mode of a writer" if is_writer else step.kind,
                cause=(body, cls, step.kind),
                verdict=decide(grounds.BAD_RELEASE.at(body, step.op.line), against),
                evidence=step,
                describe=partial(_describe, analysis),
            )
    yield from in_helpers(analysis, RULE)


def _field_that_mirrors(analysis: Analysis, flow: Flow, step: Misstep) -> str:
    """One call locks and a later one unlocks, as a field that the function keeps says."""
    if step.hold.op is step.op or step.hold not in never_released(flow):
        return ""
    control = analysis.effects.control(flow.body)
    writes = [op for op in flow.body.ops() if type(op) is MemoryOp and op.write]
    # A field starts out false, and a lock free.
    gates = gates_before(control, control.place[step.op][0])
    fields = {w.path[-1] for w in writes} - {gate.path[-1] for gate in gates if gate.admits(False)}
    for half in (step.hold.op, step.op):
        tested = analysis.sections.tested(flow, [test for test, _ in control.place[half][0].tests])
        fields &= {op.path[-1] for op in tested if type(op) is MemoryOp}
        beside = (w for w in writes if control.can_follow(w, half) or control.can_follow(half, w))
        fields &= {write.path[-1] for write in beside}
    return min(fields, default="")


def _never_held(analysis: Analysis, flow: Flow) -> Iterator[Misstep]:
    frames = analysis.graph.frames_of[flow.body].values() if flow.expects else ()
    for cls, release in flow.expects.items():
        bit = analysis.entry.bit(cls)
        if not isinstance(release.op, LockOp) or any(analysis.entry.may[f] & bit for f in frames):
            continue
        if flow.body in analysis.contracts.of_function:
            continue
        if flow.body.parent and (
            count_regions(analysis.effects, flow.body.unit, cls) or not is_hidden(cls)
        ):
            continue
        if any(edge.event.holding(cls) for frame in frames for edge in frame.started_by):
            continue
        if release.lock.path[0] in flow.body.unit.reassigned and _has_lost_count(flow, cls):
            continue
        own = [hold for hold in flow.acquires.values() if hold.lock == release.lock]
        if earlier := [hold for hold in own if hold.op.line < release.op.line]:
            yield Misstep("not held", release.op, earlier[-1])
        elif not own and _nobody_passes_it_in(analysis, flow, cls):
            yield Misstep("not held", release.op, release)


def _has_lost_count(flow: Flow, cls: str) -> bool:
    """Holds whose variables have been given other objects count as one, however many they are."""
    held = [[hold.lock for hold in event.holds if hold.lock.cls == cls] for event in flow.events]
    is_unnamed = any(lock.path[0] == UNKNOWN_ROOT for locks in held for lock in locks)
    return is_unnamed and sum(hold.lock.cls == cls for hold in flow.acquires.values()) > 1


def _no_longer_held(analysis: Analysis, flow: Flow) -> list[Misstep]:
    """The change takes away an acquisition, puts it nowhere else, and leaves the release."""
    body, effects = flow.body, analysis.effects
    base = analysis.base if body.has_locks or flow.expects else None
    if not (base and base.changes(body)) or body in analysis.contracts.of_function:
        return []
    return [
        Misstep("not held", release.op, release)
        for release in never_taken(effects, flow)
        if (earlier := base.holding(body, cls := release.lock.cls))
        and count_regions(analysis.effects, body.unit, cls) < earlier.regions
        and count_unpaired(effects, body.unit, cls)[1] > earlier.never_taken
        and not (any(never_released(flow)) or _can_be_left_held(analysis, body, cls))
        and not _may_be_a_callers_now(analysis, base, body, cls)
    ]


def _may_be_a_callers_now(analysis: Analysis, base: Precedent, body: Body, cls: str) -> bool:
    """A function that the change alters holds the lock, and runs or starts this one."""
    frames = analysis.graph.frames_of[body].values()
    starters = (go for frame in frames for go in frame.started_by)
    entry, bit = analysis.entry, analysis.entry.bit(cls)
    is_held = any(entry.may[frame] & bit for frame in frames)
    is_held |= any(entry.at(go.event, entry.may[go.caller]) & bit for go in starters)
    altered = filter(None, map(analysis.values.bodies.get, base.altered))
    return is_held and any(count_regions(analysis.effects, other.unit, cls) for other in altered)


def _can_be_left_held(analysis: Analysis, body: Body, cls: str) -> bool:
    """Some function keeps the lock, or this one has it taken under another name."""
    return cls in analysis.kept_locks or passes_its_address(body.unit, cls)


def _nobody_passes_it_in(analysis: Analysis, flow: Flow, cls: str) -> bool:
    """Its callers are known or can't name the lock, and no function ends with the lock held."""
    if _can_be_left_held(analysis, flow.body, cls):
        return False
    callers = [e for frame in analysis.graph.frames_of[flow.body].values() for e in frame.callers]
    near = (flow.body, *(edge.caller.body for edge in callers))
    if any(has_untyped_call(body.unit, ("Lock", "RLock")) for body in near):
        return False
    is_started = any(frame.started_by for frame in analysis.graph.frames_of[flow.body].values())
    is_private = flow.body.is_exported and is_hidden(cls)
    theirs = {hold.lock.cls for e in callers for hold in (*e.event.holds, *e.event.dropped)}
    return (
        (bool(callers) or is_started or is_private)
        and cls not in theirs
        and all(_is_declared_in_place(analysis, lock) for lock in (cls, *theirs))
    )


def _is_declared_in_place(analysis: Analysis, cls: str) -> bool:
    """A pointer or a `Locker` can be any lock, held under another name."""
    types = analysis.types
    is_declared = cls in types.own_locks.get(scope_of(cls), ())
    return is_declared and bool(types.lock_inside(types.declared_type(cls)))


def _first_release(analysis: Analysis, body: Body, step: Misstep) -> tuple[Op, Op] | None:
    """One that no acquisition follows, with the second release or the return that runs that."""
    flow, control = analysis.flows[body], analysis.effects.control(body)
    same = step.hold.lock, step.hold.read
    holds = [op for op, hold in flow.acquires.items() if (hold.lock, hold.read) == same]
    releases = (release for op in holds for release in flow.releases.get(op, ()))
    for release in (op for op in releases if not is_deferred(op)):
        for later in control.between(release, holds):
            is_run = type(later) is Return and control.leads_to(step.op, later)
            if is_run if is_deferred(step.op) else later is step.op:
                return release, later
    return None


def _is_released_again(analysis: Analysis, body: Body, release: Op) -> bool:
    unlocks = [op for op in body.ops() if type(op) is LockOp and op.action == "unlock"]
    paths = {op.lock.path for op in unlocks if op is release}
    control = analysis.effects.control(body)
    return any(
        op.lock.path in paths and op.line > release.line and control.leads_to(release, op)
        for op in unlocks
    )


def _is_spare(analysis: Analysis, fault: Fault[Misstep], release: Op) -> bool:
    """The function may keep the lock from there to its end."""
    rest = set(analysis.effects.control(fault.body).between(release, ()))
    is_last = type(release) is LockOp and not any(type(op) is LockOp for op in rest)
    deferred = (call for call in fault.body.calls if is_deferred(call))
    rest.update(call for call in deferred if call.line > fault.line)
    return is_last and can_hold_over(analysis, fault.body, rest, fault.cls)


def _left_held(analysis: Analysis, body: Body, release: Op) -> Hold | None:
    """Another lock, which the function has taken by then and never releases."""
    flow = analysis.flows[body]
    earlier = (hold for hold in flow.acquires.values() if hold.op.line < release.line)
    return next((hold for hold in earlier if not flow.releases.get(hold.op)), None)


def _describe(analysis: Analysis, faults: Sequence[Fault[Misstep]]) -> Finding:
    fault, step = faults[0], faults[0].evidence
    hold, lock = step.hold, wording.lock_text(fault.body, step.hold)
    is_taken = hold.op is not step.op and getattr(hold.op, "action", "") != "unlock"
    trace = [wording.taken(fault.body, hold)] if is_taken else []
    found = _first_release(analysis, fault.body, step) if step.kind == "twice" else None
    first, end = found or (None, None)
    if first and first is not step.op:
        trace.append(Step(fault.body.file, first.line, "it is first released here"))
    if type(end) is Return:
        trace.append(Step(fault.body.file, end.line, "the function returns without it"))
    trace += (Step(fault.body.file, f.line, "it is released here") for f in faults)
    if step.kind == "mode":
        wrong, right = ("Unlock", "RUnlock") if hold.read else ("RUnlock", "Unlock")
        message = f"`{lock}` is {wording.mode(hold)} but released with `{wrong}`, which is fatal."
        detail, advice = f"It is taken on line {hold.op.line}.", f"Use `{right}`."
        if hold.read and (write := changed_under(analysis, fault.body, hold)):
            detail += f" The hold also changes `{write.text}`, which needs the write lock."
            advice = on_write_lock(analysis, fault.body, hold)
            advice *= can_write_lock(analysis, fault.body, hold)
    elif step.kind == "twice":
        message = f"`{lock}` can be released twice, which is a fatal error."
        where = f"on line {first.line}" if first else "already"
        detail = f"One path to the unlock on line {fault.line} has released it {where}."
        advice = f"Keep that path from reaching line {fault.line} with the lock free." * (
            not is_deferred(step.op)
        )
        if first is step.op:
            detail = f"One path through the loop comes back to line {fault.line} without the lock."
            advice = "Take it again on every path that goes round the loop."
        elif first and is_deferred(step.op):
            detail = f"Line {first.line} releases it, and then the `defer` does so again."
            advice = "Replace the `defer` by an unlock on each path that still holds the lock."
            if _is_spare(analysis, fault, first):
                advice = f"Remove the unlock on line {first.line}."
    else:
        message = f"`{lock}` is released on a path that does not hold it, which is a fatal error."
        detail = "No caller holds it either."
        advice = "Release it only where it was taken." * is_taken
        rest = ops_on(fault.body, range(fault.line + 1, fault.body.end + 1))
        if not is_taken and (other := _left_held(analysis, fault.body, step.op)):
            name = wording.lock_text(fault.body, other)
            detail += f" Line {other.op.line} takes `{name}`, which may be the lock that is meant."
        elif not is_taken and is_deferred(step.op):
            advice = "Take it before the `defer`." * can_hold_over(
                analysis, fault.body, rest, fault.cls
            )
        elif not is_taken and _is_released_again(analysis, fault.body, step.op):
            advice = (
                f"It is unlocked again further on, so line {fault.line} may be meant to lock it."
            )
    return fault.finding(message, trace, detail=detail, advice=advice)


CHECK = Check(RULE, find, asks_base=True)
