"""The locks that are held at a line: by its function, or by a caller."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import count
from typing import Literal, NamedTuple

from rules.checks import wording
from rules.checks.analysis import Analysis
from rules.checks.lock_names import LockNames
from rules.ir.ops import Block, Body, Op, Test
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.paths import follow
from rules.locksets.state import Event, Hold
from rules.queries.answer import Held
from rules.report import Step


class Point(NamedTuple):
    """The moment before `op`."""

    body: Body
    op: Op
    events: list[Event]
    """One for each set of locks. None at all if no path leads here."""


def point_at(analysis: Analysis, body: Body, line: int) -> Point | None:
    """Before the first operation on the line; else on the next line that has one, or the last."""
    placed = [(block, op) for block in body.blocks for op in block.ops]
    if not placed:
        return None
    block, op = min(placed, key=lambda found: (found[1].line < line, abs(found[1].line - line)))
    return Point(body, op, _events_before(analysis, body, block, op))


def _events_before(analysis: Analysis, body: Body, block: Block, op: Op) -> list[Event]:
    """A flow has no event for most operations, and a deferred one's is at the function's end.

    So the function is followed again with a test in front of `op`, which changes nothing.
    """
    probe = Test(op.line, ())
    block.ops.insert(block.ops.index(op), probe)
    try:
        return [event for event in follow(body, analysis.effects).events if event.op is probe]
    finally:
        block.ops.remove(probe)


def held_at(analysis: Analysis, names: LockNames, point: Point) -> tuple[Held, ...]:
    body, entry = point.body, analysis.entry
    states = [
        (frame, event)
        for frame in analysis.graph.frames_of[body].values()
        for event in point.events
        if all(frame.flags.get(name, truth) == truth for name, truth in event.conditions)
    ]
    surely, maybe = -1, 0
    for frame, event in states:
        surely &= entry.must[frame]
        maybe |= entry.at(event, entry.may[frame])
    found = list(_own(names, body, [event for _, event in states]))
    own = {hold.lock.cls for _, event in states for hold in event.holds}
    for cls in entry.classes(maybe):
        frames = [frame for frame, event in states if not event.drops(cls)]
        if edges := _way_from_holder(analysis, point, frames, cls):
            hold = edges[0].event.holding(cls)
            assert hold
            own.add(cls)
            always = bool(surely & entry.bit(cls)) and len(frames) == len(states)
            found.append(_by_caller(names, hold, edges, always=always))
    for cls, step, write in _promises(analysis, body):
        kept = [not event.drops(cls) for _, event in states]
        if cls not in own and any(kept):
            own.add(cls)
            lock, mode = names.of(cls), _mode(read=not write)
            found.append(Held(lock, lock, mode, "contract", all(kept), body.name, (step,)))
    return tuple(sorted(found, key=_surest_first))


def _surest_first(held: Held) -> tuple[object, ...]:
    return held.by != "function", not held.always, held.indirect, len(held.trace)


def _mode(*, read: bool) -> Literal["write", "read"]:
    return "read" if read else "write"


def _own(names: LockNames, body: Body, events: list[Event]) -> Iterator[Held]:
    alike: dict[tuple[object, bool], dict[Hold, None]] = {}
    for hold in (hold for event in events for hold in event.holds):
        alike.setdefault((hold.lock, hold.read), {})[hold] = None
    for holds in alike.values():
        first = next(iter(holds))
        always = all(any(hold in holds for hold in event.holds) for event in events)
        trace = tuple(wording.taken(body, h) for h in sorted(holds, key=lambda h: h.op.line))
        lock, spelling = names.of(first.lock.cls), wording.lock_text(body, first)
        yield Held(lock, spelling, _mode(read=first.read), "function", always, body.name, trace)


def _way_from_holder(
    analysis: Analysis, point: Point, frames: list[Frame], cls: str
) -> tuple[Edge, ...]:
    """The surest and then shortest chain of calls that can be taken, outermost first."""
    entry, bit, ties = analysis.entry, analysis.entry.bit(cls), count()
    pending: list[tuple[int, int, int, Frame, tuple[Edge, ...]]] = [
        (0, 0, next(ties), frame, ()) for frame in frames
    ]
    seen: set[Frame] = set()
    while pending:
        doubt, length, _, frame, edges = heapq.heappop(pending)
        if edges and analysis.feasibility.dead_end(edges, point.body, point.op):
            continue
        if edges and edges[0].event.holding(cls):
            return edges
        if frame in seen:
            continue
        seen.add(frame)
        for edge in frame.callers:
            caller = edge.caller
            if entry.at(edge.event, entry.may[caller]) & bit and not caller.body.is_test_support:
                way = doubt + edge.doubt, length + 1, next(ties), caller, (edge, *edges)
                heapq.heappush(pending, way)
    return ()


def _by_caller(names: LockNames, hold: Hold, edges: tuple[Edge, ...], *, always: bool) -> Held:
    holder, inner = edges[0].caller.body, edges[-1].callee.body
    between = dict.fromkeys(edge.caller.body.name for edge in edges[1:])
    return Held(
        lock=names.of(hold.lock.cls),
        spelling=wording.lock_text(holder, hold),
        mode=_mode(read=hold.read),
        by="caller",
        always=always,
        holder=holder.name,
        through=tuple(name for name in between if name not in (holder.name, inner.name)),
        indirect=any(edge.doubt for edge in edges),
        trace=(wording.taken(holder, hold), *wording.calls(edges)),
    )


def _promises(analysis: Analysis, body: Body) -> Iterator[tuple[str, Step, bool]]:
    """Where callers can be seen, what they do counts instead."""
    if any(f.callers or f.started_by for f in analysis.graph.frames_of[body].values()):
        return
    for contract in analysis.contracts.of_function.get(body, ()):
        if contract.held:
            step = Step(body.file, contract.line, "its contract asks for the lock")
            yield contract.cls, step, contract.write or not contract.declared
    for cls, hold in analysis.flows[body].expects.items():
        yield cls, Step(body.file, hold.op.line, "it releases the lock"), not hold.read
