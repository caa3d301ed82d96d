"""Which lock classes each function takes, and who takes each class."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from operator import and_
from typing import NamedTuple

from msgspec import Struct

from rules.ir.ops import Body, LockOp, Op, Path
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.entry import EntryLocks
from rules.locksets.reach import Reach
from rules.locksets.state import Event, Hold
from rules.pointers.identity import Identity
from rules.symbols.types import pointee


class Taken(Struct, frozen=True, cache_hash=True, gc=False):
    cls: str
    read: bool


class Acquisition(NamedTuple):
    frame: Frame
    event: Event
    hold: Hold


class Acquisitions:
    def __init__(
        self,
        graph: CallGraph,
        entry: EntryLocks,
        identity: Identity,
        is_owned: Callable[[Body, Path, Op], bool],
    ) -> None:
        self._entry, self._identity, self._is_owned = entry, identity, is_owned
        self.of_class: defaultdict[str, list[Acquisition]] = defaultdict(list)
        self._written = {each.hold.lock.cls for each in graph.lifted_holds if not each.hold.read}
        for frame in graph.frames:
            for event in frame.events if frame.flow.acquires else ():
                op = event.op
                if type(op) is LockOp and op.action == "lock" and op in frame.flow.acquires:
                    self._add(Acquisition(frame, event, frame.flow.acquires[op]))
        for lifted in (each for each in graph.lifted_holds if each.is_sure):
            self._add(Acquisition(lifted.frame, lifted.event, lifted.hold))
        self.reach = Reach(graph, entry, self._shared(), hidden_by=self._of_new_receiver)

    def _add(self, acquisition: Acquisition) -> None:
        hold = acquisition.hold
        self.of_class[hold.lock.cls].append(acquisition)
        self._written.update(() if hold.read else (hold.lock.cls,))

    def is_on_new_object(self, frame: Frame, hold: Hold, at: Op) -> bool:
        holder = self._identity.types.holder_of(hold.lock.path)
        return len(holder) == 1 and self._is_owned(frame.body, holder, at)

    def has_writer(self, cls: str) -> bool:
        return cls in self._written

    def keeps_writers_out(self, cls: str, frame: Frame, event: Event) -> str | None:
        """Another lock that is held here, and that every writer of this class needs first."""
        entry, writers = self._entry, [a for a in self.of_class.get(cls, ()) if not a.hold.read]
        theirs = reduce(and_, (entry.surely_held(a.frame, a.event) for a in writers), -1)
        ours = entry.surely_held(frame, event) & ~(entry.bit(cls) * 3)
        return entry.excluding(ours, theirs) if writers else None

    def _shared(self) -> Iterator[tuple[Frame, Event, Taken]]:
        for cls, acquisitions in self.of_class.items():
            for frame, event, hold in acquisitions:
                if not self.is_on_new_object(frame, hold, event.op):
                    yield frame, event, Taken(cls, hold.read)

    def _of_new_receiver(self, edge: Edge) -> Iterator[Taken]:
        for arg in edge.call.args:
            locks = self._identity.types.own_locks.get(pointee(arg.type).name)
            if (
                locks
                and len(arg.path) == 1
                and self._is_owned(edge.caller.body, arg.path, edge.call)
            ):
                yield from (Taken(cls, read) for cls in locks for read in (False, True))
