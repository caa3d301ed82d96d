"""The part of `guarded-escape` about a batch that is taken from a buffer, which is then reused."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rules import grounds
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.ir.ops import Assign, Call, MemoryOp, Op, communications
from rules.locksets.state import Hold
from rules.pointers.identity import source_name
from rules.races.accesses import Access, Location
from rules.report import Finding, Step
from rules.rule import Rule
from rules.verdicts import decide


class Reuse(NamedTuple):
    emptying: Access
    hold: Hold
    batch: str
    use: Op
    appender: Access


def reused_buffers(analysis: Analysis, rule: Rule) -> Iterator[Fault[Reuse]]:
    for body, accesses in analysis.accesses.in_body.items():
        for emptying in (a for a in accesses if _keeps_its_array(a, accesses)):
            if reuse := _reuse(analysis, emptying):
                writer, line = reuse.appender.body, emptying.line
                held = analysis.guards.protections.surely_held(reuse.appender)
                for frame in analysis.graph.frames_of[body].values():
                    for event in (event for event in frame.events if event.op is reuse.use):
                        held &= analysis.entry.surely_held(frame, event)
                against = [grounds.TEST_DOUBLE.at(body, line)] * body.is_test_support
                if lock := analysis.entry.excluding(held, held):
                    against.append(grounds.COMMON_LOCK.at(body, line, lock=source_name(lock)))
                if root := analysis.contexts.sole_goroutine((body, writer)):
                    against.append(grounds.ONE_GOROUTINE.at(body, line, root=root.name))
                evidence = grounds.ESCAPES.at(writer, reuse.appender.line, writer=writer.name)
                yield Fault(
                    rule=rule,
                    cls=reuse.hold.lock.cls,
                    body=body,
                    line=line,
                    kind="reuse",
                    target=emptying.location.anchor,
                    verdict=decide(evidence, against),
                    evidence=reuse,
                    describe=_describe,
                )


def _keeps_its_array(write: Access, beside: list[Access]) -> bool:
    """`s.buf = s.buf[:0]`, which also counts as a write of the elements."""
    if not (write.stored and write.stored.path == write.path) or write.location.is_inside:
        return False
    refills = (a for a in beside if a.write and a.location.elements and a.line == write.line)
    return any(refill.path[:-1] == write.path for refill in refills)


def _reuse(analysis: Analysis, emptying: Access) -> Reuse | None:
    body, anchor = emptying.body, emptying.location.anchor
    control, beside = analysis.effects.control(body), analysis.guards.candidates(emptying.location)
    hold = next((hold for hold in emptying.events[0].holds if hold.lock.cls in beside), None)
    writes = analysis.guards.live_writes(Location(anchor))
    appenders = (w for w in writes if w.stored and w.stored.backed_by == w.path)
    own = [access for access in analysis.accesses.in_body[body] if access.write]
    flags = {a.location.anchor for a in own if a.stored and a.stored.truth is not None}
    tested = analysis.happens_before.flags.tested_before
    others = (w for w in appenders if w.body is not body)
    appender = next(
        (w for w in others if flags.isdisjoint(tested(w.body, w.events[0].block))), None
    )
    renewals = {a.op for a in own if a.path == emptying.path and a is not emptying}
    fetches = (op for op in body.ops() if type(op) is Assign and op.value.path == emptying.path)
    for fetch in (op for op in fetches if control.leads_to(op, emptying.op)):
        name = fetch.variable
        rebinds = {op for op in body.ops() if type(op) is Assign and op.variable == name}
        later = set(control.between(emptying.op, rebinds))
        unlocked = (e.op for e in analysis.flows[body].events if hold not in e.holds)
        use = next((op for op in unlocked if op in later and _uses_elements(op, name)), None)
        if hold and appender and use and emptying.op in control.between(fetch, rebinds | renewals):
            return Reuse(emptying, hold, body.unit.spell((name,)), use, appender)
    return None


def _uses_elements(op: Op, variable: str) -> bool:
    if type(op) is MemoryOp:
        return op.path[0] == variable and len(op.path) > 1
    given = op.args if type(op) is Call else (case.value for case in communications(op))
    return any(value and value.path == (variable,) for value in given)


def _describe(faults: Sequence[Fault[Reuse]]) -> Finding:
    fault, (emptying, hold, batch, use, appender) = faults[0], faults[0].evidence
    file, buffer, lock = fault.body.file, emptying.text, wording.lock_text(fault.body, hold)
    trace = [
        wording.taken(fault.body, hold),
        Step(file, fault.line, f"`{buffer}` is emptied here, but keeps its array"),
        Step(file, use.line, f"`{batch}` is used here, with no lock"),
        Step(appender.body.file, appender.line, "this writes into the same array"),
    ]
    return fault.finding(
        f"`{batch}` leaves `{lock}` while `{buffer}` still shares its array.",
        trace,
        detail=f"Line {use.line} uses `{batch}` after the unlock, when "
        f"{wording.function(appender.body)} can already overwrite its elements.",
        advice=f"Set `{buffer}` to `nil`, or to a new slice.",
        acquired=trace[0],
    )
