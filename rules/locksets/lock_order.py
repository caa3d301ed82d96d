"""The order in which lock classes are taken."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import Struct

from rules.ir.ops import Op
from rules.locksets.acquisitions import Acquisitions, Taken
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.entry import EntryLocks
from rules.locksets.reach import MOST_DOUBT, Route
from rules.locksets.state import Event, Hold
from rules.symbols.types import owner

_MOST_SITES = 60
Pair = tuple[str, str]
"""The class that is held, and the class that is taken."""


class Site(Struct, frozen=True, gc=False):
    """`frame` holds one lock at `event`, which takes another: at once, or through `edge`."""

    frame: Frame
    event: Event
    held: Hold
    taken: Taken
    edge: Edge | None = None
    doubt: int = 0


class _Nest(NamedTuple):
    """An operation under a lock, with all that it takes as a mask."""

    frame: Frame
    event: Event
    held: Hold
    edge: Edge | None
    taken: int


class LockOrder:
    """A chain of nested locks has quadratically many pairs, so they are listed only on demand."""

    def __init__(self, graph: CallGraph, entry: EntryLocks, acquisitions: Acquisitions) -> None:
        self._entry, self._acquisitions, self._reach = entry, acquisitions, acquisitions.reach
        self._nests: dict[str, list[_Nest]] = {}
        self._taken_under: dict[str, int] = {}
        self._mask = cache(lambda cls: self._reach.mask((Taken(cls, False), Taken(cls, True))))
        for frame in graph.frames:
            for nest in self._nests_in(frame):
                cls = nest.held.lock.cls
                if taken := nest.taken & ~self._mask(cls):
                    self._nests.setdefault(cls, []).append(nest)
                    self._taken_under[cls] = self._taken_under.get(cls, 0) | taken
        self.sites = cache(self._sites)
        self.convincing = cache(self._convincing)

    def __contains__(self, pair: Pair) -> bool:
        return bool(self._taken_under.get(pair[0], 0) & self._mask(pair[1]))

    def __iter__(self) -> Iterator[Pair]:
        return ((held, taken) for held in self._taken_under for taken in self._under(held))

    def held_around(self, taken: str) -> list[str]:
        return [held for held in self._taken_under if (held, taken) in self]

    @cached_property
    def cyclic(self) -> list[Pair]:
        """The pairs that lie on a cycle, of any length."""
        ring = self._ring_of
        return [(held, t) for held in self._taken_under for t in self._under(held, ring[held])]

    def between(self, first: str, last: str) -> list[str]:
        """The classes that lead from one to the other, in steps that are no cycle themselves."""
        return [
            middle
            for middle in self._under(first, self._ring_of.get(first, 0))
            if (middle, last) in self and (middle, first) not in self and (last, middle) not in self
        ]

    def _under(self, held: str, among: int = -1) -> list[str]:
        taken = self._reach.items(self._taken_under.get(held, 0) & among)
        return list(dict.fromkeys(each.cls for each in taken))

    @cached_property
    def _ring_of(self) -> dict[str, int]:
        """Each class's strongly connected component, by Gabow's path-based search."""
        rings: dict[str, int] = {}
        unseen, on_path = -1, 0
        for start in self._taken_under:
            path = [] if start in rings else [start]
            segments: list[tuple[list[str], int]] = []
            is_arriving = True
            while path:
                cls = path[-1]
                if is_arriving:
                    segments.append(([cls], self._mask(cls)))
                    unseen, on_path = unseen & ~self._mask(cls), on_path | self._mask(cls)
                following = self._taken_under.get(cls, 0)
                if is_arriving := bool(following & unseen):
                    path.append(next(self._reach.items(following & unseen)).cls)
                    continue
                while following & on_path & ~segments[-1][1]:
                    (members, mask), (earlier, other) = segments.pop(), segments.pop()
                    segments.append((earlier + members, mask | other))
                if segments[-1][0][0] == path.pop():
                    members, mask = segments.pop()
                    on_path &= ~mask
                    rings.update(dict.fromkeys(members, mask))
        return rings

    def _convincing(self, pair: Pair) -> list[Site]:
        """Best first. A direction with very many sites is judged by a sample."""
        sites = sorted(self.sites(pair), key=lambda site: (site.doubt, site.edge is not None))
        routes = {site: self.route(site) for site in sites[:_MOST_SITES]}
        lengths = {s: len(r.edges) for s, r in routes.items() if r and self._holds_up(s, r)}
        return sorted(lengths, key=lambda site: (site.doubt, lengths[site]))

    def _holds_up(self, site: Site, route: Route) -> bool:
        """A doubtful call back into the holder's own type is to a wrapper of the same kind."""
        holder = owner(site.held.lock.cls)
        loops_back = any(e.doubt and owner(e.callee.body.key) == holder for e in route.edges)
        return route.is_convincing and not loops_back

    def weight(self, pair: Pair) -> float:
        """How well established a direction is: each function counts once, a doubtful one less."""
        doubts = {site.frame.body: site.doubt for site in reversed(self.convincing(pair))}
        return sum(0.1**doubt for doubt in doubts.values())

    def _nests_in(self, frame: Frame) -> Iterator[_Nest]:
        reach = self._reach
        for event, taken in reach.own.get(frame, ()):
            for held in self._shared(frame, event):
                yield _Nest(frame, event, held, None, reach.mask([taken]))
        for edge in frame.calls:
            for held in self._shared(frame, edge.event) if edge.event.holds else ():
                below = reach.through(edge, held.lock.cls, MOST_DOUBT)
                yield _Nest(frame, edge.event, held, edge, below)

    def _sites(self, pair: Pair) -> list[Site]:
        """One for each operation and mode, with the least doubt."""
        reach, (cls, wanted) = self._reach, (pair[0], self._mask(pair[1]))
        found: dict[tuple[Op, bool], Site] = {}
        for frame, event, held, edge, mask in self._nests.get(cls, ()):
            for doubt in range(MOST_DOUBT + 1 if edge else 1) if mask & wanted else ():
                for taken in reach.items(
                    wanted & (reach.through(edge, cls, doubt) if edge else mask)
                ):
                    key = event.op, taken.read
                    if key not in found or doubt < found[key].doubt:
                        found[key] = Site(frame, event, held, taken, edge, doubt)
        return list(found.values())

    def _shared(self, frame: Frame, event: Event) -> list[Hold]:
        is_new = self._acquisitions.is_on_new_object
        return [hold for hold in event.holds if not is_new(frame, hold, event.op)]

    def route(self, site: Site) -> Route | None:
        if site.edge is None:
            return Route((), site.frame, site.event)
        return self._reach.route(site.edge, site.held.lock.cls, site.taken, site.doubt)

    def outer_locks(self, site: Site) -> int:
        """Those that are always held around the site."""
        own = self._entry.bit(site.held.lock.cls) | self._entry.bit(site.taken.cls)
        return self._entry.surely_held(site.frame, site.event) & ~(own * 3)
