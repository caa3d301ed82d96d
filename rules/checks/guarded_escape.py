from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.ir.ops import Body, MemoryOp, Return, Value
from rules.locksets.state import Event, Flow, Hold
from rules.races.accesses import Access, Location
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.types import pointee

RULE = Rule(
    id="guarded-escape",
    severity="warning",
    summary="A guarded map or slice is handed out of its lock while other code still changes it.",
    harm="""The caller gets the very same storage, and reads it with no lock while writers change
it. On a map the runtime stops the process.""",
    bad="""func (s *Store) Add(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items[key] = true
}

func (s *Store) Items() map[string]bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.items
}""",
    good="""func (s *Store) Items() map[string]bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.items)
}""",
    limits="""Only results are followed, also into a new struct. It is fine to return what
writers replace instead of changing, a slice that is only appended to, or what the function has just
taken out.""",
)


class Escape(NamedTuple):
    text: str
    hold: Hold
    writer: Access


def find(analysis: Analysis) -> Iterator[Fault]:
    writers: dict[str, list[Access]] = {}
    for location, accesses in analysis.accesses.at.items():
        if location.is_inside:
            in_place = (t for t in accesses if t.write and not _fills_replacement(analysis, t))
            writers.setdefault(location.anchor, []).extend(in_place)
    for flow in analysis.flows.values():
        if flow.acquires and not flow.outcomes and not _is_unused(analysis, flow):
            for event in flow.events:
                for value in event.op.values if isinstance(event.op, Return) else ():
                    for part in (value, *_collections_in(analysis, flow.body, value)):
                        yield from _escapes(analysis, writers, flow, event, part)


def _collections_in(analysis: Analysis, body: Body, value: Value) -> Iterator[Value]:
    """The maps and slices that a new struct is filled with."""
    fields = body.unit.made.get(value.path[0], {}) if len(value.path) == 1 else {}
    for field, path in fields.items():
        type_ = analysis.types.field_type(field)
        if path and analysis.types.shape(type_) in ("map", "slice"):
            yield Value(type_, path)


def _escapes(
    analysis: Analysis, writers: dict[str, list[Access]], flow: Flow, event: Event, value: Value
) -> Iterator[Fault]:
    types, body = analysis.types, flow.body
    shape = types.shape(value.type)
    is_object = shape == "pointer" and types.shape(pointee(value.type)) == "struct"
    if shape not in ("map", "slice") and not is_object:
        return
    if is_object and pointee(value.type).name in types.own_locks:
        return
    paths = body.unit.assigned.get(value.path[0], []) if len(value.path) == 1 else []
    for path in (value.path, *paths):
        found = analysis.accesses.locate(path)
        if found is None or _is_taken_out(analysis, flow, event, found[0]):
            continue
        beside = analysis.guards.candidates(found[0])
        hold = next((h for h in flow.acquires.values() if h.lock.cls in beside), None)
        depth = _depth(path, found[0].anchor)
        changing = (
            access
            for access in writers.get(found[0].anchor, ())
            if hold
            and _changes(access, found[0], depth, is_object)
            and analysis.guards.is_write_locked(access, hold.lock.cls)
        )
        if hold and (writer := next(changing, None)):
            is_doubtful = is_object and (depth or not writer.location.elements)
            yield Fault(
                RULE,
                hold.lock.cls,
                body,
                event.op.line,
                "return",
                found[0].anchor,
                (body.unit.key, hold.lock.cls),
                _describe,
                "note" if is_doubtful or _is_finished(body) else "warning",
                evidence=Escape(body.unit.spell(path), hold, writer),
            )


def _is_finished(body: Body) -> bool:
    """It has waited for the writers, or serves a test, which will have."""
    return body.is_test_support or any(call.name.endswith("Group.Wait") for call in body.calls)


def _depth(path: tuple[str, ...], anchor: str) -> int:
    return len(path) - 1 - path.index(anchor)


def _changes(access: Access, escaping: Location, depth: int, is_object: bool) -> bool:
    """Whether the write goes into the very storage that escapes."""
    written = _depth(access.path, escaping.anchor)
    if is_object:
        return written > depth and bool(access.location.inner)
    return (
        written == depth + 1
        and access.location.elements
        and access.location.inner == escaping.inner
    )


def _is_taken_out(analysis: Analysis, flow: Flow, leaving: Event, location: Location) -> bool:
    """The function replaces or deletes what it returns, so the caller now owns it."""
    return any(
        isinstance(access.op, MemoryOp)
        and access.write
        and access.location == location
        and not access.op.inserts
        and not (access.op.value and location.anchor in access.op.value.path)
        and (location.elements or set(access.events[0].block.tests) <= set(leaving.block.tests))
        for access in analysis.accesses.in_body.get(flow.body, ())
    )


def _fills_replacement(analysis: Analysis, write: Access) -> bool:
    """The same function has just put a new value there, which nobody has been given yet."""
    slot, tests = Location(write.location.anchor), set(write.events[0].block.tests)
    return any(
        access.write
        and access.location == slot
        and access.line <= write.line
        and tests.issuperset(access.events[0].block.tests)
        for access in analysis.accesses.in_body[write.body]
    )


def _is_unused(analysis: Analysis, flow: Flow) -> bool:
    """A private getter that only tests call."""
    frames = analysis.graph.frames_of[flow.body].values()
    return flow.body.name.rpartition(".")[2][:1].islower() and not any(f.callers for f in frames)


def _describe(faults: Sequence[Fault]) -> Finding:
    fault, escape = faults[0], faults[0].evidence
    assert isinstance(escape, Escape)
    lock, writer = wording.lock_text(fault.body, escape.hold), escape.writer
    trace = [
        wording.taken(fault.body, escape.hold),
        Step(fault.body.file, fault.line, f"`{escape.text}` is returned, not a copy"),
        Step(writer.body.file, writer.line, "it is changed in place here"),
    ]
    detail = f"The caller reads it with no lock, and `{writer.body.name}` changes it in place."
    texts = (other.evidence.text for other in faults if isinstance(other.evidence, Escape))
    if more := [text for text in texts if text != escape.text]:
        detail += f" The same goes for {wording.names(more)}."
    return fault.finding(
        f"`{escape.text}` is returned out of `{lock}` while other code still changes it.",
        trace,
        detail=detail,
        advice="Return a copy that is made under the lock.",
        acquired=trace[0],
    )


CHECK = Check(RULE, find)
