"""The part of `lock-order` about an object that, under its own lock, puts itself on a list.

Whoever walks the list can't want that lock yet, unless the object is put there a second time.
"""

from __future__ import annotations

from rules.checks.analysis import Analysis
from rules.checks.routes import lock_taken
from rules.ir.ops import Value
from rules.locksets.lock_order import Site
from rules.locksets.reach import Route


def joins_the_list_of(analysis: Analysis, joiner: Site, walker: Site) -> bool:
    way, walk = map(analysis.order.route, (joiner, walker))
    if not (way and walk):
        return False
    registries, body = analysis.registries, joiner.frame.body
    lists = registries.fields_above(walk.frame.body, Value(path=lock_taken(walk)), walk.edges)
    appends = filter(registries.appends, registries.filings(lists | registries.listeners_on(walk)))
    own = [w for w in appends if way.event.op in registries.holds_of(w, joiner.taken.cls)]
    if not (own and _joins_once(analysis, way)):
        return False
    if way.edges:
        call = way.edges[0].call
        given = [*call.args[call.has_receiver :]]
    else:
        given = [value for at, value in body.unit.stores if at[:-1] in (w.path for w in own)]
    holder = analysis.types.holder_of(joiner.held.lock.path)
    return any(registries.stands_for(body, value, holder) for value in given)


def _joins_once(analysis: Analysis, way: Route) -> bool:
    """A function that is given a name or a number is mostly called for each of several."""
    frame, event = way.first
    callees = {edge.callee.body for edge in way.edges[:1]}
    calls = {edge.call for edge in frame.calls if edge.callee.body in callees}
    is_keyed = "basic" in map(analysis.types.shape, frame.body.param_types)
    return len(calls) <= 1 and not (is_keyed or event.block.loop)
