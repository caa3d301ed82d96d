"""Finds the other party to a race, or the proof that there is none."""

from __future__ import annotations

from itertools import starmap
from typing import NamedTuple

from rules import grounds
from rules.concurrency.contexts import Contexts
from rules.concurrency.crowds import Crowds
from rules.concurrency.feasibility import Feasibility
from rules.concurrency.happens_before import HappensBefore, Point
from rules.concurrency.ownership import Sharing
from rules.concurrency.signal_ends import ONCE_CALLS, SIGNAL_NAMES, Kind
from rules.concurrency.turns import Turns
from rules.concurrency.workers import Workers
from rules.ir.ops import Body
from rules.locksets.call_graph import CallGraph, Frame
from rules.locksets.entry import EntryLocks
from rules.pointers.identity import source_name
from rules.races.accesses import Access
from rules.races.guards import Guards
from rules.races.protection import Chain
from rules.races.replacements import Replacements
from rules.thresholds import BARE_WAYS_WEIGHED, RIVALS_WEIGHED
from rules.verdicts import Citation


class Conflict(NamedTuple):
    rivals: list[Access]
    """The accesses that can run at the same time, one for each function."""
    proof: Citation
    """What keeps the others away."""


class Conflicts:
    def __init__(
        self,
        guards: Guards,
        graph: CallGraph,
        entry: EntryLocks,
        contexts: Contexts,
        crowds: Crowds,
        order: HappensBefore,
        feasibility: Feasibility,
        workers: Workers,
        turns: Turns,
        replacements: Replacements,
    ) -> None:
        self._replacements = replacements
        self._maker_that_runs = turns.maker_that_runs
        self._guards, self._entry = guards, entry
        self._contexts, self._order, self._feasibility = contexts, order, feasibility
        self._graph, self._crowds, self._workers = graph, crowds, workers

    def of(self, access: Access, chain: Chain, others: list[Access] | None = None) -> Conflict:
        """`chain` is the way in which the access is reached."""
        body, line, location = access.body, access.line, access.location
        if self._replacements.uses_what_is_taken_out(access):
            return Conflict([], grounds.TAKEN_OUT.at(body, line))
        if others is None:
            others = (self._guards.live if access.write else self._guards.live_writes)(location)
        held, proof = self._held(access, chain), grounds.NO_RIVAL.at(body, line)
        rivals: dict[Body, Access] = {}
        for rival in (each for write in (True, False) for each in others if each.write == write):
            if len(rivals) == RIVALS_WEIGHED:
                break
            if rival.body not in rivals and self._share_storage(access, rival):
                if found := self._kept_apart(access, chain, held, rival):
                    proof = found
                else:
                    rivals[rival.body] = rival
        if rivals and (dead := self._feasibility.dead_end(chain.edges, body, access.op)):
            return Conflict([], grounds.INFEASIBLE.at(*dead))
        return Conflict(list(rivals.values()), proof)

    def is_infeasible(self, access: Access, chain: Chain) -> bool:
        return bool(self._feasibility.dead_end(chain.edges, access.body, access.op))

    def _share_storage(self, access: Access, rival: Access) -> bool:
        if access.is_atomic and rival.is_atomic:
            return False
        if access.location.elements and access.depth != rival.depth:
            return bool(access.through or rival.through or access.location.inner)
        return not (
            access.is_of_copy and rival.write and self._replacements.fills_replacement(rival)
        )

    def _kept_apart(
        self, access: Access, chain: Chain, held: int, rival: Access
    ) -> Citation | None:
        place = rival.body, rival.line
        if not access.body.unit.source.is_built_with(rival.body.unit.source):
            return grounds.OTHER_BUILD.at(*place)
        if not self._can_reach(chain.sharing, rival.body):
            return grounds.UNSHARED.at(*place)
        if not self._can_reach(self._guards.sharing(rival), access.body):
            return grounds.UNSHARED.at(*place)
        theirs = self._guards.protections.surely_held(rival)
        if lock := self._entry.excluding(held, theirs):
            return grounds.COMMON_LOCK.at(*place, lock=source_name(lock))
        top = chain.top(access.body)
        # A helper that starts whatever it is given is the top of several goroutines.
        sole = self._contexts.sole_goroutine
        root = sole((top, rival.body)) or sole((access.body, rival.body))
        if root and not self.are_of_two_runs(access, rival):
            return grounds.ONE_GOROUTINE.at(*place, root=root.name)
        if (go := chain.started) and self._is_left_to(go.callee, rival) and not root:
            return grounds.ONE_GOROUTINE.at(*place, root=go.callee.body.name)
        maker = self._maker_that_runs(access.body, access.holder)
        is_its_own = not access.location.inner and not (access.through or rival.through)
        if maker and is_its_own and maker is self._maker_that_runs(rival.body, rival.holder):
            return grounds.ONE_GOROUTINE.at(*place, root=maker.name)
        if access.location.is_local and self._is_one_call(access, chain, rival):
            return grounds.ONE_GOROUTINE.at(*place, root=access.body.name)
        here = Point(access.body, access.op, chain.edges, chain.started)
        there = Point(rival.body, rival.op)
        if chain.sharing and self._have_ended(chain.sharing, here, rival.body):
            return grounds.ORDERED.at(*place, signal=SIGNAL_NAMES["group"])
        kind = self._order.keeps_apart(here, there)
        # Only a semaphore of one slot keeps two runs of the same line apart.
        kind = kind if rival is not access or kind == "handshake" else None
        kind = kind or self._is_only_reached_after_once(here, rival)
        kind = kind or ("once" if self._order.share_a_once(here, there) else None)
        return grounds.ORDERED.at(*place, signal=SIGNAL_NAMES[kind]) if kind else None

    def are_of_two_runs(self, access: Access, rival: Access) -> bool:
        """Of one goroutine: both have the state, or one finds it in the other's object."""
        uses = [(use.body, use.state) for use in (access, rival)]
        is_peers, is_peers_too = starmap(self._crowds.may_be_of_a_peer, uses)
        return self._crowds.share(*uses[0]) or is_peers != is_peers_too

    def _have_ended(self, sharers: frozenset[Body], here: Point, rival: Body) -> bool:
        """Of the goroutines that have been given the object, all that run the rival are over."""
        running = (sharer for sharer in sharers if rival in self._contexts.reached_from(sharer))
        return all(self._has_ended(sharer, here, rival) for sharer in running)

    def _has_ended(self, goroutine: Body, here: Point, rival: Body) -> bool:
        order = self._order
        is_awaited = order.is_awaited_before(self._contexts.starts_of(goroutine), here) or (
            order.has_ended(goroutine, here)
            and (self._is_alone(goroutine) or order.follows_a_join(here))
        )
        return is_awaited and self._workers.end_with(goroutine, rival)

    def _is_alone(self, goroutine: Body) -> bool:
        starts = self._contexts.starts_of(goroutine)
        return len({go.call for go in starts}) == 1 and not any(
            go.event.block.loop for go in starts
        )

    def _is_left_to(self, goroutine: Frame, use: Access) -> bool:
        """Apart from the object's constructor, only this one goroutine gets there."""
        cls, frames = self._guards.candidates(use.location)[0], self._graph.frames_of[use.body]
        ways = self._guards.protection(use, cls)
        if use.events[0].holds and use.holder and len(frames) == 1 and not use.body.is_exported:
            ways = self._guards.protections.entering(*frames.values(), use.holder, cls)
        is_all = ways.constructed and not ways.unknown and 0 < len(ways.bare) < BARE_WAYS_WEIGHED
        is_its = all(way.started and way.started.callee is goroutine for way in ways.bare)
        return is_all and is_its and not ways.locked and self._contexts.runs_once(goroutine)

    def _is_only_reached_after_once(self, here: Point, rival: Access) -> Kind | None:
        """A helper serves both a `Once` and later callers, so each way to it is weighed alone."""
        runs = {edge.call for edge in here.edges if edge.call.name in ONCE_CALLS}
        guard = self._guards.guard(rival.location) if runs else None
        ways = self._guards.protection(rival, guard.classes[0]) if guard else None
        if ways is None or ways.unknown:
            return None
        outside = [c for c in ways.bare if all(e.call.name not in ONCE_CALLS for e in c.edges)]
        points = (Point(rival.body, rival.op, c.edges, c.started) for c in ways.locked + outside)
        kinds = {self._order.orders(here, point) for point in points}
        return "once" if kinds == {"once"} else None

    def _is_one_call(self, access: Access, chain: Chain, rival: Access) -> bool:
        """Each call of a function has locals of its own, which only its goroutines share."""
        mine, theirs = self._goroutine_of(access.body), self._goroutine_of(rival.body)
        starts = self._contexts.starts_of(mine) if mine else ()
        return mine is theirs and not any(map(self._contexts.fans_out, starts))

    def _goroutine_of(self, body: Body) -> Body | None:
        """The function's own goroutine that runs one of its closures, if one does."""
        own = [other for other in body.unit.bodies[1:] if self._contexts.starts_of(other)]
        frames = self._graph.frames_of[body.unit.bodies[0]].values() if body.parent else ()
        methods = [go.callee.body for f in frames for go in f.starts if not go.callee.body.parent]
        started = (*methods, *own)
        running = [other for other in started if body in self._contexts.reached_from(other)]
        return body if body in running else running[-1] if running else None

    def _can_reach(self, sharing: Sharing, body: Body) -> bool:
        return sharing is None or any(body in self._contexts.reached_from(g) for g in sharing)

    def _held(self, access: Access, chain: Chain) -> int:
        entry = self._entry
        if not chain.edges:
            held = self._guards.protections.surely_held(access)
        else:
            held = entry.must[chain.edges[0].caller]
            for edge in chain.edges:
                held = entry.at(edge.event, held)
            held = min((entry.at(event, held) for event in access.events), key=int.bit_count)
        return held & ~(entry.bit(chain.other.lock.cls) * 3) if chain.other else held
