from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from rules import grounds
from rules.checks import wording
from rules.checks.advice.orders import on_reentry
from rules.checks.advice.releasing import runs_as_callback
from rules.checks.analysis import Analysis
from rules.checks.double_lock_lookups import looked_up_again
from rules.checks.double_lock_replaced import against_one_object
from rules.checks.double_lock_wirings import Wirings
from rules.checks.fault import Check, Fault
from rules.checks.routes import against_route, guesses, hook_of, is_guessed, lock_taken
from rules.checks.wide_calls import may_lock_again
from rules.ir.control_flow import is_deferred
from rules.ir.ops import Body, Call, MemoryOp
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.nesting import Nesting
from rules.locksets.reach import Route
from rules.locksets.state import Event
from rules.pointers.identity import source_name
from rules.report import Finding, Step
from rules.rule import Rule
from rules.symbols.types import owner
from rules.thresholds import CONDITIONS_IN_A_LIKELY_REENTRY, FORKS_IN_A_CYCLE
from rules.verdicts import Citation, Ground, decide

RULE = Rule(
    id="double-lock",
    severity="error",
    summary="A lock is taken by the goroutine that already holds it.",
    harm="""Go's mutexes are not reentrant, so the goroutine waits for itself. Two read locks hang
too, as soon as a writer asks for the lock between them. The second acquisition often hides in a
getter, a callback, or a `String` method that a log line calls.""",
    bad="""func (s *Store) Size() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.items)
}

func (s *Store) IsEmpty() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.Size() == 0
}""",
    good="""func (s *Store) IsEmpty() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.items) == 0
}""",
    limits="""Both must provably be the same instance: the same path, a getter's result or a back
pointer to the owner, or an argument that an event carries. An object that is looked up again, by
the key under which it is kept, draws a warning. So does a listener or a hook that was given to the
very object that it points at, a call that has other targets too, and a way that depends on a
condition. With several conditions it is a note, unless a change rewrites a function that takes
part. So are two read locks under an outer lock that keeps all writers out.
A `sync.Once` counts as a lock.""",
)


def find(analysis: Analysis) -> Iterator[Fault[Any]]:
    wirings = Wirings(analysis)
    for nesting in analysis.nestings:
        # Coming round a loop with the lock still held is a leak, and is reported as one.
        _, event = nesting.route.first
        is_next_turn = nesting.held.op is event.op and nesting.held in event.holds
        is_next_turn &= not any(edge.invocation.indirect for edge in nesting.route.edges[:1])
        if nesting.is_reentry and not is_next_turn:
            feasible = _by_a_feasible_route(analysis, nesting)
            yield _fault(analysis, feasible, _evidence(feasible.route))
        elif not is_guessed(nesting.route) and (wiring := wirings.behind(nesting)):
            is_uncertain = _evidence(nesting.route) is grounds.UNCERTAIN_REENTRY
            ground = grounds.UNCERTAIN_REENTRY if is_uncertain else grounds.WIRED_BACK
            yield _fault(analysis, nesting, ground, wiring)
    for nesting in looked_up_again(analysis):
        yield _fault(analysis, nesting, grounds.LOOKED_UP_AGAIN)
    yield from may_lock_again(analysis, RULE)


def _by_a_feasible_route(analysis: Analysis, nesting: Nesting) -> Nesting:
    for route in analysis.feasibility.ways_round(nesting.route):
        path = lock_taken(route)
        for edge in reversed(route.edges):
            path = path and analysis.identity.to_caller(path, edge.invocation)
        if path == nesting.taken.path:
            return nesting._replace(route=route)
    return nesting


def _evidence(route: Route) -> Ground:
    conditions = route.forks - route.doubt
    if conditions > CONDITIONS_IN_A_LIKELY_REENTRY:
        return grounds.UNCERTAIN_REENTRY
    if conditions:
        return grounds.LIKELY_REENTRY
    # A library that is known to run stored callbacks runs each of them in time.
    is_chosen = any(not edge.invocation.indirect for edge in guesses(route))
    return grounds.POSSIBLE_REENTRY if is_chosen else grounds.REENTRY


def _fault(
    analysis: Analysis, nesting: Nesting, ground: Ground, shown_at: tuple[Body, int] | None = None
) -> Fault[Nesting]:
    route, (frame, event) = nesting.route, nesting.route.first
    inner = route.frame.body, route.event.op.line
    return Fault(
        rule=RULE,
        cls=nesting.taken.cls,
        body=frame.body,
        line=event.op.line,
        kind="again",
        target=route.frame.body.unit.key,
        hook=hook_of(route),
        verdict=decide(ground.at(*shown_at or inner), _objections(analysis, nesting)),
        evidence=nesting,
        describe=partial(_describe, analysis),
        lines=(inner,),
        through=route.bodies,
    )


def _is_delegation(analysis: Analysis, route: Route) -> bool:
    """A wrapper around an interface or a hook seems to call itself, but wraps something else."""
    bodies = route.bodies
    loop = route.edges[bodies.index(bodies[-1]) :]
    is_hook = bool(loop) and loop[-1].call.dispatch == "value" and bodies[-1].parent is not None
    # A function that is still running can't have been given the closure that it will return.
    guessed = (edge.callee.body for edge in route.edges if edge.doubt)
    is_own_result = any(body.parent is bodies[0] and body.is_returned for body in guessed)
    is_wrapped = any(edge.doubt for edge in loop) or any(map(_wraps_itself, route.edges))
    # Nor is a function its own callback: the field keeps the one that it has replaced.
    called_back = (edge.callee.body for edge in route.edges if edge.call.dispatch == "value")
    is_own_callback = bodies[0] in map(analysis.identity.forwarders.worker, called_back)
    return is_hook or is_own_result or is_wrapped or is_own_callback


def _wraps_itself(edge: Edge) -> bool:
    """Of all that the wrapper's field can hold, the call is taken to reach the wrapper's type."""
    wrapped = edge.call.args[0].path if edge.doubt and edge.call.has_receiver else ()
    return len(wrapped) > 1 and owner(wrapped[-1]) == owner(edge.callee.body.key)


def _objections(analysis: Analysis, nesting: Nesting) -> Iterator[Citation]:
    route = nesting.route
    yield from against_route(analysis, route)
    yield from against_one_object(analysis, nesting)
    stops = [(e.callee, e2.event) for e, e2 in zip(route.edges, route.edges[1:], strict=False)]
    stops += [(route.frame, route.event)] if route.edges else []
    hangs_on_flag = any(
        name not in frame.flags and name in frame.body.params
        for frame, event in stops[-2:]
        for name, _ in (event.conditions if event.block.is_branch else ())
    )
    hangs_on_flag |= any(_hangs_on_an_option(analysis, *stop) for stop in stops[-2:])
    ways_in = zip(route.edges[-2:], stops[-2:], strict=True)
    hangs_on_flag |= any(
        _locks_unless_told(analysis, edge, event)
        and not _is_on_the_holders_condition(nesting, event)
        for edge, (_, event) in ways_in
    )
    only_read = nesting.read and nesting.held.read
    has_no_writer = only_read and not analysis.acquisitions.has_writer(nesting.taken.cls)
    # Without some condition that ends it, this would be endless recursion, with or without a lock.
    is_recursion = len(route.edges) > 1 and route.frame.body is route.bodies[0]
    is_guarded = is_recursion and any(edge.event.block.tests for edge in route.edges[1:])
    is_guarded &= not getattr(nesting.held.op, "once", False)  # The `Once` seems to end it.
    signs = (
        (grounds.NO_WRITER_YET, has_no_writer),
        (grounds.ON_A_FLAG, hangs_on_flag),
        (grounds.MAY_BE_RELEASED, _may_be_released_by_then(analysis, nesting)),
        (grounds.RECURSION, is_guarded),
        (grounds.DELEGATION, _is_delegation(analysis, route)),
        (grounds.LONG_ROUTE, not route.is_convincing and route.forks > FORKS_IN_A_CYCLE),
    )
    frame, event = route.first
    yield from (ground.at(frame.body, event.op.line) for ground, holds in signs if holds)
    gate = analysis.acquisitions.keeps_writers_out
    if only_read and (outer := gate(nesting.taken.cls, frame, event)):
        yield grounds.NO_WRITER_MEANWHILE.at(frame.body, event.op.line, lock=source_name(outer))


def _may_be_released_by_then(analysis: Analysis, nesting: Nesting) -> bool:
    """On every way there, a helper has run that releases the lock unless it has done so before."""
    (frame, event), cls = nesting.route.first, nesting.taken.cls
    control = analysis.effects.control(frame.body)
    calls = (edge for edge in frame.calls if nesting.held in edge.event.holds)
    helpers = (
        analysis.flows[analysis.identity.forwarders.worker(edge.callee.body)]
        for edge in calls
        if edge.call.mode == "now" and control.always_passes(edge.call, event.op)
    )
    return any(
        not helper.outcomes and any(hold.lock.cls == cls for hold in way.dropped)
        for helper in helpers
        for way in helper.exits
    )


def _locks_unless_told(analysis: Analysis, edge: Edge, taking: Event) -> bool:
    """The callee does the same work with the lock or without, as what it is given decides."""
    body, events = edge.callee.body, edge.callee.events
    work = [(e.op, any(h.op is taking.op for h in e.holds)) for e in events]
    under = {op for op, is_held in work if is_held and type(op) in (MemoryOp, Call)}
    asides = {*body.calls}.difference(analysis.identity.work(body))
    inside = (op for op in taking.block.ops if op in under - asides and not is_deferred(op))
    only_locks = taking.block.is_branch and all(
        type(op) is MemoryOp and not op.write for op in inside
    )
    if not (only_locks and any(op in under and not is_held for op, is_held in work)):
        return False
    given = dict(zip(body.params[edge.invocation.target.bound :], edge.call.args, strict=False))
    if body.variadic:
        return body.params[-1] in given
    keys = (test.key for test, _ in taking.block.tests[-1:])
    subjects = {body.unit.comparisons.get(key, (key,))[0] for key in keys}
    known = {n for n, arg in given.items() if arg.truth is not None or arg.constant is not None}
    return not subjects <= known | edge.callee.flags.keys()


def _is_on_the_holders_condition(nesting: Nesting, taking: Event) -> bool:
    """Both lock only if the same field says so."""
    events = (e for e in nesting.route.first[0].events if e.op is nesting.held.op)
    first, second = (
        {
            (use.path[-1], truth)
            for test, truth in event.block.tests[-1:]
            for use in test.uses
            if type(use) is MemoryOp
        }
        for event in (next(events, nesting.route.first[1]), taking)
    )
    return not first.isdisjoint(second)


def _hangs_on_an_option(analysis: Analysis, frame: Frame, event: Event) -> bool:
    """The flag is a field of a struct that the caller passes by value."""
    body, types = frame.body, analysis.types
    given = zip(body.params, body.param_types, strict=True)
    structs = {name for name, type_ in [*given][body.is_method :] if types.shape(type_) == "struct"}
    reads = (use for test, _ in event.block.tests for use in test.uses if type(use) is MemoryOp)
    return event.block.is_branch and any(
        read.path[0] in structs and types.field_type(read.path[-1]).name == "bool" for read in reads
    )


def _describe(analysis: Analysis, faults: Sequence[Fault[Nesting]]) -> Finding:
    nestings = [fault.evidence for fault in faults]
    first, body = nestings[0], faults[0].body
    lock = wording.lock_text(body, first.held)
    again = "read-locked" if first.read else "locked"
    trace: list[Step] = []
    for nesting in nestings[:3]:
        trace.append(wording.taken(nesting.route.first[0].body, nesting.held))
        trace += wording.route(nesting.route, "the same lock is taken again here")
    own = [fault for fault in faults if fault.body is body]
    alike = [fault.line for fault in own if fault.evidence.route.bodies == first.route.bodies]
    place = wording.lines(alike)
    inner = first.route.frame.body
    second = "again" if first.read == first.held.read else f"then {again}"
    detail = (
        f"It is {wording.mode(first.held)} on line {first.held.op.line}, and {second} on {place}"
    )
    if first.route.edges and first.held.op is first.route.edges[0].call:
        detail = f"Both happen within the call on {place}"
    detail += f", through {wording.via(first.route)}." if first.route.edges else "."
    more = [fault.line for fault in own if fault.line not in alike]
    others = [fault.body.name for fault in faults if fault.body.unit is not body.unit]
    places = [
        *[f"on {wording.lines(more)}"] * bool(more),
        *[f"in {wording.names(others)}"] * bool(others),
    ]
    if places:
        detail += f" The same happens {', and '.join(places)}."
    if implicit := next((edge for edge in first.route.edges if edge.call.implicit), None):
        detail += f" `{implicit.call.text}` calls that method on its argument."
    if first.read and first.held.read:
        harm = "which deadlocks once a writer is waiting"
    else:
        harm = "so the goroutine waits for itself for ever"
    if runs_as_callback(first.route):
        detail += " A callback runs under its caller's locks."
    advice = on_reentry(analysis, nestings)
    message = f"`{lock}` is {again} while it is already held, {harm}."
    if first.held.is_of_a_once:
        message = f"`{lock}.Do` is called from within its own function, so it waits for ever."
        advice = f"Keep the function that `{lock}` runs from reaching `{inner.name}`."
    return faults[0].finding(
        message,
        trace,
        detail=detail,
        advice=advice,
        acquired=wording.taken(body, first.held),
    )


CHECK = Check(RULE, find)
