"""Which work a function does under each lock, in a form that two revisions can compare."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rules.checks.analysis import Analysis
from rules.ir.ops import Body, Call, LockOp, MemoryOp, Unit
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.pairing import count_unpaired
from rules.locksets.state import Event
from rules.pointers.identity import source_name
from rules.races.precedent import Holding, Work


def altered_functions(head: Analysis) -> Iterator[tuple[dict[str, Holding], Regions]]:
    """For each function whose text the change alters: how it held its locks, and how it does."""
    for key, holdings in head.base.holdings.items() if head.base else ():
        if body := head.values.bodies.get(key):
            yield holdings, Regions(head, body.unit)


def _work(event: Event) -> Work | None:
    op = event.op
    if type(op) is MemoryOp and op.is_echo:
        return None
    if type(op) is MemoryOp and len(op.path) + (":" in op.path[0]) > 1:
        field = next(step for step in reversed(op.path) if step[0] != "[")
        return "write" if op.write else "read", field
    if type(op) is Call and op.mode != "go":
        return "call", op.name or op.text
    return None


def _is_unguardable_read(analysis: Analysis, event: Event) -> bool:
    op = event.op
    return (
        type(op) is MemoryOp
        and not op.write
        and analysis.types.guardable.keys().isdisjoint(op.path)
    )


class Start(NamedTuple):
    """A goroutine that is started while the lock is held."""

    edge: Edge
    holder: Body | None
    waits: bool

    def does_old_work(self, old: Holding) -> bool:
        levels = old.levels()
        return any(levels.get(_work(e)) for e in self.edge.callee.events if type(e.op) is Call)


class Regions:
    def __init__(self, analysis: Analysis, unit: Unit) -> None:
        self._analysis = analysis
        self.unit = unit
        self._flows = [analysis.flows[body] for body in unit.bodies]
        self.holds = [hold for flow in self._flows for hold in flow.acquires.values()]
        self.classes = list(dict.fromkeys(hold.lock.cls for hold in self.holds))

    def _frames(self, body: Body) -> list[Frame]:
        return list(self._analysis.graph.frames_of[body].values())

    def _events(self, cls: str) -> Iterator[tuple[Body, Event, int]]:
        entry = self._analysis.entry
        for flow in self._flows:
            frames = self._frames(flow.body)
            best: dict[object, tuple[Body, Event, int]] = {}
            # A hold that leaks into a loop's next turn was never meant to cover anything there.
            is_leaked = any(s.kind == "carried" and s.hold.lock.cls == cls for s in flow.missteps)
            for event in flow.events:
                if _is_unguardable_read(self._analysis, event):
                    continue
                held = -1
                for frame in frames:
                    held &= entry.surely_held(frame, event)
                level = bool(held & entry.bit(cls)) + bool(held & entry.bit(cls, write=True))
                known = best.get(event.op)
                if known is None or (level < known[2] if is_leaked else level > known[2]):
                    best[event.op] = (flow.body, event, level)
            yield from best.values()

    def holding(self, cls: str) -> Holding:
        holds = [hold for hold in self.holds if hold.lock.cls == cls]
        texts = (h.op.text for h in holds if isinstance(h.op, LockOp) and "." in h.op.text)
        sections = (s for body in self.unit.bodies for s in self._analysis.sections.of(body))
        own = (s for s in sections if s.lock.cls == cls and not s.is_call)
        return Holding(
            next(texts, source_name(cls)),
            len(holds),
            sum(not hold.read for hold in holds),
            [(work, level) for _, e, level in self._events(cls) if (work := _work(e))],
            {
                access.location.anchor
                for section in own
                for access in section.accesses
                if access.write
            },
            any(start.waits for start in self.starts(cls)),
            *count_unpaired(self._analysis.effects, self.unit, cls),
        )

    def freed_from(self, old: Holding, cls: str) -> list[tuple[Body, Event]]:
        freed = self.holding(cls).freed_from(old)
        return [(body, e) for body, e, level in self._events(cls) if (_work(e), level) in freed]

    def work_before(self, body: Body, later: Event, freed: list[tuple[Body, Event]]) -> list[Call]:
        """The freed calls that can run before `later` in one pass, also from closures."""
        blocks = {later.block}
        for block in reversed(body.blocks[: later.block.index]):
            if any(target in blocks for target, _, _ in block.exits):
                blocks.add(block)
        edges = (edge for frame in self._frames(body) for edge in frame.calls)
        run = {edge.callee.body for edge in edges if edge.event.block in blocks}
        calls = (event.op for b, event in freed if event.block in blocks or b in run)
        found = (call for call in calls if type(call) is Call and call.line < later.op.line)
        return sorted(filter(self.is_work, found), key=lambda call: call.line)

    def is_work(self, call: Call) -> bool:
        """Something that takes time or has effects, unlike formatting or arithmetic."""
        analysis = self._analysis
        if analysis.types.catalog.wait_kind(call.name):
            return True
        return (
            call.dispatch == "value"
            or call.name.rpartition(".")[0] in analysis.program.types
            or (call.dispatch == "static")
        )

    def slowest(self, calls: list[Call]) -> list[Call]:
        waiting = self._analysis.waiting
        frames = [frame for body in self.unit.bodies for frame in self._frames(body)]
        slow = {event.op for frame in frames for event, _ in waiting.own.get(frame, ())}
        slow |= {e.call for frame in frames for e in frame.calls if waiting.through(e, "", 1)}
        with_effects = [call for call in calls if call.has_receiver or call.dispatch == "value"]
        return [call for call in calls if call in slow] or with_effects[-2:]

    def relies_on_state(self, cls: str, before: int) -> bool:
        """Whether the function looked at state that others write, before the gap."""
        analysis = self._analysis
        for body in self.unit.bodies:
            inside = (
                t for s in analysis.sections.of(body) if s.op.line <= before for t in s.accesses
            )
            own = (t for t in analysis.accesses.in_body.get(body, ()) if t.line <= before)
            for access in (*own, *inside):
                guard = None if access.write else analysis.guards.guard(access.location)
                if guard and cls in guard.classes:
                    return True
        return False

    def starts(self, cls: str) -> Iterator[Start]:
        entry = self._analysis.entry
        for frame in (self._frames(body)[0] for body in self.unit.bodies):
            for edge in frame.starts:
                if entry.at(edge.event, entry.may[frame]) & entry.bit(cls):
                    yield Start(edge, self._holder(edge, cls), self._locks_first(edge.callee, cls))

    def _holder(self, edge: Edge, cls: str) -> Body | None:
        pending, seen = [edge], {edge}
        for step in pending:
            if step.event.holding(cls):
                return step.caller.body
            pending += (e for e in step.caller.callers if e not in seen)
            seen.update(step.caller.callers)
        return None

    def _locks_first(self, frame: Frame, cls: str) -> bool:
        """Whether it takes the lock before it does anything slow."""
        analysis = self._analysis
        takers = {s.op for s in analysis.sections.of(frame.body) if s.lock.cls == cls}
        takers |= {h.op for event in frame.events for h in event.holds if h.lock.cls == cls}
        first = min((op.line for op in takers), default=None)
        if first is None:
            return False
        earlier = [c for c in frame.body.calls if c.line < first and c.mode == "now"]
        earlier = [call for call in earlier if self.is_work(call) and call.has_receiver]
        slow = {event.op for event, _ in analysis.waiting.own.get(frame, ())}
        slow |= {edge.call for edge in frame.calls if analysis.waiting.through(edge, "", 1)}
        return not earlier and all(op.line >= first for op in slow)
