"""The order in which lock classes are taken."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from rules.ir.ops import Op
from rules.locksets.acquisitions import Acquisitions, Taken
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.entry import EntryLocks
from rules.locksets.reach import Route
from rules.locksets.state import Event, Hold
from rules.symbols.types import owner

_MOST_SITES = 60


class Site(Struct, frozen=True, gc=False):
    """`frame` holds one lock at `event`, which takes another: at once, or through `edge`."""

    frame: Frame
    event: Event
    held: Hold
    taken: Taken
    edge: Edge | None = None
    doubt: int = 0


class LockOrder:
    def __init__(self, graph: CallGraph, entry: EntryLocks, acquisitions: Acquisitions) -> None:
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
        self._following: dict[str, dict[str, None]] = {}
        self._preceding: dict[str, set[str]] = {}
        for held, taken in self.sites:
            if (taken, held) not in self.sites:
                self._following.setdefault(held, {})[taken] = None
                self._preceding.setdefault(taken, set()).add(held)
        self.convincing = cache(self._convincing)

    def between(self, first: str, last: str) -> list[str]:
        """The classes that lead from one to the other, in steps that are no cycle themselves."""
        following, preceding = self._following.get(first, {}), self._preceding.get(last, set())
        if following.keys().isdisjoint(preceding):
            return []
        return [middle for middle in following if middle in preceding]

    def _convincing(self, pair: tuple[str, str]) -> list[Site]:
        """Best first. A direction with very many sites is judged by a sample."""
        sites = sorted(self.sites[pair], key=lambda site: (site.doubt, site.edge is not None))
        routes = {site: self.route(site) for site in sites[:_MOST_SITES]}
        lengths = {s: len(r.edges) for s, r in routes.items() if r and self._holds_up(s, r)}
        return sorted(lengths, key=lambda site: (site.doubt, lengths[site]))

    def _holds_up(self, site: Site, route: Route) -> bool:
        """A doubtful call back into the holder's own type is to a wrapper of the same kind."""
        holder = owner(site.held.lock.cls)
        loops_back = any(e.doubt and owner(e.callee.body.key) == holder for e in route.edges)
        return route.is_convincing and not loops_back

    def weight(self, pair: tuple[str, str]) -> float:
        """How well established a direction is: each function counts once, a doubtful one less."""
        doubts = {site.frame.body: site.doubt for site in reversed(self.convincing(pair))}
        return sum(0.1**doubt for doubt in doubts.values())

    def _sites(self, frame: Frame) -> Iterator[Site]:
        reach = self._acquisitions.reach
        for event, taken in reach.own.get(frame, ()):
            yield from (Site(frame, event, held, taken) for held in self._shared(frame, event))
        for edge in frame.calls:
            for held in self._shared(frame, edge.event) if edge.event.holds else ():
                for taken, doubt in reach.below(edge, held.lock.cls):
                    yield Site(frame, edge.event, held, taken, edge, doubt)

    def _shared(self, frame: Frame, event: Event) -> list[Hold]:
        is_new = self._acquisitions.is_on_new_object
        return [hold for hold in event.holds if not is_new(frame, hold, event.op)]

    def route(self, site: Site) -> Route | None:
        if site.edge is None:
            return Route((), site.frame, site.event)
        return self._acquisitions.reach.route(site.edge, site.held.lock.cls, site.taken, site.doubt)

    def outer_locks(self, site: Site) -> int:
        """Those that are always held around the site."""
        own = self._entry.bit(site.held.lock.cls) | self._entry.bit(site.taken.cls)
        return self._entry.surely_held(site.frame, site.event) & ~(own * 3)

    def common_lock(self, a: Site, b: Site) -> str | None:
        return self._entry.excluding(self.outer_locks(a), self.outer_locks(b))
