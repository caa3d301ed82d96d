"""Finds the other party to a race, or the proof that there is none."""

from __future__ import annotations

from functools import cache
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
from rules.ir.ops import Body, MemoryOp
from rules.locksets.call_graph import CallGraph, Frame
from rules.locksets.entry import EntryLocks
from rules.locksets.state import Event
from rules.pointers.identity import source_name
from rules.races.accesses import Access, Accesses, Location
from rules.races.guards import Guards
from rules.races.protection import Chain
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
        accesses: Accesses,
        guards: Guards,
        graph: CallGraph,
        entry: EntryLocks,
        contexts: Contexts,
        crowds: Crowds,
        order: HappensBefore,
        feasibility: Feasibility,
        workers: Workers,
        turns: Turns,
    ) -> None:
        self._maker_that_runs = turns.maker_that_runs
        self._accesses, self._guards, self._entry = accesses, guards, entry
        self._contexts, self._order, self._feasibility = contexts, order, feasibility
        self._graph, self._crowds, self._workers = graph, crowds, workers
        self.fills_replacement = cache(self._fills_replacement)
        self._renewals = cache(self._stores_of_new_values)

    def of(self, access: Access, chain: Chain, others: list[Access] | None = None) -> Conflict:
        """`chain` is the way in which the access is reached."""
        body, line, location = access.body, access.line, access.location
        givers = (access.getter or body, *self._fetchers(access))
        if access.is_of_copy and (
            any(self.is_taken_out(giver, location) for giver in givers) or self._is_evicted(access)
        ):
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

    def _is_evicted(self, access: Access) -> bool:
        """It uses an entry that its function has since overwritten, or its starter deleted."""
        if not access.location.inner or access.depth < 2 or access.steps[1][0] != "[":
            return False
        body, entry = access.body, access.path[: len(access.holder) + 2]
        if getattr(access.op, "path", ())[: len(entry)] != entry:
            return False
        uses, key = [], entry[-1][1:-1]
        if body.parent:
            calls = (c for c in body.parent.calls if c.callee and c.callee.source[2:] == body.key)
            uses += [(body.parent, call) for call in calls]
        for user, use in [(body, access.op), *uses]:
            control = self._guards.protections.control(user)
            own = [a for a in self._accesses.in_body.get(user, ()) if a.state == access.state]
            fetches = [a.op for a in own if a.path == entry and not a.write]
            removals = [a.op for a in own if _deletes(a) and key in a.op.uses]
            removals += (a.op for a in own if a.path == entry and _renews(a))
            is_filed_again = any(a.stored and a.stored.path == entry for a in own)
            if (
                fetches
                and not is_filed_again
                and any(
                    control.always_passes(removal, use)
                    and not any(control.leads_to(removal, fetch) for fetch in fetches)
                    for removal in removals
                )
            ):
                return True
        return False

    def _fetchers(self, access: Access) -> list[Body]:
        """The helper whose result it uses."""
        op, unit = access.op, access.body.unit
        call, _ = unit.results.get(op.path[0] if type(op) is MemoryOp else "", (None, 0))
        frames = self._graph.frames_of[access.body].values() if call else ()
        callees = (
            edge.callee.body for frame in frames for edge in frame.calls if edge.call is call
        )
        return list(map(self._guards.forwarders.worker, callees))

    def is_infeasible(self, access: Access, chain: Chain) -> bool:
        return bool(self._feasibility.dead_end(chain.edges, access.body, access.op))

    def _share_storage(self, access: Access, rival: Access) -> bool:
        if access.is_atomic and rival.is_atomic:
            return False
        if access.location.elements and access.depth != rival.depth:
            return bool(access.through or rival.through or access.location.inner)
        return not (access.is_of_copy and rival.write and self.fills_replacement(rival))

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

    def is_taken_out(self, body: Body, location: Location) -> bool:
        """It deletes what it has fetched, or it or a helper replaces that, so it alone has it."""
        slots = Location(location.anchor), Location(location.anchor, elements=True)
        part = Location(location.anchor, location.inner) if location.elements else None
        return any(self.is_replaced_by_helper(body, slot) for slot in slots) or any(
            access.write
            and access.location.anchor == location.anchor
            and (not access.location.inner or access.location == part)
            and not (isinstance(access.op, MemoryOp) and access.op.inserts)
            and not access.is_of_copy
            for access in self._accesses.in_body.get(body, ())
        )

    def is_replaced_by_helper(self, body: Body, slot: Location) -> bool:
        in_body = self._accesses.in_body
        own = (a for a in in_body.get(body, ()) if a.location == slot and not a.is_of_copy)
        fetched = max((access.line for access in own), default=0)
        edges = (edge for frame in self._graph.frames_of[body].values() for edge in frame.calls)
        helpers = (e.callee.body for e in edges if e.event.holds and e.call.line > fetched)
        workers = map(self._guards.forwarders.worker, helpers)
        uses = (access for helper in workers for access in in_body.get(helper, ()))
        is_gone = _deletes if slot.elements else _replaces_always
        return any(access.location == slot and is_gone(access) for access in uses)

    def _fills_replacement(self, write: Access) -> bool:
        """A new value has just been put there, which nobody has been given yet."""
        if not write.location.is_inside:
            return False
        body, slot = write.body, Location(write.location.anchor)
        frames = self._graph.frames_of[body].values()
        callers = [edge for frame in frames for edge in frame.callers_past_forwarders()]
        is_open = self._guards.forwarders.is_exported(body) or self._contexts.starts_of(body)
        is_private = bool(callers) and not is_open
        return (
            self._follows_its_own_replacement(write)
            or any(self._is_replaced_in_the_hold(frame, write.events[0], slot) for frame in frames)
            or (
                is_private
                and all(self._is_replaced_in_the_hold(e.caller, e.event, slot) for e in callers)
            )
        )

    def _is_replaced_in_the_hold(self, frame: Frame, event: Event, slot: Location) -> bool:
        """Earlier under the same locks, the function or a helper always stores a new value."""
        renewals, worker = self._renewals(slot), self._guards.forwarders.worker
        if not (renewals and self._entry.surely_held(frame, event)):
            return False
        steps = [(access.events[0], [access]) for access in renewals.get(frame.body, ())]
        steps += (
            (e.event, renewals.get(worker(e.callee.body), [])) for e in frame.calls if not e.doubt
        )
        control = self._guards.protections.control(frame.body)
        return any(
            (access.body is frame.body or _replaces_always(access))
            and earlier.holds == event.holds
            and control.always_passes(earlier.op, event.op)
            for earlier, accesses in steps
            for access in accesses
        )

    def _stores_of_new_values(self, slot: Location) -> dict[Body, list[Access]]:
        found: dict[Body, list[Access]] = {}
        for access in self._accesses.at.get(slot, ()):
            if _replaces(access) and _is_made_there(access):
                found.setdefault(access.body, []).append(access)
        return found

    def _follows_its_own_replacement(self, write: Access) -> bool:
        slot, tests = Location(write.location.anchor), set(write.events[0].block.tests)
        return any(
            access.write
            and access.location == slot
            and access.line <= write.line
            and not (access.stored and access.path in (access.stored.path, access.stored.backed_by))
            and access.stored is not None
            and (access.stored.truth is not None or access.line < write.line)
            and tests.issuperset(access.events[0].block.tests)
            for access in self._accesses.in_body[write.body]
        )


def _is_made_there(write: Access) -> bool:
    stored = write.stored
    return stored is not None and (
        stored.truth is True or "".join(stored.path) in write.body.unit.made
    )


def _renews(write: Access) -> bool:
    return write.stored is not None and (
        _is_made_there(write) or write.stored.variable in write.body.params
    )


def _deletes(access: Access) -> bool:
    is_direct = type(access.op) is MemoryOp and not access.op.inserts and access.depth == 1
    return access.write and is_direct and getattr(access.op, "value", None) is None


def _replaces(access: Access) -> bool:
    return access.write and access.stored is not None and access.stored.path[:1] != access.path[:1]


def _replaces_always(access: Access) -> bool:
    return _replaces(access) and not access.events[0].block.tests
