"""What the rules ask about a chain of calls: can it be taken, and by way of which callback?"""

from __future__ import annotations

from collections.abc import Iterator

from rules import grounds
from rules.checks.analysis import Analysis
from rules.ir.ops import Path
from rules.locksets.call_graph import Edge
from rules.locksets.reach import MOST_DOUBT, Item, Reach, Route
from rules.pointers.identity import source_name
from rules.verdicts import Citation


def against_route(analysis: Analysis, route: Route) -> Iterator[Citation]:
    if dead := analysis.feasibility.dead_end(route.edges, route.frame.body, route.event.op):
        yield grounds.INFEASIBLE.at(*dead)
    if double := next((body for body in route.bodies if body.is_test_support), None):
        yield grounds.TEST_DOUBLE.at(double, double.line)
    if edge := analysis.slots.runs_anothers_callback(route.edges):
        yield grounds.OTHERS_CALLBACK.at(edge.caller.body, edge.call.line)
    if shut := analysis.gates.shut_on(route):
        body, setting = shut
        yield grounds.GATE_SHUT.at(body, setting.op.line, field=source_name(setting.field))
    if done := _earlier_first_time(analysis, route):
        yield grounds.ALREADY_DONE.at(
            done.caller.body, done.call.line, helper=done.callee.body.name
        )


def _earlier_first_time(analysis: Analysis, route: Route) -> Edge | None:
    """An earlier call of a helper on the route, on the same object, which acts only once."""
    (frame, event), identity = route.first, analysis.identity
    control, flags = analysis.effects.control(frame.body), analysis.happens_before.flags
    onward = (*(edge.event for edge in route.edges[1:]), route.event)
    for position, (edge, then) in enumerate(zip(route.edges, onward, strict=False)):
        helper = edge.callee.body
        if not (helper.is_method and flags.is_for_the_first_time(helper, then)):
            continue
        own: Path = (helper.params[0],)
        for step in reversed(route.edges[: position + 1]):
            own = own and identity.to_caller(own, step.invocation)
        for earlier in (e for e in frame.calls if e.callee.body is helper and not e.event.holds):
            tested = analysis.sections.tested(frame.flow, [test for test, _ in event.block.tests])
            if (
                helper.result_types[-1:]
                and helper.result_types[-1].name == "error"
                and earlier.call not in tested
            ):
                continue
            is_alike = identity.to_caller((helper.params[0],), earlier.invocation) == own != ()
            if (
                is_alike
                and earlier.call.mode == "now"
                and control.always_passes(earlier.call, event.op)
            ):
                return earlier
    return None


def lock_taken(route: Route) -> Path:
    acquires = route.frame.flow.acquires.items()
    return next((hold.lock.path for op, hold in acquires if op is route.event.op), ())


def is_guessed(route: Route) -> bool:
    return any(guesses(route))


def guesses(route: Route) -> Iterator[Edge]:
    """The calls that could as well go elsewhere. A loop over listeners calls every one."""
    pairs = zip((None, *route.edges), route.edges, strict=False)
    return (edge for before, edge in pairs if edge.doubt and not _calls_each(before, edge))


def _calls_each(before: Edge | None, edge: Edge) -> bool:
    """A loop makes the call on each element, or hands each to the closure that does."""
    subject = edge.call.callee or next(iter(edge.call.args), None)
    body = edge.caller.body
    if subject and before and body.parent and subject.variable in body.params:
        given = before.call.args[body.params.index(subject.variable) :]
        edge, subject = before, next(iter(given), None)
    is_element = bool(subject and (subject.key_of or "".join(subject.path[-1:])[:1] == "["))
    return is_element and edge.event.block.loop is not None and not edge.event.block.is_branch


def is_callback(edge: Edge) -> bool:
    return edge.call.dispatch == "value" or edge.invocation.indirect


def _dispatches(edge: Edge) -> bool:
    return bool(edge.doubt) and (is_callback(edge) or _calls_each(None, edge))


def hook_of(route: Route) -> str:
    """The first named function behind a call that chooses among callbacks."""
    for position, edge in enumerate(route.edges):
        if _dispatches(edge):
            bodies = [later.callee.body for later in route.edges[position:]]
            return next((body.name for body in bodies if not body.parent), bodies[0].name)
    return ""


def through_each_hook(reach: Reach[Item], route: Route, cls: str, item: Item) -> Iterator[Route]:
    """The routes to the same item through a later dispatcher's other callbacks."""
    position = next((n for n, edge in enumerate(route.edges) if _dispatches(edge)), 0)
    if not position:
        return
    taken, wanted = route.edges[position], reach.mask([item])
    for edge in taken.caller.calls:
        is_sibling = edge.event is taken.event and edge is not taken
        leads_there = is_sibling and reach.through(edge, cls, MOST_DOUBT) & wanted
        if leads_there and (rest := reach.route(edge, cls, item, MOST_DOUBT)):
            yield Route((*route.edges[:position], *rest.edges), rest.frame, rest.event)
