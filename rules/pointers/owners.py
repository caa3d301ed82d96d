"""Finds back pointers: fields by which an object points at the one that made and keeps it."""

from __future__ import annotations

from collections import defaultdict

from rules.ir.ops import Body, Call, Value
from rules.pointers.values import ValueFlow
from rules.symbols.types import owner, pointee

_MOST_CALLERS_UP = 3


def owner_pointers(values: ValueFlow) -> dict[str, str]:
    """Each such field, with the type that it points at.

    A field qualifies when some store puts the maker there (the receiver, or an object under
    construction) and no method of that type stores another object of its type.
    """
    callers: defaultdict[str, list[tuple[Body, Call]]] = defaultdict(list)
    for body in values.bodies.values():
        for call in body.calls:
            if call.dispatch == "static":
                callers[call.name].append((body, call))

    def verdicts(body: Body, value: Value, depth: int) -> set[tuple[str, bool]]:
        top, kept = body.unit.bodies[0], pointee(value.type).name
        if not value.path:
            return set()
        root = value.path[0] if len(value.path) == 1 else ""
        if top.is_method and pointee(top.param_types[0]).name == kept:
            return {(kept, root == top.params[0])}
        if root in top.params and depth:
            position = top.params.index(root)
            return {
                verdict
                for caller, call in callers[top.key]
                if position < len(call.args)
                for verdict in verdicts(caller, call.args[position], depth - 1)
            }
        is_filled_here = any(len(path) > 1 and path[0] == root for path, _ in body.unit.stores)
        is_new = is_filled_here and (root in body.unit.made or root in body.unit.results)
        return {(kept, True)} if is_new and value.type.kind == "pointer" else set()

    found: defaultdict[str, set[tuple[str, bool]]] = defaultdict(set)
    for body in values.bodies.values():
        for path, value in body.unit.stores if body.parent is None else ():
            if len(path) > 1 and path[-1][0] != "[":
                found[path[-1]] |= verdicts(body, value, _MOST_CALLERS_UP)

    pointers = {}
    for field, seen in found.items():
        if len(seen) == 1 and (verdict := next(iter(seen)))[1] and verdict[0] != owner(field):
            pointers[field] = verdict[0]
    return pointers
