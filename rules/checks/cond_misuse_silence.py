"""The part of `cond-misuse` about a change that a waiter needs, and that nobody tells it of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rules import grounds
from rules.blocking.signals import Signal, woken_by
from rules.blocking.waits import Wait
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.cond_misuse_wake_ups import is_repeated_by_the_clock
from rules.checks.fault import Fault
from rules.concurrency.flags import Flag
from rules.ir.ops import Body, Call, MemoryOp, Op, Path, communications
from rules.locksets.call_graph import Frame
from rules.locksets.state import Event
from rules.locksets.traversal import reachable
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.types import owner
from rules.verdicts import decide

_CALLERS_ASKED = 3


class Silence(NamedTuple):
    wait: Wait
    changed: Path


def missing_wake_ups(
    analysis: Analysis, rule: Rule, wait: Wait, event: Event
) -> Iterator[Fault[Silence]]:
    found = dict.fromkeys(_silent_flags(analysis, wait, event), grounds.NO_WAKE_UP)
    for body, op in _former_wakers(analysis, wait, event):
        if all(other.unit is not body.unit for other, _ in found):
            found[body, op] = grounds.WAKE_UP_REMOVED
    for (body, op), ground in found.items():
        yield Fault(
            rule=rule,
            cls=wait.frees or "",
            body=body,
            line=op.line,
            kind="silent",
            target="".join(wait.on[0][1].path[-1:]),
            verdict=decide(ground.at(body, op.line)),
            evidence=Silence(wait, _changed(op)),
            describe=_describe,
        )


def _silent_flags(analysis: Analysis, wait: Wait, event: Event) -> Iterator[tuple[Body, Op]]:
    raisers = [*_flag_raisers(analysis, wait, event)]
    signals = analysis.signals.enders(wait, *wait.on[0]) if raisers else []
    if any(s.event and is_repeated_by_the_clock(analysis, s.frame, s.event) for s in signals):
        return
    wakers = reachable((signal.frame for signal in signals), _above)
    for body, op in raisers:
        frames = analysis.graph.frames_of[body].values()
        silent = (frame for frame in frames if _is_silent(frame, wakers, _CALLERS_ASKED))
        if any(not _tells_a_waker(analysis, frame, signals) for frame in silent):
            yield body, op


def _flag_raisers(analysis: Analysis, wait: Wait, event: Event) -> Iterator[tuple[Body, Op]]:
    """They set for good a flag that the waiter tests each time round."""
    flags, control = analysis.happens_before.flags, analysis.effects.control(wait.body)
    awaited = {
        Flag(field, not truth)
        for test, truth in event.block.tests
        if not test.key.startswith("( ") and control.leads_to(wait.op, test)
        for field in flags.tested_by(wait.body, test)
    }
    for flag in filter(flags.is_final, sorted(awaited)):
        for body, op in flags.stores(flag):
            is_new = analysis.ownership.is_owned(body, _changed(op)[:1], op)
            is_in_use = not is_new and (type(op) is Call or flags.is_locked(body, op))
            if is_in_use and analysis.witnesses.runs_elsewhere(body, wait.body):
                yield body, op


def _former_wakers(analysis: Analysis, wait: Wait, event: Event) -> Iterator[tuple[Body, Op]]:
    """They still change the waiter's state, and nobody has taken their wake-up over."""
    cond, bodies, base = "".join(wait.on[0][1].path[-1:]), analysis.values.bodies, analysis.base
    if not (base and (before := base.wakers.get(cond))):
        return
    now = {
        key for key in base.altered & bodies.keys() if cond in woken_by(bodies[key].unit, bodies)
    }
    watched = _state_looked_at(analysis, wait)
    near = {signal.frame for signal in analysis.signals.enders(wait, *wait.on[0])}
    for _ in range(_CALLERS_ASKED):
        near.update([caller for frame in near for caller in _above(frame)])
    waking = {frame.body.unit for frame in near}
    for key in sorted(bodies.keys() & {*before} - now) if now <= {*before} else ():
        unit = bodies[key].unit
        callers = analysis.effects.callers[bodies[key]]
        if unit in waking or (callers and all(cond in woken_by(c.unit, bodies) for c in callers)):
            continue
        ops = ((body, op) for body in unit.bodies for op in body.ops())
        changes = [(body, op) for body, op in ops if not watched.isdisjoint(_changed(op)[1:])]
        changes = [(body, op) for body, op in changes if not _keeps_it_waiting(op, event)]
        if changes:
            yield max(changes, key=lambda change: change[1].line)


def _keeps_it_waiting(change: Op, waiting: Event) -> bool:
    """It stores the very constant on which each test of the field leads to the wait."""
    stored = change.value if type(change) is MemoryOp else None
    if stored is None or stored.truth is None:
        return False
    outcomes = []
    for test, truth in waiting.block.tests:
        reads = (use for use in test.uses if type(use) is MemoryOp)
        if any(read.path[-1] == _changed(change)[-1] for read in reads):
            is_length = test.key.startswith("( len (") and not stored.truth
            is_whole = getattr(test.uses[-1], "path", ())[-1:] == _changed(change)[-1:]
            is_plain = is_whole and not test.key.startswith("( ")
            is_empty = test.against_zero == ("==" if truth else ">")
            outcomes.append((is_length and is_empty) or (is_plain and truth == stored.truth))
    return bool(outcomes) and all(outcomes)


def _state_looked_at(analysis: Analysis, wait: Wait) -> set[str]:
    """The fields that the waiter, or a helper of it, looks at, but not after its loop."""
    leads_to = analysis.effects.control(wait.body).leads_to
    is_repeated = leads_to(wait.op, wait.op)
    ops = [op for op in wait.body.ops() if not is_repeated or leads_to(op, wait.op)]
    helpers = (analysis.values.bodies.get(op.name) for op in ops if type(op) is Call)
    ops += [op for helper in filter(None, helpers) for op in helper.ops()]
    paths = [op.path for op in ops if type(op) is MemoryOp and not op.write]
    paths += (op.args[0].path for op in ops if type(op) is Call and op.has_receiver)
    paths += (case.channel.path for op in ops for case in communications(op))
    return {step for path in paths for step in path[1:] if step[0] != "["}


def _changed(op: Op) -> Path:
    """What it writes, closes or stores into."""
    if type(op) is MemoryOp:
        return op.path if op.write else ()
    if type(op) is Call:
        is_atomic = op.name.startswith("sync/atomic:") and "Load" not in op.name
        return op.args[0].path if is_atomic and op.args else ()
    closes = (case for case in communications(op) if case.action != "receive")
    return next((case.channel.path for case in closes), ())


def _above(frame: Frame) -> Iterator[Frame]:
    return (edge.caller for edge in (*frame.callers, *frame.started_by))


def _is_silent(frame: Frame, wakers: set[Frame], up: int) -> bool:
    if frame in wakers:
        return False
    if not (up and frame.callers) or frame.started_by:
        return True
    return any(_is_silent(edge.caller, wakers, up - 1) for edge in frame.callers)


def _tells_a_waker(analysis: Analysis, frame: Frame, signals: list[Signal]) -> bool:
    """It closes, cancels or sends something, and a goroutine that wakes may be waiting on that."""
    frame = _with_its_maker(frame)
    bodies = (frame.body, *(edge.callee.body for edge in frame.calls))
    sends = (c for body in bodies for op in body.ops() for c in communications(op))
    is_heard = any(case.action != "receive" for case in sends)
    is_heard |= any(call.callee and len(call.callee.path) > 1 for call in frame.body.calls)
    is_heard |= bool(analysis.lifecycle.stop_requests(frame))
    return is_heard and any(_with_its_maker(signal.frame).started_by for signal in signals)


def _with_its_maker(frame: Frame) -> Frame:
    """A closure that is called on the spot is part of its function."""
    return frame.callers[0].caller if frame.callers and frame.body.called_on_the_spot() else frame


def _describe(faults: Sequence[Fault[Silence]]) -> Finding:
    fault, (wait, changed) = faults[0], faults[0].evidence
    unit, waiter, field = fault.body.unit, wording.function(wait.body), fault.target
    beside = [n for n, step in enumerate(changed) if n and owner(step) == owner(field) != ""]
    state = unit.spell(changed[: beside[0] + 1] if beside else changed)
    cond = unit.spell((*changed[: beside[0]], field)) if beside else "…"
    is_removed = fault.verdict.reasons[0].code == grounds.WAKE_UP_REMOVED.code
    return fault.finding(
        f"`{state}` is changed without waking {waiter}, which waits for that.",
        [
            Step(fault.body.file, fault.line, "the change is made here"),
            Step(wait.body.file, wait.op.line, "the wait is here"),
        ],
        detail=f"{'This change takes the wake-up away. ' * is_removed}A goroutine that is "
        f"already in `{wait.text}` sleeps on until something else wakes it.",
        advice=f"Call `{cond}.Broadcast()` after the change." * ("…" not in cond),
    )
