"""Recognises work that an object's maker gives to a goroutine, and that ends with a signal.

Such a goroutine runs once for its object, so one signal puts all its earlier work in the past.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from rules.concurrency.contexts import Contexts
from rules.concurrency.flags import Flag
from rules.concurrency.gates import Gates
from rules.concurrency.happens_before import HappensBefore, Point
from rules.concurrency.ownership import Ownership
from rules.ir.ops import Path
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.effects import Effects
from rules.races.accesses import Access


@dataclass(eq=False)
class FirstRuns:
    effects: Effects
    graph: CallGraph
    contexts: Contexts
    ownership: Ownership
    order: HappensBefore
    gates: Gates

    def is_announced(self, write: Access, later: Point) -> bool:
        """A flag goes up after the write, and every way to `later` has seen it up."""
        if not (write.write and (way := self._only_way(write))):
            return False
        stops = [(write.body, write.op), *((edge.caller.body, edge.call) for edge in way[:-1])]
        raised = {
            Flag(setting.path[-1], True)
            for body, op in stops
            for setting in self.gates.stores_after(body, op)
            if setting.value is True
        }
        return bool(raised) and not raised.isdisjoint(self.order.flags_seen(later))

    def is_awaited_by_its_maker(self, access: Access, rivals: list[Access]) -> bool:
        """Until the maker returns, only the goroutines that it has started have the object."""
        if not (way := self._only_way(access)):
            return False
        go, here = way[-1], Point(access.body, access.op)
        maker, made = go.caller.body, self._object(access, way)
        ends = [end for end in maker.returns if any(value.path == made for value in end.values)]
        sharers = [self.ownership.sharing(maker, made, end) for end in ends]
        others = {body for some in sharers for body in some or ()} - {go.callee.body}
        return (
            bool(ends)
            and None not in sharers
            and all(self.order.orders(here, Point(maker, end)) for end in ends)
            and not any(r.body in self.contexts.reached_from(b) for b in others for r in rivals)
        )

    def _only_way(self, access: Access) -> list[Edge]:
        """From the access up to the one `go` that leads to it, if the object's maker makes that."""
        roots = self.contexts.of(access.body) or ()
        way = [*self._edges_up(access, *roots)] if len(roots) == 1 else []
        if not (way and way[-1] in way[-1].callee.started_by) or way[-1].event.block.loop:
            return []
        made = self._object(access, way)
        return way if made and self.ownership.is_new(way[-1].caller.body, made[0]) else []

    def _edges_up(self, access: Access, root: Frame) -> Iterator[Edge]:
        frames = [*self.graph.frames_of[access.body].values()]
        seen = set()
        while len(frames) == 1 and frames[0] not in seen and not frames[0].body.is_exported:
            [frame] = frames
            seen.add(frame)
            edges = [*frame.callers, *frame.started_by]
            if len({edge.call for edge in edges}) != 1:
                return
            yield edges[0]
            frames = [] if frame is root else [edges[0].caller]

    def _object(self, access: Access, way: list[Edge]) -> Path:
        holder = access.holder
        for edge in way:
            holder = holder and self.effects.identity.to_caller(holder, edge.invocation)
        return holder[:1]
