"""Finds the acquisitions that are over before a wait can begin, because they make it possible.

A subscriber locks to register its channel, and then receives. The publisher can't be sending on
that channel before it is registered, so it never keeps the subscriber from that acquisition.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from rules.blocking.signals import Signal, only_cancels
from rules.blocking.waits import Wait
from rules.concurrency.gates import constant_of, gates_before
from rules.concurrency.happens_before import HappensBefore, Point
from rules.concurrency.ownership import Ownership
from rules.ir.builder import NO_VALUE
from rules.ir.ops import Call, Op, Path
from rules.locksets.acquisitions import Acquisitions
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.effects import Effects
from rules.locksets.reach import Route
from rules.locksets.state import Hold
from rules.races.accesses import Access
from rules.races.registries import Registries, Write
from rules.thresholds import CALLS_TO_A_SIGNAL


@dataclass(eq=False)
class Enabling:
    """For one hold, and the route by which it comes to one wait."""

    effects: Effects
    registries: Registries
    acquisitions: Acquisitions
    ownership: Ownership
    order: HappensBefore
    hold: Hold
    route: Route
    wait: Wait

    def is_over(self, op: Op, site: Signal, signal: Signal, channel: Path) -> bool:
        """`site` gives the signal or calls what does, and takes the lock at `op` before that."""
        making = self.making(site, channel)
        return (
            (making is not None and op.line < making.line)
            or self._is_ordered_before(Point(site.frame.body, op))
            or self._files(op, site, channel)
            or self._opens_a_gate(op, site, signal)
        )

    def making(self, site: Signal, channel: Path) -> Op | None:
        """Where the function makes the object that has the channel, and the channel with it."""
        body, control = site.frame.body, self.effects.control(site.frame.body)
        if not (site.event and channel[1:]):
            return None
        root = control.last_given(channel[0], site.event.op)
        maker, _ = body.unit.results.get(root, (None, 0))
        if not (maker and self.ownership.is_new(body, root)):
            return None
        is_given = self.effects.identity.canonical(body.unit, (root, *channel[1:], "."))[0] != root
        return None if is_given else maker

    def _files(self, op: Op, site: Signal, channel: Path) -> bool:
        """It puts the channel, or the listener that will wait for it, where the holder looks."""
        body = site.frame.body
        maker, _ = body.unit.results.get("".join(channel[:1]), (None, 0))
        if self._comes_again(site, op) and not self._comes_again(site, maker):
            return False
        if channel and self.ownership.is_found_or_filed(body, channel[0]):
            return False
        given = op.args[op.has_receiver :] if type(op) is Call and channel else ()
        is_listener = any(channel[:1] in self.registries.objects_in(body, arg) for arg in given)
        return self._only_takes(site.frame, op, self._filing) or (
            is_listener and self._only_takes(site.frame, op, self._listing)
        )

    def _opens_a_gate(self, op: Op, site: Signal, signal: Signal) -> bool:
        """A gate that stays open says nothing of a second turn, or of a second call."""
        events = (each.event for each in (site, signal) if each.event)
        is_last_act = self.wait.kind == "group" or only_cancels([signal])
        stays = is_last_act or any(event.block.loop for event in events)
        is_once = stays and not self._comes_again(site, op)
        arming = (h for h, is_shut in self._arming(site.frame.started_by) if is_shut or is_once)
        return any(self._only_takes(site.frame, op, holds) for holds in arming)

    def is_asked_for(self, receivers: list[Signal]) -> bool:
        """Each has filed a channel for one answer, and is waiting on it."""
        return bool(receivers and self._filing) and all(
            not (receiver.event and receiver.event.block.loop)
            and any(
                self._only_takes(site.frame, step, self._filing)
                for site in receiver.with_its_callers()
                for step in self.locking_steps(site.frame)
            )
            for receiver in receivers
        )

    def _is_ordered_before(self, acquisition: Point) -> bool:
        """A second wait for one channel is for another round, and so for another acquisition."""
        waiting = Point(self.wait.body, self.wait.op, self.route.edges)
        is_second = any(self.order.has_received(waiting, channel) for _, channel in self.wait.on)
        return not is_second and self.order.orders_for_good(acquisition, waiting)

    def _comes_again(self, site: Signal, op: Op | None) -> bool:
        can_follow = self.effects.control(site.frame.body).can_follow
        return site.event is not None and op is not None and can_follow(site.event.op, op)

    def _only_takes(
        self, frame: Frame, op: Op, holds: set[Op], depth: int = CALLS_TO_A_SIGNAL
    ) -> bool:
        """It is one of these acquisitions, or a call that makes no other, and none in a loop."""
        if op in holds or not (holds and depth):
            return op in holds
        callees = [edge.callee for edge in frame.calls if edge.call is op]
        steps = [(callee, step) for callee in callees for step in self.locking_steps(callee)]
        return bool(steps) and all(
            not self.effects.control(callee.body).leads_to(step, step)
            and self._only_takes(callee, step, holds, depth - 1)
            for callee, step in steps
        )

    def locking_steps(self, frame: Frame) -> Iterator[Op]:
        reach, cls = self.acquisitions.reach, self.hold.lock.cls
        yield from (event.op for event, taken in reach.own.get(frame, ()) if taken.cls == cls)
        for edge in frame.calls:
            if any(taken.cls == cls for taken, _ in reach.below(edge, cls)):
                yield edge.call

    @cached_property
    def _filing(self) -> set[Op]:
        """Those under which a channel is put where the waiter finds the one that it awaits."""
        above, wait = self.registries.fields_above, self.wait
        fields = {field for _, on in wait.on for field in above(wait.body, on, self.route.edges)}
        found = self._holds_of(self.registries.filings(fields))
        return set() if self.hold.op in found else found

    @cached_property
    def _listing(self) -> set[Op]:
        return self._holds_of(self.registries.filings(self.registries.listeners_on(self.route)))

    def _arming(self, starts: list[Edge]) -> Iterator[tuple[set[Op], bool]]:
        """For each gate that one function opens: its holds, and whether the waiter shuts it.

        A gate is shut from birth, or by whoever starts the goroutine that will open it.
        """
        waiters, stops = set(self.route.bodies), self.route.stops
        starters = {go.caller.body for go in starts}
        control = self.effects.control
        for gate in (g for body, event in stops for g in gates_before(control(body), event.block)):
            shutters, openings = set(), list[Write]()
            counting_away = waiters if gate.admits(0) is False else starters
            for write in self.registries.assignments(gate.path[-1]):
                is_count = write.value is NO_VALUE and write.body in counting_away
                if is_count or gate.admits(constant_of(write.value)) is False:
                    shutters.add(write.body)
                else:
                    openings.append(write)
            is_shut = gate.admits(0) is False or not shutters.isdisjoint(starters)
            # That one of a group has counted itself in says nothing of the other members.
            is_counted = any(write.value is NO_VALUE for write in openings)
            has_several = self.wait.kind == "group" and (
                is_counted or any(go.event.block.loop for go in starts)
            )
            is_for_all = not has_several or (is_counted and gate.admits(0))
            if is_shut and is_for_all and len({write.body for write in openings}) == 1:
                yield self._holds_of(openings), not shutters.isdisjoint(waiters - starters)

    def _holds_of(self, writes: Iterable[Access | Write]) -> set[Op]:
        return {op for w in writes for op in self.registries.holds_of(w, self.hold.lock.cls)}
