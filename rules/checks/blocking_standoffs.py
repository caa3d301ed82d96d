"""The part of `blocking-under-lock` about a wait that only a user of the same lock can end."""

from __future__ import annotations

from collections.abc import Iterator

from rules import grounds
from rules.blocking.standoffs import Standoff
from rules.checks.analysis import Analysis
from rules.checks.blocking_nobody_running import against_a_standoff
from rules.checks.blocking_stall import Stall
from rules.checks.routes import against_route, guesses, is_callback
from rules.concurrency.lifecycle import is_on_own_object
from rules.concurrency.slots import are_apart
from rules.ir.ops import Body, Call, ChannelOp, MemoryOp, Path, Value
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.reach import Route
from rules.pointers.identity import is_field, source_name
from rules.symbols.types import owner
from rules.thresholds import FORKS_IN_A_SHOWN_DEADLOCK
from rules.verdicts import Citation, Verdict, decide


def find_standoff(analysis: Analysis, stall: Stall, route: Route) -> Standoff | None:
    found = analysis.standoffs.of(analysis.enabling(stall.hold, route, stall.wait))
    if found is None or stall.doubt + found.route.doubt > 3:
        return None
    if _lock_only_other_objects(analysis, stall, found) or _is_unstarted(
        analysis, stall, found, route
    ):
        return None
    # An ender that runs the holder's own function is a shared helper, serving another object.
    if any(edge.callee.body is stall.frame.body for edge in found.route.edges):
        return found._replace(awaits="itself") if _stops_itself(analysis, stall, found) else None
    # So is a type that only wraps a WaitGroup, and runs whatever it is given.
    _, awaited = stall.wait.on[0]
    is_wrapped = len(awaited.path) > 2 and awaited.path[-1].endswith(".WaitGroup")
    if is_wrapped and any(edge.call.dispatch == "value" for edge in found.route.edges):
        return None
    # A buffer of one fills only if it is sent to again and again.
    is_one_shot = analysis.waits.has_room(stall.wait) and not found.signal.is_consumer
    return None if is_one_shot else found


def _is_unstarted(analysis: Analysis, stall: Stall, standoff: Standoff, route: Route) -> bool:
    """What it awaits belongs to a new object that no goroutine has been given yet."""
    path, ender = stall.wait.on[0][1].path, standoff.route.first[0].body
    for edge in reversed(route.edges) if len(stall.wait.on) == 1 else ():
        if ender in analysis.contexts.reached_from(edge.callee.body):
            return False
        caller, path = edge.caller.body, path and analysis.identity.to_caller(path, edge.invocation)
        is_its_own = (
            path[1:] and analysis.identity.canonical(caller.unit, (*path, "."))[0] == path[0]
        )
        if is_its_own and analysis.ownership.is_owned(caller, path, edge.call):
            return True
    return False


def _stops_itself(analysis: Analysis, stall: Stall, standoff: Standoff) -> bool:
    """An object's goroutine calls the method of that same object that waits for it."""
    route, awaited = standoff.route, stall.wait.on[0][1].path
    is_beside = (
        stall.wait.kind != "send"
        and len(awaited) == 2
        and analysis.types.is_beside(awaited[-1], stall.hold.lock.cls)
    )
    way_down = stall.route(analysis)
    edges = (*route.edges, *(way_down.edges if way_down else ()))
    is_own = all(
        is_on_own_object(e.caller.body.unit.bodies[0], e.call) and not e.doubt for e in edges
    )
    is_own &= any(edge.callee is stall.frame for edge in route.edges)
    is_own &= not route.event.block.tests  # Else a flag may keep all but the first call out.
    return is_beside and is_own and bool(analysis.contexts.goroutine_above(route.first[0].body))


def judge_standoff(analysis: Analysis, stall: Stall, standoff: Standoff, route: Route) -> Verdict:
    wait, holder = stall.wait, (stall.frame.body, stall.event.op.line)
    evidence = _deadlock(analysis, stall, standoff, route)
    is_buffered = wait.kind == "send" and bool(analysis.values.capacity(wait.on[0][1]))
    is_likely = evidence.reason.code == grounds.LIKELY_STANDOFF.code
    is_guessed = _may_mix_two_calls(stall, standoff, route)
    is_guessed |= _is_another_callers_work(analysis, stall, standoff, route)
    is_guessed |= _waits_behind_an_interface(route)
    is_far = is_likely and _passes_a_third_object(stall, route)
    signs = (
        (grounds.FAR_WAIT.at(wait.body, wait.op.line), is_far),
        (grounds.BUFFERED.at(wait.body, wait.op.line), is_buffered and is_likely),
        (grounds.GUESSED_TARGET.at(*holder), is_guessed),
        (
            grounds.OTHER_OBJECT.at(*holder),
            _awaits_another_object(analysis, stall, standoff, route),
        ),
        (
            grounds.ALREADY_SENT.at(wait.body, wait.op.line),
            _has_seen_it_closed(analysis, stall, route),
        ),
        (
            grounds.ALREADY_SENT.at(wait.body, wait.op.line),
            _has_seen_it_sent(analysis, stall, standoff, route),
        ),
    )
    against = (citation for citation, holds in signs if holds)
    idle = against_a_standoff(analysis, wait, standoff, route)
    return decide(evidence, (*against, *idle, *against_route(analysis, route)))


def _deadlock(analysis: Analysis, stall: Stall, standoff: Standoff, route: Route) -> Citation:
    """It is shown only if the wait can't pass by itself, and both ways are short and certain."""
    sizes = (
        analysis.values.capacity(channel) for action, channel in stall.wait.on if action == "send"
    )
    room = 0 if route.forks or stall.event.block.tests else 1
    is_shown = all((size or 0) <= room for size in sizes)
    is_shown &= not (route.doubt or standoff.route.doubt)
    is_fed = stall.wait.kind == "send" and standoff.signal.is_consumer
    most = (
        FORKS_IN_A_SHOWN_DEADLOCK
        if is_fed or _is_about_one_object(analysis, stall, standoff)
        else 0
    )
    is_shown &= route.forks + standoff.route.forks <= most
    is_shown &= not _is_only_its_way_out(analysis, stall, standoff)
    ground = grounds.STANDOFF if is_shown else grounds.LIKELY_STANDOFF
    names = {"ender": standoff.signal.frame.body.name, "lock": source_name(stall.hold.lock.cls)}
    return ground.at(standoff.route.frame.body, standoff.route.event.op.line, **names)


def _is_only_its_way_out(analysis: Analysis, stall: Stall, standoff: Standoff) -> bool:
    """What is held up is a shutdown, and the send beside that has a buffer or a receiver."""
    wait, event = stall.wait, standoff.signal.event
    is_shutdown = wait.kind == "select" and event and getattr(event.op, "action", "") == "close"
    return bool(is_shutdown) and any(
        analysis.values.capacity(channel) or analysis.signals.enders(wait, action, channel)
        for action, channel in wait.on
        if action == "send"
    )


def _awaits_another_object(
    analysis: Analysis, stall: Stall, standoff: Standoff, route: Route
) -> bool:
    """The goroutine that needs the lock works for another group, or another pool of this type."""
    slots, (frame, event), awaited = analysis.slots, standoff.signal, stall.wait.on[0][1].path
    if len(stall.wait.on) > 1 or not awaited:
        return False
    op, signalled = event and event.op, Path()
    if type(op) is ChannelOp:
        signalled = op.channel.path
    elif type(op) is Call and op.name.startswith("sync:"):
        signalled = op.args[0].path
    if len(awaited) == 1:
        return are_apart(slots.of(route.frame, awaited, route.edges), slots.of(frame, signalled))
    if not slots.is_its_holders_own(awaited[-1]):
        return False
    theirs = slots.of(frame, signalled[:-1]) if signalled[-1:] == awaited[-1:] else None
    callbacks = [edge.callee.body for edge in standoff.route.edges if is_callback(edge)]
    for callback in ([frame.body] * (not event) + callbacks)[:1]:
        theirs = slots.keeping(callback, owner(awaited[-1])) or theirs
    return are_apart(slots.of(route.frame, awaited[:-1], route.edges), theirs)


def _has_seen_it_closed(analysis: Analysis, stall: Stall, route: Route) -> bool:
    """Within the hold, it has asked the channel's object whether that is closed."""
    (frame, event), flags = route.first, analysis.happens_before.flags
    tested = {test for test, truth in event.block.tests if truth and test.line > stall.hold.op.line}
    blocks = (block for block in frame.body.blocks if block.ops and block.ops[-1] in tested)
    polls = (flags.polled(block, key) for block in blocks for _, key, _ in block.exits[:1])
    awaited = {channel.path for action, channel in stall.wait.on if action == "receive"}
    for edge in reversed(route.edges):
        awaited = {analysis.identity.to_caller(path, edge.invocation) for path in awaited if path}
    return any(
        call.args[0].path + channel.path[1:] in awaited - {()}
        for call, _, channel in filter(None, polls)
        if call.args
    )


def _has_seen_it_sent(analysis: Analysis, stall: Stall, standoff: Standoff, route: Route) -> bool:
    """It receives only after a test of what is recorded as the channel is filled or closed."""
    wait, (frame, send), cls = stall.wait, standoff.signal, stall.hold.lock.cls
    if not (send and wait.kind == "receive" and type(send.op) is ChannelOp):
        return False
    if send.op.action != "close" and not analysis.values.capacity(wait.on[0][1]):
        return False
    if not analysis.entry.surely_held(frame, send) & analysis.entry.bit(cls):
        return False
    held = {e.op for e in route.frame.events if e.holds == route.event.holds}
    seen = {
        (wait.body.unit.node(op.path), truth)
        for test, truth in route.event.block.tests
        if not test.key.startswith("( ")
        for op in analysis.sections.tested(analysis.flows[wait.body], [test]) & held
        if type(op) is MemoryOp
    }
    return any(
        (body.unit.node(op.path), op.value.truth if op.value else False) in seen
        for body in (frame.body, standoff.route.first[0].body)
        for op in body.ops()
        if type(op) is MemoryOp and op.write
    )


def _waits_behind_an_interface(route: Route) -> bool:
    """Only one of several implementations waits, and the call may reach another."""
    return not all(map(is_callback, guesses(route)))


def _passes_a_third_object(stall: Stall, route: Route) -> bool:
    """The holder does not itself pick the object that waits, which may be another of its type."""
    ends = {owner(body.unit.key) for body in (stall.frame.body, stall.wait.body)}
    ends.add(owner(stall.hold.lock.cls))
    # One that goes through all its parts in a loop picks none.
    between = (e.caller.body.unit.bodies[0] for e in route.edges if not e.event.block.loop)
    is_apart = owner(stall.wait.body.unit.key) != owner(stall.hold.lock.cls)
    return is_apart and any(b.is_method and owner(b.unit.key) not in ends for b in between)


def _may_mix_two_calls(stall: Stall, standoff: Standoff, route: Route) -> bool:
    """Each call of a helper has its own lock or group, but all its callbacks seem to share one."""
    waiter = stall.wait.body.unit
    owners = {stall.frame.body.unit} if "|" in stall.hold.lock.cls else set()
    owners.update(waiter for _, on in stall.wait.on if on.path and on.path[0] in waiter.made)
    edges = (*route.edges, *standoff.route.edges)
    return any(e.doubt and is_callback(e) and e.caller.body.unit in owners for e in edges)


def _is_about_one_object(analysis: Analysis, stall: Stall, standoff: Standoff) -> bool:
    """What is awaited lies beside the lock, or is the holder's own, and the ender goes straight."""
    wait, cls = stall.wait, stall.hold.lock.cls
    is_beside = any(on.path and analysis.types.is_beside(on.path[-1], cls) for _, on in wait.on)
    is_own = wait.body.unit is stall.frame.body.unit
    is_straight = all(edge.call.dispatch != "value" for edge in standoff.route.edges)
    return (is_beside or is_own) and is_straight


def _is_another_callers_work(
    analysis: Analysis, stall: Stall, standoff: Standoff, route: Route
) -> bool:
    """The group is made on the way to the wait, but nobody on that way gives it this function."""
    values, group, holder = analysis.values, stall.wait.on[0][1].path, stall.frame.body
    is_own = "".join(group[:1]) in stall.wait.body.unit.made
    for edge in reversed(route.edges):
        group = group and analysis.identity.to_caller(group, edge.invocation)
        is_own |= "".join(group[:1]) in edge.caller.body.unit.made
    first = standoff.route.first[0]
    if stall.wait.kind != "group" or not (
        is_own and route.edges and first is standoff.signal.frame
    ):
        return False
    edges = (*(go for go in first.started_by if go.invocation.indirect), *standoff.route.edges[:1])
    run = next((edge.callee.body for edge in edges if is_callback(edge)), None)
    own = (call for body in holder.unit.bodies for call in body.calls)
    on_group = [c for c in own if group and any(arg.path[:1] == group[:1] for arg in c.args)]
    starters = [target.body for call in on_group for target in analysis.identity.targets(call)]
    given = [arg for call in (route.edges[0].call, *on_group) for arg in call.args]
    for body in (inner for below in (*route.bodies[1:], *starters) for inner in below.unit.bodies):
        args = (arg for call in body.calls for arg in (*call.args, call.callee) if arg)
        given += (arg for arg in args if not _is_passed_in(body, arg))
    tokens = {token for arg in given for token in values.tokens(arg.source)}
    return run is not None and run not in {target.body for target in values.functions(tokens)}


def _is_passed_in(body: Body, function: Value) -> bool:
    """It is a parameter, or an element of one."""
    root, *steps = function.path or ("",)
    return root in body.unit.bodies[0].params and not any(map(is_field, steps))


def _lock_only_other_objects(analysis: Analysis, stall: Stall, standoff: Standoff) -> bool:
    """The waiter's own goroutines take only the locks of children, or of objects that it made."""
    waiter, identity, way_down = stall.wait.body, analysis.identity, stall.route(analysis)
    holder_of, starts = analysis.types.holder_of, standoff.route.first[0].started_by
    held = holder_of(stall.hold.lock.path)
    if not (held and way_down and starts and all(go.caller.body is waiter for go in starts)):
        return False

    def is_another(go: Edge, route: Route) -> bool:
        lock = next(h.lock for op, h in route.frame.flow.acquires.items() if op is route.event.op)
        for edge in (*reversed(route.edges), go):
            lock = identity.lock_to_caller(lock, edge.invocation)
        if len(holder_of(lock.path)) == 1 and analysis.ownership.is_new(waiter, lock.path[0]):
            return bool(way_down.edges) or holder_of(lock.path) != held
        for edge in reversed(way_down.edges):
            lock = identity.lock_to_caller(lock, edge.invocation)
        holder = holder_of(lock.path)
        return holder[: len(held)] == held != holder and holder[-1][0] == "["

    goroutines, cls = way_down.frame.starts, stall.hold.lock.cls
    routes = [(go, route) for go in goroutines for route in _routes_to(analysis, go.callee, cls)]
    return bool(routes) and all(is_another(*each) for each in routes)


def _routes_to(analysis: Analysis, frame: Frame, cls: str) -> Iterator[Route]:
    """One for each operation of the function that takes a lock of this class."""
    reach = analysis.acquisitions.reach
    own = reach.own.get(frame, ())
    yield from (Route((), frame, event) for event, taken in own if taken.cls == cls)
    for edge in frame.calls:
        for taken, doubt in reach.below(edge, cls):
            if taken.cls == cls and (route := reach.route(edge, cls, taken, doubt)):
                yield route
