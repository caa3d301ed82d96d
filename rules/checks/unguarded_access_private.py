"""The part of `unguarded-access` about a mutex that each call makes for itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rules import grounds
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.ir.ops import Assign, Body, LockOp, MemoryOp
from rules.locksets.state import Event
from rules.report import Finding, Step
from rules.rule import Rule
from rules.verdicts import decide


def under_private_mutexes(analysis: Analysis, rule: Rule) -> Iterator[Fault[Event]]:
    for body, flow in analysis.flows.items():
        for event in flow.events if flow.acquires and len(body.unit.bodies) == 1 else ():
            op = event.op
            if type(op) is not MemoryOp or not op.write or len(event.holds) != 1:
                continue
            is_shared = ":" in op.path[0] or (len(op.path) > 1 and op.path[0] in body.params)
            if is_shared and _is_private(body, event.holds[0].op):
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


def _is_private(body: Body, taking: object) -> bool:
    """A variable of the function, whose address goes nowhere."""
    if type(taking) is not LockOp or taking.once or taking.lock.type.kind != "named":
        return False
    name = taking.lock.variable
    is_lent = any(
        type(op) is Assign and op.variable == name and not op.rebinds for op in body.ops()
    )
    return name in body.unit.made and name not in body.params and not is_lent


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
