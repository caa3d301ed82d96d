"""The part of `lock-order` about an object that, under its own lock, puts itself on a list.

Whoever walks the list can't want that lock yet, unless the object is put there a second time.
"""

from __future__ import annotations

from rules.checks.analysis import Analysis
from rules.checks.routes import lock_taken
from rules.ir.ops import Body, Path, Value
from rules.locksets.lock_order import Site
from rules.locksets.reach import Route


def joins_the_list_of(analysis: Analysis, joiner: Site, walker: Site) -> bool:
    way, walk = map(analysis.order.route, (joiner, walker))
    if not (way and walk):
        return False
    registries, body = analysis.registries, joiner.frame.body
    appends = filter(registries.appends, registries.filings(_lists_on(analysis, walk)))
    own = [w for w in appends if way.event.op in registries.holds_of(w, joiner.taken.cls)]
    if not (own and _joins_once(analysis, way)):
        return False
    if way.edges:
        call = way.edges[0].call
        given = [*call.args[call.has_receiver :]]
    else:
        given = [value for at, value in body.unit.stores if at[:-1] in (w.path for w in own)]
    holder = analysis.types.holder_of(joiner.held.lock.path)
    return any(_stands_for(analysis, body, value, holder) for value in given)


def _lists_on(analysis: Analysis, walk: Route) -> set[str]:
    """Where it has found the locked object, or the listener or the callback that leads to it."""
    above = analysis.registries.fields_above
    found = above(walk.frame.body, Value(path=lock_taken(walk)), walk.edges)
    for depth, edge in enumerate(walk.edges):
        if subject := edge.call.callee or (edge.call.dispatch == "method" and edge.call.args[0]):
            found |= above(edge.caller.body, subject, walk.edges[:depth])
    return found


def _joins_once(analysis: Analysis, way: Route) -> bool:
    """A function that is given a name or a number is mostly called for each of several."""
    frame, event = way.first
    callees = {edge.callee.body for edge in way.edges[:1]}
    calls = {edge.call for edge in frame.calls if edge.callee.body in callees}
    is_keyed = "basic" in map(analysis.types.shape, frame.body.param_types)
    return len(calls) <= 1 and not (is_keyed or event.block.loop)


def _stands_for(analysis: Analysis, body: Body, value: Value, holder: Path) -> bool:
    """It is that object, one of its methods, or a closure over it."""
    captured = body.unit.made.get("".join(value.path), {}).values()
    closures = (target.body for target in analysis.values.functions([value.source]))
    roots = [(root,) for closure in closures for root in analysis.ownership.captures(closure)]
    return holder in (value.path, *captured, *roots)
