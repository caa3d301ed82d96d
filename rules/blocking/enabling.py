"""Finds the acquisitions that are over before a wait can begin, because they make it possible.

A subscriber locks to register its channel, and then receives. The publisher can't be sending on
that channel before it is registered, so it never keeps the subscriber from that acquisition.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rules.blocking.signals import Signal, only_cancels
from rules.blocking.waits import Wait
from rules.concurrency.happens_before import HappensBefore, Point
from rules.concurrency.ownership import Ownership
from rules.ir.constants import compare
from rules.ir.ops import Assign, Body, Constant, MemoryOp, Op, Path, Test
from rules.locksets.acquisitions import Acquisitions
from rules.locksets.call_graph import CallGraph, Frame
from rules.locksets.effects import Effects
from rules.locksets.reach import Route
from rules.locksets.state import Hold
from rules.races.accesses import Access, Accesses, Location
from rules.thresholds import CALLS_TO_A_SIGNAL


class Gate(NamedTuple):
    """A test of one field that the waiter has passed."""

    field: str
    body: Body
    test: Test
    truth: bool

    def admits(self, value: Constant) -> bool | None:
        if self.test.key not in self.body.unit.comparisons:
            return None if value is None else bool(value) == self.truth
        _, sign, constant = self.body.unit.comparisons[self.test.key]
        outcome = compare(value, sign, constant)
        return None if outcome is None else outcome == self.truth


@dataclass(eq=False)
class Enabling:
    """For one hold, and the route by which it comes to one wait."""

    effects: Effects
    graph: CallGraph
    accesses: Accesses
    acquisitions: Acquisitions
    ownership: Ownership
    order: HappensBefore
    hold: Hold
    route: Route
    wait: Wait

    def is_over(self, op: Op, site: Signal, signal: Signal, channel: Path) -> bool:
        """`site` gives the signal or calls what does, and takes the lock at `op` before that."""
        body = site.frame.body
        if self._is_ordered_before(Point(body, op)):
            return True
        is_repeated = self._comes_again(site, op)
        maker, _ = body.unit.results.get("".join(channel[:1]), (None, 0))
        if not is_repeated or self._comes_again(site, maker):
            is_old = bool(channel) and self.ownership.is_found_or_filed(body, channel[0])
            if not is_old and self._only_takes(site.frame, op, self._filing):
                return True
        events = (each.event for each in (site, signal) if each.event)
        stays = any(event.block.loop for event in events) or self._is_last_act(signal)
        arming = (
            holds
            for holds, is_disarmed in self._arming
            if is_disarmed or (stays and not is_repeated)
        )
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

    def _is_last_act(self, signal: Signal) -> bool:
        return self.wait.kind == "group" or only_cancels([signal])

    def _comes_again(self, site: Signal, op: Op | None) -> bool:
        leads_to = self.effects.control(site.frame.body).leads_to
        return site.event is not None and op is not None and leads_to(site.event.op, op)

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
        fields = {field for _, value in self.wait.on for field in self._fields_above(value.path)}
        fields.update(field for _, value in self.wait.on for field in value.key_of)
        writes = (write for field in fields for write in self._writes(field))
        found = {op for write in writes if self._files(write) for op in self._holds_of(write)}
        return set() if self.hold.op in found else found

    def _fields_above(self, path: Path) -> Iterator[str]:
        identity, body, edges = self.effects.identity, self.wait.body, list(self.route.edges)
        while path:
            yield from (*path, *identity.origin(body.unit, path))
            assigns = (op for op in body.ops() if type(op) is Assign and op.variable == path[0])
            yield from (step for op in assigns for step in (*op.value.path, *op.value.key_of))
            if not edges:
                return
            edge = edges.pop()
            body, path = edge.caller.body, identity.to_caller(path, edge.invocation)

    def _files(self, write: Access) -> bool:
        """It adds to a collection, or sets a field whose old value it has not taken."""
        op, stored = write.op, write.stored
        if type(op) is not MemoryOp or write.location.elements or stored is None:
            return type(op) is MemoryOp and op.inserts
        if self.effects.values.types.shape(stored.type) in ("map", "slice"):
            return stored.backed_by == write.path and not self._removes(write)
        reads = (a for a in self.accesses.in_body[write.body] if a.location == write.location)
        leads_to = self.effects.control(write.body).leads_to
        is_swap = any(not read.write and leads_to(read.op, op) for read in reads)
        return stored.truth is not False and not is_swap

    def _removes(self, write: Access) -> bool:
        """`append(list[:i], list[i+1:]...)` writes the elements as well."""
        beside = (a for a in self.accesses.in_body[write.body] if a.line == write.line)
        return any(access.write and access.location.elements for access in beside)

    @cached_property
    def _arming(self) -> list[tuple[set[Op], bool]]:
        """For each gate that one function opens: its holds, and whether the waiter shuts it."""
        found, waiters = [], set(self.route.bodies)
        for gate in self._gates():
            if gate.admits(0) is not False:
                continue
            writes = [w for w in self._writes(gate.field) if not w.location.elements]
            shutting = [w for w in writes if gate.admits(_constant(w)) is False]
            shutting += (w for w in writes if w.body in waiters and w.stored is None)
            opening = [write for write in writes if write not in shutting]
            if len({write.body for write in opening}) == 1:
                holds = {op for write in opening for op in self._holds_of(write)}
                found.append((holds, any(write.body in waiters for write in shutting)))
        return found

    def _gates(self) -> Iterator[Gate]:
        events = (*(edge.event for edge in self.route.edges), self.route.event)
        for body, event in zip(self.route.bodies, events, strict=True):
            for test, truth in event.block.tests:
                reads = [use for use in test.uses if type(use) is MemoryOp]
                subject, _, _ = body.unit.comparisons.get(test.key, (test.key, "", None))
                if reads and subject and not subject.startswith("( "):
                    yield Gate(reads[-1].path[-1], body, test, truth)

    def _writes(self, field: str) -> Iterator[Access]:
        for location in (Location(field), Location(field, elements=True)):
            for access in self.accesses.at.get(location, ()):
                if access.write and access.path[0] not in access.body.unit.made:
                    yield access

    def _holds_of(self, write: Access) -> Iterator[Op]:
        """Its function's own, or those of the callers that lock for it."""
        frames = self.graph.frames_of[write.body].values()
        above = (edge.event for frame in frames for edge in frame.callers_past_forwarders())
        cls = self.hold.lock.cls
        for event in write.events if write.events[0].holding(cls) else above:
            if hold := event.holding(cls):
                yield hold.op


def _constant(write: Access) -> Constant:
    stored = write.stored
    if stored is None:
        return None
    return stored.truth if stored.constant is None or stored.path else stored.constant
