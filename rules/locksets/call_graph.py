"""The call graph. A function appears once for each set of flags and callbacks that it is given."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, partial, reduce
from typing import NamedTuple

from msgspec import Struct

from rules.ir.builder import sources
from rules.ir.ops import FUNCTION_TOKEN, LIBRARY_NODE, METHOD_TOKEN, Body, Call, LockOp, Value
from rules.locksets.effects import Effects
from rules.locksets.handlers import passes_a_request_on, serves_requests
from rules.locksets.launchers import Groups, as_given
from rules.locksets.state import Event, Flow, Hold
from rules.locksets.traversal import callees_first
from rules.pointers.forwarders import is_forwarder
from rules.pointers.identity import UNKNOWN_ROOT, Invocation
from rules.pointers.values import Target, Tokens
from rules.symbols.program import short
from rules.thresholds import FRAMES_OF_A_FUNCTION, TARGETS_FOLLOWED


class Frame(Struct, eq=False, gc=False):
    body: Body
    flow: Flow
    flags: dict[str, bool]
    bound: dict[str, Tokens]
    events: list[Event]
    calls: list[Edge] = []
    """To what runs before the call returns."""
    starts: list[Edge] = []
    """To what runs on another goroutine."""
    callers: list[Edge] = []
    started_by: list[Edge] = []

    def expected(self) -> list[Hold]:
        """The caller's locks that it releases, on the paths that its flags leave open."""
        releases = self.flow.expects.values()
        if not (releases and self.flags):
            return list(releases)
        dropped = {hold.lock.cls for event in self.events for hold in event.dropped}
        ops = {event.op for event in self.events}
        return [hold for hold in releases if hold.op in ops or hold.lock.cls in dropped]

    def callers_past_forwarders(self) -> list[Edge]:
        """The calls of it. A forwarder's callers stand in for the forwarder."""
        found, frames = [], [self]
        for frame in frames:
            for edge in frame.callers:
                if not (edge.caller.callers and is_forwarder(edge.caller.body)):
                    found.append(edge)
                elif edge.caller not in frames:
                    frames.append(edge.caller)
        return found


class Edge(Struct, eq=False, gc=False):
    caller: Frame
    callee: Frame
    event: Event
    invocation: Invocation
    doubt: int
    """1 if the call could as well go somewhere else; 2 among streams, which wrap each other."""
    groups: Groups | None = None
    """Not None if a helper of the tree starts the callee for the caller."""

    @property
    def is_go(self) -> bool:
        """A `go` statement, or the call of a helper that stands for one."""
        return self.call.mode == "go" or self.groups is not None

    @property
    def call(self) -> Call:
        return self.invocation.call


class WideCall(Struct, eq=False, gc=False):
    """A call with too many targets to follow."""

    frame: Frame
    event: Event
    call: Call
    targets: list[Target]


class LiftedHold(NamedTuple):
    """One that a helper takes on a lock that it is given, as its caller sees it."""

    frame: Frame
    event: Event
    hold: Hold
    is_sure: bool
    """Every call waits for the lock, whatever its flags."""


class CallGraph:
    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._values = effects.values
        self._types = effects.values.types
        self.frames: list[Frame] = []
        self.frames_of: dict[Body, dict[object, Frame]] = {}
        self.escapes: set[Body] = set()
        """Functions that are also called from somewhere that can't be seen."""
        self.serves_requests = cache(lambda body: serves_requests(body, self._types))
        self.passes_a_request_on = partial(passes_a_request_on, types=self._types)
        self._bindable = cache(self._bindable_params)
        self._done = 0
        self.wide_calls: list[WideCall] = []
        self.lifted_holds: list[LiftedHold] = []
        bodies = list(self._values.bodies.values())
        for body in bodies:
            if not self._bindable(body) and body.parent is None:
                self._frame(body, {}, {})
        self._expand()
        for body in bodies:
            if body not in self.frames_of:
                self._frame(body, {}, {})
                self._expand()
        unfollowed = {id(wide.targets): wide.targets for wide in self.wide_calls}
        self.escapes.update(target.body for targets in unfollowed.values() for target in targets)
        self.escapes |= self._bodies(self._values.tokens(LIBRARY_NODE))
        order = callees_first(self.frames, lambda frame: [edge.callee for edge in frame.calls])
        self.ranks = {frame: rank for rank, frame in enumerate(order)}
        """A callee's is lower than its caller's, except in recursion."""

    @cached_property
    def handed_out(self) -> set[Body]:
        """The functions that are returned, or put into an exported field, for others to call."""
        units = (body.unit for body in self.frames_of if body.parent is None)
        kinds = FUNCTION_TOKEN, METHOD_TOKEN
        flows = (flow for unit in units for flow in unit.flows if flow[0][:2] in kinds)
        tokens = {token for token, node in flows if _is_result_or_exported_field(node)}
        return self._bodies(tokens)

    def _bodies(self, tokens: Iterable[str]) -> set[Body]:
        return {target.body for target in self._values.functions(tokens)}

    def _bindable_params(self, body: Body) -> list[tuple[int, str, bool]]:
        """Position, name and whether it is a flag, of the parameters that choose what runs."""
        found = []
        for position, (name, type_) in enumerate(zip(body.params, body.param_types, strict=True)):
            shape = self._types.shape(type_)
            if name in body.unit.reassigned:
                continue
            if type_.name == "bool" or shape == "func":
                found.append((position, name, shape != "func"))
            elif shape in ("interface", "foreign") and any(
                call.dispatch == "method" and call.args[0].path == (name,) for call in body.calls
            ):
                found.append((position, name, False))
        return found

    def _frame(self, body: Body, flags: dict[str, bool], bound: dict[str, Tokens]) -> Frame:
        frames = self.frames_of.setdefault(body, {})
        key = (frozenset(flags.items()), frozenset(bound.items())) if flags or bound else None
        if key not in frames and len(frames) >= FRAMES_OF_A_FUNCTION:
            key, flags, bound = None, {}, {}
        if key not in frames:
            flow = self._effects.flows[body]
            events = flow.events
            if flags:
                events = [e for e in events if all(flags.get(n, t) == t for n, t in e.conditions)]
            frames[key] = Frame(body, flow, flags, bound, events)
            self.frames.append(frames[key])
        return frames[key]

    def _expand(self) -> None:
        while self._done < len(self.frames):
            frame = self.frames[self._done]
            self._done += 1
            for event in frame.events:
                if type(event.op) is Call:
                    self._connect(frame, event, event.op)

    def _connect(self, frame: Frame, event: Event, call: Call) -> None:
        if not (invocations := self._invocations(frame, event, call)):
            return
        later, doubt = call.mode == "go", int(len(invocations) > 1)
        if invocations[0].indirect:
            traits = self._types.catalog[call.name].traits
            later = later or self._effects.runs_later(call, invocations)
            if "runs_stored" not in traits:
                doubt = int(len({id(i.function) for i in invocations}) < len(invocations))
            if not (later or "runs_now" in traits or "runs_stored" in traits):
                self.escapes.update(i.target.body for i in invocations)
                return
        elif len(invocations) > 2 and call.name.startswith("io:"):
            doubt = 2
        for invocation in invocations:
            flags, bound = self._context(frame, event, invocation)
            if bound and not later and not doubt:
                self._lift_locked_callbacks(frame, event, invocation, bound)
                self._lift_goroutines(frame, event, invocation, bound)
            callee = self._frame(invocation.target.body, flags, bound)
            _link(Edge(frame, callee, event, invocation, doubt), later=later)

    def _lift_locked_callbacks(
        self, frame: Frame, event: Event, helper: Invocation, bound: dict[str, Tokens]
    ) -> None:
        """In `withLock(&s.mu, work)` only the caller knows the lock, so it calls `work` itself."""
        given = {name: arg for name, _, arg in self._given(helper.target, helper.call)}
        for name, hold in _callbacks_under_given_lock(self._effects.flows[helper.target.body]):
            identity = self._effects.identity
            lock = identity.lock_to_caller(hold.lock, helper)
            if lock.path[0] == UNKNOWN_ROOT or name not in given:
                continue
            lock, read = identity.behind_a_locker(frame.body.unit, lock)
            for field in (a for a in helper.call.args if len(a.path) > 1 and a.path == lock.path):
                lock, read = identity.lock(frame.body.unit, field)
            holds = (*event.holds, Hold(lock, hold.read or read, helper.call))
            is_sure = self._always_locks(helper.target.body, hold)
            self.lifted_holds.append(LiftedHold(frame, event, holds[-1], is_sure))
            locked = Event(event.op, event.block, holds, event.dropped, event.conditions)
            targets = self._values.functions(bound.get(name, ()))
            for target in targets:
                lifted = Invocation(frame.body, helper.call, target, given[name], indirect=True)
                callee = self._frame(target.body, *self._context(frame, event, lifted))
                _link(Edge(frame, callee, locked, lifted, int(len(targets) > 1)), later=False)
            bound[name] = frozenset()

    def _always_locks(self, helper: Body, hold: Hold) -> bool:
        block, _ = self._effects.control(helper).place[hold.op]
        return type(hold.op) is LockOp and hold.op.action == "lock" and not block.tests

    def _lift_goroutines(
        self, frame: Frame, event: Event, helper: Invocation, bound: dict[str, Tokens]
    ) -> None:
        """In `safeGo(work)` it is the caller that starts `work`."""
        launched = self._effects.launched_by(helper.target.body)
        for name, _, arg in self._given(helper.target, helper.call) if launched else ():
            targets = self._values.functions(bound.get(name, ())) if name in launched else ()
            if 0 < len(targets) <= TARGETS_FOLLOWED:
                for target in targets:
                    lifted = Invocation(frame.body, helper.call, target, arg, indirect=True)
                    callee = self._frame(target.body, *self._context(frame, event, lifted))
                    doubt, groups = int(len(targets) > 1), as_given(launched[name], helper)
                    _link(Edge(frame, callee, event, lifted, doubt, groups), later=True)
                bound[name] = frozenset()

    def _invocations(self, frame: Frame, event: Event, call: Call) -> Sequence[Invocation]:
        usual = self._effects.invocations(frame.body, call)
        if call.dispatch == "static" or (usual and not frame.bound):
            return usual
        deciding = call.callee or (call.args[0] if call.dispatch == "method" else None)
        if deciding and (tokens := _bound(frame, deciding)) is not None:
            is_open = call.implicit and len(tokens) > 1  # Most of those types lack the method.
            targets = [] if is_open else self._values.dispatch(call, tokens)
        elif usual:
            return [i for i in usual if not (i.indirect and self._is_ruled_out(frame, i))]
        else:
            targets = self._effects.wide_targets(call)
        if len(targets) > TARGETS_FOLLOWED:
            self.wide_calls.append(WideCall(frame, event, call, targets))
            return []
        return [Invocation(frame.body, call, target, call.callee) for target in targets]

    def _is_ruled_out(self, frame: Frame, invocation: Invocation) -> bool:
        tokens = _bound(frame, invocation.function) if invocation.function else None
        return tokens is not None and invocation.target not in self._values.functions(tokens)

    def _context(
        self, frame: Frame, event: Event, invocation: Invocation
    ) -> tuple[dict[str, bool], dict[str, Tokens]]:
        callee = invocation.target.body
        flags: dict[str, bool] = {}
        bound: dict[str, Tokens] = {}
        if callee.parent is not None and callee.unit is frame.body.unit:
            known = {**frame.flags, **dict(event.conditions)}
            flags = {
                n: truth for n, truth in known.items() if self._is_captured_flag(invocation, n)
            }
            bound = {n: tokens for n, tokens in frame.bound.items() if n not in callee.params}
        if invocation.indirect or not self._bindable(callee):
            return flags, bound
        for name, is_flag, arg in self._given(invocation.target, invocation.call):
            if is_flag:
                known = {**frame.flags, **dict(event.conditions)}
                truth = known.get(arg.variable) if arg.truth is None else arg.truth
                flags.update({} if truth is None else {name: truth})
            elif (tokens := self._tokens(frame, arg)) is not None:
                bound[name] = tokens
        return flags, bound

    def _is_captured_flag(self, invocation: Invocation, name: str) -> bool:
        """It is set once, or only by a function that waits for the closure to return."""
        closure, unit = invocation.target.body, invocation.caller.unit
        is_direct = not invocation.indirect and invocation.call.mode != "go"
        is_steady = name not in unit.reassigned or (
            is_direct and name not in self._effects.assigned_by_closures(unit.bodies[0])
        )
        return is_steady and name not in closure.locals

    def _given(self, target: Target, call: Call) -> Iterator[tuple[str, bool, Value]]:
        for position, name, is_flag in self._bindable(target.body):
            if 0 <= position - target.bound < len(call.args):
                yield name, is_flag, call.args[position - target.bound]

    def _tokens(self, frame: Frame, arg: Value) -> Tokens | None:
        if (passed_on := _bound(frame, arg)) is not None:
            return passed_on
        if arg.truth is False:
            return frozenset()
        given = map(self._values.tokens, sources(arg, self._types))
        return reduce(frozenset.union, given, next(given, frozenset())) or None


def _is_result_or_exported_field(node: str) -> bool:
    return "|" not in node and ("#" in node or short(node).partition(".")[2][:1].isupper())


def _link(edge: Edge, *, later: bool) -> None:
    (edge.caller.starts if later else edge.caller.calls).append(edge)
    (edge.callee.started_by if later else edge.callee.callers).append(edge)


def _callbacks_under_given_lock(flow: Flow) -> Iterator[tuple[str, Hold]]:
    params = {(name,) for name in flow.body.params}
    for event in flow.events if flow.acquires else ():
        op, holds = event.op, event.holds
        called = op.callee.path if type(op) is Call and op.callee and op.mode != "go" else ()
        if called in params and len(holds) == 1 and holds[0].lock.path in params:
            yield called[0], holds[0]


def _bound(frame: Frame, value: Value) -> Tokens | None:
    return frame.bound.get(value.path[0]) if len(value.path) == 1 else None
