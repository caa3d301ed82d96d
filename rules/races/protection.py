"""Finds the ways in which an access is reached, and which of them hold the right lock."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from msgspec import Struct
from msgspec.structs import replace

from rules.concurrency.contexts import initialises_package, is_group_wait
from rules.concurrency.ownership import OWNED, Ownership, Sharing, joined
from rules.ir.ops import Body, Call, LockOp, Op, Path, Unit
from rules.locksets.call_graph import CallGraph, Edge, Frame
from rules.locksets.contracts import Contracts
from rules.locksets.effects import Effects
from rules.locksets.entry import EntryLocks
from rules.locksets.state import Event, Hold
from rules.pointers.identity import UNKNOWN_ROOT, is_field, is_visible_outside
from rules.races.accesses import Access
from rules.symbols.types import Types, owner
from rules.thresholds import BARE_WAYS_WEIGHED, CALLERS_ASKED_FOR_A_LOCK, FRAMES_ASKED_FOR_A_LOCK

NO_LOCK = ""
_PACKAGE: Path = ()
_UNKNOWN: Path = (UNKNOWN_ROOT,)


class Chain(Struct, frozen=True, gc=False):
    """Calls that lead down to a function, outermost first."""

    edges: tuple[Edge, ...] = ()
    hold: Hold | None = None
    started: Edge | None = None
    """The `go` that the outermost function runs in."""
    sharing: Sharing = None
    """If the outermost function made the object: the goroutines that it has given it to."""
    sometimes: tuple[Body, Event, Hold] | None = None
    """Where the lock is held on other paths, but not on this one."""
    other: Hold | None = None
    """The lock of another object, which is held instead."""

    def top(self, inner: Body) -> Body:
        return self.edges[0].caller.body if self.edges else inner


class Protection(Struct, eq=False, gc=False):
    """The ways in which code is reached, as to one lock. Construction is not among them."""

    locked: list[Chain] = []
    bare: list[Chain] = []
    unknown: bool = False
    is_cut_short: bool = False
    constructed: bool = False
    """Some caller still owns the object."""

    @property
    def sharing(self) -> Sharing:
        is_open = self.unknown or self.locked
        return None if is_open else joined(chain.sharing for chain in self.bare)


class Protections:
    def __init__(
        self,
        effects: Effects,
        graph: CallGraph,
        entry: EntryLocks,
        ownership: Ownership,
        contracts: Contracts,
    ) -> None:
        self._declared, promised = contracts.guarded_fields, contracts.promised
        self._identity, self.flows = effects.identity, effects.flows
        self._graph, self._entry, self.promised = graph, entry, promised
        self._ownership, self.control = ownership, effects.control
        # Where a method only takes the lock, callers outside the tree can hold it.
        wrappers = (self.flows[b] for b in effects.unbalanced if b.is_method and b.is_exported)
        outcomes = (outcome for flow in wrappers if not flow.releases for outcome in flow.outcomes)
        self.offered = {lock.cls for outcome in outcomes for lock, _ in outcome.acquired}
        self._assumed = {cls for flow in self.flows.values() for cls in flow.expects}
        self._assumed.update(cls for classes in promised.values() for cls in classes)
        self.of = cache(self._protection)
        self.sharing = cache(self._sharing)
        self.surely_held = cache(self._surely_held)
        self._call_holds = cache(_holds_by_call)
        self._in_caller = cache(self._object_in_caller)
        self.entering = cache(self._ways_in)
        self._is_lent_under = cache(self._is_passed_in_a_region)

    def may_hold(self, frame: Frame, cls: str) -> bool:
        return bool(self._entry.may[frame] & self._entry.bit(cls))

    def is_held_by_middleware(self, cls: str) -> bool:
        return bool(self._entry.by_middleware & self._entry.bit(cls))

    def innermost_holds(self, access: Access) -> tuple[Hold, ...]:
        """Its own, or else those of its only caller, if that does nothing else but lock."""
        if holds := access.events[0].holds:
            return holds
        edges = [e for frame in self._graph.frames_of[access.body].values() for e in frame.callers]
        is_its_body = len(edges) == 1 and len(self._identity.work(edges[0].caller.body)) == 1
        return edges[0].event.holds if is_its_body else ()

    def may_cover(self, access: Access, candidates: tuple[str, ...]) -> Sequence[str]:
        """Those of the locks that can be held at all, which spares a search for each other one."""
        if len(candidates) == 1:
            return candidates
        held = {hold.lock.cls for event in access.events for hold in event.holds}
        for frame in self._graph.frames_of[access.body].values():
            held.update(self._entry.classes(self._entry.may[frame]))
        return [cls for cls in candidates if cls in held or cls in self._assumed]

    def of_call(self, edge: Edge, holder: Path, cls: str) -> Protection:
        if found := self._call_holds(edge.caller).get((edge.call, cls)):
            return Protection([Chain((), found)])
        return self.entering(edge.caller, holder, cls)

    def is_construction(self, access: Access) -> bool:
        return self.sharing(access) == OWNED

    def _sharing(self, access: Access) -> Sharing:
        body, op = access.body, access.op
        if access.location.is_local:
            root = access.path[0]
            return self._ownership.of_variable(body, root, op) if root in body.locals else None
        if not access.holder:
            return OWNED if initialises_package(body) else None
        return self._ownership.sharing(body, access.holder, op)

    def _surely_held(self, access: Access) -> int:
        """Every lock class that is held whenever this runs, beside the state or not."""
        mask = -1
        for frame in self._graph.frames_of[access.body].values():
            for event in access.events:
                mask &= self._entry.surely_held(frame, event)
        for cls in self._entry.classes(mask) if self.flows[access.body].acquires else ():
            if self.has_let_go(access, cls):
                mask &= ~(self._entry.bit(cls) * 3)
        return mask

    def has_let_go(self, access: Access, cls: str) -> bool:
        """Its function has taken and released the object's lock, so no caller can hold that."""
        flow, types = self.flows[access.body], self._identity.types
        if cls in flow.expects or any(event.holding(cls) for event in access.events):
            return False
        own = (
            op
            for op, hold in flow.acquires.items()
            if hold.lock.cls == cls
            and types.holder_of(hold.lock.path) == types.whole(access.holder)
            if op.action == "lock" and not op.once and (access.write or not hold.read)
        )
        return any(self.control(access.body).always_passes(op, access.op) for op in own)

    def _protection(self, access: Access, cls: str) -> Protection:
        body, found = access.body, Protection()
        if (sharing := self.sharing(access)) == OWNED:
            return found
        holder = access.path[:1] if access.location.is_local else access.holder
        holds = {event: _right_hold(body, event, holder, cls) for event in access.events}
        if access.location.anchor in self._declared:
            types = self._identity.types
            holds = {
                e: None if _is_anothers(types, access, e, cls) else h for e, h in holds.items()
            }
        strongest = min(filter(None, holds.values()), key=lambda hold: hold.read, default=None)
        if strongest:
            found.locked.append(Chain((), strongest))
            if all(holds.values()):
                return found
        for frame in self._graph.frames_of[body].values():
            running = [e for e in access.events if not frame.flags or e in frame.events]
            if not (unlocked := [event for event in running if not holds[event]]):
                continue
            sometimes = next(((body, unlocked[0], h) for e in running if (h := holds[e])), None)
            here = Chain(sharing=sharing, sometimes=sometimes, other=unlocked[0].holding(cls))
            is_given_up = all(event.drops(cls) for event in unlocked)
            is_given_up |= self.may_hold(frame, cls) and self.has_let_go(access, cls)
            if sharing or here.other or is_given_up:
                is_shared = sharing or self._is_ever_shared(frame, holder)
                found.bare += [here] if is_shared else []
                continue
            above = self.entering(frame, holder, cls)
            is_own = above.constructed and len(holder) == 1
            if is_own and (started := self._ownership.of_variable(body, holder[0], access.op)):
                found.bare.append(Chain(sharing=started))  # It has shared the new object itself.
            is_its_own = body.is_method or not holder
            is_offered = above.constructed and is_its_own and access.location.elements
            if is_offered and not (above.bare or above.locked) and self._is_open(body, cls):
                found.bare += [here] if body.is_importable else []
            found.locked += above.locked
            found.bare += (replace(c, sometimes=c.sometimes or sometimes) for c in above.bare)
            found.unknown |= above.unknown
            found.constructed |= above.constructed
            found.is_cut_short |= above.is_cut_short
        return found

    def _is_ever_shared(self, frame: Frame, holder: Path) -> bool:
        ways = self.entering(frame, holder, NO_LOCK)
        return bool(ways.bare or ways.unknown)

    def _ways_in(self, start: Frame, holder: Path, cls: str) -> Protection:
        """Climbs through the callers until one holds the lock, or none of theirs can."""
        found = Protection()
        pending: deque[tuple[Frame, Path, Chain]] = deque([(start, holder, Chain())])
        seen = {start}
        public: list[Chain] = []
        can_be_locked = self.may_hold(start, cls)
        enough = BARE_WAYS_WEIGHED if cls else 1
        while pending and (can_be_locked or sum(not c.sharing for c in found.bare) < enough):
            frame, holder, chain = pending.popleft()
            if len(chain.edges) > CALLERS_ASKED_FOR_A_LOCK or len(seen) > FRAMES_ASKED_FOR_A_LOCK:
                found.unknown = found.is_cut_short = True
                break
            if not (public or self.may_hold(frame, cls)) and self._is_open(frame.body, cls):
                public.append(chain)
            for outer, longer in self._climb(frame, holder, chain, cls, found):
                if (caller := longer.edges[0].caller) not in seen:
                    seen.add(caller)
                    pending.append((caller, outer, longer))
        is_only_recursive = not (found.locked or found.constructed)
        if (found.unknown or is_only_recursive) and not found.bare:
            found.bare += public
        return found

    def _climb(
        self, frame: Frame, holder: Path, chain: Chain, cls: str, found: Protection
    ) -> Iterator[tuple[Path, Chain]]:
        body, may_hold = frame.body, self.may_hold(frame, cls)
        is_promised = cls in self.promised.get(body, ()) and not (frame.callers or frame.started_by)
        if cls in frame.flow.expects or is_promised:
            found.locked.append(chain)
            return
        if body.parent and not (frame.started_by or may_hold) and self._is_lent_under(body, cls):
            found.unknown = True
            return
        is_passed_in = not holder or is_visible_outside(body, holder) or holder[0] in body.params
        if not is_passed_in and not may_hold:
            found.bare.append(chain)
            return
        if frame.started_by:
            unjoined = [go for go in frame.started_by if not self._is_joined_under(go, cls)]
            found.bare += (replace(chain, started=go) for go in unjoined[:1])
            found.unknown |= len(unjoined) < len(frame.started_by)
        elif not frame.callers:
            takes_it = any(hold.lock.cls == cls for hold in frame.flow.acquires.values())
            # Whoever runs a returned closure picks its argument, as a constructor does an option's.
            is_picked = bool(holder) and holder[0] in body.params[body.is_method :]
            is_kept = body in self._graph.handed_out and not is_picked
            if is_picked and self._is_an_option(body):
                found.constructed = True
            elif takes_it or is_kept or self._is_open(body, cls) or self._is_served(body):
                found.bare.append(chain)
            else:
                found.unknown = True
        for edge in frame.callers:
            outer, sharing = self._in_caller(edge, holder)
            if sharing == OWNED:
                found.constructed = True
                continue
            longer = replace(chain, edges=(edge, *chain.edges))
            caller, other = edge.caller.body, edge.event.holding(cls)
            if hold := _right_hold(caller, edge.event, outer, cls):
                found.locked.append(Chain(longer.edges, hold))
                continue
            if not other and (sometimes := self._call_holds(edge.caller).get((edge.call, cls))):
                longer = replace(longer, sometimes=(caller, edge.event, sometimes))
            if sharing or other or edge.event.drops(cls):
                if sharing or self._is_ever_shared(edge.caller, outer):
                    found.bare.append(replace(longer, sharing=sharing, other=other))
            elif edge.doubt or (outer == _UNKNOWN and may_hold and is_passed_in):
                self._guess(longer, cls, found)
            else:
                yield outer, longer

    def _object_in_caller(self, edge: Edge, holder: Path) -> tuple[Path, Sharing]:
        caller = edge.caller.body
        if not holder:
            return _PACKAGE, OWNED if initialises_package(caller) else None
        outer = self._identity.to_caller(holder, edge.invocation)
        if not outer and len(holder) > 1:
            outer = self._identity.to_caller(holder[:1], edge.invocation)
        if not outer:
            return _UNKNOWN, None
        return outer, self._ownership.sharing(caller, outer, edge.call)

    def _is_passed_in_a_region(self, closure: Body, cls: str) -> bool:
        """A closure that is handed to a call inside a region may well run there, unseen."""
        parent = closure.parent
        if parent is None:
            return False
        if closure.is_returned:
            return any((type_.name, cls) in self._run_under for type_ in parent.result_types)
        return any(
            event.holding(cls) and any(arg.source[2:] == closure.key for arg in event.op.args)
            for event in self.flows[parent].events
            if type(event.op) is Call
        ) or (closure in self._graph.escapes and self._is_lent_under(parent, cls))

    @cached_property
    def _run_under(self) -> set[tuple[str, str]]:
        """The tree's function types, such as an option's, with the locks held at every call."""
        held: dict[str, int] = {}
        for name, calls in self._calls_by_type.items():
            for frame, event, _ in calls:
                held[name] = held.get(name, -1) & self._entry.surely_held(frame, event)
        return {(name, cls) for name, mask in held.items() for cls in self._entry.classes(mask)}

    @cached_property
    def _calls_by_type(self) -> dict[str, list[tuple[Frame, Event, Call]]]:
        found: dict[str, list[tuple[Frame, Event, Call]]] = {}
        types = self._identity.types.program.types
        for frame in self._graph.frames:
            for event in frame.events:
                if (
                    type(call := event.op) is Call
                    and call.callee
                    and call.callee.type.name in types
                ):
                    found.setdefault(call.callee.type.name, []).append((frame, event, call))
        return found

    def _is_an_option(self, closure: Body) -> bool:
        """It is returned as a function type that the tree only ever applies to new objects."""
        results = closure.parent.result_types if closure.parent and closure.is_returned else []
        calls = [call for type_ in results for call in self._calls_by_type.get(type_.name, ())]
        return bool(calls) and all(
            arg.path and self._ownership.is_owned(frame.body, arg.path, call)
            for frame, _, call in calls
            for arg in call.args[:1]
        )

    def _guess(self, chain: Chain, cls: str, found: Protection) -> None:
        """Past a doubtful call, a lock is still evidence but its absence is not."""
        edge = chain.edges[0]
        if self.may_hold(edge.caller, cls):
            found.locked.append(Chain(chain.edges))
        elif not self.may_hold(edge.callee, cls) and self._is_callback(edge):
            found.bare.append(replace(chain, edges=chain.edges[1:]))
        else:
            found.unknown = True

    def _is_callback(self, edge: Edge) -> bool:
        """Whoever holds it may call it at any time: it is public, or kept in a field or a table."""
        kept_in = edge.call.callee.path if edge.call.callee else ()
        callee = edge.callee.body
        is_kept = callee.parent is not None and (len(kept_in) > 1 or callee.is_returned)
        is_listed = len(kept_in) > 1 and kept_in[-1][0] == "["
        return is_kept or is_listed or self._is_public(callee)

    def _is_open(self, body: Body, cls: str) -> bool:
        """Code outside the tree can call it, and has no way to hold the lock."""
        can_be_held_outside = cls in self.offered and owner(body.key) == owner(cls)
        return self._is_public(body) and not can_be_held_outside

    def _is_served(self, body: Body) -> bool:
        """A closure that nothing is seen to call may be run by a wrapper that locks."""
        is_declared = body.parent is None and not self.promised.get(body)
        return is_declared and self._graph.serves_requests(body)

    def _is_public(self, body: Body) -> bool:
        is_main = body.parent is None and body.name == "main"
        return (body.is_exported or is_main) and not self.promised.get(body)

    def _is_joined_under(self, go: Edge, cls: str) -> bool:
        """The starter, or each of its callers, keeps the lock until the goroutine has finished."""
        control = self.control(go.caller.body)
        events = self.in_the_same_hold(go.caller, go.event, cls)
        helpers = (e for e in go.caller.calls if e.event in events and not e.doubt)
        waits = [event.op for event in events if is_group_wait(event.op)]
        waits += (edge.call for edge in helpers if _waits_for_its_caller(edge.callee, cls))
        return any(control.can_follow(go.call, op) for op in waits)

    def in_the_same_hold(
        self, frame: Frame, event: Event, cls: str, *, write: bool = False
    ) -> list[Event]:
        """Nothing unless the function, or each of its callers, holds the lock at `event`."""
        if not self._entry.surely_held(frame, event) & self._entry.bit(cls, write=write):
            return []
        hold = event.holding(cls)
        return [e for e in frame.events if (hold in e.holds if hold else not e.drops(cls))]


def _waits_for_its_caller(helper: Frame, cls: str) -> bool:
    """On a group that the caller can know, and with the caller's lock still held."""
    waits = (e.op for e in helper.events if is_group_wait(e.op) and not e.drops(cls))
    groups = (arg.path for op in waits if type(op) is Call for arg in op.args[:1])
    return any(path and is_visible_outside(helper.body, path) for path in groups)


def _right_hold(body: Body, event: Event, holder: Path, cls: str) -> Hold | None:
    """A hold of this class, unless it is plainly another object's: that of another parameter."""
    top = body.unit.bodies[0]
    for hold in event.holds:
        if hold.lock.cls == cls:
            roots = {hold.lock.path[0], *holder[:1]}
            is_other = len(roots) == 2 == len(hold.lock.path) and len(holder) == 1
            is_other = is_other and roots <= {*top.params} - body.unit.reassigned
            if not is_other or not _have_one_type(top, roots):
                return hold
    return None


def _is_anothers(types: Types, access: Access, event: Event, cls: str) -> bool:
    """An annotation means the object's own lock: not its parent's, nor another shard's."""
    takings = [hold.op for hold in event.holds if hold.lock.cls == cls]
    is_beside = types.is_beside(access.location.anchor, cls)
    return (
        is_beside
        and bool(takings)
        and all(
            type(op) is LockOp
            and op.lock.type.kind == "named"
            and _are_two(
                access.body.unit, types.holder_of(op.lock.path), types.whole(access.holder)
            )
            for op in takings
        )
    )


def _are_two(unit: Unit, one: Path, other: Path) -> bool:
    """One is reached from the other by a field, or one function gave them for two keys."""
    near, far = sorted((one, other), key=len)
    if near and far[:-1] == near:
        return is_field(far[-1]) and near[0] not in unit.reassigned
    calls = [unit.results[p[0]][0] for p in (one, other) if len(p) == 1 and p[0] in unit.results]
    keys = {tuple(arg.path for arg in call.args) for call in calls}
    return len(keys) == 2 and calls[0].name == calls[1].name


def _have_one_type(body: Body, params: set[str]) -> bool:
    return len({body.param_types[body.params.index(name)] for name in params}) == 1


def _holds_by_call(frame: Frame) -> dict[tuple[Op, str], Hold]:
    return {(e.call, hold.lock.cls): hold for e in frame.calls for hold in e.event.holds}
