from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import and_
from typing import Any, NamedTuple

from rules import grounds
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.checks.guarded_escape_reuse import reused_buffers
from rules.checks.guarded_escape_values import (
    collections_in,
    given_out,
    is_written_through,
    leaving_places,
)
from rules.checks.guarded_escape_variables import still_named
from rules.concurrency.contexts import is_group_wait
from rules.concurrency.happens_before import Point
from rules.concurrency.signal_ends import SIGNAL_NAMES
from rules.ir.ops import (
    Block,
    Body,
    Call,
    MemoryOp,
    Op,
    Return,
    Value,
)
from rules.locksets.state import Event, Flow, Hold
from rules.pointers.identity import source_name
from rules.races.accesses import Access, Location
from rules.races.lapses import Race
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.generics import SEQUENCES
from rules.symbols.types import pointee
from rules.syntax.nodes import UNKNOWN, Type
from rules.verdicts import decide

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
    limits="""Only results, and maps that are sent or given to a goroutine, are followed, also into
a struct, an iterator or a shallow copy. So is a batch that is used after the unlock, if its buffer
was emptied by `buf = buf[:0]`. An entry that is handed out by pointer counts once a caller is seen
to use a field that changes. It is fine to return what writers replace instead of changing, a slice
that is only appended to, or what the function has just taken out. It is a note if all callers and
all writers hold one outer lock, or if a flag makes writers copy it first.""",
)
_WAYS_OUT = {
    "return": ("returned", "caller"),
    "send": ("sent", "receiver"),
    "pass": ("passed", "goroutine"),
}


class Escape(NamedTuple):
    text: str
    hold: Hold
    writer: Access
    user: Access | None = None
    type: Type = UNKNOWN
    is_part: bool = False
    """Of a struct or a map that is itself new."""


def find(analysis: Analysis) -> Iterator[Fault[Any]]:
    writers: dict[str, list[Access]] = {}
    for location, accesses in analysis.accesses.at.items():
        if location.is_inside:
            in_place = (
                t for t in accesses if t.write and not analysis.replacements.fills_replacement(t)
            )
            writers.setdefault(location.anchor, []).extend(in_place)
    for flow in analysis.flows.values():
        if flow.acquires and not flow.outcomes:
            for event in (event for event in flow.events if type(event.op) is not MemoryOp):
                for way_out, value in given_out(analysis, flow.body, event):
                    ends = leaving_places(analysis, flow.body, way_out, value)
                    for part in (value, *collections_in(analysis, flow.body, value)):
                        is_part = part is not value and value.type.name not in SEQUENCES
                        is_part &= not value.backed_by
                        yield from _escapes(analysis, writers, flow, way_out, part, ends, is_part)
    for race in analysis.races:
        if race.access.getter and race.rivals:
            yield from _used_by_caller(analysis, race, race.access.getter)
    yield from reused_buffers(analysis, RULE)


def _used_by_caller(analysis: Analysis, race: Race, getter: Body) -> Iterator[Fault[Escape]]:
    """A caller uses, with no lock, a part of what a getter has handed out."""
    holds = analysis.flows[getter].acquires.values()
    hold = next((hold for hold in holds if hold.lock.cls == race.cls), None)
    ends = (end for end in getter.returns if end.values and end.values[0].truth is not False)
    if hold and (end := next(ends, None)):
        text = getter.unit.spell((*hold.lock.path[:-1], race.access.location.anchor))
        yield Fault(
            rule=RULE,
            cls=race.cls,
            body=getter,
            line=end.line,
            kind="return",
            target=race.access.location.anchor,
            verdict=race.verdict,
            evidence=Escape(text, hold, race.rivals[0], race.access),
            describe=partial(_describe, analysis),
            lines=((race.body, race.line),),
        )


def _escapes(
    analysis: Analysis,
    writers: dict[str, list[Access]],
    flow: Flow,
    event: Event,
    value: Value,
    ends: list[tuple[Body, Block]],
    is_part: bool,
) -> Iterator[Fault[Escape]]:
    types, body = analysis.types, flow.body
    shape = types.shape(value.type)
    is_object = shape == "pointer" and types.shape(pointee(value.type)) == "struct"
    if shape not in ("map", "slice") and not is_object:
        return
    if is_object and pointee(value.type).name in types.own_locks:
        return
    if shape == "slice" and _is_known_to_be_empty(event, value, analysis.identity.work(body)):
        return
    paths = still_named(analysis, flow, value, event.op)
    if len(value.path) == 1 and value.path[0] in body.unit.results:
        paths = [analysis.identity.origin(body.unit, value.path)]
    for path in (value.path, *paths):
        found = analysis.accesses.locate(body.unit, path)
        if found is None or found[0].is_local:
            continue
        if any(analysis.replacements.is_handed_over(*end, found[0]) for end in ends):
            continue
        is_handed_on = found[0].inner or _way_out(event.op) == "pass"
        is_in_an_entry = is_handed_on and any(step[0] == "[" for step in path)
        givers = [giver for giver, _ in ends]
        if is_in_an_entry and any(analysis.replacements.is_taken_out(b, found[0]) for b in givers):
            continue
        beside = analysis.guards.candidates(found[0])
        hold = next((h for h in flow.acquires.values() if h.lock.cls in beside), None)
        depth = _depth(path, found[0].anchor)
        changing = [
            access
            for access in writers.get(found[0].anchor, ())
            if hold
            and _changes(access, found[0], depth, is_object)
            and analysis.guards.is_write_locked(access, hold.lock.cls)
        ]
        if hold and changing:
            writer, rivals, witnesses = changing[0], [w.body for w in changing], analysis.witnesses
            is_called = analysis.effects.callers[body] or body in analysis.graph.escapes
            is_crowded = analysis.crowds.share(body, (*found[1], found[0].anchor))
            outer = _outer_lock(analysis, body, changing)
            here, lock = Point(body, event.op), outer or source_name(hold.lock.cls)
            kinds = [analysis.happens_before.orders(Point(w.body, w.op), here) for w in changing]
            calls = (e for f in analysis.graph.frames_of[body].values() for e in f.callers)
            stops = [(edge.caller.body, edge.call.line) for edge in calls]
            is_joined = bool(stops) and all(analysis.joins.have_ended([s], rivals) for s in stops)
            is_joined |= all(kind in ("close", "group") for kind in kinds)
            is_announced = all(analysis.first_runs.is_announced(w, here) for w in changing)
            signs = (
                (grounds.ANNOUNCED, is_announced),
                (grounds.ORDERED, set(kinds) == {"flag"}),
                (grounds.COVERED_BY_CALLERS, bool(outer)),
                (grounds.NOBODY_READS, is_object and (depth or not writer.location.elements)),
                (grounds.WRITERS_JOINED, is_joined or any(map(is_group_wait, body.calls))),
                (grounds.OUTSIDE_THE_FORK, analysis.workers.are_joined_around(here, rivals)),
                (
                    grounds.COPY_ON_WRITE,
                    any(_marks_as_shared(analysis, b, found[0]) for b in givers),
                ),
                (grounds.TEST_DOUBLE, body.is_test_support),
                (grounds.NO_CALLER, not is_called and shape != "map"),
                (grounds.WRITTEN_BY_INIT, all(map(witnesses.only_initialises, rivals))),
                (grounds.NO_WITNESS, not (witnesses.can_meet(body, rivals) or is_crowded)),
                (grounds.UNUSED, analysis.contexts.is_unused(body)),
            )
            evidence = grounds.ESCAPES.at(writer.body, writer.line, writer=writer.body.name)
            words = {"lock": lock, "signal": SIGNAL_NAMES["flag"]}
            against = (ground.at(body, event.op.line, **words) for ground, holds in signs if holds)
            yield Fault(
                rule=RULE,
                cls=hold.lock.cls,
                body=body,
                line=event.op.line,
                kind=_way_out(event.op),
                target=found[0].anchor,
                verdict=decide(evidence, against),
                evidence=Escape(body.unit.spell(path), hold, writer, None, value.type, is_part),
                describe=partial(_describe, analysis),
            )


def _way_out(op: Op) -> str:
    if type(op) is Call and op.mode == "go":
        return "pass"
    return "return" if type(op) is Return else "send"


def _is_known_to_be_empty(event: Event, value: Value, work: list[Call]) -> bool:
    """Unlike a map, a slice that is empty when it is handed out stays so."""
    tests = (t for t, truth in event.block.tests[-1:] if t.against_zero == ("==" if truth else ">"))
    if any(op in work or getattr(op, "write", False) for op in event.block.ops):
        return False
    lengths = (test for test in tests if test.key.startswith("( len ("))
    return any(getattr(use, "path", ()) == value.path for test in lengths for use in test.uses)


def _marks_as_shared(analysis: Analysis, getter: Body, location: Location) -> bool:
    """It raises a flag, and whoever sees that flag up replaces the storage."""
    own = analysis.accesses.in_body.get(getter, ())
    flags = {a.location.anchor for a in own if a.stored and a.stored.constant is True}
    writes = (a for a in analysis.accesses.at.get(Location(location.anchor), ()) if a.write)
    tests = (test for write in writes for test, truth in write.events[0].block.tests if truth)
    return any(type(u) is MemoryOp and u.path[-1] in flags for test in tests for u in test.uses)


def _outer_lock(analysis: Analysis, getter: Body, writes: list[Access]) -> str:
    """The name of a lock that keeps all of the getter's callers and all the writes apart."""
    entry, frames = analysis.entry, analysis.graph.frames_of[getter].values()
    callers = reduce(and_, (entry.must[frame] for frame in frames))
    writers = reduce(and_, map(analysis.guards.protections.surely_held, writes))
    return source_name(entry.excluding(callers, writers) or "")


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


def _is_nested(analysis: Analysis, escape: Escape) -> bool:
    """Its elements are maps or slices too, which a plain copy would still share."""
    types = analysis.types
    return types.shape(types.element(escape.type)) in ("map", "slice")


def _describe(analysis: Analysis, faults: Sequence[Fault[Escape]]) -> Finding:
    fault, escape = faults[0], faults[0].evidence
    lock, writer = wording.lock_text(fault.body, escape.hold), escape.writer
    given, taker = _WAYS_OUT[fault.kind]
    trace = [
        wording.taken(fault.body, escape.hold),
        Step(fault.body.file, fault.line, f"`{escape.text}` is {given}, not a copy"),
        Step(writer.body.file, writer.line, "it is changed in place here"),
    ]
    detail = f"The {taker} uses it with no lock, and `{writer.body.name}` changes it in place."
    advice = f"{fault.kind.capitalize()} a copy that is made under the lock."
    if _is_nested(analysis, escape):
        advice = f"{fault.kind.capitalize()} a deep copy that is made under the lock."
    if escape.is_part:
        advice = f"Copy `{escape.text}` too, under the lock."
    if escape.type.kind == "pointer" or is_written_through(analysis, fault.body):
        advice = ""  # A copy would lose what is written through the result.
    if user := escape.user:
        trace.append(Step(user.body.file, user.line, f"`{user.text}` is used here, with no lock"))
        detail = f"`{user.body.name}` uses `{user.text}` with no lock, "
        detail += f"and `{writer.body.name}` changes it."
        advice = "Return copies of the entries, made under the lock, not pointers to them."
        advice *= any(step[0] == "[" for step in user.steps) and not user.write
    texts = (other.evidence.text for other in faults)
    if more := [text for text in texts if text != escape.text]:
        detail += f" The same goes for {wording.names(more)}."
    return fault.finding(
        f"`{escape.text}` is {given} out of `{lock}` while other code still changes it.",
        trace,
        detail=detail,
        advice=advice,
        acquired=trace[0],
    )


CHECK = Check(RULE, find, asks_base=True)
