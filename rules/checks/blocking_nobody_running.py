"""The part of `blocking-under-lock` that knows a wait whose goroutine is not running."""

from __future__ import annotations

from collections.abc import Iterator

from rules import grounds
from rules.blocking.standoffs import Standoff
from rules.blocking.waits import Wait
from rules.checks.analysis import Analysis
from rules.concurrency.contexts import is_group_wait
from rules.ir.ops import Body, Call, ChannelOp, Op, Path
from rules.locksets.call_graph import Edge
from rules.locksets.reach import Route
from rules.locksets.state import Event
from rules.verdicts import Citation


def against_a_standoff(
    analysis: Analysis, wait: Wait, standoff: Standoff, route: Route
) -> Iterator[Citation]:
    if len(wait.on) != 1 or wait.kind not in ("group", "receive"):
        return
    roots = analysis.contexts.all_roots(standoff.route.first[0].body)
    starts = [go for root in roots for go in root.started_by]
    are_all_seen = bool(roots) and all(root.started_by for root in roots)
    stops = zip(route.stops, _awaited_at_each_stop(analysis, wait, route), strict=True)
    for position, ((body, event), awaited) in enumerate(stops):
        if are_all_seen and _has_failed_to_start(analysis, body, event, awaited, starts):
            yield grounds.NOT_STARTED.at(body, event.op.line)
        earlier = _earlier_wait(analysis, route, position, awaited) if awaited else None
        if earlier and _ends_for_good(analysis, wait):
            yield grounds.ALREADY_AWAITED.at(body, earlier.line)


def _awaited_at_each_stop(analysis: Analysis, wait: Wait, route: Route) -> list[Path]:
    paths = [wait.on[0][1].path]
    for edge in reversed(route.edges):
        paths.append(paths[-1] and analysis.identity.to_caller(paths[-1], edge.invocation))
    return paths[::-1]


def _has_failed_to_start(
    analysis: Analysis, body: Body, event: Event, awaited: Path, starts: list[Edge]
) -> bool:
    """It cleans up after an error, in the one call that would have gone on to start them."""
    failures = [test for test, is_set in event.block.tests[-1:] if test.nil_check and is_set]
    tested = analysis.sections.tested(analysis.flows[body], failures)
    failed = [op for op in tested if type(op) is Call]
    is_new = bool(awaited) and analysis.ownership.is_new(body, awaited[0])
    if not (
        failed and (is_new or analysis.happens_before.flags.is_for_the_first_time(body, event))
    ):
        return False
    control, worker = analysis.effects.control(body), analysis.identity.forwarders.worker
    helpers = {worker(target.body) for call in failed for target in analysis.identity.targets(call)}

    def is_still_to_come(go: Edge) -> bool:
        starter = go.caller.body
        if starter is body:
            is_later = control.leads_to(failures[0], go.call)
            return is_later and not control.can_follow(go.call, event.op)
        leads_to = analysis.effects.control(starter).leads_to
        ends = (end for end in starter.returns if leads_to(go.call, end))
        is_last_step = all(end.values and end.values[-1].truth is False for end in ends)
        return starter in helpers and is_last_step and not event.block.loop

    return all(map(is_still_to_come, starts))


def _earlier_wait(analysis: Analysis, route: Route, position: int, awaited: Path) -> Op | None:
    """One for the same thing on every way there: the function's own, or its helper's."""
    body, event = route.stops[position]
    control = analysis.effects.control(body)
    waits = [op for op in control.place if _awaited_by(op) == awaited]
    frame = route.edges[position].caller if position < len(route.edges) else route.frame
    waits += (edge.call for edge in frame.calls if awaited in _awaited_within(analysis, edge))
    return next((op for op in waits if control.always_passes(op, event.op)), None)


def _awaited_within(analysis: Analysis, edge: Edge) -> list[Path]:
    """What the callee always waits for, in its caller's terms."""
    helper, identity = edge.callee.body, analysis.identity
    if edge.doubt or edge.call.mode != "now":
        return []
    if identity.forwarders.worker(helper) is not helper:
        paths = [path for inner in edge.callee.calls for path in _awaited_within(analysis, inner)]
    else:
        plain = (block for block in helper.blocks if not (block.tests or block.loop))
        paths = [_awaited_by(op) for block in plain for op in block.ops]
    return [identity.to_caller(path, edge.invocation) for path in paths if path]


def _awaited_by(op: Op) -> Path:
    if type(op) is ChannelOp and op.action == "receive":
        return op.channel.path
    return op.args[0].path if type(op) is Call and op.mode == "now" and is_group_wait(op) else ()


def _ends_for_good(analysis: Analysis, wait: Wait) -> bool:
    """Only its object's maker adds to the group, or makes the channel that is then closed."""
    awaited = wait.on[0][1]
    if len(awaited.path) < 2:
        return False
    if wait.kind == "receive":
        is_renewed = analysis.registries.assignments(awaited.path[-1])
        return analysis.signals.is_latch(wait) and not is_renewed
    adds = [
        (add.frame.body, add.event.op.args[0].path)
        for add in analysis.signals.enders(wait, "admission", awaited)
        if add.event and type(add.event.op) is Call
    ]
    return bool(adds) and all(path and analysis.ownership.is_new(b, path[0]) for b, path in adds)
