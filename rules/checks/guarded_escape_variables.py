"""The part of `guarded-escape` that tells which of a variable's values can leave the function."""

from __future__ import annotations

from collections.abc import Iterator

from rules.checks.analysis import Analysis
from rules.ir.ops import Assign, Call, MemoryOp, Op, Path, Test, Value, communications
from rules.locksets.state import Flow


def still_named(analysis: Analysis, flow: Flow, variable: Value, leaving: Op) -> list[Path]:
    """What the variable was set to, without that which it has lost or has yet to get."""
    body, name = flow.body, "".join(variable.path)
    if not (sources := body.unit.assigned.get(name, [])):
        return []
    control = analysis.effects.control(body)
    ops = (op for part in body.unit.bodies for op in part.ops())
    assigns = [op for op in ops if type(op) is Assign and op.variable == name]
    barriers = {op for op in assigns if op.rebinds and _lets_go(analysis, flow, op)}
    writes = (op for op in body.ops() if type(op) is MemoryOp and op.write)
    renewals = [op for op in writes if op.value and op.value.truth is not None]
    empty = set(_outcomes_when_empty(analysis, flow, variable))

    def arrives(assign: Assign) -> bool:
        if assign not in control.place:
            return True  # A closure may have made it at any time.
        given_up = {op for op in renewals if op.path == assign.value.path}
        reached = control.between(assign, barriers | given_up, empty)
        return any(op is leaving or leaving in communications(op) for op in reached)

    arriving = {assign.value.path for assign in assigns if arrives(assign)}
    return [path for path in sources if path in arriving]


def _lets_go(analysis: Analysis, flow: Flow, assign: Assign) -> bool:
    """The new value shares nothing with the old, and was not made of it after the unlock."""
    unit, value, own = flow.body.unit, assign.value, (assign.variable,)
    origin = value.path and analysis.identity.origin(unit, value.path)
    if own in (origin, value.backed_by):
        return False
    unlocked = (event.op for event in flow.events if not event.holds)
    makers = (op for op in unlocked if type(op) is Call and (op.result,) == value.path)
    return not any(argument.path == own for call in makers for argument in call.args)


def _outcomes_when_empty(
    analysis: Analysis, flow: Flow, variable: Value
) -> Iterator[tuple[str, bool]]:
    """Those on which it shares nothing. An empty map, unlike a slice, can be filled later."""
    name = variable.path[0]
    yield name, False
    if analysis.types.shape(variable.type) == "slice":
        tests = (op for op in flow.body.ops() if type(op) is Test)
        for test in (test for test in tests if test.key.startswith(f"( len ( {name} ) ")):
            if test.against_zero in ("==", ">"):
                yield test.key, test.against_zero == "=="
