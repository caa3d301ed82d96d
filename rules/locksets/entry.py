"""The locks that are held on entry to a function: by some caller, and by every caller."""

from __future__ import annotations

from functools import cache, cached_property

from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.state import Event, Hold
from rules.locksets.traversal import Worklist


class EntryLocks:
    """Sets of lock classes are bit masks, with one bit for "held" and one for "held to write"."""

    def __init__(self, graph: CallGraph) -> None:
        self._graph = graph
        self._bits: dict[str, int] = {}
        self._classes: list[str] = []
        self.mask = cache(self._mask)
        self.may = dict.fromkeys(graph.frames, 0)
        self.must = dict.fromkeys(graph.frames, 0)
        self._spread_may(graph)
        self._narrow_must(graph)

    def bit(self, cls: str, *, write: bool = False) -> int:
        if cls not in self._bits:
            self._bits[cls] = 1 << 2 * len(self._classes)
            self._classes.append(cls)
        return self._bits[cls] << write

    def classes(self, mask: int) -> list[str]:
        found, mask = [], mask & ((1 << 2 * len(self._classes)) - 1)
        while mask:
            position = (mask & -mask).bit_length() - 1
            if position % 2 == 0:
                found.append(self._classes[position // 2])
            mask &= mask - 1
        return found

    def excluding(self, first: int, second: int) -> str | None:
        """A lock that both hold, and at least one of them for writing."""
        for cls in self.classes(first & second) if first & second else ():
            if (first | second) & self.bit(cls, write=True):
                return cls
        return None

    def _mask(self, holds: tuple[Hold, ...]) -> int:
        mask = 0
        for hold in holds:
            mask |= self.bit(hold.lock.cls) * (1 if hold.read else 3)
        return mask

    def at(self, event: Event, on_entry: int) -> int:
        for hold in event.dropped:
            on_entry &= ~(self.bit(hold.lock.cls) * 3)
        return on_entry | self.mask(event.holds) if event.holds else on_entry

    @cached_property
    def by_middleware(self) -> int:
        """The locks under which a request is passed on, to handlers that can't be told."""
        graph, held = self._graph, 0
        for frame in (frame for frame in self.may if frame.flow.acquires or self.may[frame]):
            for event in (event for event in frame.events if graph.passes_a_request_on(event.op)):
                if all(edge.doubt for edge in frame.calls if edge.event is event):
                    held |= self.surely_held(frame, event)
        return held

    def surely_held(self, frame: Frame, event: Event) -> int:
        return self.at(event, self.must[frame])

    def _expected(self, frame: Frame) -> int:
        return self.mask(tuple(frame.expected()))

    def _spread_may(self, graph: CallGraph) -> None:
        holders = (frame for frame in graph.frames if any(e.event.holds for e in frame.calls))
        for frame in (pending := Worklist(holders, graph.ranks, -1)):
            for edge in frame.calls:
                held = self.at(edge.event, self.may[frame])
                if held & ~self.may[edge.callee]:
                    self.may[edge.callee] |= held
                    pending.add(edge.callee)

    def _narrow_must(self, graph: CallGraph) -> None:
        for frame in graph.frames:
            is_root = frame.started_by or frame.body in graph.escapes
            self.must[frame] = self._expected(frame) | (0 if is_root else self.may[frame])
        for frame in (pending := Worklist((f for f in graph.frames if f.calls), graph.ranks, -1)):
            for edge in frame.calls:
                if self.must[edge.callee] and self._narrow(edge):
                    pending.add(edge.callee)

    def _narrow(self, edge: Edge) -> bool:
        before = self.must[edge.callee]
        held = self.surely_held(edge.caller, edge.event) | self._expected(edge.callee)
        self.must[edge.callee] = before & held
        return before & held != before
