"""The part of `lock-order` about what keeps the two orders from meeting."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from rules import grounds
from rules.checks.analysis import Analysis
from rules.checks.lock_order_listing import joins_the_list_of
from rules.checks.routes import against_route, lock_taken
from rules.concurrency.happens_before import Point
from rules.concurrency.ownership import OWNED
from rules.concurrency.signal_ends import SIGNAL_NAMES
from rules.concurrency.slots import are_apart, keeper_of, makes_its_entries
from rules.ir.ops import Assign, Body, Call, LockOp, Op, Path, communications
from rules.locksets.call_graph import Frame
from rules.locksets.lock_order import Site
from rules.locksets.reach import Route
from rules.pointers.identity import class_name, returned_values
from rules.symbols.types import owner
from rules.thresholds import CALLS_TO_A_CONSTRUCTOR
from rules.verdicts import Citation


def against_a_writer(analysis: Analysis, waiter: Site, holder: Site) -> Iterator[Citation]:
    """One reader waits for another only while a writer is queued between them."""
    cls, acquisitions = waiter.taken.cls, analysis.acquisitions
    if not acquisitions.has_writer(cls):
        yield grounds.NO_WRITER.at(*place_of(waiter), lock=class_name(cls))
    for site in (waiter, holder):
        if outer := acquisitions.keeps_writers_out(cls, site.frame, site.event):
            yield grounds.NO_WRITER_MEANWHILE.at(*place_of(site), lock=class_name(outer))


def place_of(site: Site) -> tuple[Body, int]:
    return site.frame.body, site.event.op.line


def against_site(analysis: Analysis, site: Site) -> list[Citation]:
    body, holder = site.frame.body, analysis.types.holder_of(site.held.lock.path)
    if _is_only_given_new(analysis, body, holder, site.event.op, CALLS_TO_A_CONSTRUCTOR):
        return [grounds.UNSHARED.at(*place_of(site))]
    route = analysis.order.route(site)
    if route and _locks_what_is_being_made(analysis, site, route):
        return [grounds.UNSHARED.at(*place_of(site))]
    if route and _locks_what_it_has_just_filed(analysis, site, route):
        return [grounds.JUST_MADE.at(*place_of(site))]
    return list(against_route(analysis, route)) if route else []


def _locks_what_is_being_made(analysis: Analysis, site: Site, route: Route) -> bool:
    """Only the constructor of the inner lock's object gets here, so nobody else holds that lock."""
    lock = lock_taken(route)
    for edge in reversed(route.edges):
        lock = lock and analysis.identity.to_caller(lock, edge.invocation)
    return _is_of_a_new_object(analysis, site.frame, lock, site.event.op, CALLS_TO_A_CONSTRUCTOR)


def _is_of_a_new_object(analysis: Analysis, frame: Frame, lock: Path, at: Op, depth: int) -> bool:
    """A frame that is given a callback has only the callers that give it that one."""
    if not (lock and depth and frame.bound and frame.callers) or frame.started_by:
        return _is_being_made(analysis, frame.body, analysis.types.holder_of(lock), at, depth)
    given = ((edge, analysis.identity.to_caller(lock, edge.invocation)) for edge in frame.callers)
    return all(
        _is_of_a_new_object(analysis, edge.caller, outer, edge.call, depth - 1)
        for edge, outer in given
    )


def _is_being_made(analysis: Analysis, body: Body, holder: Path, at: Op, depth: int) -> bool:
    return len(holder) == 1 and (
        analysis.ownership.is_owned(body, holder, at)
        or _is_only_given_new(analysis, body, holder, at, depth)
    )


def _locks_what_it_has_just_filed(analysis: Analysis, site: Site, route: Route) -> bool:
    """It was first filed in this very hold, so whoever would look it up is still kept out."""
    path = lock_taken(route)
    stops = [(route.frame.body, route.event.op, path)]
    for edge in reversed(route.edges):
        path = path and analysis.identity.to_caller(path, edge.invocation)
        stops.append((edge.caller.body, edge.call, path))
    for body, at, path in () if site.held.read else stops:
        start = site.held.op.line if body is site.frame.body else 0
        earlier = [op for op in body.ops() if start < op.line <= at.line and op is not at]
        if any(_tells_another_goroutine(analysis, op) for op in earlier):
            return False
        if len(analysis.types.holder_of(path)) == 1:
            root = analysis.effects.control(body).last_given(path[0], at)
            is_its_own = body is site.frame.body and analysis.ownership.is_owned(
                body, (root,), site.held.op
            )
            if (is_its_own and _is_only_filed_here(body, root, at)) or _is_made_by(
                analysis, body, root, earlier
            ):
                return True
    return False


def _is_only_filed_here(body: Body, root: str, at: Op) -> bool:
    """The function has made it, and has passed it to nothing so far."""
    earlier = (call for call in body.calls if call.line <= at.line and call is not at)
    return root in body.unit.made and all(a.path != (root,) for c in earlier for a in c.args)


def _is_made_by(analysis: Analysis, body: Body, root: str, ops: list[Op]) -> bool:
    if root in body.unit.made:
        return any(type(op) is Assign and op.value.path == (root,) for op in ops)
    call, position = body.unit.results.get(root, (None, 0))
    makers = [t.body for t in analysis.identity.targets(call)] if call and call in ops else []
    made = [(maker, value.path) for maker in makers for value in returned_values(maker, position)]
    return bool(made) and all(
        len(path) == 1
        and analysis.ownership.is_new(maker, path[0])
        and not any(_tells_another_goroutine(analysis, op) for op in maker.ops())
        for maker, path in made
    )


def _tells_another_goroutine(analysis: Analysis, op: Op) -> bool:
    if type(op) is not Call:
        return bool(communications(op))
    contexts, callees = analysis.contexts, (t.body for t in analysis.identity.targets(op))
    starts = any(contexts.reached_from(body) != contexts.called_from(body) for body in callees)
    return op.mode == "go" or starts or any(arg.type.kind == "func" for arg in op.args)


def _is_only_given_new(analysis: Analysis, body: Body, holder: Path, at: Op, depth: int) -> bool:
    """Each caller passes it an object that nobody else has, and it has not shared that yet."""
    frames, ownership = analysis.graph.frames_of[body].values(), analysis.ownership
    calls = [edge for frame in frames for edge in frame.callers]
    is_open = (
        body.is_exported or body in analysis.graph.escapes or analysis.contexts.starts_of(body)
    )
    if len(holder) != 1 or is_open or not (depth and calls):
        return False
    given = (
        (e.caller.body, analysis.identity.to_caller(holder, e.invocation), e.call) for e in calls
    )
    return ownership.of_variable(body, holder[0], at) == OWNED and all(
        _is_being_made(analysis, caller, outer, call, depth - 1) for caller, outer, call in given
    )


def keeps_apart(analysis: Analysis, site: Site, others: list[Site]) -> list[Citation]:
    for other in others:
        if not site.frame.body.unit.source.is_built_with(other.frame.body.unit.source):
            return [grounds.OTHER_BUILD.at(*place_of(site))]
        outer = (_held_once_shared(analysis, *pair) for pair in ((site, other), (other, site)))
        if lock := analysis.entry.excluding(*outer):
            return [grounds.COMMON_LOCK.at(*place_of(site), lock=class_name(lock))]
        root = analysis.contexts.sole_goroutine((site.frame.body, other.frame.body))
        if root and not _are_of_two_runs(analysis, site, other):
            return [grounds.ONE_GOROUTINE.at(*place_of(site), root=root.name)]
        if len(others) == 1 and (
            _are_of_two(analysis, site, other) or _are_of_two(analysis, other, site)
        ):
            return [grounds.OTHER_OBJECT.at(*place_of(site))]
        if _passed_on(analysis, site) == _passed_on(analysis, other) != "":
            return [grounds.DELEGATION.at(*place_of(site))]
        for joiner, walker in ((site, other), (other, site)) if len(others) == 1 else ():
            if joins_the_list_of(analysis, joiner, walker):
                return [grounds.NOT_YET_LISTED.at(*place_of(joiner))]
        if _take_turns(analysis, site, other):
            return [grounds.ORDERED.at(*place_of(site), signal=SIGNAL_NAMES["handshake"])]
    return against_site(analysis, site)


def _are_of_two(analysis: Analysis, taker: Site, holder: Site) -> bool:
    """The object that one waits for is not the one that the other holds."""
    slots, way, back = analysis.slots, *map(analysis.order.route, (taker, holder))
    if not (way and back) or taker.taken.cls != holder.held.lock.cls:
        return False
    own, struct = analysis.types.holder_of(holder.held.lock.path), owner(taker.taken.cls)
    wanted, body = analysis.types.holder_of(lock_taken(way)), holder.frame.body
    if body is way.frame.body and makes_its_entries(body, struct):
        own = wanted = (body.unit.bodies[0].params[0],)
    held = slots.of(holder.frame, own)
    for edge in back.edges[:1]:
        if keeper_of(edge) == (own, struct):
            held = slots.keeping(edge.callee.body, struct) or held
    return are_apart(held, slots.of(way.frame, wanted, way.edges))


def _passed_on(analysis: Analysis, site: Site) -> str:
    """The method, if a wrapper hands its arguments on to the same one of what it wraps."""
    body, call = site.frame.body, site.edge and site.edge.call
    if not (call and call.dispatch == "method"):
        return ""
    name = body.name.rpartition(".")[2]
    is_wrapped = call.args[0].path[:-1] == analysis.types.holder_of(site.held.lock.path)
    return name * (is_wrapped and call.name.endswith(f".{name}") and len(call.args) > 1)


def _take_turns(analysis: Analysis, *sites: Site) -> bool:
    """An order one way would hold for only one call."""
    return analysis.happens_before.take_turns(*(Point(s.frame.body, s.event.op) for s in sites))


def _held_once_shared(analysis: Analysis, site: Site, other: Site) -> int:
    """Its outer locks, with those of the other's that only its object's constructor lacks."""
    entry, own = analysis.entry, analysis.order.outer_locks(site)
    taken = site.frame.flow.acquires.get(site.event.op) if type(site.event.op) is LockOp else None
    holders = [
        hold.lock.path[:1] for hold in (site.held, taken) if hold and len(hold.lock.path) == 2
    ]
    lacking = analysis.order.outer_locks(other) & entry.may[site.frame] & ~own
    for cls, holder in product(entry.classes(lacking), holders):
        ways = analysis.guards.protections.entering(site.frame, holder, cls)
        holds = [chain.hold for chain in ways.locked if chain.hold]
        is_always = len(holds) == len(ways.locked) and not (ways.bare or ways.unknown)
        if is_always and ways.constructed and holds and not site.event.drops(cls):
            own |= entry.bit(cls) * (1 if any(hold.read for hold in holds) else 3)
    return own


def _are_of_two_runs(analysis: Analysis, *sites: Site) -> bool:
    """Of one goroutine, which can both get at each of the locks."""
    holds = [(site.frame.body, site.held) for site in sites]
    for route in filter(None, map(analysis.order.route, sites)):
        taken = (h for op, h in route.frame.flow.acquires.items() if op is route.event.op)
        holds += ((route.frame.body, hold) for hold in taken)
    crowds = analysis.crowds
    return {site.held.lock.cls for site in sites} <= {
        hold.lock.cls
        for body, hold in holds
        if crowds.share(body, hold.lock.path) or crowds.may_be_of_a_peer(body, hold.lock.path)
    }
