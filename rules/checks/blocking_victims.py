"""Who else needs a lock, and whether the lock exists to serialise some I/O."""

from __future__ import annotations

from functools import cache

from rules.blocking.waits import SIGNALLED_KINDS, TIMED_KINDS, Wait, has_way_out
from rules.checks.analysis import Analysis
from rules.ir.ops import Body, ChannelOp
from rules.locksets.call_graph import Frame
from rules.pointers.identity import class_name
from rules.report import Waiter
from rules.symbols.types import owner

_IO_ON_OWN_HANDLE = ("fsync", "socket")


class Waiters:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._kinds = cache(self._kinds_by_holder)
        self._is_for_io = cache(self._mostly_covers_io)
        self._is_for_slow_work = cache(self._mostly_covers_waits)

    def _kinds_by_holder(self, cls: str) -> dict[Body, set[str]]:
        """For each function that takes the lock, the kinds of wait that it keeps it through."""
        waiting = self._analysis.waiting
        found: dict[Body, set[str]] = {}
        for frame in {taken.frame: None for taken in self._analysis.acquisitions.of_class[cls]}:
            kinds = found.setdefault(frame.body, set())
            kinds.update(w.kind for event, w in waiting.own.get(frame, ()) if event.holding(cls))
            for edge in frame.calls:
                if edge.event.holding(cls):
                    kinds.update(w.kind for w in waiting.items(waiting.through(edge, cls, 1)))
        return found

    def exist(self, cls: str, wait: Wait) -> bool:
        """Whether anyone needs the lock for something other than this same I/O."""
        holders = self._kinds(cls)
        if wait.kind in TIMED_KINDS or wait.kind in SIGNALLED_KINDS:
            return True
        return not holders or any(wait.kind not in kinds for kinds in holders.values())

    def serialises(self, cls: str, holder: Body, wait: Wait) -> bool:
        """Whether holding the lock through such a wait is what the lock is for."""
        holders = self._kinds(cls)
        is_stream = holder.name.partition(".")[2].lower() in ("read", "write")
        is_only_user = len(holders) == 1
        is_stream &= wait.kind in ("socket", "dial") or (wait.kind == "select" and is_only_user)
        is_elsewhere = wait.body.unit.source.package != holder.unit.source.package
        is_namesake = _last_name(cls).removesuffix("mu") == _last_name(holder.name)
        takes_turns = is_only_user and (is_elsewhere or is_namesake)
        takes_turns &= wait.kind in SIGNALLED_KINDS
        if is_stream or takes_turns or self._is_for_slow_work(cls) or self._bars_close(cls, wait):
            return True
        if wait.kind not in TIMED_KINDS and wait.kind not in SIGNALLED_KINDS:
            return self._is_for_io(cls, wait.kind)
        io = holders.get(holder, set()) - TIMED_KINDS - SIGNALLED_KINDS
        if wait.kind in SIGNALLED_KINDS and any(self._is_for_io(cls, kind) for kind in io):
            return True
        return len(holders) > 1 and all(wait.kind in kinds for kinds in holders.values())

    def _bars_close(self, cls: str, wait: Wait) -> bool:
        """The lock only keeps the channel open during a send that can be cancelled."""
        others = [body for body in self._kinds(cls) if body is not wait.body]
        sent_on = {channel.source for action, channel in wait.on if action == "send"}
        return bool(others) and has_way_out(wait) and all(_closes(b, sent_on) for b in others)

    def _mostly_covers_io(self, cls: str, kind: str) -> bool:
        holders = self._kinds(cls)
        alike = sum(kind in kinds for kinds in holders.values())
        if alike > 1 and 3 * alike >= len(holders):
            return True
        if kind == "subprocess":
            # A lock around one value, such as a pid, keeps readers out until it is known.
            return len([*self._analysis.program.fields(owner(cls))]) == 2
        return kind in _IO_ON_OWN_HANDLE and (alike > 1 or len(holders) <= 4)

    def _mostly_covers_waits(self, cls: str) -> bool:
        """A struct's extra mutex, which most of its users keep through a wait."""
        holders = self._kinds(cls)
        slow = sum(bool(kinds) or body.is_teardown for body, kinds in holders.items())
        has_sibling = len(self._analysis.types.own_locks.get(owner(cls), ())) > 1
        return has_sibling and 2 * slow > len(holders)

    def of(self, cls: str, holder: Frame, read: bool) -> list[Waiter]:
        """First those that hold another lock meanwhile, which then stalls too; then writers."""
        analysis = self._analysis
        outer: dict[Body, str] = {}
        for (held, taken), sites in sorted(analysis.order.sites.items()):
            for site in sites if taken == cls else ():
                route = None if site.doubt else analysis.order.route(site)
                if route and len(route.edges) <= 3:
                    outer.setdefault(route.frame.body, class_name(held))
        ranked: dict[str, tuple[tuple[bool, bool, str], Waiter]] = {}
        for frame, event, hold in analysis.acquisitions.of_class[cls]:
            body = frame.body
            if body.unit is not holder.body.unit and not (read and hold.read):
                waiter = Waiter(body.name, body.file, event.op.line, outer.get(body))
                ranked.setdefault(body.name, ((body not in outer, hold.read, body.name), waiter))
        return [waiter for _, waiter in sorted(ranked.values(), key=lambda entry: entry[0])]


def _last_name(name: str) -> str:
    return name.rpartition(".")[2].lower()


def _closes(body: Body, channels: set[str]) -> bool:
    ops = (op for block in body.blocks for op in block.ops if type(op) is ChannelOp)
    return any(op.action == "close" and op.channel.source in channels for op in ops)
