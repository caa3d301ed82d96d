from __future__ import annotations

from collections.abc import Iterator

from rules import grounds
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.checks.stale_check_channels import sends_after_the_hold
from rules.checks.stale_check_shutdowns import after_a_shutdown
from rules.checks.stale_check_text import describe
from rules.checks.stale_check_uses import Gap, across_calls, after_relocking, in_sync_map
from rules.checks.stale_check_writes import (
    calls_between,
    evidence_of,
    is_computed,
    is_own_write,
    is_reserved,
    looks_for_itself,
    read_in,
    spoilers,
    version_compared,
)
from rules.concurrency.happens_before import Point
from rules.ir.ops import Body
from rules.locksets.state import Flow
from rules.pointers.identity import source_name
from rules.races.accesses import Access, Location
from rules.races.protocols import won_elections
from rules.races.sections import Section
from rules.report import Step
from rules.rule import Rule
from rules.thresholds import (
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
        describe=describe,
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
        if calls_between(flow, first, later) > CALLS_BETWEEN_CHECK_AND_USE or first.is_deep:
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
    root = analysis.turns.runner((body, *writers), later.lock.path)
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
        own_write = is_own_write(body, write) and not (later.is_call and write.body is body)
        uses = write.op.uses if own_write else getattr(later.op, "uses", ())
        inputs = sections.origins(body, uses, acting.op)
        tests = [test for test, _ in acting.block.tests if test not in later.ops]
        checked = sections.tested(flow, tests)
        for first in reversed(earlier):
            can_be_lost = not write.location.elements or (own_write and is_computed(write))
            if read := read_in(analysis, first, inputs, write) if can_be_lost else None:
                kind = "update"
            elif read := read_in(analysis, first, checked, write):
                kind = "check"
            else:
                continue
            if is_reserved(analysis, body, first, later, write):
                break
            if ground := evidence_of(analysis, flow, first, later, write, kind):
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
                writers = spoilers(analysis, write, kind)
                against = list(_keeps_others_out(analysis, body, first, later, writers))
                if calls_between(flow, first, later) > CALLS_BETWEEN_CHECK_AND_WRITE:
                    against.append(grounds.WORKFLOW.at(body, gap.line))
                if kind == "check" and looks_for_itself(analysis, body, later, write):
                    against.append(grounds.CHECKED_BY_CALLEE.at(body, gap.line))
                if version := version_compared(analysis, body, first, later, write, kind):
                    against.append(grounds.SAME_VERSION.at(body, version.line, field=version.text))
                yield _fault(body, gap, ground, *against)
            break


def _taken_on(body: Body, later: Section, write: Access) -> int:
    """The call of a closure has the line of its closing brace."""
    holds = write.events[0].holds if write.body.parent is body else ()
    return holds[-1].op.line if holds else later.op.line


CHECK = Check(RULE, find)
