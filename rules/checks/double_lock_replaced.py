"""The part of `double-lock` about one path that names two objects, one after the other."""

from __future__ import annotations

from collections.abc import Iterator

from rules import grounds
from rules.checks.analysis import Analysis
from rules.ir.builder import NO_VALUE
from rules.ir.ops import Assign, Body, Call, LockOp, MemoryOp, Op, Path
from rules.locksets.nesting import Nesting
from rules.pointers.identity import is_field
from rules.verdicts import Citation


def against_one_object(analysis: Analysis, nesting: Nesting) -> Iterator[Citation]:
    (frame, event), holder = nesting.route.first, analysis.types.holder_of(nesting.taken.path)
    body, first, second = frame.body, nesting.held.op, event.op
    control = analysis.effects.control(body)
    if not holder or first is second or first not in control.place:
        return
    between = (op for op in control.between(first, [second]) if op is not second)
    for op in (op for op in between if control.always_passes(op, second)):
        for length, part in _replaced_by(analysis, body, op, holder):
            if _is_loaded_after(analysis, body, op, second, holder[:length]):
                yield grounds.REPLACED.at(body, op.line, part=part)
        if _rebinds(analysis, body, op, holder[0]):
            yield grounds.REPLACED.at(body, op.line, part=body.unit.spell(holder[:1]))
    for test, is_same in event.block.tests:
        match test.key.split():
            case ["(", one, "==", other, ")"] if control.requires(event.block, test, False):
                named = {_object_in(analysis, body, name, test) for name in (one, other)}
                if not is_same and named == {holder}:
                    yield grounds.TOLD_APART.at(body, test.line)


def _replaced_by(analysis: Analysis, body: Body, op: Op, holder: Path) -> Iterator[tuple[int, str]]:
    """Each beginning of the path that now names another object, and what has been changed."""
    keys = {n: step[1:-1] for n, step in enumerate(holder, 1) if not is_field(step)}
    for write, path in _sure_writes(analysis, body, op):
        told = body.unit.spell(path)
        stored = write.value or NO_VALUE
        is_in_place = stored.backed_by == write.path or (
            analysis.types.shape(stored.type) == "struct"
        )
        if path == holder[: len(path)] and not is_in_place:
            yield len(path), told
        field = "." + path[-1].rpartition(".")[2]
        yield from ((length, told) for length, key in keys.items() if field in key.split())


def _sure_writes(analysis: Analysis, body: Body, op: Op) -> Iterator[tuple[MemoryOp, Path]]:
    """Its own, or those that its one callee makes unless it fails, as `body` names their places."""
    if type(op) is MemoryOp and op.write:
        yield op, op.path
    calls = analysis.effects.invocations(body, op) if type(op) is Call and op.mode == "now" else ()
    for call in (call for call in calls if len(calls) == 1):
        helper, identity = call.target.body, analysis.identity
        if identity.forwarders.worker(helper) is not helper:
            writes = [*_sure_writes(analysis, helper, helper.calls[0])]
        else:
            own = (write for write in helper.ops() if type(write) is MemoryOp and write.write)
            writes = [(write, write.path) for write in own if _is_sure(analysis, helper, write)]
        for write, path in writes:
            if outer := identity.to_caller(path[:-1] or path, call):
                yield write, outer + path[1:][-1:]


def _is_sure(analysis: Analysis, body: Body, op: Op) -> bool:
    return all(
        analysis.effects.control(body).always_passes(op, e) for e in body.successful_returns()
    )


def _is_loaded_after(analysis: Analysis, body: Body, write: Op, second: Op, place: Path) -> bool:
    """The second acquisition does not get its object from a local that was set before the write."""
    unit, control = body.unit, analysis.effects.control(body)
    given = (second.lock,) if type(second) is LockOp else getattr(second, "args", ())
    spelt = getattr(second, "text", "").partition(".")[0]
    alike = [name for name in body.locals if name.partition("'")[0] == spelt]
    for value in (value for value in given if value.path):
        kept = value.path[: value.aliased or 1]
        if analysis.identity.canonical(unit, (*kept, "."))[: len(place)] != place:
            continue
        names = [value.variable] if value.variable else alike
        loads = analysis.sections.origins(body, tuple(names), second)
        if loads and not any(op is write or control.leads_to(write, op) for op in loads):
            return False
    return True


def _rebinds(analysis: Analysis, body: Body, op: Op, root: str) -> bool:
    """It runs a closure that always assigns the variable."""
    if type(op) is not Call or op.mode != "now" or root not in body.unit.reassigned:
        return False
    run = analysis.values.functions(value.source for value in (*op.args, op.callee) if value)
    return any(
        type(inner) is Assign and inner.variable == root and _is_sure(analysis, closure, inner)
        for closure in (target.body for target in run if target.body.parent is body)
        for inner in closure.ops()
    )


def _object_in(analysis: Analysis, body: Body, variable: str, at: Op) -> Path:
    value = analysis.effects.control(body).sure_value(variable, at)
    if value is None or not value.path:
        return ()
    return analysis.identity.canonical(body.unit, (*value.path, "."))[:-1]
