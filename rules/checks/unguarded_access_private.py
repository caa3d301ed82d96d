"""The part of `unguarded-access` about a mutex that each call makes for itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rules import grounds
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Assign, Body, LockOp, MemoryOp, Op, Path, Unit
from rules.locksets.state import Event
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.types import pointee
from rules.verdicts import decide


def under_private_mutexes(analysis: Analysis, rule: Rule) -> Iterator[Fault[Event]]:
    for body, flow in analysis.flows.items():
        for event in flow.events if flow.acquires else ():
            op = event.op
            if type(op) is not MemoryOp or not op.write or len(event.holds) != 1:
                continue
            root = op.path[0]
            is_shared = len(op.path) > 1 if root in body.params else root not in body.locals
            if is_shared and _is_private(analysis, body, event.holds[0].op):
                yield Fault(
                    rule=rule,
                    cls=event.holds[0].lock.cls,
                    body=body,
                    line=op.line,
                    kind="private",
                    verdict=decide(grounds.PRIVATE_MUTEX.at(body, event.holds[0].op.line)),
                    evidence=event,
                    describe=_describe,
                )


def _is_private(analysis: Analysis, body: Body, taking: Op) -> bool:
    """The function makes the mutex, and hands it to nothing."""
    if type(taking) is not LockOp or taking.once:
        return False
    path, unit = taking.lock.path, body.unit
    is_mutex = bool(analysis.types.lock_inside(pointee(taking.lock.type)))
    is_made = len(path) == 1 and path[0] in unit.made and path[0] in body.locals
    if not (is_mutex and is_made) or path[0] in body.params:
        return False
    deferred = {call.callee.source[2:] for call in body.calls if call.callee and is_deferred(call)}
    closures = (b for b in unit.bodies if b.key not in deferred or analysis.identity.work(b))
    is_captured = any(path[0] in analysis.ownership.captures(other) for other in closures)
    is_kept = any(path in fields.values() for fields in unit.made.values())
    own, source = unit.node((taking.lock.variable or path[0],)), taking.lock.source
    is_kept |= any(given == source and node != own for given, node in unit.flows)
    return not (is_captured or is_kept or any(_hands_on(op, path, unit) for op in body.ops()))


def _hands_on(op: Op, mutex: Path, unit: Unit) -> bool:
    if type(op) is Assign and op.variable not in unit.reassigned:
        return (op.variable,) == mutex and not op.rebinds
    given = *getattr(op, "args", ()), *getattr(op, "values", ()), getattr(op, "value", None)
    return any(value and value.path == mutex for value in given)


def _describe(faults: Sequence[Fault[Event]]) -> Finding:
    fault, event = faults[0], faults[0].evidence
    assert type(event.op) is MemoryOp
    lock, text = wording.lock_text(fault.body, event.holds[0]), fault.body.unit.spell(event.op.path)
    return fault.finding(
        f"`{lock}` does not protect `{text}`, as each call has a mutex of its own.",
        [
            wording.taken(fault.body, event.holds[0]),
            Step(fault.body.file, fault.line, "the write is here"),
        ],
        advice="Declare the mutex beside the state that it guards.",
    )
