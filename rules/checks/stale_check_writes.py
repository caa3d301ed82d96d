"""The part of `stale-check` that weighs a write: what it rests on, and what a second one costs."""

from __future__ import annotations

from itertools import takewhile

from rules import grounds
from rules.checks.analysis import Analysis
from rules.checks.stale_check_channels import closes_a_channel
from rules.ir.ops import Body, Call, MemoryOp, Op, Return, Test
from rules.locksets.state import Flow
from rules.races.accesses import Access
from rules.races.sections import Section
from rules.symbols.program import short
from rules.symbols.types import pointee
from rules.syntax.nodes import Type
from rules.thresholds import (
    ACCESSES_IN_A_SETTER,
)
from rules.verdicts import Ground


def version_compared(
    analysis: Analysis, body: Body, first: Section, later: Section, write: Access, kind: str
) -> Access | None:
    """The write happens only if another field is still what the first hold read.

    That keeps two who have passed one check apart only if the winner changes that field too.
    """
    tests = (test for test, is_same in write.events[0].block.tests if is_same and test.compares)
    for test in (t for t in tests if t in later.ops and t.key.split()[0] == "(" and "==" in t.key):
        compared = analysis.sections.origins(body, test.uses, test)
        before = {a.location for a in first.accesses if a.op in compared or first.op in compared}
        changed = {a.location for a in later.accesses if a.write}
        for read in (a for a in later.accesses if a.op in compared and a.location in before):
            if kind == "update" or read.location in changed:
                return read
    return None


def is_own_write(body: Body, write: Access) -> bool:
    return write.body is body or (
        write.body.parent is body and bool(write.body.called_on_the_spot())
    )


def looks_for_itself(analysis: Analysis, body: Body, later: Section, write: Access) -> bool:
    """The callee tests it in an earlier hold of its own, so any gap is the callee's."""
    earlier = takewhile(lambda section: section is not later, analysis.sections.of(body))
    accesses = (t for section in earlier if section.op is later.op for t in section.accesses)
    reads = (t for t in accesses if not t.write and t.location == write.location)
    tested = analysis.sections.tested
    return any(t.op in tested(analysis.flows[t.body], t.body.ops()) for t in reads)


def spoilers(analysis: Analysis, write: Access, kind: str) -> list[Body]:
    """Who can make the earlier read untrue. A key that was missing stays so until it is put in."""
    writes = analysis.guards.live_writes(write.location)
    if kind == "check" and _inserts(write):
        return [other.body for other in writes if _inserts(other) or other.through]
    return [other.body for other in writes]


def is_computed(write: Access) -> bool:
    """It stores the result of arithmetic or of `append`, as in `m[k] = n + 1`."""
    value = write.stored
    is_plain = not any(type(use) is Call for use in write.op.uses)
    return value is not None and is_plain and not (value.path or value.variable)


def _inserts(write: Access) -> bool:
    return type(write.op) is MemoryOp and write.op.inserts


def is_reserved(
    analysis: Analysis, body: Body, first: Section, later: Section, write: Access
) -> bool:
    """On every way there, one hold in between has looked again and staked its claim."""
    control = analysis.effects.control(body)
    return any(
        first.op.line < claim.op.line < later.op.line
        and claim.object == later.object
        and {t.write for t in claim.accesses if t.location == write.location} == {True, False}
        and control.always_passes(claim.op, later.op)
        for claim in analysis.sections.of(body)
    )


def read_in(analysis: Analysis, section: Section, origins: set[Op], write: Access) -> Op | None:
    reads = [t for t in section.accesses if not t.write and t.location == write.location]
    if not reads:
        return None
    if not section.is_call:
        return next((t.op for t in reads if t.op in origins), None)
    is_getter = section.op in origins and any(map(analysis.sections.answers_with, reads))
    return section.op if is_getter else None


def evidence_of(
    analysis: Analysis, flow: Flow, first: Section, later: Section, write: Access, kind: str
) -> Ground | None:
    """None if the write does not act on the earlier read at all."""
    body, op, is_own = flow.body, write.op, is_own_write(flow.body, write)
    if analysis.guards.protections.is_construction(write):
        return None
    if not isinstance(op, MemoryOp) or (write.location.elements and not op.inserts):
        return None
    if op.value is None or write.location.inner:
        return grounds.LAST_WRITER_WINS
    if kind == "update":
        is_setter = op.value.variable in write.body.params
        is_setter &= len(later.accesses) <= ACCESSES_IN_A_SETTER and not later.is_deep
        if is_own and not first.is_call and not calls_between(flow, first, later):
            return grounds.SPLIT_UPDATE
        return grounds.LOST_UPDATE if is_own or is_setter else None
    if not op.inserts:
        if is_own and op.value.truth and closes_a_channel(analysis, write.body, op):
            return grounds.SECOND_CLOSE
        claims = is_own and not first.is_call and op.value.truth
        return grounds.DOUBLE_ACTION if claims else grounds.LAST_WRITER_WINS
    # Filling a cache twice with equal values does no harm; two live objects for one key do.
    is_object = op.value.type.kind == "pointer" and not later.is_deep
    if is_object and pointee(op.value.type).name in analysis.types.own_locks:
        return grounds.TWO_OBJECTS
    is_handed_out = is_own and any(
        value.path == op.value.path for leaving in body.returns for value in leaving.values
    )
    root = op.value.path[0] if op.value.path else ""
    origins = (op.value.path, *write.body.unit.assigned.get(root, ()))
    maker = body if is_own else write.body
    is_made_here = any(path and analysis.ownership.is_new(maker, path[0]) for path in origins)
    is_blank = any(write.body.unit.made.get("".join(path)) == {} for path in origins)
    if (
        is_object
        and is_handed_out
        and is_made_here
        and (is_blank or _has_a_life(analysis, op.value.type))
    ):
        return grounds.TWO_OBJECTS
    if _refuses(analysis, flow, first) and not (first.is_deep and later.is_deep):
        return grounds.DOUBLE_ACTION
    return grounds.LAST_WRITER_WINS


def _has_a_life(analysis: Analysis, pointer: Type) -> bool:
    """It is changed once made, or has parts that can be: two of it are not as good as one."""
    struct, types = pointee(pointer).name, analysis.types
    return struct not in analysis.program.types or any(
        f"{struct}.{field.name}" in analysis.fields_changed_later
        or types.shape(pointee(type_)) in ("chan", "func", "foreign", "interface")
        or bool(types.lock_inside(pointee(type_)))
        or (
            types.shape(type_) == "map" and field.name[:1].isupper() and short(struct)[:1].isupper()
        )
        for field, type_ in analysis.program.fields(struct)
    )


def calls_between(flow: Flow, first: Section, later: Section) -> int:
    """Many make a workflow, whose callers mostly take turns by other means."""
    calls = flow.body.calls
    between = (call for call in calls if first.op.line < call.line < later.op.line)
    return sum(call.dispatch != "foreign" and not call.implicit for call in between)


def _refuses(analysis: Analysis, flow: Flow, first: Section) -> bool:
    """Whether the check is there to turn a duplicate away, with an error."""
    if [type_.name for type_ in flow.body.result_types[-1:]] != ["error"]:
        return False
    for block in flow.body.blocks:
        last = block.ops[-1] if block.ops else None
        if isinstance(last, Return) and last.values and last.values[-1].truth is not False:
            tests = [t for t, truth in block.tests[-1:] if truth and not _is_passed_up(t, last)]
            if not first.ops.isdisjoint(analysis.sections.tested(flow, tests)):
                return True
    return False


def _is_passed_up(test: Test, end: Return) -> bool:
    """The test is of an error, which is then returned or wrapped."""
    return test.nil_check and test.key in end.uses
