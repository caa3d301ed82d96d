"""The part of `lock-order` about an object that, under its own lock, puts itself on a list.

Whoever walks the list can't want that lock yet, unless the object is put there a second time.
"""

from __future__ import annotations

from rules.checks.analysis import Analysis
from rules.checks.routes import lock_taken
from rules.ir.ops import Value
from rules.locksets.call_graph import Edge
from rules.locksets.lock_order import Site
from rules.locksets.reach import Route


def joins_the_list_of(analysis: Analysis, joiner: Site, walker: Site) -> bool:
    way, walk = map(analysis.order.route, (joiner, walker))
    if not (way and walk):
        return False
    registries = analysis.registries
    lists = registries.fields_above(walk.frame.body, Value(path=lock_taken(walk)), walk.edges)
    appends = filter(registries.appends, registries.filings(lists | registries.listeners_on(walk)))
    own = [w for w in appends if way.event.op in registries.holds_of(w, joiner.taken.cls)]
    if not (own and _joins_once(analysis, way)):
        return False
    last, lists_filled = way.frame.body, [write.path for write in own]
    stored = [value for at, value in last.unit.stores if at[:-1] in lists_filled]
    found = [path for value in stored for path in registries.objects_in(last, value)]
    for edge in reversed(way.edges):
        outer = (analysis.identity.to_caller(path, edge.invocation) for path in found)
        args = edge.call.args[edge.call.has_receiver :]
        given = (path for arg in args for path in registries.objects_in(edge.caller.body, arg))
        found = [*filter(None, outer), *given]
    return analysis.types.holder_of(joiner.held.lock.path) in found


def _joins_once(analysis: Analysis, way: Route) -> bool:
    """A function that is given a name or a number is mostly called for each of several."""
    is_keyed = "basic" in map(analysis.types.shape, way.bodies[0].param_types)
    return not (is_keyed or way.event.block.loop or any(map(_is_repeated, way.edges)))


def _is_repeated(edge: Edge) -> bool:
    alike = {other.call for other in edge.caller.calls if other.callee.body is edge.callee.body}
    return len(alike) > 1 or edge.event.block.loop is not None
