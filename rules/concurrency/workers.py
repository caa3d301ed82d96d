"""Recognises goroutines that work only when told to: for their starter, or from a queue.

State that such workers share has a lock to keep them apart. The code that commands them can do
without it while they are idle. Another commander of the same object would break that, so this is a
convention and never a proof.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

from rules.concurrency.contexts import Contexts, is_group_wait
from rules.concurrency.happens_before import HappensBefore, Point
from rules.ir.ops import Body, Call, ChannelOp, Op, Select
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.effects import Effects
from rules.pointers.identity import is_field


class Workers:
    def __init__(
        self, effects: Effects, graph: CallGraph, contexts: Contexts, order: HappensBefore
    ) -> None:
        self._control, self._types = effects.control, effects.values.types
        self._graph, self._contexts, self._order = graph, contexts, order
        self._meanwhile = cache(self._ops_until_joined)

    def are_joined_around(self, point: Point, others: Iterable[Body]) -> bool:
        """Whoever runs the point runs all the others too, some in workers that it waits for."""
        own = {root.body for root in self._contexts.all_roots(point.body)}
        starters: list[Body] = []
        seen, met = set(), set()
        for body in chain(others, starters):
            if body in seen:
                continue
            seen.add(body)
            for root in self._contexts.all_roots(body):
                if root.body in own:
                    met.add(root.body)
                    continue
                if not root.started_by or not all(self._is_over(s, point) for s in root.started_by):
                    return False
                starters += (go.caller.body for go in root.started_by)
        return bool(starters) and met == own

    def is_joined(self, go: Edge) -> bool:
        return self._meanwhile(go) is not None

    def end_with(self, goroutine: Body, work: Body) -> bool:
        """Of the goroutines below it that do this work, none outlives its starter."""
        reached_from = self._contexts.reached_from
        frames = (self._graph.frames_of[body] for body in reached_from(goroutine))
        starts = (go for each in frames for frame in each.values() for go in frame.starts)
        return all(
            (meanwhile := self._meanwhile(go)) is not None
            and meanwhile.isdisjoint(go.caller.body.returns)
            for go in starts
            if work in reached_from(go.callee.body)
        )

    def _is_over(self, go: Edge, point: Point) -> bool:
        """The starter waits for the goroutine, and does not reach the point before that."""
        meanwhile = self._meanwhile(go)
        if meanwhile is None or point.op in meanwhile:
            return False
        callees = {edge.callee.body for edge in go.caller.calls if edge.call in meanwhile}
        return not any(point.body in self._contexts.called_from(body) for body in callees)

    def _ops_until_joined(self, go: Edge) -> set[Op] | None:
        """What the starter can do while the goroutine runs. None if it does not wait for it."""
        starter, control = go.caller.body, self._control(go.caller.body)
        waits = (call for call in starter.calls if is_group_wait(call))
        joins = {w for w in waits if control.can_follow(go.call, w) and self._order.joins(w, go)}
        return set(control.between(go.call, joins)) if joins else None

    def serves_a_queue(self, goroutine: Body) -> bool:
        """It does nothing until it is sent work, over a channel that an object keeps."""
        frames = list(self._graph.frames_of[goroutine].values())
        if not goroutine.blocks or not any(map(self._contexts.is_service, frames)):
            return False
        if not any(block.loop for block in goroutine.blocks):
            frames = [edge.callee for frame in frames for edge in frame.calls]
        waits = [op for frame in frames for op in _awaited_in_loops(frame)]
        return any(map(_is_on_a_kept_queue, waits)) and not any(map(self._is_timed, waits))

    def _is_timed(self, op: ChannelOp | Call) -> bool:
        if isinstance(op, Call):
            return op.name == "time:Sleep"
        channel = op.channel.type
        return channel.name.startswith("time:") or self._types.element(channel).name == "time:Time"


def _awaited_in_loops(frame: Frame) -> Iterator[ChannelOp | Call]:
    for op in (event.op for event in frame.events if event.block.loop):
        for each in op.cases if type(op) is Select else (op,):
            if type(each) is Call or (type(each) is ChannelOp and each.action == "receive"):
                yield each


def _is_on_a_kept_queue(op: ChannelOp | Call) -> bool:
    if isinstance(op, Call):
        return op.name == "sync:Cond.Wait"
    return len(op.channel.path) > 1 and is_field(op.channel.path[-1])
