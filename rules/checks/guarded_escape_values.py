"""The part of `guarded-escape` that lists what leaves a function, also by way of a helper."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rules.checks.analysis import Analysis
from rules.ir.ops import (
    Assign,
    Block,
    Body,
    Call,
    ChannelOp,
    MemoryOp,
    Op,
    Path,
    Return,
    Value,
    communications,
)
from rules.locksets.state import Event
from rules.pointers.identity import ANY_ELEMENT, Invocation, returned_values
from rules.symbols.generics import SEQUENCES
from rules.symbols.types import pointee
from rules.thresholds import CALLS_TO_A_PART


def given_out(analysis: Analysis, body: Body, event: Event) -> Iterator[tuple[Event, Value]]:
    """What is returned, and the maps that it gives to a goroutine, or that it or a helper sends."""
    op = event.op
    if type(op) is Call and op.mode == "go" and event.holds:
        yield from ((event, value) for value in _maps_read_by(analysis, body, op))
    yield from ((event, value) for value in (op.values if type(op) is Return else ()))
    for send, value in _maps_sent(analysis, body, op):
        yield Event(send, event.block, event.holds), value
    for helper in _helper(analysis, body, op) if event.holds else ():
        inner = helper.target.body
        sent = (v for other in inner.ops() for _, v in _maps_sent(analysis, inner, other))
        yield from ((event, value) for value in _in_caller(analysis, sent, helper))


def _maps_read_by(analysis: Analysis, body: Body, go: Call) -> Iterator[Value]:
    """By a goroutine that takes no lock, if its starter then does nothing that may wait for it."""
    control = analysis.effects.control(body)
    work = [call for call in analysis.identity.work(body) if not call.callee and call.mode != "go"]
    work += (call for call in body.calls if call.name.startswith("io:"))  # It may read a pipe.
    waits = (op for op in body.ops() if op in work or communications(op))
    if any(control.can_follow(go, wait) for wait in waits):
        return
    for target in (i.target for i in analysis.effects.invocations(body, go) if not i.indirect):
        worker = target.body
        ops = () if worker.has_locks else worker.ops()
        read = {op.path[0] for op in ops if type(op) is MemoryOp and len(op.path) == 2}
        for name, given in zip(worker.params[target.bound :], go.args, strict=False):
            if name in read and analysis.types.shape(given.type) == "map":
                yield given


def _maps_sent(analysis: Analysis, body: Body, op: Op) -> Iterator[tuple[ChannelOp, Value]]:
    """A map is only lent if its sender goes on to wait for an answer."""
    for case in communications(op):
        if case.value and analysis.types.shape(case.value.type) == "map":
            later = (
                other for other in body.ops() if type(other) is ChannelOp and other.line > op.line
            )
            if all(other.action != "receive" for other in later):
                yield case, case.value


def _helper(analysis: Analysis, body: Body, op: Op | None) -> list[Invocation]:
    """The function that it calls, if that leaves the locking to its caller."""
    is_plain = type(op) is Call and (op.dispatch, op.mode) == ("static", "now")
    found = analysis.effects.invocations(body, op) if type(op) is Call and is_plain else ()
    return [invocation for invocation in found if not invocation.target.body.has_locks]


def _in_caller(analysis: Analysis, values: Iterable[Value], helper: Invocation) -> Iterator[Value]:
    for value in values:
        if path := value.path and analysis.identity.to_caller(value.path, helper):
            yield Value(value.type, path)


def collections_in(analysis: Analysis, body: Body, value: Value) -> Iterator[Value]:
    """Those that the function, or the helper whose result this is, has put into it."""
    yield from _own_collections_in(analysis, body, value)
    call, position = body.unit.results.get("".join(value.path), (None, 0))
    writes = (op for op in body.ops() if type(op) is MemoryOp and op.write)
    is_reworked = call is not None and any(op.path[:1] == value.path for op in writes)
    for helper in () if is_reworked else _helper(analysis, body, call):
        for result in returned_values(helper.target.body, position):
            parts = _own_collections_in(analysis, helper.target.body, result)
            yield from _in_caller(analysis, parts, helper)
    if value.type.name in SEQUENCES:
        for unread in _left_to_read(analysis, body, value, CALLS_TO_A_PART):
            yield Value(analysis.types.declared_type(unread.path[-1]), unread.path)


def _left_to_read(analysis: Analysis, body: Body, iterator: Value, depth: int) -> Iterator[Value]:
    """The collections that a helper's iterator goes over when it is run."""
    call, position = body.unit.results.get("".join(iterator.path), (None, 0))
    for helper in _helper(analysis, body, call) if depth else ():
        for result in returned_values(helper.target.body, position):
            deeper = _left_to_read(analysis, helper.target.body, result, depth - 1)
            own = (Value(path=p) for p in (result.backed_by, *_read_by_closure(analysis, result)))
            yield from _in_caller(analysis, (*own, *deeper), helper)


def _read_by_closure(analysis: Analysis, function: Value) -> Iterator[Path]:
    """One that locks, or calls what may, takes care of itself."""
    for closure in (target.body for target in analysis.values.functions([function.source])):
        own = (call for call in closure.calls if call.dispatch != "foreign")
        only_yields = all(call.callee and call.callee.variable in closure.params for call in own)
        is_plain = only_yields and not closure.has_locks
        reads = (op.path for op in closure.ops() if type(op) is MemoryOp) if is_plain else ()
        yield from (path[:-1] for path in reads if path[-1][0] == "[")


def _own_collections_in(analysis: Analysis, body: Body, value: Value) -> Iterator[Value]:
    """The maps and slices in a literal or a copied struct, or that an iterator has yet to read."""
    if value.backed_by and analysis.types.shape(value.type) != "slice":
        yield Value(analysis.types.declared_type(value.backed_by[-1]), value.backed_by)
    fields = body.unit.made.get(value.path[0], {}) if len(value.path) == 1 else {}
    if original := _copied_struct(analysis, body, value):
        struct = pointee(value.type).name
        names = [f"{struct}.{field.name}" for field, _ in analysis.program.fields(struct)]
        replaced = {op.path[-1] for op in _writes_into(body, value) if original != value.path}
        fields = {n: (*original, n) for n in names if n not in replaced} | fields
    yield from _inner_collections(analysis, body, value)
    for field, path in fields.items():
        type_ = analysis.types.declared_type(path[-1] if field[0] == "[" else field)
        if path and analysis.types.shape(type_) in ("map", "slice"):
            yield Value(type_, path)


def _copied_struct(analysis: Analysis, body: Body, value: Value) -> Path:
    """What the value is a copy of, at once or by way of a local."""
    if (value.unread or len(value.path) > 1) and analysis.types.shape(value.type) == "struct":
        return value.path
    if len(value.path) != 1 or value.path[0] in body.unit.reassigned:
        return ()
    given = (op.value for op in body.ops() if type(op) is Assign and op.variable == value.path[0])
    copies = (v.path for v in given if analysis.types.shape(v.type) == "struct" and len(v.path) > 1)
    return next(copies, ())


def _writes_into(body: Body, value: Value) -> list[MemoryOp]:
    writes = (op for op in body.ops() if type(op) is MemoryOp and op.write)
    return [op for op in writes if op.path[:-1] == value.path]


def _inner_collections(analysis: Analysis, body: Body, copy: Value) -> Iterator[Value]:
    """The maps that a shallow copy of a map of maps shares with the original."""
    types = analysis.types
    if types.shape(copy.type) != "map" or types.shape(inner := types.element(copy.type)) != "map":
        return
    writes = _writes_into(body, copy)
    if len(writes) == 1 and writes[0].value and len(writes[0].value.path) > 1:
        yield writes[0].value
    for call in () if writes else body.calls:
        if (call.result,) == copy.path and types.catalog[call.name].generic == "copy":
            yield Value(inner, (*call.args[0].path, ANY_ELEMENT))


def leaving_places(
    analysis: Analysis, body: Body, event: Event, value: Value
) -> list[tuple[Body, Block]]:
    """Where the value leaves the function, and the helper that returns or sends it."""
    call, _ = body.unit.results.get("".join(value.path), (event.op, 0))
    if not (type(call) is Call and (helper := analysis.values.bodies.get(call.name))):
        return [(body, event.block)]
    places = analysis.effects.control(helper).place
    return [(body, event.block), *((helper, places[end][0]) for end in helper.returns)]


def is_written_through(analysis: Analysis, getter: Body) -> bool:
    """Some caller changes the result, and so means to change the original."""
    frames = analysis.graph.frames_of[getter].values()
    calls = (edge for frame in frames for edge in frame.callers_past_forwarders())
    return any(
        type(op) is MemoryOp and op.write and op.path[0] == edge.call.result
        for edge in calls
        for op in edge.caller.body.ops()
    )
