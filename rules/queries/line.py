"""Puts together the answer about one line."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from rules import grounds
from rules.changes.revision import Revision
from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.lock_names import LockNames
from rules.inputs import Progress
from rules.ir.ops import Body, LockOp, Return
from rules.pointers.identity import class_name
from rules.queries import unknown
from rules.queries.answer import Answer, Cleared, GuardedUse
from rules.queries.held import held_at, point_at
from rules.queries.judged import Judged
from rules.queries.profiles import declaration
from rules.queries.runners import runners_of
from rules.races.accesses import Access, Location

_NEVER_WRITTEN = "Nothing writes it once its object is shared."


def answer_for(revision: Revision, path: str, line: int, progress: Progress | None) -> Answer:
    analysis, source = revision.analysis, revision.program.sources.get(path)
    problems = (s.reason for s in revision.skipped() if s.path == path) if source is None else ()
    gaps = [f"Not analysed: {each}." for each in (source.file.problems if source else problems)]
    if source is None:
        gaps = gaps or ["The file is in no package that Go builds, so it is not analysed."]
        return Answer(path, line, unknown=tuple(gaps), is_followed=False)
    judged, names = Judged(revision, path, line, progress), LockNames(analysis)
    if disabled := sorted(revision.options.disabled):
        gaps.append(f"The config switches off {wording.names(disabled)}.")
    answer = Answer(path, line, findings=judged.findings, unreported=judged.unreported)
    answer = replace(answer, cleared=judged.cleared, unknown=tuple(gaps))
    if body := _body_at(revision, path, line):
        return _within(analysis, names, body, answer)
    declares = tuple(_declared(analysis, names, path, line))
    return replace(answer, declares=declares, is_followed=not source.file.problems)


def _body_at(revision: Revision, path: str, line: int) -> Body | None:
    """A closure's first and last lines belong to the code around it, unless it has no other."""
    units = (unit for unit in revision.units if unit.source.path == path)
    around = [body for unit in units for body in unit.bodies if body.line <= line <= body.end]

    def owns(body: Body) -> bool:
        is_one_line = body.line == body.end and any(type(op) is not Return for op in body.ops())
        return not body.parent or body.line < line < body.end or is_one_line

    owning = filter(owns, around)
    return min(owning, key=lambda body: (body.end - body.line, not body.parent), default=None)


def _within(analysis: Analysis, names: LockNames, body: Body, answer: Answer) -> Answer:
    line, point = answer.line, point_at(analysis, body, answer.line)
    held = held_at(analysis, names, point) if point else ()
    is_followed = bool(point and point.events)
    gaps = [*unknown.about_function(analysis, body)]
    if not (is_followed or analysis.flows[body].too_complex):
        gaps.append("No path through the function is seen to reach this line.")
    gaps += unknown.about_calls(analysis, body, line, is_locked=bool(held))
    accesses = [a for a in analysis.accesses.in_body.get(body, ()) if a.line == line]
    uses = list(dict.fromkeys(u for access in accesses for u in _use(analysis, names, access)))
    # `n++` under a read lock reads safely, but calling that guarded would hide the write.
    written = {access.location.name for access in accesses if access.write}
    written -= {use.field for use in uses if isinstance(use, GuardedUse) and use.write}
    uses = [use for use in uses if not (isinstance(use, GuardedUse) and use.field in written)]
    if any(each.always for each in held):
        uses = [use for use in uses if not isinstance(use, Cleared)]
    unguarded = [use for use in uses if isinstance(use, str)]
    if unguarded:
        gaps.append(f"No write of {wording.names(unguarded)} holds a lock, so no guard is checked.")
    operations = [op for op in body.ops() if type(op) is LockOp and op.line == line]
    unlocks = (
        op for op in operations if op.action == "unlock" and op.mode == "now" and not op.once
    )
    return replace(
        answer,
        function=body.stored_name,
        in_closure=body.parent is not None,
        as_on_line=point.op.line if point and point.op.line != line else None,
        held=held,
        takes=tuple(dict.fromkeys(map(names.of, _taken(analysis, body, line)))),
        releases=tuple(names.of(analysis.effects.hold(body, op).lock.cls) for op in unlocks),
        goroutines=runners_of(analysis, body),
        guarded=tuple(use for use in uses if isinstance(use, GuardedUse)),
        cleared=(*answer.cleared, *(use for use in uses if isinstance(use, Cleared))),
        unknown=(*gaps, *answer.unknown),
        is_followed=is_followed,
    )


def _taken(analysis: Analysis, body: Body, line: int) -> Iterator[str]:
    yield from (h.lock.cls for op, h in analysis.flows[body].acquires.items() if op.line == line)
    reach, takers = analysis.acquisitions.reach, analysis.acquisitions.of_class
    for frame in analysis.graph.frames_of[body].values():
        for edge in (e for e in frame.calls if e.call.line == line and e.call.mode == "now"):
            for taken in reach.items(reach.through(edge, "", 0)):
                op = takers[taken.cls][0].hold.op
                yield from () if type(op) is LockOp and op.once else (taken.cls,)


def _use(
    analysis: Analysis, names: LockNames, access: Access
) -> Iterator[GuardedUse | Cleared | str]:
    """Why no rule has looked at an access. A bare name is that of state without a guard."""
    guards, location = analysis.guards, access.location
    guard, place = guards.guard(location), (access.body, access.line)
    suspicion = f"`{access.text}` {'written' if access.write else 'read'} without a lock"
    if access not in guards.live(location):
        is_new = guards.protections.is_construction(access) or guards.is_only_for_construction(
            access
        )
        if is_new:
            yield Cleared("unguarded-access", suspicion, (grounds.UNSHARED.at(*place).reason,))
    elif guard and not guard.is_of_readers:
        for cls in guard.classes:
            ways = guards.protection(access, cls)
            is_enough = not access.write or all(not (c.hold and c.hold.read) for c in ways.locked)
            if ways.locked and not ways.bare and is_enough:
                yield GuardedUse(location.name, access.write, names.of(cls))
    elif guards.live_writes(location):
        yield from () if access.is_atomic else (location.name,)
    elif location.is_inside or not guards.live_writes(Location(location.anchor, elements=True)):
        proof = replace(grounds.NO_RIVAL.at(*place).reason, text=_NEVER_WRITTEN)
        yield Cleared("unguarded-access", suspicion, (proof,))


def _declared(analysis: Analysis, names: LockNames, path: str, line: int) -> Iterator[str]:
    def is_here(name: str) -> bool:
        found = declaration(analysis.program, name)
        return found is not None and (found[0].path, found[1]) == (path, line)

    for name in map(names.of, filter(is_here, names.spellings)):
        yield f"It declares the lock `{name}`; `locksight locks --lock {name}` tells of it."
    for field in filter(is_here, analysis.accesses.guardable):
        locations = [location for location in analysis.accesses.at if location.anchor == field]
        guards = (guard for guard in map(analysis.guards.guard, locations) if guard)
        locks = [names.of(cls) for g in guards if not g.is_of_readers for cls in g.classes]
        told = "nothing is seen to write once it is shared"
        if locks:
            told = f"is guarded by {wording.names(locks)}"
        elif any(map(analysis.guards.live_writes, locations)):
            told = "no lock is seen to guard"
        yield f"It declares `{class_name(field)}`, which {told}."
