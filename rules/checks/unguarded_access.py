from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rules import grounds
from rules.checks import wording
from rules.checks.advice.holding import lock_name
from rules.checks.advice.races import on_races
from rules.checks.analysis import Analysis
from rules.checks.fault import Check, Fault
from rules.checks.unguarded_access_crowds import with_no_lock
from rules.checks.unguarded_access_private import under_private_mutexes
from rules.concurrency.contexts import is_handler
from rules.ir.ops import Unit
from rules.pointers.identity import source_name
from rules.races.accesses import Access
from rules.races.lapses import Race
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.types import COND, pointee, scope_of

RULE = Rule(
    id="unguarded-access",
    severity="warning",
    summary="State that is written under a lock elsewhere is touched without it.",
    harm="""It is a data race: the reader can see a torn or stale value, an update can be lost, and
on a map the runtime stops the process.""",
    bad="""func (s *Store) Add(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items[key] = true
}

func (s *Store) Has(key string) bool {
	return s.items[key]
}""",
    good="""func (s *Store) Has(key string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.items[key]
}""",
    limits="""A guard is a lock in the same struct, package or function that other uses hold. It can
also be an owner's, as in `item.shelf.mu`, if the owner's methods use the item's field too. Nothing
is reported for an object that is not shared yet, for state that one goroutine owns, or where a
channel, a `WaitGroup`, a `Once` or a flag orders the two sides. State that is often used without
the lock draws only a note, and so does a use while the object is started or shut down, or while the
only workers that take the lock are idle. In a program, as opposed to a library, two goroutines must
be seen that each run one side, unless the change takes the function's lock away. A change that
deletes a mutex draws a comment only if that leaves a map unguarded, and otherwise a note. State
that no use locks is reported in two cases only: a map that a request handler changes, and a local
variable that the goroutines of one loop all add to.""",
)
_MOST_TOLD = 6


def find(analysis: Analysis) -> Iterator[Fault[Any]]:
    released = _no_longer_guarded(analysis)
    for race in (*analysis.races, *_after_deleting_a_lock(analysis)):
        access, base = race.access, analysis.base
        if access.getter:
            continue  # That is the getter's fault: `guarded-escape`.
        # A change that adds the first locked write exposes every old reader at once.
        is_exposed = base and not base.knows(access.location) and not base.changes(race.body)
        anchor = access.location.anchor
        is_one_decision = _is_deleted(analysis, race.cls) or (race.cls, anchor) in released
        yield Fault(
            rule=RULE,
            cls=race.cls,
            body=race.body,
            line=race.line,
            kind="write" if access.write else "read",
            target=anchor,
            cause=race.cls if is_one_decision else (race.cls,) if is_exposed else None,
            verdict=race.verdict,
            evidence=race,
            describe=partial(_describe, analysis),
            lines=((access.body, access.line),),
        )
    yield from under_private_mutexes(analysis, RULE)
    yield from with_no_lock(analysis, RULE)


def _is_deleted(analysis: Analysis, cls: str) -> bool:
    types = analysis.types
    is_there = (
        cls in types.own_locks.get(scope_of(cls), ()) or cls in analysis.acquisitions.of_class
    )
    return not ("|" in cls or is_there or pointee(types.declared_type(cls)).name == COND)


def _no_longer_guarded(analysis: Analysis) -> set[tuple[str, str]]:
    """The locks and fields where a change takes the lock from every use, in several functions."""
    functions: dict[tuple[str, str], set[Unit]] = {}
    for race in analysis.races if analysis.base else ():
        location, verdict = race.access.location, race.verdict
        is_taken_away = verdict.reasons[0].code == grounds.LOCK_TAKEN_AWAY.code
        if is_taken_away and verdict.is_comment and not _is_ever_locked(analysis, race):
            functions.setdefault((race.cls, location.anchor), set()).add(race.body.unit)
    return {pair for pair, units in functions.items() if len(units) > 1}


def _is_ever_locked(analysis: Analysis, race: Race) -> bool:
    return bool(analysis.guards.locked(race.access.location, race.guard.classes))


def _after_deleting_a_lock(analysis: Analysis) -> Iterator[Race]:
    """State whose mutex the change deletes, though goroutines still share it with no other lock."""
    orphans = {
        location: earlier.classes
        for location, earlier in (analysis.base.guards.items() if analysis.base else ())
        if earlier.was_kept
        and all(_is_deleted(analysis, cls) for cls in earlier.classes)
        and analysis.types.declared_type(location.anchor).kind != "unknown"
        and (not (guard := analysis.guards.guard(location)) or guard.is_of_readers)
    }
    beside = {location.anchor: classes for location, classes in orphans.items()}
    for race in analysis.with_deleted_locks(beside).races if orphans else ():
        if race.access.location in orphans and _is_deleted(analysis, race.cls):
            is_fatal = race.access.location.elements and analysis.guards.is_map(
                race.access.location
            )
            is_meant = not is_fatal or _has_another_gate(analysis, race.access)
            against = [grounds.LOCK_DELETED.at(race.body, race.line)] * is_meant
            yield replace(race, verdict=race.verdict.citing(against))


def _has_another_gate(analysis: Analysis, access: Access) -> bool:
    """It holds some other lock, or has first taken a semaphore or a channel's token."""
    frames = (
        f for body in access.body.unit.bodies for f in analysis.graph.frames_of[body].values()
    )
    waits = (wait for frame in frames for _, wait in analysis.waiting.own.get(frame, ()))
    gates = (wait for wait in waits if wait.kind == "semaphore" or wait.is_brief)
    is_locked = any(event.holds for event in access.events)
    return is_locked or any(gate.op.line < access.line for gate in gates)


def _changes(analysis: Analysis, access: Access) -> bool:
    """`delete(s.m, k)` only reads the field, but its reader takes the line for a write."""
    beside = (a for a in analysis.accesses.in_body.get(access.body, ()) if a.line == access.line)
    return access.write or any(other.write and other.state == access.state for other in beside)


def _steps(analysis: Analysis, race: Race) -> list[Step]:
    access, lock = race.access, source_name(race.cls)
    verb = "written" if _changes(analysis, access) else "read"
    trace = wording.chain(race.chain, access.body)
    trace.append(Step(access.body.file, access.line, f"`{access.text}` is {verb} without `{lock}`"))
    if access.through:
        place = access.through.body.file, access.through.line
        trace.append(Step(*place, f"the {'write' if access.write else 'read'} is here"))
    return trace


def _describe(analysis: Analysis, faults: Sequence[Fault[Race]]) -> Finding:
    races = [fault.evidence for fault in faults]
    first = races[0]
    access, lock, rival = (
        first.access,
        lock_name(analysis, first.cls),
        _named_rival(analysis, first),
    )
    trace = _steps(analysis, first)
    trace += (step for race in races[1:_MOST_TOLD] for step in _steps(analysis, race)[-2:])
    if rival is not access:
        verb = "written" if _changes(analysis, rival) else "read"
        trace.append(
            Step(rival.body.file, rival.line, f"it can be {verb} {wording.AT_THE_SAME_TIME}")
        )
    anchor = access.location.anchor
    fields = [race.access.text for race in races if race.access.location.anchor != anchor]
    functions = [race.body.name for race in races if race.body.unit is not first.body.unit]
    written = {race.access.text for race in races if race.access.write}
    is_alike = all((field in written) == access.write for field in fields)
    more = "The same goes for" if is_alike else "The lock is also missing for"
    detail = (
        _how_reached(first),
        _other_party(analysis, first),
        fields and f"{more} {wording.names(fields)}.",
        functions and f"The lock is also missing in {wording.names(functions)}.",
    )
    verb = "written" if access.write else "read"
    headline, advice = f"without `{lock}`, which guards it", on_races(analysis, races)
    if _is_deleted(analysis, first.cls):
        headline, advice = f"with no lock, now that `{lock}` is gone", "Keep the lock."
    elif faults[0].cause == first.cls:
        headline = f"without `{lock}`, which none of its uses holds any more"
        advice = "Keep the lock in all of them."
    elif access.is_atomic:
        headline = f"atomically but without `{lock}`, which guards its plain uses"
    elif first.is_fan_out and not analysis.guards.locked(access.location, first.guard.classes):
        headline = "with no lock"
    elif first.is_fan_out and first.chain.started and first.chain.started.event.holding(first.cls):
        headline = "by several goroutines at once"
    return faults[0].finding(
        f"`{access.text}` is {verb} {headline}.",
        trace,
        detail=" ".join(part for part in detail if isinstance(part, str) and part),
        advice=advice,
    )


def _how_reached(race: Race) -> str:
    access, chain, go = race.access, race.chain, race.chain.started
    if go and race.is_fan_out:
        told = f"`{go.caller.body.name}` starts goroutines in a loop, and they all write it at once"
        is_held = go.event.holding(race.cls)
        return f"{told}{'; its own hold of the lock does not keep them apart' * bool(is_held)}."
    if chain.other:
        return f"`{wording.lock_text(race.body, chain.other)}` is held, but is another object's."
    if chain.sometimes:
        return f"Only some paths take the lock, on line {chain.sometimes[2].op.line}."
    if access.body is not race.body:
        verb = "writes" if access.write else "reads"
        return (
            f"Line {race.line} reaches {wording.function(access.body)}, which {verb} it unlocked."
        )
    if access.is_of_copy:
        return "It was fetched earlier, but is still the same storage."
    if held := [hold for event in access.events for hold in event.holds]:
        return f"`{wording.lock_text(access.body, held[0])}` is held, but is not its guard."
    return "This runs on a goroutine of its own." if go and not chain.edges else ""


def _named_rival(analysis: Analysis, race: Race) -> Access:
    """A write can be its own rival, but another one says more, unless some callers lock for it."""
    if race.is_fan_out or analysis.guards.protection(race.access, race.cls).locked:
        return race.rivals[0]
    others = [rival for rival in race.rivals if rival is not race.access]
    others.sort(key=analysis.guards.is_only_for_construction)
    apart = (r for r in others if analysis.witnesses.runs_elsewhere(r.body, race.access.body))
    return next(apart, (*others, *race.rivals)[0])


def _other_party(analysis: Analysis, race: Race) -> str:
    rival, code = _named_rival(analysis, race), race.verdict.reasons[0].code
    told = ""
    # Another lock has just been named.
    is_unclear = race.chain.other or any(event.holds for event in race.access.events)
    guard = f"`{lock_name(analysis, race.cls)}`" if is_unclear else "that lock"
    if rival is not race.access:
        verb = "writes" if rival.write and not rival.location.is_inside else "changes"
        verb = verb if _changes(analysis, rival) else "reads"
        is_locked = analysis.guards.protection(rival, race.cls).locked
        who = wording.sentence(wording.function(rival.body))
        if rival.body is race.access.body:
            who = (
                "Another goroutine" if rival.body.parent else f"Another call of `{rival.body.name}`"
            )
        told = f"{who} {verb} it{f' under {guard}' * bool(is_locked)}"
        if root := analysis.contexts.goroutine_above(rival.body, besides=race.access.body):
            which = "that runs `{}`" if root.parent is None else "that `{}` starts"
            if root.is_returned:
                which = "that runs what `{}` returns"
            goroutine = f", on the goroutine {which.format(root.name)}"
            if all(map(is_handler, analysis.contexts.starts_of(root))):
                kind = "handler" if analysis.contexts.serves_requests(root) else "callback"
                which = "the {} `{}`" if root.parent is None else "a {} from `{}`"
                goroutine = f", by way of {which.format(kind, root.name)}"
            told += goroutine * (root.unit is not rival.body.unit)
    elif not race.is_fan_out and not race.guard.declared:
        is_locked = analysis.guards.protection(rival, race.cls).locked
        told = f"Other ways to {wording.function(rival.body)} hold {guard}"
        is_sure = not (race.chain.other or race.chain.sometimes or rival.body.parent)
        told = told if is_locked and is_sure else "Two calls can write it at once"
    if code == grounds.DECLARED_GUARD.code:
        return f"{told}{'. ' * bool(told)}An annotation declares {guard} as its guard."
    if told and 1 < race.locked_lines < race.lines < 2 * race.locked_lines:
        held = guard if is_unclear else "the lock"
        told += f", and {race.locked_lines} of its {race.lines} uses hold {held}"
    return told and f"{told}."


CHECK = Check(RULE, find, asks_base=True)
