"""The part of `stale-check` about an object that is found open, and is then shut down."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rules.checks.analysis import Analysis
from rules.checks.stale_check_uses import Gap
from rules.concurrency.contexts import is_group_wait
from rules.ir.ops import Body, Call, MemoryOp, Op, Path, Select, Test, echoed_helpers
from rules.locksets.state import Flow
from rules.pointers.identity import is_field
from rules.races.accesses import Access, Location
from rules.races.sections import Section
from rules.report import Step
from rules.thresholds import TESTS_BEFORE_A_HOLD


class Look(NamedTuple):
    """A test that has let the function go on, of what it read during an earlier hold."""

    section: Section
    read: Access
    test: Test
    outcome: bool


def after_a_shutdown(analysis: Analysis, flow: Flow) -> Iterator[tuple[Gap, Section, Section]]:
    """Each gap, with the holds on either side. Its first helper is what shuts the object down."""
    sections = analysis.sections.of(flow.body)
    for position, later in enumerate(sections):
        earlier = sections[max(position - TESTS_BEFORE_A_HOLD, 0) : position]
        suspects = [use for use in later.accesses if use.body is flow.body and not later.is_call]
        found = (
            (look, use, *undone)
            for look in (_looks(analysis, flow, earlier, later) if suspects and earlier else ())
            for use in suspects
            if (undone := _undone_by(analysis, look, later, use))
        )
        for look, use, kind, closer in found:
            if not (_looks_again(later, use) or _is_awaited(look, closer.body)):
                yield _gap(flow.body, kind, look, later, use, closer), look.section, later
                break


def _looks(
    analysis: Analysis, flow: Flow, earlier: list[Section], later: Section
) -> Iterator[Look]:
    nearest = later.event.block.tests[-TESTS_BEFORE_A_HOLD:]
    passed = [(test, outcome, analysis.sections.tested(flow, [test])) for test, outcome in nearest]
    for first in (s for s in reversed(earlier) if s.object == later.object):
        looked_into = {a.location.anchor for a in first.accesses if a.location.elements}
        plain = (a for a in first.accesses if not (a.write or a.location.is_inside))
        reads = [a for a in plain if a.location.anchor not in looked_into or a.tests]
        for test, outcome, origins in passed:
            is_asked = first.is_call and first.op in origins
            asked = {helper for op in origins & first.ops for helper in echoed_helpers(op)}
            for read in reads:
                is_answer = is_asked or read.body.key in asked
                if read.op in origins or (is_answer and analysis.sections.answers_with(read)):
                    yield Look(first, read, test, outcome)


def _undone_by(
    analysis: Analysis, look: Look, later: Section, use: Access
) -> tuple[str, Access] | None:
    """How the use goes wrong, and the write of another function that makes it do so."""
    op, anchor, flag = use.op, use.location.anchor, look.read.location.anchor
    if type(op) is not MemoryOp or use.location.inner or use.is_of_copy:
        return None
    writes = [w for w in analysis.guards.live_writes(Location(anchor)) if w.body is not use.body]
    is_stored = op.write and op.value is not None
    if is_stored and use.depth == 1 and analysis.guards.is_map(use.location):
        kind, undoing = "shut map", [w for w in writes if _clears(analysis, w, flag)]
    elif use.location.elements:
        return None
    elif op.write and anchor == flag and not look.section.is_call:
        kind, undoing = "shut state", [w for w in writes if _is_final(analysis, look, use, w)]
    elif not op.write and any(_follows(other, use.path) for other in later.ops):
        kind, undoing = "shut field", [w for w in writes if _clears(analysis, w, flag)]
    else:
        return None
    return (kind, undoing[0]) if undoing else None


def _clears(analysis: Analysis, write: Access, flag: str) -> bool:
    """It leaves the field nil, and its function also changes what was tested."""
    own = [a for a in analysis.accesses.in_body[write.body] if a.write]
    stores = (a.stored for a in own if a.location == write.location)
    is_left_nil = all(value and value.truth is False for value in stores)
    is_its_own_hold = bool(write.events[0].holds)  # A helper's caller may store a new value.
    return is_left_nil and is_its_own_hold and any(access.location.anchor == flag for access in own)


def _is_final(analysis: Analysis, look: Look, use: Access, write: Access) -> bool:
    """A shutdown stores the very state that the test ruled out, and the use stores another."""
    _, sign, state = use.body.unit.comparisons.get(look.test.key, ("", "", None))
    if (sign, look.outcome) != ("==", False) or not (use.stored and write.stored):
        return False
    is_other = use.stored.constant not in (None, state)
    return is_other and write.stored.constant == state and analysis.lifecycle.tears_down(write.body)


def _follows(op: Op, field: Path) -> bool:
    """It panics if the field is nil."""
    if type(op) is Call:
        is_dynamic = op.has_receiver and op.dispatch != "static"
        through = op.args[0] if is_dynamic else op.callee
        return through is not None and through.path == field and not through.aliased
    path = op.path if type(op) is MemoryOp and not op.aliased else ()
    return path[: len(field)] == field and any(map(is_field, path[len(field) :][:1]))


def _looks_again(later: Section, use: Access) -> bool:
    """Whatever the hold first decides, or does with that state, may be its second check."""
    decides = any(type(op) in (Test, Select) and op.line <= use.line for op in later.ops)
    alike = (other for other in later.accesses if other.location.anchor == use.location.anchor)
    return decides or any(other.body is not use.body or other.line < use.line for other in alike)


def _is_awaited(look: Look, closer: Body) -> bool:
    """The shutdown waits, or may heed what the first hold wrote, and so let the work end first."""
    waits = (c for c in closer.calls if is_group_wait(c) or c.name == "sync:Cond.Wait")
    flag = look.read.location.anchor
    writes = [access for access in look.section.accesses if access.write]
    stored = [op.value.constant for op in closer.ops() if type(op) is MemoryOp and op.value]
    heeds_the_state = any(state not in stored for *_, state in closer.unit.comparisons.values())
    return any(waits) or any(heeds_the_state or write.location.anchor != flag for write in writes)


def _gap(body: Body, kind: str, look: Look, later: Section, use: Access, closer: Access) -> Gap:
    text = body.unit.spell(use.state)
    asked_at = look.read.line if look.read.body is body else look.test.line
    asked_at = look.section.op.line if look.section.is_call else asked_at
    return Gap(
        kind,
        later.lock.cls,
        use.location.anchor,
        use.line,
        text,
        Step(body.file, asked_at, "the test is made here, under the lock"),
        Step(body.file, later.op.line, "the lock is taken again here"),
        Step(closer.body.file, closer.line, f"`{closer.body.name}` can do this in between"),
        helpers=(closer.body,),
    )
