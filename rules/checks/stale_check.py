from __future__ import annotations

from collections.abc import Iterator, Sequence

from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.checks.stale_check_uses import Gap, across_calls, after_relocking
from rules.ir.ops import Body, MemoryOp, Op, Return
from rules.locksets.state import Flow
from rules.pointers.identity import class_name
from rules.races.accesses import Access, Location
from rules.races.sections import Section
from rules.report import Finding, Severity, Step
from rules.rule import Rule
from rules.symbols.types import pointee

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
is a check that lies a long workflow before its action.""",
)


_MOST_IN_A_SETTER = 3
_MOST_CALLS_BETWEEN = 12
_MOST_CALLS_BEFORE_A_USE = 3


def find(analysis: Analysis) -> Iterator[Fault]:
    releasers = (body for body, flow in analysis.flows.items() if flow.expects)
    near_a_drop = {caller for body in releasers for caller in analysis.effects.callers[body]}
    for body, flow in analysis.flows.items():
        if flow.acquires or len(body.calls) > 1:
            readers: dict[tuple[str, ...], list[Section]] = {}
            for section in analysis.sections.of(body):
                earlier = readers.setdefault(section.object, [])
                others = [first for first in earlier if first.op is not section.op]
                if others and not section.is_call:
                    yield from _uses(analysis, flow, others[-1], section)
                if not any(access.write for access in section.accesses):
                    earlier.append(section)
                elif others:
                    yield from _between(analysis, flow, others, section)
        if flow.acquires and body in near_a_drop:
            yield from (_fault(body, gap, "warning") for gap in across_calls(analysis, flow))


def _fault(body: Body, gap: Gap, severity: Severity) -> Fault:
    cause = (body.unit.key, gap.cls)
    place = body, gap.line, gap.kind, gap.target
    return Fault(RULE, gap.cls, *place, cause, _describe, severity, evidence=gap)


def _uses(analysis: Analysis, flow: Flow, first: Section, later: Section) -> Iterator[Fault]:
    for gap in after_relocking(analysis, flow, first, later):
        written = (Location(gap.target), Location(gap.target, elements=True))
        writers = [w.body for place in written for w in analysis.guards.live_writes(place)]
        if not _is_alone(analysis, flow.body, first, later, writers):
            is_far = _calls_between(flow, first, later) > _MOST_CALLS_BEFORE_A_USE or first.is_deep
            is_doubtful = is_far or flow.body.is_test_support
            yield _fault(flow.body, gap, "note" if is_doubtful else "warning")


def _is_alone(
    analysis: Analysis, body: Body, first: Section, later: Section, writers: list[Body]
) -> bool:
    """Nobody can get in between: the object is new, or an outer lock or one goroutine owns it."""
    entry, outer = analysis.entry, -1
    for frame in analysis.graph.frames_of[body].values():
        for event in (first.event, later.event):
            outer &= entry.surely_held(frame, event)
    return (
        analysis.identity.is_fresh(body, later.lock.path[0])
        or any(outer & entry.bit(cls, write=True) for cls in entry.classes(outer))
        or analysis.goroutines.owns(body, writers)
    )


def _between(
    analysis: Analysis, flow: Flow, earlier: list[Section], later: Section
) -> Iterator[Fault]:
    sections, body = analysis.sections, flow.body
    for write in later.blind_writes():
        anchor = write.location.anchor
        if not any(t.location == write.location for first in earlier for t in first.accesses):
            continue
        acting = later.event if later.is_call or write.body is not body else write.events[0]
        own_write = write.body is body and not later.is_call
        uses = write.op.uses if own_write else getattr(later.op, "uses", ())
        inputs = sections.origins(body, uses, acting.op.line)
        tests = [test for test, _ in acting.block.tests if test not in later.ops]
        checked = sections.tested(flow, tests)
        for first in reversed(earlier):
            if (
                read := _read_in(analysis, first, inputs, write)
                if not write.location.elements
                else None
            ):
                kind = "update"
            elif read := _read_in(analysis, first, checked, write):
                kind = "check"
            else:
                continue
            if severity := _judge(analysis, flow, first, later, write, kind):
                gap = Gap(
                    kind,
                    later.lock.cls,
                    anchor,
                    write.line if own_write else later.op.line,
                    write.text,
                    Step(body.file, read.line, f"`{write.text}` is read here, under the lock"),
                    Step(body.file, later.op.line, "the lock is taken again here"),
                    Step(write.body.file, write.line, "it is written here, with no second look"),
                )
                yield _fault(body, gap, severity)
            break


def _read_in(analysis: Analysis, section: Section, origins: set[Op], write: Access) -> Op | None:
    reads = [t for t in section.accesses if not t.write and t.location == write.location]
    if not reads:
        return None
    if not section.is_call:
        return next((t.op for t in reads if t.op in origins), None)
    is_getter = section.op in origins and any(map(analysis.sections.answers_with, reads))
    return section.op if is_getter else None


def _judge(
    analysis: Analysis, flow: Flow, first: Section, later: Section, write: Access, kind: str
) -> Severity | None:
    body, op = flow.body, write.op
    writers = [other.body for other in analysis.guards.live_writes(write.location)]
    if analysis.guards.covers.is_construction(write):
        return None
    if _is_alone(analysis, body, first, later, writers):
        return None
    if not isinstance(op, MemoryOp) or (write.location.elements and not op.inserts):
        return None
    if body.is_test_support or op.value is None or write.location.inner:
        return "note"
    if _calls_between(flow, first, later) > _MOST_CALLS_BETWEEN:
        return "note"
    if kind == "update":
        is_setter = (
            op.value.variable in write.body.params and len(later.accesses) <= _MOST_IN_A_SETTER
        )
        return "warning" if write.body is body or (is_setter and not later.is_deep) else None
    if not op.inserts:
        return "warning" if write.body is body and not first.is_call and op.value.truth else "note"
    is_cache = "cache" in write.location.name.lower()
    if _refuses(analysis, flow, first) and not is_cache and not (first.is_deep and later.is_deep):
        return "warning"
    # Filling a cache twice with equal values does no harm; two live objects for one key do.
    is_handed_out = write.body is body and any(
        value.path == op.value.path for leaving in body.returns for value in leaving.values
    )
    is_live = pointee(op.value.type).name in analysis.types.own_locks or (
        is_handed_out and not is_cache
    )
    return (
        "warning" if op.value.type.kind == "pointer" and is_live and not later.is_deep else "note"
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
            tests = [t for t, truth in block.tests[-1:] if truth and "err" not in t.key.lower()]
            if not first.ops.isdisjoint(analysis.sections.tested(flow, tests)):
                return True
    return False


_WORDS = {
    "update": (
        "`{}` is overwritten with a value computed during an earlier hold of `{}`.",
        "An update made in between is lost.",
        "Read and write it in one hold of the lock.",
    ),
    "check": (
        "`{}` is checked in one hold of `{}` and written in another.",
        "Two goroutines can both pass the check, and both act on it.",
        "Check again after taking the lock, or check and write in one hold.",
    ),
    "amount": (
        "`{}` is checked in one hold of `{}` and changed in another.",
        "Two goroutines can both pass the check, and together go past the limit.",
        "Check again after taking the lock, or check and change it in one hold.",
    ),
    "entry": (
        "An entry of `{}` is used on the strength of a check from an earlier hold of `{}`.",
        "Another goroutine can remove it in between, and then this panics.",
        "Check again after taking the lock, or check and use it in one hold.",
    ),
    "drop": (
        "`{}` is used on the strength of a nil check from an earlier hold of `{}`.",
        "Another goroutine can set it to nil in between.",
        "Check it again after the call.",
    ),
}


def _describe(faults: Sequence[Fault]) -> Finding:
    gaps = [fault.evidence for fault in faults[:6] if isinstance(fault.evidence, Gap)]
    message, harm, advice = _WORDS[faults[0].kind]
    read, retaken = gaps[0].read.line, gaps[0].retaken.line
    return faults[0].finding(
        message.format(gaps[0].text, class_name(faults[0].cls)),
        (step for gap in gaps for step in (gap.read, gap.retaken, gap.acted)),
        detail=f"It is read on line {read}, and the lock is taken anew on line {retaken}. {harm}",
        advice=advice,
    )


CHECK = Check(RULE, find)
