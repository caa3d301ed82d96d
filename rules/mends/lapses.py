"""Where a function lacks a lock: its name there, the lines that need it, and those that bar it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rules.checks.advice.holding import (
    calls_back,
    can_name,
    is_awaited_under,
    is_unfit_to_lock,
    slow_among,
)
from rules.checks.advice.races import rests_on_its_starter
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.checks.lock_contract import Breach
from rules.ir.ops import Body, Call, LockOp, MemoryOp, Path
from rules.locksets.acquisitions import Taken
from rules.locksets.call_graph import Edge
from rules.locksets.reach import MOST_DOUBT
from rules.mends.needs import Guard, Unguarded
from rules.races.accesses import Access
from rules.races.lapses import Race
from rules.races.precedent import Precedent
from rules.symbols.program import short
from rules.symbols.types import owner
from rules.syntax.nodes import Type

_NAMES = re.compile(r"[^\W\d]\w*(\.\w+)*")
_AWAITS_ANOTHER = frozenset({"send", "receive", "select", "group", "cond"})
_CALLS_FOLLOWED = 3
_LINES_OF_A_SHORT_FUNCTION = 30


class Lapse(NamedTuple):
    body: Body
    line: int
    cls: str
    holder: Path
    """The object whose lock is missing. Empty for a variable."""
    write: bool
    lock: str = ""
    """How to spell the lock, if not by its holder."""


def guard_for_races(analysis: Analysis, races: Sequence[Race]) -> Guard | None:
    lapses = []
    for race in races:
        access, holder = race.access, race.holder(analysis.identity)
        if access.is_atomic or access.getter or bool(holder) != bool(access.holder):
            return None
        if is_awaited_under(analysis, race.chain.started, race.cls) or rests_on_its_starter(
            analysis, race
        ):
            return None
        if remote := analysis.accesses.remote_locks.get(access.location.anchor):
            holder += (remote.way,)
        lapses.append(Lapse(race.body, race.line, race.cls, holder, access.write))
    racing = _racing(analysis, races[0].cls)
    placed = (_in_sole_caller(analysis, each, racing) for each in lapses)
    return _guard(analysis, placed, racing, analysis.base)


def guard_for_calls(analysis: Analysis, breaches: Sequence[Breach]) -> Guard | None:
    lapses = []
    for edge, contract, _ in breaches:
        root = contract.root
        holder = analysis.identity.to_caller((root,), edge.invocation) if root else ()
        if edge not in edge.caller.calls or contract.depth > 1:
            return None
        lapses.append(Lapse(edge.caller.body, edge.call.line, contract.cls, holder, True))
    return _guard(analysis, lapses, _racing(analysis, lapses[0].cls), analysis.base)


def guard_for_conds(analysis: Analysis, faults: Sequence[Fault[Any]]) -> Guard | None:
    """A Cond's lock goes by its own name if it is a field beside the Cond, and else by `L`."""
    lapses: list[Lapse] = []
    for fault in faults:
        call: Call = fault.evidence
        path = call.args[0].path if call.args else ()
        starts = analysis.contexts.starts_of(fault.body)
        if not path or any(is_awaited_under(analysis, go, fault.cls) for go in starts):
            return None
        is_beside = fault.cls in analysis.types.own_locks.get(owner(path[-1]), ())
        lock = "" if is_beside else f"{call.text.rpartition('.')[0]}.L"
        block, _ = analysis.effects.control(fault.body).place[call]
        # A wait needs one hold with the test before it.
        tests = (test.line for test, _ in block.tests[-1:] if fault.kind == "unlocked")
        lapses += (
            Lapse(fault.body, n, fault.cls, path[:-1], True, lock) for n in (fault.line, *tests)
        )
    # Not `analysis.races`: those ask the base, which this rule's process may be unable to reach.
    body, cls = faults[0].body, faults[0].cls
    guards = (
        (a, analysis.guards.guard(a.location)) for a in analysis.accesses.in_body.get(body, ())
    )
    guarded = {access for access, guard in guards if guard and cls in guard.classes}
    return _guard(analysis, lapses, guarded, None)


def _racing(analysis: Analysis, cls: str) -> set[Access]:
    return {race.access for race in analysis.races if race.cls == cls and race.rivals}


def _in_sole_caller(analysis: Analysis, lapse: Lapse, racing: set[Access]) -> Lapse:
    """A helper that is one step of its only caller's unguarded work is locked with the rest."""
    best = lapse
    for _ in range(_CALLS_FOLLOWED):
        body, frames = lapse.body, analysis.graph.frames_of[lapse.body].values()
        edges = [edge for frame in frames for edge in frame.callers]
        is_helper = not (body.is_exported or body.parent or any(f.started_by for f in frames))
        if not is_helper or body.has_locks or len({edge.caller.body for edge in edges}) != 1:
            break
        edge, caller = edges[0], edges[0].caller.body
        holder = lapse.holder and analysis.identity.to_caller(lapse.holder, edge.invocation)
        if edge.doubt or caller.file != body.file or bool(holder) != bool(lapse.holder):
            break
        if any(hold.lock.cls == lapse.cls for hold in analysis.flows[caller].acquires.values()):
            break
        lapse = lapse._replace(body=caller, line=edge.call.line, holder=holder)
        if set(_Lines(analysis, lapse, racing).needed()) - {e.call.line for e in edges}:
            best = lapse
    return best


def _guard(
    analysis: Analysis, lapses: Iterable[Lapse], racing: set[Access], base: Precedent | None
) -> Guard | None:
    by_function: dict[Body, list[Lapse]] = {}
    for lapse in lapses:
        by_function.setdefault(lapse.body, []).append(lapse)
    functions = []
    for body, own in by_function.items():
        first, lines = own[0], _Lines(analysis, own[0], racing)
        lock = first.lock or _spell(analysis, first)
        if not _NAMES.fullmatch(lock) or len({(each.cls, each.holder) for each in own}) > 1:
            return None
        needed = {*lines.needed(), *(each.line for each in own)}
        flow = analysis.flows[body]
        if first.cls in flow.expects or any(
            step.hold.lock.cls == first.cls for step in flow.missteps
        ):
            return None  # Its unlocks are not where a region's would be.
        if first.cls in analysis.contracts.promised.get(body, ()):
            return None  # A caller that keeps to its contract would hang.
        if is_unfit_to_lock(analysis, body, first.holder, min(needed)):
            return None
        waits, slow = lines.waiting()
        restorable = lines.restorable(base)
        receiver = body.unit.bodies[0].params[:1] if body.unit.bodies[0].is_method else []
        functions.append(
            Unguarded(
                lines=(body.line, body.end),
                lock=lock,
                is_at_hand=list(first.holder) in ([], receiver),
                read=not any(each.write for each in own) and lines.only_read(),
                needed=frozenset(needed),
                related=frozenset(lines.related()),
                barred=frozenset(lines.barred()) | (slow - restorable),
                waits=frozenset(waits),
                slow=frozenset(slow),
            )
        )
    return Guard(tuple(functions))


def _spell(analysis: Analysis, lapse: Lapse) -> str:
    """Nothing if the function has no name for it."""
    body, cls, holder, types = lapse.body, lapse.cls, lapse.holder, analysis.types
    for op, hold in analysis.flows[body].acquires.items():
        if hold.lock.cls == cls and hold.lock.path[:-1] == holder:
            return op.text
    if "|" in cls:
        return "" if holder else cls.rpartition("|")[2].partition("'")[0]
    package, name = cls.rpartition(":")[0], short(cls).rpartition(".")[2]
    is_own = package == body.unit.source.package
    if not holder:
        is_shadowed = any(name in each.locals for each in body.unit.bodies)
        return name if is_own and cls in analysis.program.globals and not is_shadowed else ""
    if cls not in types.own_locks.get(owner(cls), ()) or not can_name(body, cls):
        return ""
    promoted = types.member(Type("named", owner(cls)), "Lock")
    is_embedded = promoted is not None and promoted.kind == "lock" and promoted.steps == (cls,)
    return body.unit.spell(holder) + ("" if is_embedded else f".{name}")


class _Lines:
    """Sorts the lines of the function in which a lock is missing."""

    def __init__(self, analysis: Analysis, lapse: Lapse, racing: set[Access]) -> None:
        self._analysis = analysis
        self._body, self._cls, self._holder = lapse.body, lapse.cls, lapse.holder
        self._frames = list(analysis.graph.frames_of[lapse.body].values())
        self._racing = racing
        self._calls = [edge for frame in self._frames for edge in frame.calls]

    def needed(self) -> Iterator[int]:
        own = self._bare(self._body, self._holder)
        yield from (access.line for access in own if access in self._racing)
        yield from (e.call.line for e in self._calls if self._races_below(e, _CALLS_FOLLOWED))
        yield from (
            event.op.line
            for frame in self._frames
            for event, wait in self._analysis.waiting.own.get(frame, ())
            if wait.frees == self._cls and not event.holding(self._cls)
        )

    def related(self) -> Iterator[int]:
        """State that changes and has no other guard, and calls that may hide such state."""
        body, holder = self._body, self._holder
        yield from (access.line for access in self._bare(body, holder) if self._changes(access))
        for edge in self._calls:
            is_on_holder = edge.call.has_receiver and edge.call.args[0].path == holder
            if is_on_holder and any(map(self._changes, self._bare(edge.callee.body, None))):
                yield edge.call.line
        raced = {access.location.anchor for access in self._racing}
        is_short = body.end - body.line <= _LINES_OF_A_SHORT_FUNCTION
        for op in body.ops() if holder else ():
            if type(op) is Call and op.has_receiver and (field := self._field(op.args[0].path)):
                yield from [op.line] * (is_short or field in raced)
            elif type(op) is MemoryOp and not op.atomic and (field := self._field(op.path)):
                yield from [op.line] * (field not in self._analysis.accesses.guardable)

    def _field(self, path: Path) -> str:
        """The holder's field at which a path starts."""
        size = len(self._holder)
        return path[size] if len(path) > size and path[:size] == self._holder else ""

    def _changes(self, access: Access) -> bool:
        guards = self._analysis.guards
        guard = guards.guard(access.location)
        return self._cls in guard.classes if guard else bool(guards.live_writes(access.location))

    def barred(self) -> Iterator[int]:
        analysis, cls = self._analysis, self._cls
        for event in analysis.flows[self._body].events:
            op = event.op
            if event.holding(cls) or calls_back(op):
                yield op.line
            if type(op) is LockOp and analysis.effects.hold(self._body, op).lock.cls == cls:
                yield op.line
        reach = analysis.acquisitions.reach
        again = reach.mask((Taken(cls, False), Taken(cls, True)))
        yield from (e.call.line for e in self._calls if reach.through(e, "", MOST_DOUBT) & again)

    def waiting(self) -> tuple[set[int], set[int]]:
        """The lines that themselves wait for another goroutine, and those with other waits."""
        waiting = self._analysis.waiting
        own: set[int] = set()
        other: set[int] = set()
        for event, wait in (each for frame in self._frames for each in waiting.own.get(frame, ())):
            has_room = wait.is_brief and wait.kind == "send"
            if wait.frees != self._cls and not has_room:
                is_own = wait.kind in _AWAITS_ANOTHER and not wait.is_brief
                (own if is_own else other).add(event.op.line)
        calls = slow_among(self._analysis, self._body, set(self._body.calls))
        frames = (waiting.own.get(frame, ()) for frame in self._frames)
        calls -= {event.op for waits in frames for event, _ in waits}
        return own, other | {call.line for call in calls}

    def restorable(self, base: Precedent | None) -> set[int]:
        """Calls that the base made under the lock, unless the change moved just them out of it."""
        body, cls = self._body, self._cls
        before = base.holdings.get(body.unit.key, {}).get(cls) if base else None
        levels = before.levels() if before else {}
        calls = [call for call in body.calls if levels.get(("call", call.name or call.text))]
        if any(hold.lock.cls == cls for hold in self._analysis.flows[body].acquires.values()):
            needing = {
                edge.call for edge in self._calls if self._races_below(edge, _CALLS_FOLLOWED)
            }
            needing.update(a.op for a in self._racing if type(a.op) is Call)
            calls = [call for call in calls if call in needing]
        return {call.line for call in calls}

    def only_read(self) -> bool:
        """The lock has a read side, and the function calls no method that could change state."""
        is_shared = self._analysis.types.declared_type(self._cls).name.endswith("RWMutex")
        taken = self._analysis.acquisitions.of_class.get(self._cls, ())
        if not (is_shared or any(each.hold.read for each in taken)):
            return False
        accesses = self._bare(self._body, self._holder)
        calls = (call for call in self._body.calls if call.has_receiver)
        roots = {call.args[0].path[:1] for call in calls}
        return not any(access.write for access in accesses) and self._holder[:1] not in roots

    def _bare(self, body: Body, holder: Path | None) -> Iterator[Access]:
        for access in self._analysis.accesses.in_body.get(body, ()):
            is_beside = self._cls in self._analysis.guards.candidates(access.location)
            is_held = all(event.holding(self._cls) for event in access.events)
            if is_beside and not (is_held or access.is_atomic) and holder in (None, access.holder):
                yield access

    def _races_below(self, edge: Edge, depth: int) -> bool:
        """The callee relies on its caller for the lock, as other callers show by holding it."""
        callee, analysis = edge.callee, self._analysis
        if edge.doubt or edge.event.holding(self._cls) or not depth:
            return False
        if any(hold.lock.cls == self._cls for hold in callee.flow.acquires.values()):
            return False
        is_given = any(arg.path[: len(self._holder)] == self._holder for arg in edge.call.args)
        if depth == _CALLS_FOLLOWED and self._holder and not (is_given or callee.body.parent):
            return False
        if self._cls in analysis.contracts.promised.get(callee.body, ()):
            return True
        return any(access in self._racing for access in self._bare(callee.body, None)) or any(
            self._races_below(inner, depth - 1) for inner in callee.calls
        )
