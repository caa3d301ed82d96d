from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from rules import grounds
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.ir.ops import Assign, Body, Call, Copy, LockOp, MemoryOp, Op, Path, Return, Value
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.program import short
from rules.symbols.types import COND, pointee
from rules.verdicts import Citation, decide

RULE = Rule(
    id="lock-copy",
    severity="warning",
    summary="A value that contains a lock is copied.",
    harm="""The copy has a lock of its own, so the two no longer exclude each other, and a lock
that was held at that moment stays held for ever in the copy.""",
    bad="""func (s Store) Size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.items)
}""",
    good="""func (s *Store) Size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.items)
}""",
    limits="""Of the types in dependencies, only those in the catalog are known to contain a lock.
Copying a new value, or a package variable that is only ever copied, is a note. So is a copy whose
lock nothing uses, such as a snapshot for an encoder, unless a change adds it to an older
function. A copy under `//nolint:govet` or `//nolint:copylocks` is a note too, since its author has
already dismissed the same warning from `go vet`.""",
)

_WAIVER = re.compile(r"nolint: ?(?:[\w-]+, ?)*(?:govet|vet|copylocks)(?![\w-])")
_HOW = {
    "receiver": "is a value receiver, so each call copies",
    "parameter": "is passed by value, which copies",
    "argument": "is passed by value, which copies",
    "range": "is a range variable, which copies",
    "turn": "is declared by the loop, so each turn copies",
    "return": "is returned by value, which copies",
}
_POINTER_ADVICE = {
    "receiver": "Use a pointer receiver.",
    "parameter": "Pass a pointer.",
    "range": "Use each element where it is, by its index or a pointer.",
}


def find(analysis: Analysis) -> Iterator[Fault[Copy]]:
    describe, in_use = partial(_describe, analysis), cache(partial(_roots_in_use, analysis))
    for body in analysis.flows:
        for op in (op for block in body.blocks for op in block.ops if type(op) is Copy):
            name = op.type.name or analysis.types.lock_inside(op.type)
            against = _objections(analysis, body, op, in_use)
            yield Fault(
                rule=RULE,
                cls=name,
                body=body,
                line=op.line,
                kind=op.how,
                verdict=decide(grounds.COPY.at(body, op.line), against),
                evidence=op,
                describe=describe,
            )


def _objections(
    analysis: Analysis, body: Body, copy: Copy, in_use: Callable[[], set[str]]
) -> Iterator[Citation]:
    is_result = copy.path[:1] == copy.path and "".join(copy.path) in body.unit.results
    is_new = is_result and analysis.ownership.is_owned(body, copy.path, copy)
    if is_new or _is_moved(analysis, body, copy) or _is_a_template(analysis, copy, in_use):
        yield grounds.NEVER_USED.at(body, copy.line)
    elif _leaves_its_lock_alone(analysis, body, copy):
        yield grounds.IDLE_COPY.at(body, copy.line)
    for comment in body.unit.source.file.comments:
        first, last = comment.covers
        if first <= copy.line <= last and any(map(_WAIVER.match, comment.lines)):
            yield grounds.WAIVED_FOR_VET.at(body, comment.line)


def _leaves_its_lock_alone(analysis: Analysis, body: Body, copy: Copy) -> bool:
    """Only the copy's other fields are used, or it is a library's type and no method is."""
    inside = analysis.types.lock_inside(copy.type)
    ops = [op for each in body.unit.bodies for op in each.ops()]
    names = _names(ops, copy)
    if not inside.startswith("sync") and inside not in analysis.program.types:
        receivers = (op.args[0] for op in ops if type(op) is Call and op.has_receiver)
        is_given_on = copy.how == "argument" and not _is_for_a_library(body, copy)
        return not is_given_on and all(receiver.path[:1] not in names for receiver in receivers)
    if copy.how == "argument":
        return _is_for_a_library(body, copy)
    if not names or copy.how not in ("receiver", "parameter", "range", "assignment"):
        return False
    values = [value for op in ops for value in _operands(op) if value.path[:1] in names]
    types = analysis.types
    return not any(
        types.lock_inside(pointee(value.type)) or len(value.path) == 1 for value in values
    )


def _is_for_a_library(body: Body, copy: Copy) -> bool:
    calls = (call for call in body.calls if any(arg.path == copy.path for arg in call.args))
    return all(call.dispatch == "foreign" for call in calls)


def _names(ops: list[Op], copy: Copy) -> set[Path]:
    """The variables that hold the copy."""
    assigned = (op.variable for op in ops if type(op) is Assign and op.line == copy.line)
    given = [copy.text] * (copy.how in ("receiver", "parameter"))
    return {(name,) for name in (*assigned, *given)}


def _operands(op: Op) -> Sequence[Value]:
    """Except what a library is given to read, such as an encoder."""
    if type(op) is Call:
        return op.args[: op.has_receiver] if op.dispatch == "foreign" else op.args
    if type(op) is Return:
        return op.values
    value = op.lock if type(op) is LockOp else getattr(op, "value", None)
    return [value] if value else []


def _is_moved(analysis: Analysis, body: Body, copy: Copy) -> bool:
    """A new value is set up, never locked, and then left behind for its copy."""
    root = copy.path[0] if len(copy.path) == 1 and copy.text.lstrip("*").isidentifier() else ""
    if root not in body.locals or root in body.params or len(body.unit.bodies) > 1:
        return False
    uses = [op for op in body.ops() if any(path[:1] == (root,) for path in _given(op))]
    control = analysis.effects.control(body)
    is_own = analysis.ownership.is_owned(body, copy.path, copy)
    # A Cond that a helper sets up would go on pointing at the original's mutex.
    has_cond = any(pointee(t).name == COND for _, t in analysis.program.fields(copy.type.name))
    is_set_up = all(
        type(op) is Copy or (is_own and type(op) is Call and not has_cond) for op in uses
    )
    copies = (op for op in uses if type(op) is Copy)
    return (
        is_set_up
        and (is_own or copy.text.isidentifier())
        and not any(control.leads_to(first, later) for first in copies for later in uses)
    )


def _is_a_template(analysis: Analysis, copy: Copy, in_use: Callable[[], set[str]]) -> bool:
    """A package variable that is only ever copied."""
    name = "".join(copy.path)
    variable, _ = analysis.program.globals.get(name, (None, None))
    return bool(variable and variable.value) and copy.text[:1] != "*" and name not in in_use()


def _roots_in_use(analysis: Analysis) -> set[str]:
    ops = [op for body in analysis.flows for op in body.ops() if type(op) is not Copy]
    returned = (v for op in ops if type(op) is Return for v in op.values if v.type.kind != "named")
    paths = [*(path for op in ops for path in _given(op)), *(value.path for value in returned)]
    made = (fields for body in analysis.flows for fields in body.unit.made.values())
    paths += (path for fields in made for path in fields.values())
    return {path[0] for path in paths if path}


def _given(op: Op) -> list[Path]:
    if type(op) is Call:
        return [arg.path for arg in op.args if len(arg.path) == 1 or not arg.unread]
    if (value := getattr(op, "value", None)) and value.type.kind == "pointer":
        return [value.path]
    return [op.lock.path] if type(op) is LockOp else [op.path] if type(op) is Copy else []


def _advice(analysis: Analysis, body: Body, copy: Copy) -> str:
    """Through a pointer, what is done to a copy that is kept would be done to the original."""
    ops = [op for each in body.unit.bodies for op in each.ops()]
    names = {name for (name,) in _names(ops, copy)}
    roots = ("".join(value.path) for end in body.returns for value in end.values)
    is_kept = copy.how in ("return", "literal", "send") or not names.isdisjoint(roots)
    is_locked = any(type(op) is LockOp and op.lock.path[0] in names for op in ops)
    is_changed = any(type(op) is MemoryOp and op.write and op.path[0] in names for op in ops)
    is_kept |= is_changed and not is_locked and bool(body.result_types)
    if "".join(copy.path[-1:])[:1] == "[":
        return "Keep pointers in the collection." * (not is_kept)
    if copy.type.name not in analysis.program.types:
        return "Use a pointer." * copy.type.name.startswith("sync:")
    if not is_kept and copy.how == "receiver" and (others := _locking_copies(analysis, body, copy)):
        # Once this method locks the original, theirs can be copies of a held lock.
        return f"Use a pointer receiver, here and in {wording.names(others)}."
    if not is_kept and (is_locked or copy.how in ("receiver", "range")):
        return _POINTER_ADVICE.get(copy.how, "Use a pointer.")
    is_own = copy.type.name.partition(":")[0] == body.unit.source.package
    if copy.how == "parameter" and not is_kept:
        return "Pass a pointer, unless the function must leave the original as it is."
    return "If a copy is meant, build it from the other fields." * (is_own and is_kept)


def _locking_copies(analysis: Analysis, body: Body, copy: Copy) -> list[str]:
    """The type's other methods that lock a value receiver."""
    names = analysis.types.method_names(copy.type.name)
    methods = (analysis.values.bodies.get(f"{copy.type.name}.{name}") for name in sorted(names))
    return [
        method.name
        for method in methods
        if method and method is not body and method.has_locks
        if any(type(op) is Copy and op.how == "receiver" for op in method.ops())
    ]


def _describe(analysis: Analysis, faults: Sequence[Fault[Copy]]) -> Finding:
    fault, copy = faults[0], faults[0].evidence
    inside = analysis.types.lock_inside(copy.type).rpartition("/")[2].replace(":", ".")
    # An import path need not end in its package's name.
    inside = inside if inside.partition(".")[0].isidentifier() else inside.rpartition(".")[2]
    what = f"the `{inside}` in it" if copy.type.name in analysis.program.types else f"a `{inside}`"
    shared = "one lock" if inside.endswith("Mutex") else "one state"
    detail = f"The original `{short(fault.cls)}` and its copy no longer share {shared}."
    if len(faults) > 1:
        detail += f" It is also copied on {wording.lines(f.line for f in faults[1:])}."
    return fault.finding(
        f"`{copy.text}` {_HOW.get(copy.how, 'is copied, and with it')} {what}.",
        (Step(f.body.file, f.line, "the copy is made here") for f in faults),
        detail=detail,
        advice=_advice(analysis, fault.body, copy),
    )


CHECK = Check(RULE, find)
