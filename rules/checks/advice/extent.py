"""Advice on how much of a function a missing lock should cover."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from rules.checks import wording
from rules.checks.advice.holding import can_lock_around, is_range, ops_on, slow_among, takes_lock
from rules.checks.analysis import Analysis
from rules.checks.guarded_escape_values import is_written_through
from rules.ir.ops import Call, LockOp, Loop, MemoryOp, Op, Select, communications
from rules.races.accesses import Access
from rules.races.lapses import Race
from rules.races.sections import Section

_MOST_LINES_LISTED = 5


class Extent:
    """The races are all of one function and one lock, and that function makes or calls each."""

    def __init__(self, analysis: Analysis, races: list[Race], lock: str) -> None:
        self._analysis, self._races, self._lock = analysis, races, lock
        self._body, self._cls = races[0].body, races[0].cls
        self._control = analysis.effects.control(self._body)
        self._lines = sorted({race.line for race in races})
        self._ops = {needing_op(race) for race in races}
        self._writes = any(race.access.write for race in races)
        anchors = {race.access.location.anchor for race in races}
        accesses = analysis.accesses.in_body.get(self._body, ())
        self._related = [access for access in accesses if access.location.anchor in anchors]
        loops = {block.loop: None for block in self._body.blocks if block.loop}
        self._loops = [loop for loop in loops if loop.line in self._lines]

    def advice(self) -> str:
        if any(is_range(self._body, loop) for loop in self._loops):
            return self._on_loops()
        if joined := self._lines_that_belong_together():
            return self._in_one_hold(joined)
        return self._with_what_rests_on_it() or self._on_single_uses()

    def _can_hold(self, ops: Iterable[Op]) -> bool:
        return can_lock_around(self._analysis, self._body, ops, self._cls)

    def _can_stretch(self, lines: list[int], besides: Op | None = None) -> bool:
        """One hold over these lines, and over all of each loop that begins on one."""
        last = max((lines[-1], *(loop.end for loop in self._loops)))
        between = ops_on(self._body, range(lines[0], last + 1)) - {besides}
        events = (e for e in self._analysis.flows[self._body].events if e.op in between)
        bare = (e.op for e in events if not e.holding(self._cls) and type(e.op) is not LockOp)
        return self._can_hold(bare)

    def _on_loops(self) -> str:
        first, lock = self._loops[0], self._lock
        last = max(self._lines[-1], *(loop.end for loop in self._loops))
        if self._can_hold(ops_on(self._body, range(self._lines[0], last + 1))):
            if (first.line, first.end) == (self._lines[0], last):
                return f"Hold `{lock}` over the whole loop on line {first.line}."
            return f"Hold `{lock}` from line {self._lines[0]} to line {last}."
        is_safe = self._can_hold(self._ops) and self._can_loop_over_a_copy(first)
        return is_safe * f"Copy what the loop goes over while holding `{lock}`, and use the copy."

    def _can_loop_over_a_copy(self, loop: Loop) -> bool:
        """Not if it reads inside shared entries, then empties the original, or sends to entries."""
        inner = (access.location for access in self._related if access.location.inner)
        if self._writes or any(map(self._analysis.guards.live_writes, inner)):
            return False
        if any(access.write and access.line > loop.line for access in self._related):
            return False
        inside = ops_on(self._body, range(loop.line, loop.end + 1))
        sends = (case for op in inside for case in communications(op) if case.action == "send")
        others = (op for race in self._races for rival in race.rivals for op in rival.body.ops())
        is_closed = any(case.action == "close" for op in others for case in communications(op))
        return not (is_closed and any(sends))

    def _lines_that_belong_together(self) -> list[int]:
        """A write, or the use of an element, may rest on an earlier read, locked or not."""
        related, control = self._related, self._control
        resting: set[Op] = {a.op for a in related if a.write or a.location.elements}
        needing = {needing_op(race): race.access.write for race in self._races}
        resting.update(op for op, is_write in needing.items() if is_write)
        writing = {op.line for op, is_write in needing.items() if is_write}
        pairs = (
            (first, later)
            for first in (*needing, *(access.op for access in related))
            for later in resting
            if first.line < later.line and (first in needing or later in needing)
            if not (first.line in writing and _ends_before(control.place[first][0].loop, later))
        )
        choices = {op for op in self._body.ops() if type(op) is Select and not op.has_default}
        ahead = cache(lambda first: set(control.between(first, choices)))
        near = {op.line for pair in pairs if pair[1] in ahead(pair[0]) for op in pair}
        return sorted(near.union(self._lines)) if near else []

    def _in_one_hold(self, lines: list[int]) -> str:
        if not self._can_stretch(lines):
            return ""
        places = f"on {wording.lines(lines)}"
        if len(lines) > _MOST_LINES_LISTED:
            places = f"from line {lines[0]} to line {lines[-1]}"
        events = self._analysis.flows[self._body].events
        holds = {e.holding(self._cls) for e in events if lines[0] <= e.op.line <= lines[-1]}
        taken = [hold.op.line for hold in holds if hold]
        instead = f", in place of taking it on {wording.lines(taken)}" * bool(taken)
        return f"Make the uses {places} in one hold of `{self._lock}`{instead}."

    def _with_what_rests_on_it(self) -> str:
        """A hold of its own would end the race, but let others in between two steps."""
        sections = () if self._loops else self._analysis.sections.of(self._body)
        for section in (each for each in sections if each.lock.cls == self._cls):
            if not (writes := [access for access in section.accesses if access.write]):
                continue
            taking, is_decided = section.op, self._is_decided(section)
            if type(taking) is Call and section.is_call:
                is_safe = self._can_stretch([self._lines[0], taking.line], taking)
                if is_decided and is_safe and self._has_a_plain_variant(taking):
                    return (
                        f"Make the test and the call on line {taking.line} in one hold of "
                        f"`{self._lock}`, with a variant of `{taking.text}` that does not lock."
                    )
            elif is_decided or self._reads_back(writes):
                touched = self._analysis.sections.touched
                writing = (
                    op
                    for op in section.ops
                    if any(a.write for a in touched(self._body, op, self._cls))
                )
                return self._in_one_hold(sorted({*self._lines, *(op.line for op in writing)}))
        return ""

    def _has_a_plain_variant(self, call: Call) -> bool:
        """Without its own hold, the callee would neither wait nor lock."""
        analysis, worker = self._analysis, self._analysis.identity.forwarders.worker
        callees = (worker(target.body) for target in analysis.identity.targets(call))
        is_nested = any(takes_lock(analysis, c, set(c.calls), self._cls) for c in callees)
        return not (is_nested or slow_among(analysis, self._body, {call}))

    def _reads_back(self, writes: list[Access]) -> bool:
        """It reads what its own hold has just written, as a counter's new value."""
        own = (write for write in writes if write in self._related)
        return any(self._control.always_passes(w.op, op) for w in own for op in self._ops)

    def _is_decided(self, section: Section) -> bool:
        """Whether it runs depends on a test of what is read without the lock."""
        tests = [test for test, _ in section.event.block.tests]
        tested = self._analysis.sections.tested(self._analysis.flows[self._body], tests)
        return not self._ops.isdisjoint(tested)

    def _on_single_uses(self) -> str:
        analysis, body, lock, ops = self._analysis, self._body, self._lock, self._ops
        on_lines = ops_on(body, self._lines)
        slow = slow_among(analysis, body, on_lines - ops)
        if not self._can_hold(ops):
            return ""
        if not self._writes and takes_lock(analysis, body, on_lines, self._cls):
            return f"Copy what is needed under `{lock}` first, as a call beside it takes that lock."
        if not self._writes and any(map(self._is_given_storage, slow)):
            return f"Copy it under `{lock}` first, and make the call with the copy."
        if not self._writes and self._returns_a_collection():
            return f"Return a copy that is made under `{lock}`." * (
                not is_written_through(analysis, body)
            )
        places = f"{self._noun()}{'s' * (len(self._lines) > 1)} on {wording.lines(self._lines)}"
        if not self._writes or (len(ops) == 1 and not slow):
            return f"Hold `{lock}` just for the {places}."
        if self._can_hold(on_lines):
            return f"Hold `{lock}` on {wording.lines(self._lines)}."
        writes = (race.access.op for race in self._races if race.access.write)
        is_assigned = all(type(op) is MemoryOp and op.value for op in writes)
        return (
            is_assigned * f"Get the value into a local first, then hold `{lock}` for the {places}."
        )

    def _noun(self) -> str:
        if any(type(op) is Call for op in self._ops):
            return "call"
        writing = {race.line for race in self._races if race.access.write}
        return "read" if not writing else "write" if len(writing) == len(self._lines) else "use"

    def _is_given_storage(self, call: Op) -> bool:
        """It gets the shared storage itself, or a view of it, and not just a value from it."""
        if type(call) is not Call:
            return False
        shape, args = self._analysis.guards.shape, call.args[call.has_receiver :]
        inner = (use.args[0] for use in call.uses if type(use) is Call and use.has_receiver)
        given = {arg.path for arg in args}.union(v.path for v in inner if v.type.kind == "named")
        return any(
            access.state in given
            and (access.location.is_inside or shape(access.location) in ("map", "slice", "struct"))
            for access in (race.access for race in self._races)
        )

    def _returns_a_collection(self) -> bool:
        shape, states = self._analysis.types.shape, {race.access.state for race in self._races}
        ends = (end for end in self._body.returns if end.line in self._lines)
        values = (value for end in ends for value in end.values)
        return any(v.path in states and shape(v.type) in ("map", "slice") for v in values)


def needing_op(race: Race) -> Op:
    """The access, or the call that leads to it."""
    calls = (edge.call for edge in race.chain.edges if edge.caller.body is race.body)
    return race.access.op if race.body is race.access.body else next(calls)


def _ends_before(loop: Loop | None, later: Op) -> bool:
    """What follows a loop of writes belongs to none of its turns."""
    return loop is not None and loop.end < later.line
