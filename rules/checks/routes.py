"""What the rules ask about a chain of calls: can it be taken, and by way of which callback?"""

from __future__ import annotations

from collections.abc import Iterator

from rules import grounds
from rules.checks.analysis import Analysis
from rules.locksets.call_graph import Edge
from rules.locksets.reach import MOST_DOUBT, Item, Reach, Route
from rules.verdicts import Citation


def against_route(analysis: Analysis, route: Route) -> Iterator[Citation]:
    if dead := analysis.feasibility.dead_end(route.edges, route.frame.body, route.event.op):
        yield grounds.INFEASIBLE.at(*dead)
    if double := next((body for body in route.bodies if body.is_test_support), None):
        yield grounds.TEST_DOUBLE.at(double, double.line)


def _dispatches(edge: Edge) -> bool:
    return bool(edge.doubt) and (edge.call.dispatch == "value" or edge.invocation.indirect)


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
