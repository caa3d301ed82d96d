"""The part of `double-lock` about one path that names two objects, one after the other."""

from __future__ import annotations

from collections.abc import Iterator

from rules import grounds
from rules.checks.analysis import Analysis
from rules.ir.ops import POINTEE, Assign, Body, Call, MemoryOp, Op, Path
from rules.locksets.nesting import Nesting
from rules.pointers.identity import is_field, source_name
from rules.verdicts import Citation


def against_one_object(analysis: Analysis, nesting: Nesting) -> Iterator[Citation]:
    (frame, event), holder = nesting.route.first, analysis.types.holder_of(nesting.taken.path)
    body, first, second = frame.body, nesting.held.op, event.op
    control = analysis.effects.control(body)
    if not holder or first is second or first not in control.place:
        return
    between = [op for op in control.between(first, [second]) if control.leads_to(op, second)]
    for op in (op for op in between if control.always_passes(op, second)):
        later = [*(other for other in between if control.leads_to(op, other)), second]
        later += [op] * _returns_something(analysis, body, op)
        for part in _replaced_by(analysis, body, op, holder):
            if any(part in _read_by(analysis, body, other) for other in later):
                yield grounds.REPLACED.at(body, op.line, part=source_name(part))
        if _may_rebind(analysis, body, op, holder[0]):
            yield grounds.REPLACED.at(body, op.line, part=body.unit.spell(holder[:1]))
    for test, is_same in event.block.tests:
        match test.key.split():
            case ["(", one, "==", other, ")"] if control.requires(event.block, test, False):
                named = {_object_in(analysis, body, name, test) for name in (one, other)}
                if not is_same and named == {holder}:
                    yield grounds.TOLD_APART.at(body, test.line)


def _replaced_by(analysis: Analysis, body: Body, op: Op, holder: Path) -> Iterator[str]:
    """The fields and package variables that lead to the object, and that it always changes."""
    keys = {word for step in holder if not is_field(step) for word in step[1:-1].split()}
    for write in _uses(analysis, body, op, is_sure=True):
        path, part = write.path, _last_named(write.path)
        is_a_key = "." + part.rpartition(".")[2] in keys
        if write.write and part and (is_a_key or _leads_to(path, part, holder)):
            yield part


def _leads_to(written: Path, part: str, holder: Path) -> bool:
    """It is that field itself, or one of its elements where the object is one too."""
    if part not in holder:
        return False
    rest = holder[holder.index(part) + 1 :]
    return written[-1] in (part, POINTEE) or (bool(rest) and not is_field(rest[0]))


def _read_by(analysis: Analysis, body: Body, op: Op) -> set[str]:
    reads = (use for use in _uses(analysis, body, op, is_sure=False) if not use.write)
    return {_last_named(read.path) for read in reads}


def _uses(analysis: Analysis, body: Body, op: Op, *, is_sure: bool) -> Iterator[MemoryOp]:
    """Its own, or those of the one function that it calls. Sure ones lie in no branch."""
    if type(op) is MemoryOp:
        yield op
    for helper in _helpers(analysis, body, op):
        blocks = (block for block in helper.blocks if not (is_sure and block.is_branch))
        yield from (use for block in blocks for use in block.ops if type(use) is MemoryOp)


def _helpers(analysis: Analysis, body: Body, op: Op) -> list[Body]:
    calls = analysis.effects.invocations(body, op) if type(op) is Call and op.mode == "now" else ()
    return [analysis.identity.forwarders.worker(c.target.body) for c in calls if len(calls) == 1]


def _returns_something(analysis: Analysis, body: Body, op: Op) -> bool:
    results = (type_ for helper in _helpers(analysis, body, op) for type_ in helper.result_types)
    return any(type_.kind == "pointer" for type_ in results)


def _last_named(path: Path) -> str:
    return next((step for step in reversed(path) if is_field(step) and ":" in step), "")


def _may_rebind(analysis: Analysis, body: Body, op: Op, root: str) -> bool:
    """It runs a closure that assigns the variable, or is given the address of a pointer."""
    if type(op) is not Call or op.mode != "now":
        return False
    given = (arg.type for arg in op.args if arg.path == (root,) and arg.type.kind == "pointer")
    passed = analysis.values.functions(arg.source for arg in op.args)
    run = (*(target.body for target in passed), *_helpers(analysis, body, op))
    ops = (inner for closure in run if closure.parent is body for inner in closure.ops())
    return any(type_.args[0].kind == "pointer" for type_ in given) or any(
        type(inner) is Assign and inner.rebinds and inner.variable == root for inner in ops
    )


def _object_in(analysis: Analysis, body: Body, variable: str, at: Op) -> Path:
    value = analysis.effects.control(body).sure_value(variable, at)
    if value is None or not value.path:
        return ()
    return analysis.identity.canonical(body.unit, (*value.path, "."))[:-1]
