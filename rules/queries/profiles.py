"""For each lock: where it is declared, what it guards, who takes it and what waits under it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from rules import grounds
from rules.checks import blocking_under_lock, wording
from rules.checks.analysis import Analysis
from rules.checks.blocking_stall import Stall
from rules.checks.blocking_text import noun_for
from rules.checks.lock_names import LockNames
from rules.checks.routes import against_route
from rules.ir.ops import Body, Call, LockOp, Op
from rules.locksets.reach import Route
from rules.locksets.state import Hold
from rules.pointers.identity import class_name
from rules.queries.lock_map import Expecter, Guarded, HeldWait, MappedLock, Taker, Use
from rules.races.accesses import Access
from rules.races.guards import Guard
from rules.report import Step
from rules.symbols.program import Program, Source
from rules.symbols.types import owner
from rules.syntax.nodes import Type

Basis = Literal["annotation", "comment", "releases", "callers"]


def declaration(program: Program, name: str) -> tuple[Source, int] | None:
    """Of a field or a package's variable."""
    if found := program.globals.get(name):
        return found[1], found[0].line
    struct, _, member = name.rpartition(".")
    variants = program.variants.get(struct, ())
    return next(
        ((s, f.line) for decl, s in variants for f in decl.fields if f.name == member), None
    )


class Profiles:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._holds: defaultdict[str, dict[Op, tuple[Body, Hold]]] = defaultdict(dict)
        for body, flow in analysis.flows.items():
            lent = (h for event in flow.events for h in event.holds if type(h.op) is Call)
            for hold in () if body.is_test_support else (*flow.acquires.values(), *lent):
                self._holds[hold.lock.cls].setdefault(hold.op, (body, hold))
        self.names = LockNames(analysis, self._holds)
        self.classes = {cls for cls in self.names.spellings if self._is_a_lock_of_its_own(cls)}
        self._guarded: defaultdict[str, dict[str, list[tuple[Access, Guard]]]] = defaultdict(dict)
        for location in analysis.accesses.at:
            guard = analysis.guards.guard(location)
            for cls in guard.classes if guard and not guard.is_of_readers else ():
                assert guard
                uses = self._guarded[cls].setdefault(location.anchor, [])
                uses += ((access, guard) for access in analysis.guards.live(location))

    @property
    def stand_ins(self) -> set[str]:
        """The names of each `sync.Once` and helper's parameter, which matter only in a cycle."""
        return {self.names.of(cls) for cls in self.classes if self._stands_in(cls)}

    def all(self) -> tuple[MappedLock, ...]:
        waits, nested, expecters = self._waits(), self._nested(), self._expecters()
        found = []
        for cls in self.classes:
            takers = {_taker(body, hold) for body, hold in self._holds[cls].values()}
            lock = MappedLock(
                self.names.of(cls),
                *self._place(cls),
                guards=tuple(self._guards(cls)),
                takers=tuple(sorted(takers, key=lambda t: (t.path, t.line, t.mode))),
                waits=tuple(waits[cls]),
                expected_by=tuple(expecters[cls]),
                nested=nested.get(cls, ()),
                spellings=tuple(self.names.spellings[cls]),
            )
            found.append(lock)
        return tuple(sorted(found, key=lambda lock: (-len(lock.takers), lock.name, lock.path)))

    def _is_a_lock_of_its_own(self, cls: str) -> bool:
        """Not the inside of a mutex's wrapper, nor a part of a test double."""
        analysis = self._analysis
        function = analysis.values.bodies.get(cls.partition("|")[0]) if "|" in cls else None
        if analysis.types.is_lock(Type("named", owner(function.key if function else cls))):
            return False
        if found := declaration(analysis.program, cls):
            return not found[0].is_test_double or bool(self._holds[cls])
        return bool(self._holds[cls])

    def _stands_in(self, cls: str) -> bool:
        function, _, name = cls.partition("|")
        body = self._analysis.values.bodies.get(function)
        is_once = any(type(op) is LockOp and op.once for op in self._holds[cls])
        return is_once or (body is not None and name in body.params)

    def _place(self, cls: str) -> tuple[str, int]:
        """A local mutex, or a dependency's, stands where it is first taken."""
        if found := declaration(self._analysis.program, cls):
            return found[0].path, found[1]
        return min((body.file, hold.op.line) for body, hold in self._holds[cls].values())

    def _guards(self, cls: str) -> Iterator[Guarded]:
        protection = self._analysis.guards.protection
        for anchor, uses in sorted(self._guarded[cls].items()):
            kept: dict[Use, bool] = {}
            for access, guard in uses:
                ways = [protection(access, each) for each in guard.classes]
                is_locked = any(way.locked and not way.bare for way in ways)
                if (is_locked or all(way.bare for way in ways)) and not access.body.is_test_support:
                    use = Use(access.body.name, access.body.file, access.line)
                    kept[use] = kept.get(use, True) and is_locked
            without = sorted((u for u in kept if not kept[u]), key=lambda u: (u.path, u.line))
            others = {self.names.of(c) for _, guard in uses for c in guard.classes if c != cls}
            is_annotated = self._analysis.contracts.guarded_fields.get(anchor) == cls
            counts = len(kept) - len(without), len(kept)
            yield Guarded(
                class_name(anchor), *counts, is_annotated, (*without,), (*sorted(others),)
            )

    def _waits(self) -> defaultdict[str, list[HeldWait]]:
        analysis = self._analysis
        ways: defaultdict[tuple[str, Op], list[tuple[Stall, Route]]] = defaultdict(list)
        for fault in blocking_under_lock.find(analysis):
            stall, code = fault.evidence, fault.verdict.reasons[0].code
            route = stall.route(analysis)
            is_no_wait = code in (grounds.CLOSED_CHANNEL.code, grounds.UNKNOWN_COND_LOCK.code)
            if route and route.is_convincing and not is_no_wait:
                ways[fault.cls, stall.wait.op].append((stall, route))
        found: defaultdict[str, list[HeldWait]] = defaultdict(list)
        for (cls, _), routes in ways.items():
            if open_ways := [way for way in routes if not any(against_route(analysis, way[1]))]:
                found[cls].append(_held_wait(open_ways))
        for waits in found.values():
            waits.sort(key=lambda w: (w.indirect, -(w.seconds or 0), len(w.trace), w.path, w.line))
        return found

    def _nested(self) -> dict[str, tuple[Step, ...]]:
        found: dict[str, tuple[Step, ...]] = {}
        for nesting in sorted(self._analysis.nestings, key=lambda n: len(n.route.edges)):
            cls, route = nesting.taken.cls, nesting.route
            if cls in found or nesting.is_reentry or route.doubt:
                continue
            if not any(against_route(self._analysis, route)):
                ending = f"another `{self.names.of(cls)}` is then taken here"
                first = wording.taken(route.first[0].body, nesting.held)
                found[cls] = (first, *wording.route(route, ending))
        return found

    def _expecters(self) -> defaultdict[str, list[Expecter]]:
        found: defaultdict[str, list[Expecter]] = defaultdict(list)
        for body in sorted(self._analysis.flows, key=lambda body: (body.file, body.line)):
            if not (body.parent or body.is_test_support):
                for cls, basis in dict(reversed([*self._expectations(body)])).items():
                    found[cls].append(Expecter(body.name, body.file, body.line, basis))
        return found

    def _expectations(self, body: Body) -> Iterator[tuple[str, Basis]]:
        """The most explicit first."""
        analysis, flow = self._analysis, self._analysis.flows[body]
        for contract in analysis.contracts.of_function.get(body, ()):
            if contract.held:
                yield contract.cls, "annotation" if contract.declared else "comment"
        yield from ((cls, "releases") for cls in flow.expects)
        frames, entry = analysis.graph.frames_of[body].values(), analysis.entry
        guards = (
            analysis.guards.guard(a.location) for a in analysis.accesses.in_body.get(body, ())
        )
        needed = {cls for guard in guards if guard for cls in guard.classes}
        for cls in sorted(needed - {hold.lock.cls for hold in flow.acquires.values()}):
            if all(entry.must[frame] & entry.bit(cls) for frame in frames):
                yield cls, "callers"


def _taker(body: Body, hold: Hold) -> Taker:
    through = hold.op.text if type(hold.op) is Call else None
    return Taker(body.name, body.file, hold.op.line, "read" if hold.read else "write", through)


def _held_wait(ways: list[tuple[Stall, Route]]) -> HeldWait:
    ways.sort(key=lambda way: (way[1].doubt, len(way[1].edges), way[0].frame.body.key))
    stall, route = ways[0]
    wait, what = stall.wait, noun_for(stall.wait)
    surest = [each for each, way in ways if way.doubt == route.doubt]
    seconds = max((each.seconds for each in surest if each.seconds is not None), default=None)
    holders = tuple(dict.fromkeys(each.frame.body.name for each in surest))
    trace = wording.taken(stall.frame.body, stall.hold), *wording.route(route, f"{what} is here")
    place = wait.body.file, wait.op.line
    return HeldWait(what, wait.text, *place, seconds, holders, bool(route.doubt), trace)
