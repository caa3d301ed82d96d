"""The part of `stale-check` about what a test found to be there, and is then used or changed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rules.checks.analysis import Analysis
from rules.ir.builder import NO_VALUE
from rules.ir.ops import Body, Call, LockOp, MemoryOp, Op, Path, Test
from rules.locksets.state import Event, Flow
from rules.pointers.identity import is_field
from rules.races.accesses import Access
from rules.races.sections import Section
from rules.report import Step
from rules.symbols.types import pointee


class Gap(NamedTuple):
    kind: str
    cls: str
    target: str
    line: int
    text: str
    read: Step
    retaken: Step
    acted: Step
    helpers: tuple[Body, ...] = ()
    """The functions that make the read and the write."""


def after_relocking(
    analysis: Analysis, flow: Flow, first: Section, later: Section
) -> Iterator[Gap]:
    """`later` takes an entry or an amount that only `first` has made sure of."""
    body, sections = flow.body, analysis.sections
    for use in (access for access in later.accesses if access.body is body):
        anchor = use.location.anchor
        reads = [t for t in first.accesses if t.location.anchor == anchor]
        if not (reads and (kind := _reliance(analysis, later, use))):
            continue
        tested_again = sections.tested(flow, later.ops)
        if any(t.op in tested_again or t.body is not body for t in _of(later, anchor)):
            continue
        checked = sections.tested(flow, (test for test, _ in later.event.block.tests))
        is_asked = first.op in checked and any(map(sections.answers_with, reads))
        if is_asked if first.is_call else any(t.op in checked for t in reads):
            text = body.unit.spell((*use.holder, anchor))
            read_at = first.op.line if first.is_call else reads[0].line
            yield Gap(
                kind,
                later.lock.cls,
                anchor,
                use.line,
                text,
                Step(body.file, read_at, f"`{text}` is read here, under the lock"),
                Step(body.file, later.op.line, "the lock is taken again here"),
                Step(body.file, use.line, "it is used here, with no second look"),
            )
            return


def _of(section: Section, anchor: str) -> list[Access]:
    return [access for access in section.accesses if access.location.anchor == anchor]


def _reliance(analysis: Analysis, section: Section, use: Access) -> str | None:
    op, guards, location = use.op, analysis.guards, use.location
    if not isinstance(op, MemoryOp) or location.inner:
        return None
    if not location.elements:
        return "amount" if op.write and op.value is NO_VALUE else None
    if op.write or use.path[-1] == "[]":
        return None
    if guards.is_slice(location):
        writes = guards.live_writes(replace(location, elements=False))
        return "entry" if any(_shortens(write) for write in writes) else None
    is_followed = any(_follows(other, use.path) for other in section.ops)
    deletes = (w for w in guards.live_writes(location) if getattr(w.op, "value", True) is None)
    return "entry" if is_followed and any(deletes) else None


def _shortens(write: Access) -> bool:
    value = write.op.value if isinstance(write.op, MemoryOp) else None
    return value is not None and (value.truth is False or value.path == write.path)


def _follows(op: Op, entry: Path) -> bool:
    """It goes through the entry, which must not be nil."""
    if type(op) is Call and op.has_receiver:
        return op.args[0].path == entry and op.args[0].type.kind == "pointer"
    path = op.path if type(op) is MemoryOp else ()
    return path[: len(entry)] == entry and any(map(is_field, path[len(entry) : len(entry) + 1]))


def across_calls(analysis: Analysis, flow: Flow) -> Iterator[Gap]:
    """A field is tested, a callee drops the lock, and the field is then followed or written."""
    body = flow.body
    checked: dict[Path, Test] = {}
    dropped: dict[Path, tuple[Test, Call]] = {}
    for event in (event for event in flow.events if event.holds or type(event.op) is LockOp):
        op = event.op
        deciding = {test for test, _ in event.block.tests} if checked else set()
        if type(op) is Test:
            for path in (use.path for use in op.uses if type(use) is MemoryOp):
                checked[path] = op
                dropped.pop(path, None)
        elif type(op) is LockOp and not event.holds:
            checked, dropped = {}, {}
        elif type(op) is Call:
            for path, test in checked.items():
                if test in deciding and _drops_guard(analysis, op, path):
                    dropped.setdefault(path, (test, op))
        path, kind = _relied_on(op)
        if path in dropped and dropped[path][1] is not op and dropped[path][0] in deciding:
            test, call = dropped.pop(path)
            if _can_go_stale(analysis, body, event, test, path, kind):
                text, cls = body.unit.spell(path), event.holds[-1].lock.cls
                yield Gap(
                    kind,
                    cls,
                    path[-1],
                    op.line,
                    text,
                    Step(body.file, test.line, f"`{text}` is tested here"),
                    Step(body.file, call.line, f"`{call.text}` releases and retakes the lock"),
                    Step(body.file, op.line, "it is used here, with no second look"),
                )


def _relied_on(op: Op) -> tuple[Path, str]:
    if type(op) is Call and op.has_receiver and not op.args[0].aliased:
        return op.args[0].path, "drop"
    if type(op) is not MemoryOp or op.aliased:
        return (), ""
    return (op.path, "check") if op.write and len(op.path) == 2 else (op.path[:-1], "drop")


def _drops_guard(analysis: Analysis, call: Call, path: tuple[str, ...]) -> bool:
    beside = analysis.types.guardable.get(path[-1], ())
    targets, worker = analysis.identity.targets(call), analysis.identity.forwarders.worker
    return len(targets) == 1 and any(
        cls in analysis.flows[worker(targets[0].body)].expects for cls in beside
    )


def _can_go_stale(
    analysis: Analysis, body: Body, event: Event, test: Test, path: Path, kind: str
) -> bool:
    if kind == "check":
        stored = event.op.value if isinstance(event.op, MemoryOp) else None
        return stored is not None and stored is not NO_VALUE and stored.truth is not False
    found = analysis.accesses.locate(body.unit, path)
    writes = analysis.guards.live_writes(found[0]) if found else []
    values = (write.op.value for write in writes if isinstance(write.op, MemoryOp))
    is_set = test.nil_check and (test, True) in event.block.tests
    return is_set and any(value and value.truth is False for value in values)


def in_sync_map(analysis: Analysis, flow: Flow) -> Iterator[Gap]:
    """After a `Load` that finds nothing, it stores a new object that has a lock in it."""
    body, types = flow.body, analysis.types
    for store in (call for call in body.calls if call.name == "sync:Map.Store"):
        events = [event for event in flow.events if event.op is store]
        frames = analysis.graph.frames_of[body].values()
        if len(store.args) < 3 or not events or any(analysis.entry.may[f] for f in frames):
            continue
        the_map, _, value = store.args
        value = analysis.effects.control(body).sure_value(value.variable, store) or value
        has_state = types.is_lock(value.type) or types.lock_inside(pointee(value.type))
        if (
            events[0].holds
            or not has_state
            or not analysis.ownership.is_new(body, "".join(value.path))
        ):
            continue
        failed = (test for test, truth in events[0].block.tests if not truth)
        checked = analysis.sections.tested(flow, failed)
        for load in checked:
            if type(load) is Call and the_map.path in _maps_loaded(analysis, body, load):
                text, cls = body.unit.spell(the_map.path), body.unit.node(the_map.path)
                stored = Step(body.file, store.line, "it is stored here, whatever is there by now")
                loaded = Step(body.file, load.line, f"`{text}` is looked at here")
                yield Gap("load", cls, cls, store.line, text, loaded, stored, stored)


def _maps_loaded(analysis: Analysis, body: Body, call: Call) -> Iterator[Path]:
    """By the call itself, or by a helper that does nothing else."""
    if call.name == "sync:Map.Load":
        yield call.args[0].path
    for helper in analysis.effects.invocations(body, call) if call.dispatch == "static" else ():
        inner = analysis.identity.work(helper.target.body)
        if [other.name for other in inner] == ["sync:Map.Load"] and inner[0].args[0].path:
            yield analysis.identity.to_caller(inner[0].args[0].path, helper)
