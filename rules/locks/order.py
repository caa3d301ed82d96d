"""The order in which lock classes are taken."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rules.go.ops import Op
from rules.locks.acquisitions import Acquisitions, Taken
from rules.locks.entry import EntryLocks
from rules.locks.graph import Edge, Frame, Graph
from rules.locks.reach import Route
from rules.locks.state import Event, Hold


class Site(NamedTuple):
    """`frame` holds one lock at `event`, which takes another: at once, or through `edge`."""

    frame: Frame
    event: Event
    held: Hold
    taken: Taken
    edge: Edge | None = None
    doubt: int = 0


class Order:
    def __init__(self, graph: Graph, entry: EntryLocks, acquisitions: Acquisitions) -> None:
        self._entry = entry
        self._acquisitions = acquisitions
        found: dict[tuple[str, str], dict[tuple[Op, bool], Site]] = {}
        for frame in graph.frames:
            for site in self._sites(frame):
                if site.held.lock.cls != site.taken.cls:
                    known = found.setdefault((site.held.lock.cls, site.taken.cls), {})
                    key = (site.event.op, site.taken.read)
                    if key not in known or site.doubt < known[key].doubt:
                        known[key] = site
        self.sites = {pair: list(sites.values()) for pair, sites in found.items()}
        """By the class that is held and the class that is taken."""

    def _sites(self, frame: Frame) -> Iterator[Site]:
        reach = self._acquisitions.reach
        for event, taken in reach.own.get(frame, ()):
            yield from (Site(frame, event, held, taken) for held in self._shared(frame, event))
        for edge in frame.calls:
            for held in self._shared(frame, edge.event) if edge.event.holds else ():
                for taken, doubt in reach.below(edge, held.lock.cls):
                    yield Site(frame, edge.event, held, taken, edge, doubt)

    def _shared(self, frame: Frame, event: Event) -> list[Hold]:
        return [h for h in event.holds if not self._acquisitions.is_on_new_object(frame, h)]

    def route(self, site: Site) -> Route | None:
        if site.edge is None:
            return Route((), site.frame, site.event)
        return self._acquisitions.reach.route(site.edge, site.held.lock.cls, site.taken, site.doubt)

    def outer_locks(self, site: Site) -> int:
        """Those that are always held around the site."""
        own = self._entry.bit(site.held.lock.cls) | self._entry.bit(site.taken.cls)
        return self._entry.surely_held(site.frame, site.event) & ~(own * 3)

    def exclude_each_other(self, a: Site, b: Site) -> bool:
        first, second = self.outer_locks(a), self.outer_locks(b)
        return any(
            (first | second) & self._entry.bit(cls, write=True)
            for cls in self._entry.classes(first & second)
        )
