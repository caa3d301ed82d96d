"""What each function leads to, through any number of calls, and the shortest way there."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache, reduce
from operator import or_
from typing import Generic, TypeVar

from msgspec import Struct

from rules.ir.ops import Body
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.entry import EntryLocks
from rules.locksets.state import Event
from rules.locksets.traversal import Worklist

Item = TypeVar("Item", bound=Hashable)
MOST_DOUBT = 2
"""A route may take this many calls that could as well go elsewhere."""
_LONGEST_CONVINCING = 7
Masks = list[dict[Frame, int]]


class Route(Struct, frozen=True, gc=False):
    """From a function, through `edges`, to `event` in `frame`."""

    edges: tuple[Edge, ...]
    frame: Frame
    event: Event

    @property
    def doubt(self) -> int:
        return sum(edge.doubt for edge in self.edges)

    @property
    def forks(self) -> int:
        """How many calls below the first function depend on a condition, or could go elsewhere."""
        events = (*(edge.event for edge in self.edges), self.event)
        return self.doubt + sum(bool(event.block.tests) for event in events[1:])

    @property
    def branches(self) -> int:
        """How many of its calls lie off their function's main path."""
        return sum(event.block.is_branch for event in (*(e.event for e in self.edges), self.event))

    @property
    def is_convincing(self) -> bool:
        """Each call adds conditions that may rule the route out, and a doubtful one adds more."""
        return len(self.edges) + self.doubt <= _LONGEST_CONVINCING

    @property
    def bodies(self) -> list[Body]:
        return [*(edge.caller.body for edge in self.edges), self.frame.body]

    @property
    def stops(self) -> list[tuple[Body, Event]]:
        """Each function, with the event by which the route goes on from it."""
        return [*((e.caller.body, e.event) for e in self.edges), (self.frame.body, self.event)]

    @property
    def first(self) -> tuple[Frame, Event]:
        if self.edges:
            return self.edges[0].caller, self.edges[0].event
        return self.frame, self.event


class Reach(Generic[Item]):
    """Sets of items are bit masks, kept for each amount of doubt.

    Questions name the lock class that the asker holds: what a callee does after it has released
    that lock does not count.
    """

    def __init__(
        self,
        graph: CallGraph,
        entry: EntryLocks,
        found: Iterable[tuple[Frame, Event, Item]],
        frees: Callable[[Item], str | None] = lambda item: None,
        hidden_by: Callable[[Edge], Iterable[Item]] | None = None,
    ) -> None:
        self._entry, self._ranks = entry, graph.ranks
        self._frees = frees
        self._items: list[Item] = []
        self._bits: dict[Item, int] = {}
        self.own: dict[Frame, list[tuple[Event, Item]]] = {}
        for frame, event, item in found:
            if item not in self._bits:
                self._bits[item] = 1 << len(self._items)
                self._items.append(item)
            self.own.setdefault(frame, []).append((event, item))
        self._hidden = hidden_by and cache(lambda edge: self.mask(hidden_by(edge)))
        self._droppers: dict[str, list[Frame]] = {}
        for frame in graph.frames:
            for release in frame.flow.expects.values():
                for cls in (release.lock.cls, *release.known_as):
                    self._droppers.setdefault(cls, []).append(frame)
        self._plain: Masks = [{} for _ in range(MOST_DOUBT + 1)]
        self._solve(list(self.own), None, self._plain)
        self._masks = cache(self._masks_holding)
        self._leading = cache(self._calls_that_lead_on)
        self._route_from = cache(self._shortest_route)

    def mask(self, items: Iterable[Item]) -> int:
        return sum({self._bits.get(item, 0) for item in items})

    def items(self, mask: int) -> Iterator[Item]:
        while mask:
            lowest = mask & -mask
            mask ^= lowest
            yield self._items[lowest.bit_length() - 1]

    def _masks_holding(self, cls: str) -> Masks:
        """Only those that differ from the plain ones, because a callee releases the lock."""
        bit = self._entry.bit(cls)
        affected = {f: None for f in self._droppers.get(cls, ()) if self._entry.may[f] & bit}
        pending = list(affected)
        while pending:
            for edge in pending.pop().callers:
                if self._entry.may[edge.caller] & bit and edge.caller not in affected:
                    affected[edge.caller] = None
                    pending.append(edge.caller)
        if not affected:
            return self._plain
        return self._solve(list(affected), cls, [dict.fromkeys(affected, 0) for _ in self._plain])

    def _solve(self, seeds: list[Frame], cls: str | None, levels: Masks) -> Masks:
        scope = set(seeds) if cls else None
        for doubt, masks in enumerate(levels):
            if scope is None and doubt:
                masks.update(levels[doubt - 1])
                seeds = list({e.caller: None for f in masks for e in f.callers if e.doubt})
            for frame in seeds:
                mask = masks.get(frame, 0) | self.mask(item for _, item in self._own(frame, cls))
                for edge in frame.calls:
                    mask |= self._through(edge, cls, levels, doubt)
                masks[frame] = mask
            for frame in (pending := Worklist(seeds, self._ranks)):
                for edge in frame.callers:
                    caller = edge.caller
                    if edge.doubt or (scope is not None and caller not in scope):
                        continue
                    if new := self._through(edge, cls, levels, doubt) & ~masks.get(caller, 0):
                        masks[caller] = masks.get(caller, 0) | new
                        pending.add(caller)
        return levels

    def _own(self, frame: Frame, cls: str | None) -> Iterator[tuple[Event, Item]]:
        for event, item in self.own.get(frame, ()):
            if not (cls and event.dropped and event.may_drop(cls)):
                yield event, item

    def _through(self, edge: Edge, cls: str | None, levels: Masks, doubt: int) -> int:
        if doubt < edge.doubt or (cls and edge.event.dropped and edge.event.may_drop(cls)):
            return 0
        mask = levels[doubt - edge.doubt].get(edge.callee)
        if mask is None:
            mask = self._plain[doubt - edge.doubt].get(edge.callee, 0)
        return mask & ~self._hidden(edge) if mask and self._hidden else mask

    def within(self, frames: Iterable[Frame]) -> int:
        """What they lead to by calls that go nowhere else."""
        return reduce(or_, (self._plain[0].get(frame, 0) for frame in frames), 0)

    def through(self, edge: Edge, cls: str, doubt: int) -> int:
        return self._through(edge, cls, self._masks(cls), doubt)

    def below(self, edge: Edge, cls: str) -> Iterator[tuple[Item, int]]:
        """What a call leads to, each with the least doubt."""
        seen = 0
        for doubt in range(MOST_DOUBT + 1) if self._plain[-1].get(edge.callee) else ():
            mask = self.through(edge, cls, doubt)
            yield from ((i, doubt) for i in self.items(mask & ~seen) if self._frees(i) != cls)
            seen = mask

    def _calls_that_lead_on(self, frame: Frame, cls: str, doubt: int) -> list[tuple[Edge, int]]:
        return [(edge, mask) for edge in frame.calls if (mask := self.through(edge, cls, doubt))]

    def route(self, first: Edge, cls: str, item: Item, doubt: int) -> Route | None:
        rest = self._route_from(first.callee, cls, item, doubt - first.doubt)
        return rest and Route((first, *rest.edges), rest.frame, rest.event)

    def _shortest_route(self, start: Frame, cls: str, item: Item, doubt: int) -> Route | None:
        bit = self._bits[item]
        pending: deque[tuple[tuple[Edge, ...], int]] = deque([((), doubt)])
        seen = {(start, doubt)}
        while pending:
            edges, left = pending.popleft()
            frame = edges[-1].callee if edges else start
            for event, own in self._own(frame, cls):
                if own == item:
                    return Route(edges, frame, event)
            for edge, mask in (
                self._leading(frame, cls, left) if len(edges) < _LONGEST_CONVINCING else ()
            ):
                if mask & bit and (key := (edge.callee, left - edge.doubt)) not in seen:
                    seen.add(key)
                    pending.append(((*edges, edge), key[1]))
        return None
