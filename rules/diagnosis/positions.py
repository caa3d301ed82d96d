"""What a stack holds and what it waits for, worked out once for all goroutines that share it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from rules.blocking.waits import Wait
from rules.checks.analysis import Analysis
from rules.diagnosis.dumps import StackFrame
from rules.diagnosis.sites import LOCK_METHODS, Site
from rules.ir.ops import ADDRESS_TOKEN, READER_TOKEN, Call, LockOp, Op, Path
from rules.locksets.call_graph import Frame
from rules.locksets.state import Event, Hold
from rules.pointers.identity import UNKNOWN_ROOT, Invocation, Lock, class_name
from rules.pointers.values import Target

_SYNC = ("sync", "internal/sync")


class Argument(NamedTuple):
    """A pointer that the dump may print, from which `steps` lead to a lock."""

    frame: int
    number: int
    steps: Path
    is_inline: bool
    """The lock lies within the object, so two objects never share it."""


@dataclass(eq=False, frozen=True, slots=True)
class Claim:
    """A lock that a stack holds or wants."""

    cls: str
    aliases: frozenset[str]
    """Two claims can be on one lock only if they share one of these."""
    read: bool
    is_certain: bool
    """False if only some paths to here hold it."""
    site: Site
    op: Op
    names: frozenset[tuple[int, Path]]
    """Its path in each frame that has one. A package variable's is in frame -1."""
    arguments: tuple[Argument, ...]

    @property
    def name(self) -> str:
        return class_name(self.cls)


@dataclass(eq=False, slots=True)
class Position:
    sites: list[Site]
    """Outermost first."""
    holds: list[Claim] = field(default_factory=list)
    want: Claim | None = None
    is_locking: bool = False
    """It waits for a lock, which is a library's own if there is no `want`."""
    awaits_readers: bool = False
    """A writer at the head of the queue, which keeps new readers out."""
    wait: Wait | None = None
    inside: StackFrame | None = None
    """What the innermost site has called."""

    @property
    def place(self) -> tuple[str, int]:
        return (self.sites[-1].body.file, self.sites[-1].line) if self.sites else ("", 0)


class Positions:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._identity = analysis, analysis.identity

    def of(self, frames: Sequence[StackFrame], sites: list[Site]) -> Position:
        sites = _without_lock_wrappers(sites)
        below = frames[: sites[-1].position] if sites else frames
        in_sync = [frame.name for frame in below if frame.package in _SYNC]
        is_loose = bool(frames) and frames[0].is_loose
        position = Position(sites, inside=next((f for f in below[::-1] if not f.is_wrapper), None))
        position.is_locking = is_loose or any(n.endswith(LOCK_METHODS) for n in in_sync)
        position.awaits_readers = "RWMutex.Lock" in in_sync and "Mutex.Lock" not in in_sync
        if not sites:
            return position
        stack = _Stack(frames, sites, [self._invocation(*pair) for pair in pairwise(sites)])
        asked = self._asked(sites[-1], in_sync) if position.is_locking else None
        for depth, graph_frames in enumerate(self._graph_frames(sites)):
            is_last = depth == len(sites) - 1
            events = self._events(sites[depth], graph_frames, asked if is_last else None)
            self._enter(position, stack, depth, events)
            if is_last and events and sites[-1].ops:
                position.wait = self._analysis.waits.at(graph_frames[0], events[0])
        if asked:
            hold = self._analysis.effects.hold(sites[-1].body, asked)
            position.want = self._claim(stack, len(sites) - 1, hold, is_certain=True)
        elif "Cond.Wait" in in_sync and position.holds:
            self._let_go_for_cond(position)
        return position

    def _asked(self, site: Site, in_sync: list[str]) -> LockOp | None:
        ops: Sequence[Op] = site.ops
        if "Once.Do" in in_sync and any(getattr(op, "name", "") == "sync:Once.Do" for op in ops):
            ops = [op for op in site.body.ops() if op.line == site.line]
        return next((op for op in ops if type(op) is LockOp and op.action == "lock"), None)

    def _let_go_for_cond(self, position: Position) -> None:
        frees = position.wait.frees if position.wait else None
        released = next((c for c in position.holds[::-1] if frees in c.aliases), position.holds[-1])
        position.holds.remove(released)
        if position.is_locking:
            position.want = released

    def _invocation(self, caller: Site, callee: Site) -> Invocation | None:
        calls = [op for op in caller.ops if type(op) is Call]
        for call in calls:
            for invocation in self._analysis.effects.all_invocations(caller.body, call):
                if invocation.target.body is callee.body:
                    return invocation
        # The dump shows where a call went that the analysis could not resolve.
        is_direct = caller.position == callee.position + 1 and len(calls) == 1
        if is_direct and len(calls[0].args) == len(callee.body.params):
            return Invocation(caller.body, calls[0], Target(callee.body), calls[0].callee)
        return None

    def _graph_frames(self, sites: list[Site]) -> Iterator[list[Frame]]:
        """A caller's constant flags can decide which locks its callee takes."""
        frames: list[Frame] = []
        calls: tuple[Op, ...] = ()
        for site in sites:
            edges = (edge for frame in frames for edge in frame.calls if edge.call in calls)
            frames = list(dict.fromkeys(e.callee for e in edges if e.callee.body is site.body))
            frames = frames or list(self._analysis.graph.frames_of[site.body].values())
            calls = site.ops
            yield frames

    def _events(self, site: Site, frames: list[Frame], asked: Op | None) -> list[Event]:
        """Where a line has no event, the locks are those before the next one."""
        everything = self._analysis.flows[site.body].events
        ops = (asked,) if asked else site.ops
        if found := [event for frame in frames for event in frame.events if event.op in ops]:
            return found
        later = [event for event in everything if event.op in ops] or [
            event
            for event in everything
            if event.op.line >= site.line and getattr(event.op, "mode", "") != "defer"
        ]
        first = min(later, key=lambda event: event.op.line, default=None)
        return [event for event in later if first and event.op is first.op]

    def _enter(self, position: Position, stack: _Stack, depth: int, events: list[Event]) -> None:
        site = stack.sites[depth]
        if stack.frames[site.position].is_loop_body:
            position.holds = [claim for claim in position.holds if claim.site.body is not site.body]
        for gone in {hold.lock.cls: hold for event in events for hold in event.dropped}.values():
            cls = self._claim(stack, depth, gone, is_certain=True).cls
            earlier = next((c for c in position.holds[::-1] if c.cls == cls), None)
            if earlier and all(event.drops(gone.lock.cls) for event in events):
                position.holds.remove(earlier)
        for hold in dict.fromkeys(hold for event in events for hold in event.holds):
            is_certain = all(
                any((h.lock, h.read) == (hold.lock, hold.read) for h in event.holds)
                for event in events
            )
            position.holds.append(self._claim(stack, depth, hold, is_certain=is_certain))

    def _claim(self, stack: _Stack, depth: int, hold: Hold, *, is_certain: bool) -> Claim:
        lock, names, arguments = hold.lock, set(), []
        for level in range(depth, -1, -1):
            if lock.is_definite:
                names.add((-1 if ":" in lock.path[0] else level, lock.path))
                arguments += self._argument(stack, level, lock)
            invocation = stack.invocations[level - 1] if level else None
            if invocation is None or lock.path[0] == UNKNOWN_ROOT:
                break
            lock = self._identity.lock_to_caller(lock, invocation)
        tokens = self._analysis.values.objects(lock.cls)
        aliases = {t[2:] if t[:2] in (ADDRESS_TOKEN, READER_TOKEN) else t for t in tokens}
        return Claim(
            lock.cls,
            frozenset({lock.cls, *aliases}),
            hold.read,
            is_certain,
            stack.sites[depth],
            hold.op,
            frozenset(names),
            tuple(arguments),
        )

    def _argument(self, stack: _Stack, level: int, lock: Lock) -> list[Argument]:
        """Go prints machine words, which are the arguments only while each takes one."""
        site, (root, *steps) = stack.sites[level], lock.path
        body, types = site.body, self._analysis.types
        if root not in body.params or root in body.unit.reassigned:
            return []
        number, frame = body.params.index(root), stack.frames[site.position]
        is_plain = all(type_.kind == "pointer" for type_ in body.param_types[: number + 1])
        if frame.is_generic or frame.is_loop_body or not is_plain:
            return []
        is_inline = all(
            step[0] not in "[^"
            and types.field_type(step).kind == "named"
            and types.shape(types.field_type(step)) != "interface"
            and types.field_type(step).name != "sync:Locker"
            for step in steps
        )
        return [Argument(site.position, number, tuple(steps), is_inline)]


class _Stack(NamedTuple):
    frames: Sequence[StackFrame]
    sites: list[Site]
    invocations: list[Invocation | None]
    """From each site to the next."""


def _without_lock_wrappers(sites: list[Site]) -> list[Site]:
    """The lock is the one that the caller names, and not the mutex within the tree's own type."""
    for depth, site in enumerate(sites):
        if any(type(op) is LockOp for op in site.ops):
            return sites[: depth + 1]
    return sites
