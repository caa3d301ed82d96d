from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rules import grounds
from rules.checks import stale_check, unguarded_access, wording, write_under_read_lock
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.checks.regions import Regions, altered_functions
from rules.checks.stale_check_text import CHECK_AGAIN
from rules.checks.stale_check_writes import is_computed
from rules.ir.ops import Body, Call, ChannelOp, MemoryOp, Test, Unit
from rules.locksets.state import Event
from rules.pointers.identity import source_name
from rules.races.accesses import Access
from rules.races.conventions import builds_on_itself
from rules.races.precedent import Holding
from rules.races.sections import Section
from rules.report import Finding, Step
from rules.rule import Rule
from rules.verdicts import Citation, decide

RULE = Rule(
    id="lock-removed",
    severity="warning",
    summary="Work that ran under a lock now runs without it, and that opens a hazard.",
    harm="""Taking slow work out of a lock is right, but the lock may have promised more: that
guarded state is not touched by others, that the state still holds when the result is written back,
or that a goroutine waits until its starter has unlocked. The safe shape is to lock first, copy what
is needed, unlock, work, lock again, check that the state still holds, and write.""",
    bad="""// Before the change, s.mu was held from the first line to the last.
func (s *Store) Sync() {
	s.mu.Lock()
	url := s.url
	s.mu.Unlock()
	reply, _ := http.Get(url)
	s.mu.Lock()
	s.reply = reply
	s.mu.Unlock()
}""",
    good="""func (s *Store) Sync() {
	s.mu.Lock()
	url := s.url
	s.mu.Unlock()
	reply, _ := http.Get(url)
	s.mu.Lock()
	if s.url == url {
		s.reply = reply
	}
	s.mu.Unlock()
}""",
    limits="""It compares two revisions, so `scan` never reports it. Any test of guarded state after
the gap counts as checking the state again. It is a note if the function first sets an in-progress
flag or files a placeholder, or if it only notes the time or fills a cache. A hold that is split
between a test and a write is reported if passing the test wins something: a result, or more work.
Newly written code is left to the other rules.""",
)


class Hazard(NamedTuple):
    headline: str
    detail: str
    advice: str
    trace: list[Step]
    causes: Sequence[Fault[Any]] = ()
    """The faults of other rules that it retells."""
    against: Sequence[Citation] = ()


def find(analysis: Analysis) -> Iterator[Fault[Hazard]]:
    races: list[Fault[Any]] | None = None
    for holdings, new in altered_functions(analysis):
        after = new.unit
        for cls, old in holdings.items():
            freed = new.freed_from(old, cls)
            if not freed and new.holding(cls).regions <= old.regions:
                continue
            if races is None:
                races = [*unguarded_access.find(analysis), *write_under_read_lock.find(analysis)]
            hazards = [
                *_unlocked_state(races, after, cls, freed),
                *_blind_write_back(analysis, old, new, cls, freed),
                *_early_start(old, new, cls),
            ]
            hazards = hazards or [*_parted_from_its_test(analysis, old, new, cls)]
            for kind, body, line, hazard in hazards:
                yield Fault(
                    rule=RULE,
                    cls=cls,
                    body=body,
                    line=line,
                    kind=kind,
                    verdict=decide(grounds.LOCK_NARROWED.at(body, line), hazard.against),
                    evidence=hazard,
                    describe=_describe,
                )


Found = Iterator[tuple[str, Body, int, Hazard]]


def _unlocked_state(
    races: list[Fault[Any]], unit: Unit, cls: str, freed: list[tuple[Body, Event]]
) -> Found:
    lines = {event.op.line for _, event in freed}
    own = [f for f in races if f.cls == cls and f.body.unit is unit and f.line in lines]
    # Where no use has the lock any more, one comment of `unguarded-access` tells all the functions.
    own = [fault for fault in own if fault.verdict.is_comment and fault.cause != cls]
    if own:
        first = own[0].line  # As `n++` both reads and writes, the write is told.
        own.sort(key=lambda fault: (fault.line, fault.kind) != (first, "write"))
        told = own[0].describe([fault for fault in own if fault.rule is own[0].rule])
        headline = told.message.replace(" is ", " is now ", 1)
        yield (
            "unlocked",
            own[0].body,
            own[0].line,
            Hazard(headline, told.detail, told.advice, [*told.trace], own),
        )


def _blind_write_back(
    analysis: Analysis, old: Holding, new: Regions, cls: str, freed: list[tuple[Body, Event]]
) -> Found:
    lock = new.holding(cls).text
    if new.holding(cls).regions <= old.regions:  # Then a hold that only reads now opens no gap.
        freed = [(body, event) for body, event in freed if not event.holding(cls)]
    for body in new.unit.bodies:
        for section in analysis.sections.of(body):
            gap = new.work_before(body, section.event, freed) if section.lock.cls == cls else []
            if not gap or _looks_again(analysis, body, section):
                continue
            if any(not hold.read and hold.op.line <= gap[-1].line for hold in section.event.holds):
                continue  # Another lock has taken over, and spans the gap.
            writes = [w for w in section.blind_writes() if w.location.anchor in old.written]
            # Deleting, or adding to what is there, does not undo what others did meanwhile.
            writes = [w for w in writes if isinstance(w.op, MemoryOp) and w.op.value is not None]
            writes = [w for w in writes if not (_puts_back(analysis, w) or builds_on_itself(w))]
            gap = new.slowest(gap)
            if not (writes and gap and new.relies_on_state(cls, gap[-1].line)):
                continue
            write, calls = writes[0], wording.names(wording.last_names(call.text) for call in gap)
            line = write.line if write.body is body else section.op.line
            hazard = Hazard(
                f"`{write.text}` is written back with no second look, now that `{lock}` is no "
                "longer held throughout.",
                f"The lock used to cover {calls} too. Now other goroutines can change the state "
                f"while that runs, and line {line} writes `{write.text}` whatever they did.",
                "After locking again, check that the state still holds before writing.",
                [
                    *(
                        Step(body.file, call.line, f"`{call.text}` now runs unlocked")
                        for call in gap[:6]
                    ),
                    Step(body.file, section.op.line, f"`{lock}` is taken again here"),
                    Step(write.body.file, write.line, f"`{write.text}` is written here"),
                ],
                against=[*_against_write_back(analysis, body, cls, gap[-1], writes)],
            )
            yield "write-back", body, line, hazard
            return


def _parted_from_its_test(analysis: Analysis, old: Holding, new: Regions, cls: str) -> Found:
    """One hold has become two, and only the caller that passes the test was meant to go on."""
    body = new.unit.bodies[0]
    is_split = old.regions == old.write_regions == 1 < new.holding(cls).regions
    for fault in stale_check.between_holds(analysis, analysis.flows[body]) if is_split else ():
        codes = [reason.code for reason in fault.verdict.reasons]
        was_one_step = fault.cls == cls and fault.target in old.written
        is_own = fault.kind == "check" and fault.evidence.helpers == (body,)
        is_only_noted = codes == [grounds.LAST_WRITER_WINS.code]
        if was_one_step and is_own and is_only_noted and _wins_something(body, fault.line):
            told = fault.describe([fault])
            headline = told.message.replace(" is ", " is now ", 1)
            yield (
                "split",
                body,
                fault.line,
                Hazard(headline, told.detail, CHECK_AGAIN, [*told.trace]),
            )


def _wins_something(body: Body, line: int) -> bool:
    """After the write it does more, or it tells its caller that the test was passed."""
    later = (op for op in body.ops() if op.line >= line)
    answers = {value.truth for end in body.returns for value in end.values[-1:]}
    return len(answers) > 1 or any(type(op) in (Call, ChannelOp) for op in later)


def _against_write_back(
    analysis: Analysis, body: Body, cls: str, gap: Call, writes: list[Access]
) -> Iterator[Citation]:
    place, sections = (body, writes[0].line), analysis.sections
    earlier = [section for section in sections.of(body) if section.op.line <= gap.line]
    control = analysis.effects.control(body)
    claimed = {
        write.location
        for section in (earlier if gap in control.place else ())
        for write in sections.tested_and_set(section)
        if (write.body.result_types and write.body is not body)
        or (write.body is body and control.always_passes(write.op, gap))
    }
    later = (s for b in body.unit.bodies for s in sections.of(b) if s not in earlier)
    if any(a.write and a.location in claimed for section in later for a in section.accesses):
        yield grounds.CLAIMED.at(*place, lock=source_name(cls))
    state = {a.location for a in (*writes, *(a for s in earlier for a in s.accesses))}
    writers = {write.body: None for at in state for write in analysis.guards.live_writes(at)}
    root = analysis.turns.runner((body, *writers), writes[0].state)
    if root and not analysis.crowds.share(writes[0].body, writes[0].state):
        yield grounds.ONE_GOROUTINE.at(*place, root=root.name)
    is_alone = writers.keys() <= {body}
    if is_alone and analysis.turns.is_single_flight(body, any_key=writes[0].location.elements):
        yield grounds.SINGLE_FLIGHT.at(*place)
    if all(
        _only_notes_the_time(analysis, w) or (is_alone and _fills_a_cache(analysis, w))
        for w in writes
    ):
        yield grounds.LAST_WRITER_WINS.at(*place)


def _only_notes_the_time(analysis: Analysis, write: Access) -> bool:
    """A limiter or a throttle would also read it."""
    uses = analysis.accesses.at[write.location]
    if any(not use.write and use.body.unit is write.body.unit for use in uses):
        return False
    calls = (use for use in write.op.uses if type(use) is Call and use.name == "time:Now")
    return any(write.stored and write.stored.variable == call.result for call in calls)


def _fills_a_cache(analysis: Analysis, write: Access) -> bool:
    """It files a plain result that it also returns, and has no entry counted or removed."""
    stored, others = write.stored, analysis.guards.live_writes(write.location)
    if not (stored and stored.variable and write.location.elements and others == [write]):
        return False
    results = (value.variable for end in write.body.returns for value in end.values)
    is_plain = analysis.types.shape(stored.type) in ("basic", "slice")
    own = (a for a in analysis.accesses.in_body[write.body] if a.location == write.location)
    lookups = {a.op for a in own if not a.write and a.path == write.path}
    tests = [test for test, _ in write.events[0].block.tests]
    is_a_miss = not lookups.isdisjoint(analysis.sections.tested(analysis.flows[write.body], tests))
    return is_plain and is_a_miss and stored.variable in results and not is_computed(write)


def _puts_back(analysis: Analysis, write: Access) -> bool:
    """It took the whole collection out beforehand, and now returns an entry."""
    return write.location.elements and analysis.replacements.fills_replacement(write)


def _looks_again(analysis: Analysis, body: Body, section: Section) -> bool:
    readers = {t.op for t in section.accesses if not t.write}
    inner = {access.body for access in section.accesses}
    if section.is_call:
        tests = (op for b in inner for block in b.blocks for op in block.ops if type(op) is Test)
        return any(use in readers for test in tests for use in test.uses)
    looked = analysis.sections.tested(analysis.flows[body], section.ops) & section.ops
    return any(op in readers or (type(op) is Call and op.has_receiver) for op in looked)


def _early_start(old: Holding, new: Regions, cls: str) -> Found:
    if not old.holds_back_goroutine:
        return
    for start in new.starts(cls):
        if not start.waits and start.does_old_work(old):
            edge, lock = start.edge, old.text
            holder = f"`{start.holder.name}`" if start.holder else "its starter"
            hazard = Hazard(
                f"This goroutine no longer waits for {holder} to release `{lock}`.",
                f"The goroutine on line {edge.call.line} used to lock first, which held it back "
                f"until {holder} had finished. Now it can start while {holder} is still at work.",
                f"Take `{lock}` first thing in the goroutine, copy what is needed, and unlock "
                "before the slow work.",
                [
                    Step(
                        edge.caller.body.file,
                        edge.call.line,
                        f"it starts here, while {holder} holds the lock",
                    )
                ],
            )
            yield "start", edge.caller.body, edge.call.line, hazard


def _describe(faults: Sequence[Fault[Hazard]]) -> Finding:
    hazards = [fault.evidence for fault in faults]
    ordered = sorted(zip(faults, hazards, strict=True), key=lambda pair: pair[0].kind != "start")
    details = [hazards[0].detail]
    details += (
        h.detail if f.kind == "start" else f"{h.headline} {h.detail}"
        for f, h in zip(faults[1:], hazards[1:], strict=True)
    )
    return faults[0].finding(
        hazards[0].headline,
        (step for _, hazard in ordered for step in hazard.trace),
        detail=" ".join(filter(None, details)),
        advice=" ".join({hazard.advice: None for _, hazard in ordered if hazard.advice}),
    )


CHECK = Check(RULE, find, asks_base=True)
