from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile

from rules import grounds
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.checks.stale_check_channels import closes_a_channel, sends_after_the_hold
from rules.checks.stale_check_shutdowns import after_a_shutdown
from rules.checks.stale_check_uses import Gap, across_calls, after_relocking, in_sync_map
from rules.concurrency.happens_before import Point
from rules.ir.ops import Body, Call, MemoryOp, Op, Return, Test
from rules.locksets.state import Flow
from rules.pointers.identity import source_name
from rules.races.accesses import Access, Location
from rules.races.protocols import won_elections
from rules.races.sections import Section
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.program import short
from rules.symbols.types import pointee
from rules.syntax.nodes import Type
from rules.thresholds import (
    ACCESSES_IN_A_SETTER,
    CALLS_BETWEEN_CHECK_AND_USE,
    CALLS_BETWEEN_CHECK_AND_WRITE,
)
from rules.verdicts import Citation, Ground, decide

RULE = Rule(
    id="stale-check",
    severity="warning",
    summary="An action relies on what was read during an earlier hold of the lock.",
    harm="""Between the two holds another goroutine can change the state, so two callers can both
pass the check, or one overwrites the other's update. A helper that drops and retakes the lock opens
the same gap.""",
    bad="""func (s *Store) Get(key string) *Item {
	s.mu.RLock()
	item := s.byKey[key]
	s.mu.RUnlock()
	if item == nil {
		item = &Item{}
		s.mu.Lock()
		s.byKey[key] = item
		s.mu.Unlock()
	}
	return item
}""",
    good="""func (s *Store) Get(key string) *Item {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey[key] == nil {
		s.byKey[key] = &Item{}
	}
	return s.byKey[key]
}""",
    limits="""The later hold must write the very field that the earlier one read, or use an entry
of it that others remove, without looking at it first. Nothing is reported under an outer lock, or
when one goroutine does all the writing. Filling a cache twice with a plain value is a note, and so
is a check that lies a long workflow before its action. So is a gap behind a semaphore or a
compare-and-swap, and a write that first compares a version.
`Load` and then `Store` on a `sync.Map` is
reported when the value has a lock in it. So is a send with no lock, after a test of the flag that
is set when its channel is closed, unless the senders recover, count themselves or are
waited for. A hold that tests nothing is also reported if an earlier one found the object open, and
a shutdown in between would clear the map or field that it uses, or have its final state
overwritten.""",
)


def find(analysis: Analysis) -> Iterator[Fault[Gap]]:
    fronts = analysis.identity.forwarders.fronts
    releasers = (f for body, flow in analysis.flows.items() if flow.expects for f in fronts(body))
    near_a_drop = {caller for body in releasers for caller in analysis.effects.callers[body]}
    for body, flow in analysis.flows.items():
        if flow.acquires or len(body.calls) > 1:
            yield from between_holds(analysis, flow)
        for gap, first, later in after_a_shutdown(analysis, flow) if flow.acquires else ():
            yield _shut_meanwhile(analysis, body, gap, first, later)
        if flow.acquires and body in near_a_drop:
            yield from (
                _fault(body, gap, grounds.STALE_USE) for gap in across_calls(analysis, flow)
            )
        yield from (_fault(body, gap, grounds.TWO_OBJECTS) for gap in in_sync_map(analysis, flow))
    for body, gap, against in sends_after_the_hold(analysis):
        yield _fault(body, gap, grounds.CLOSED_MEANWHILE, *against)


def between_holds(analysis: Analysis, flow: Flow) -> Iterator[Fault[Gap]]:
    readers: dict[tuple[str, ...], list[Section]] = {}
    for section in analysis.sections.of(flow.body):
        earlier = readers.setdefault(section.object, [])
        others = [first for first in earlier if first.op is not section.op]
        if others and not section.is_call:
            yield from _uses(analysis, flow, others[-1], section)
        if not any(access.write for access in section.accesses):
            earlier.append(section)
        elif others:
            yield from _between(analysis, flow, others, section)


def _fault(body: Body, gap: Gap, ground: Ground, *against: Citation) -> Fault[Gap]:
    objections = [*against, *[grounds.TEST_DOUBLE.at(body, gap.line)] * body.is_test_support]
    return Fault(
        rule=RULE,
        cls=gap.cls,
        body=body,
        line=gap.line,
        kind=gap.kind,
        target=gap.target,
        verdict=decide(ground.at(body, gap.line), objections),
        evidence=gap,
        describe=_describe,
        through=gap.helpers,
    )


def _shut_meanwhile(
    analysis: Analysis, body: Body, gap: Gap, first: Section, later: Section
) -> Fault[Gap]:
    against = list(_keeps_others_out(analysis, body, first, later, list(gap.helpers)))
    is_offered = any(b.is_exported and b.is_importable for b in gap.helpers)
    if not (is_offered or analysis.witnesses.can_meet(body, gap.helpers)):
        against.append(grounds.NO_WITNESS.at(body, gap.line))
    return _fault(body, gap, grounds.SHUT_MEANWHILE, *against)


def _uses(analysis: Analysis, flow: Flow, first: Section, later: Section) -> Iterator[Fault[Gap]]:
    for gap in after_relocking(analysis, flow, first, later):
        written = (Location(gap.target), Location(gap.target, elements=True))
        writers = [w.body for place in written for w in analysis.guards.live_writes(place)]
        against = list(_keeps_others_out(analysis, flow.body, first, later, writers))
        if _calls_between(flow, first, later) > CALLS_BETWEEN_CHECK_AND_USE or first.is_deep:
            against.append(grounds.WORKFLOW.at(flow.body, gap.line))
        yield _fault(flow.body, gap, grounds.STALE_USE, *against)


def _keeps_others_out(
    analysis: Analysis, body: Body, first: Section, later: Section, writers: list[Body]
) -> Iterator[Citation]:
    entry, outer, place = analysis.entry, -1, (body, later.op.line)
    for frame in analysis.graph.frames_of[body].values():
        for event in (first.event, later.event):
            outer &= entry.surely_held(frame, event)
    if analysis.ownership.sharing(body, later.lock.path[:1], later.op) is not None:
        yield grounds.UNSHARED.at(*place)
    if lock := entry.excluding(outer, outer):
        yield grounds.COMMON_LOCK.at(*place, lock=source_name(lock))
    if analysis.happens_before.take_turns(Point(body, first.op), Point(body, later.op)):
        yield grounds.TAKES_TURNS.at(*place)
    elections = won_elections(first.event.block)
    if any(analysis.types.is_beside(field, later.lock.cls) for field in elections):
        yield grounds.ELECTED.at(*place)
    root = analysis.contexts.sole_goroutine((body, *writers))
    if root and not analysis.crowds.share(body, later.lock.path):
        yield grounds.ONE_GOROUTINE.at(*place, root=root.name)


def _between(
    analysis: Analysis, flow: Flow, earlier: list[Section], later: Section
) -> Iterator[Fault[Gap]]:
    sections, body = analysis.sections, flow.body
    for write in later.blind_writes():
        anchor = write.location.anchor
        if not any(t.location == write.location for first in earlier for t in first.accesses):
            continue
        acting = later.event if later.is_call or write.body is not body else write.events[0]
        own_write = _is_own(body, write) and not (later.is_call and write.body is body)
        uses = write.op.uses if own_write else getattr(later.op, "uses", ())
        inputs = sections.origins(body, uses, acting.op)
        tests = [test for test, _ in acting.block.tests if test not in later.ops]
        checked = sections.tested(flow, tests)
        for first in reversed(earlier):
            can_be_lost = not write.location.elements or (own_write and _is_computed(write))
            if read := _read_in(analysis, first, inputs, write) if can_be_lost else None:
                kind = "update"
            elif read := _read_in(analysis, first, checked, write):
                kind = "check"
            else:
                continue
            if _is_reserved(analysis, body, first, later, write):
                break
            if ground := _evidence(analysis, flow, first, later, write, kind):
                gap = Gap(
                    kind,
                    later.lock.cls,
                    anchor,
                    write.line if own_write else later.op.line,
                    write.text,
                    Step(body.file, read.line, f"`{write.text}` is read here, under the lock"),
                    Step(body.file, _taken_on(body, later, write), "the lock is taken again here"),
                    Step(write.body.file, write.line, "it is written here, with no second look"),
                    helpers=tuple({t.body: None for t in (*first.accesses, write)}),
                )
                writers = _spoilers(analysis, write, kind)
                against = list(_keeps_others_out(analysis, body, first, later, writers))
                if _calls_between(flow, first, later) > CALLS_BETWEEN_CHECK_AND_WRITE:
                    against.append(grounds.WORKFLOW.at(body, gap.line))
                if kind == "check" and _looks_for_itself(analysis, body, later, write):
                    against.append(grounds.CHECKED_BY_CALLEE.at(body, gap.line))
                if version := _version_compared(analysis, body, first, later, write, kind):
                    against.append(grounds.SAME_VERSION.at(body, version.line, field=version.text))
                yield _fault(body, gap, ground, *against)
            break


def _version_compared(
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


def _is_own(body: Body, write: Access) -> bool:
    return write.body is body or (
        write.body.parent is body and bool(write.body.called_on_the_spot())
    )


def _taken_on(body: Body, later: Section, write: Access) -> int:
    """The call of a closure has the line of its closing brace."""
    holds = write.events[0].holds if write.body.parent is body else ()
    return holds[-1].op.line if holds else later.op.line


def _looks_for_itself(analysis: Analysis, body: Body, later: Section, write: Access) -> bool:
    """The callee tests it in an earlier hold of its own, so any gap is the callee's."""
    earlier = takewhile(lambda section: section is not later, analysis.sections.of(body))
    accesses = (t for section in earlier if section.op is later.op for t in section.accesses)
    reads = (t for t in accesses if not t.write and t.location == write.location)
    tested = analysis.sections.tested
    return any(t.op in tested(analysis.flows[t.body], t.body.ops()) for t in reads)


def _spoilers(analysis: Analysis, write: Access, kind: str) -> list[Body]:
    """Who can make the earlier read untrue. A key that was missing stays so until it is put in."""
    writes = analysis.guards.live_writes(write.location)
    if kind == "check" and _inserts(write):
        return [other.body for other in writes if _inserts(other) or other.through]
    return [other.body for other in writes]


def _is_computed(write: Access) -> bool:
    """It stores the result of arithmetic or of `append`, as in `m[k] = n + 1`."""
    value = write.stored
    is_plain = not any(type(use) is Call for use in write.op.uses)
    return value is not None and is_plain and not (value.path or value.variable)


def _inserts(write: Access) -> bool:
    return type(write.op) is MemoryOp and write.op.inserts


def _is_reserved(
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


def _read_in(analysis: Analysis, section: Section, origins: set[Op], write: Access) -> Op | None:
    reads = [t for t in section.accesses if not t.write and t.location == write.location]
    if not reads:
        return None
    if not section.is_call:
        return next((t.op for t in reads if t.op in origins), None)
    is_getter = section.op in origins and any(map(analysis.sections.answers_with, reads))
    return section.op if is_getter else None


def _evidence(
    analysis: Analysis, flow: Flow, first: Section, later: Section, write: Access, kind: str
) -> Ground | None:
    """None if the write does not act on the earlier read at all."""
    body, op, is_own = flow.body, write.op, _is_own(flow.body, write)
    if analysis.guards.protections.is_construction(write):
        return None
    if not isinstance(op, MemoryOp) or (write.location.elements and not op.inserts):
        return None
    if op.value is None or write.location.inner:
        return grounds.LAST_WRITER_WINS
    if kind == "update":
        is_setter = op.value.variable in write.body.params
        is_setter &= len(later.accesses) <= ACCESSES_IN_A_SETTER and not later.is_deep
        if is_own and not first.is_call and not _calls_between(flow, first, later):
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


def _calls_between(flow: Flow, first: Section, later: Section) -> int:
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


CHECK_AGAIN = "Check again in the second hold, before acting."
_WORDS = {
    "load": (
        "`{0}` is filled with `Load` and then `Store`, so two callers can get different values.",
        "Each goes on with the object that it made, and only one of them is kept.",
        "Use `LoadOrStore`, and go on with what it returns.",
    ),
    "update": (
        "`{}` is overwritten with a value computed during an earlier hold of `{}`.",
        "An update made in between is lost.",
        "Read and write it in one hold of the lock.",
    ),
    "check": (
        "`{}` is checked in one hold of `{}` and written in another.",
        "Two goroutines can both pass the check, and both act on it.",
        CHECK_AGAIN,
    ),
    "amount": (
        "`{}` is checked in one hold of `{}` and changed in another.",
        "Two goroutines can both pass the check, and together go past the limit.",
        CHECK_AGAIN,
    ),
    "entry": (
        "An entry of `{}` is used on the strength of a check from an earlier hold of `{}`.",
        "Another goroutine can remove it in between, and then this panics.",
        CHECK_AGAIN,
    ),
    "send": (
        "`{}` is sent on after the hold of `{}` in which it was found to be open.",
        "If that happens after the test, the send panics.",
        "Count each sender in a `WaitGroup` under the lock, and wait for them before closing.",
    ),
    "shut map": (
        "`{}` is added to on the strength of a check from an earlier hold of `{}`.",
        "`{closer}` can set the map to nil in between, and then this panics.",
        CHECK_AGAIN,
    ),
    "shut field": (
        "`{}` is used on the strength of a check from an earlier hold of `{}`.",
        "`{closer}` can set it to nil in between, and then this panics.",
        CHECK_AGAIN,
    ),
    "shut state": (
        "`{}` is checked in one hold of `{}` and overwritten in another.",
        "`{closer}` can set its final value in between, which this then undoes.",
        CHECK_AGAIN,
    ),
    "drop": (
        "`{}` is used on the strength of a nil check from an earlier hold of `{}`.",
        "Another goroutine can set it to nil in between.",
        "Check it again after the call.",
    ),
}


def _describe(faults: Sequence[Fault[Gap]]) -> Finding:
    gaps = [fault.evidence for fault in faults[:3]]
    message, harm, advice = _WORDS[faults[0].kind]
    read, retaken = gaps[0].read.line, gaps[0].retaken.line
    gap = f"It is read on line {read}, and the lock is taken anew on line {retaken}."
    if read == retaken:
        gap = f"Line {read} reads it in one call, and takes the lock anew in another."
    if faults[0].kind.startswith("shut"):
        gap = f"Line {read} makes the check, and the lock is taken anew on line {retaken}."
        harm = harm.format(closer=gaps[0].helpers[0].name)
    if faults[0].kind == "send":
        closer = gaps[0].helpers[0].name
        gap = f"Line {read} tests a flag that `{closer}` sets when it closes the channel."
    if faults[0].verdict.reasons[0].code == grounds.SECOND_CLOSE.code:
        harm = "Two goroutines can both pass the check, and the second `close` panics."
    return faults[0].finding(
        message.format(gaps[0].text, source_name(faults[0].cls)),
        (step for gap in gaps for step in (gap.read, gap.retaken, gap.acted)),
        detail=harm if faults[0].kind == "load" else f"{gap} {harm}",
        advice=advice * (faults[0].severity != "note"),
    )


CHECK = Check(RULE, find)
