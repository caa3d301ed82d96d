"""The part of `double-lock` about an object that is looked up again by its own key.

A key is a field by which objects of its type are filed in a map, a key of the object's own map, or
the parameter by which it was found. It is followed down the calls, to the lookup whose result is
locked.
"""

from __future__ import annotations

from collections.abc import Iterator

from rules.checks.analysis import Analysis
from rules.ir.ops import Body, LockOp, Path, Value
from rules.locksets.acquisitions import Taken
from rules.locksets.call_graph import Edge, Frame
from rules.locksets.nesting import Nesting
from rules.locksets.reach import Route
from rules.locksets.state import Hold
from rules.symbols.types import pointee

_MOST_CALLS = 7


def looked_up_again(analysis: Analysis) -> Iterator[Nesting]:
    filed_by = _filing_fields(analysis)
    for frame in analysis.graph.frames:
        for edge in frame.calls if frame.flow.acquires else ():
            for hold in edge.event.holds:
                own = analysis.types.holder_of(hold.op.lock.path) if type(hold.op) is LockOp else ()
                given = [*_given_keys((edge,), own, filed_by)] if own else []
                table = "" if given else _table(frame.body, own)
                for edges, keys in given or _with_the_same_key(edge, own):
                    for route in _follow(analysis, hold, edges, keys, set(), table):
                        assert type(route.event.op) is LockOp
                        yield Nesting(hold, hold.lock, route.event.op.read, route)


def _given_keys(
    edges: tuple[Edge, ...], own: Path, filed_by: set[str]
) -> Iterator[tuple[tuple[Edge, ...], set[int]]]:
    """The calls that are given a key of the locked object, here or in one of its methods."""
    call, helper = edges[-1].call, edges[-1].callee
    if keys := {n for n, arg in enumerate(call.args) if _is_key(arg, own, filed_by)}:
        yield edges, keys
    elif len(edges) == 1 and call.dispatch == "static" and call.has_receiver:
        for edge in helper.calls if call.args[0].path == own else ():
            if not edge.event.dropped:
                yield from _given_keys((*edges, edge), (helper.body.params[0],), filed_by)


def _with_the_same_key(edge: Edge, own: Path) -> Iterator[tuple[tuple[Edge, ...], set[int]]]:
    """The call goes to the table in which the object was found, with the key that found it."""
    unit, call = edge.caller.body.unit, edge.call
    getter, _ = unit.results.get("".join(own), (None, 0))
    table, names = own[:-2], [step[1:-1] for step in own[-1:] if step[0] == "["]
    if getter and getter.has_receiver:
        table, names = getter.args[0].path, [arg.variable for arg in getter.args[1:]]
    is_same = table and call.has_receiver and call.args[0].path == table
    if is_same and len(names) == 1 and names[0] in set(edge.caller.body.params) - unit.reassigned:
        keys = {n for n, arg in enumerate(call.args) if arg.variable == names[0]}
        yield from [((edge,), keys)] * bool(keys)


def _filing_fields(analysis: Analysis) -> set[str]:
    """The fields whose value is the key under which their object is put into a map."""
    found = set()
    for body in analysis.flows:
        for key, value in _insertions(body):
            if key[:-1] == [value.variable]:
                found.add(f"{pointee(value.type).name}{key[-1]}")
            fields = body.unit.made.get(value.path[0], {}) if len(value.path) == 1 else {}
            found.update(field for field, first in fields.items() if first == tuple(key))
    return found


def _insertions(body: Body) -> Iterator[tuple[list[str], Value]]:
    """Each with the words of its key."""
    for path, value in body.unit.stores if body.parent is None else ():
        if path[-1][0] == "[":
            yield path[-1][1:-1].split(" "), value
    for call in body.calls:
        if call.name in ("sync:Map.Store", "sync:Map.LoadOrStore") and len(call.args) == 3:
            yield [call.args[1].variable], call.args[2]


def _is_key(arg: Value, own: Path, filed_by: set[str]) -> bool:
    beyond = arg.path[len(own) :] if arg.path[: len(own)] == own else ()
    return (len(beyond) == 1 and beyond[0] in filed_by) or arg.key_of[:-1] == own != ()


def _follow(
    analysis: Analysis,
    hold: Hold,
    edges: tuple[Edge, ...],
    positions: set[int],
    seen: set[tuple[Frame, frozenset[int]]],
    table: str,
) -> Iterator[Route]:
    """With a `table`, only a lookup in that one counts."""
    edge, reach, cls = edges[-1], analysis.acquisitions.reach, hold.lock.cls
    if (visit := (edge.callee, frozenset(positions))) in seen or not _can_take(analysis, edge, cls):
        return
    seen.add(visit)
    frame, params = edge.callee, edge.callee.body.params[edge.invocation.target.bound :]
    keys = {params[n] for n in positions if n < len(params)} - frame.body.unit.reassigned
    for event, taken in reach.own.get(frame, ()):
        holder = analysis.types.holder_of(event.op.lock.path) if type(event.op) is LockOp else ()
        if taken.cls == cls and _is_found_by(frame.body, holder, keys, table):
            yield Route(edges, frame, event)
    for call in frame.calls if len(edges) < _MOST_CALLS else ():
        args = call.call.args
        if call.call.has_receiver and _is_found_by(frame.body, args[0].path, keys, table):
            yield from _on_receiver(analysis, (*edges, call), cls)
        elif passed := {n for n, arg in enumerate(args) if arg.variable in keys}:
            yield from _follow(analysis, hold, (*edges, call), passed, seen, table)


def _table(body: Body, found: Path) -> str:
    """The getter that has returned an object, or the field of which it is an element."""
    getter, _ = body.unit.results.get("".join(found), (None, 0))
    return getter.name if getter else "".join(found[-2:-1])


def _is_found_by(body: Body, path: Path, keys: set[str], table: str) -> bool:
    if table not in ("", _table(body, path)):
        return False
    if len(path) == 1 and path[0] in body.unit.results:
        call, _ = body.unit.results[path[0]]
        args = call.args[call.has_receiver :]
        types = {arg.type for arg in args if arg.variable in keys}
        # A second argument of the key's type could as well be the one that selects.
        return sum(arg.type in types for arg in args) == 1
    return bool(path) and path[-1][0] == "[" and path[-1][1:-1] in keys


def _on_receiver(analysis: Analysis, edges: tuple[Edge, ...], cls: str) -> Iterator[Route]:
    """Where the last callee locks its receiver, itself or by way of that object's other methods."""
    ways, seen = [edges], {edges[-1].callee}
    for way in ways:
        frame = way[-1].callee
        receiver = tuple(frame.body.params[:1])
        for event in frame.events:
            hold = frame.flow.acquires.get(event.op) if type(event.op) is LockOp else None
            if (
                hold
                and hold.lock.cls == cls
                and analysis.types.holder_of(hold.lock.path) == receiver
            ):
                yield Route(way, frame, event)
        for edge in frame.calls if len(way) < _MOST_CALLS else ():
            is_own = edge.call.has_receiver and edge.call.args[0].path == receiver
            is_next = is_own and not edge.event.block.tests and edge.callee not in seen
            if is_next and _can_take(analysis, edge, cls):
                seen.add(edge.callee)
                ways.append((*way, edge))


def _can_take(analysis: Analysis, edge: Edge, cls: str) -> bool:
    reach = analysis.acquisitions.reach
    own = reach.mask((Taken(cls, False), Taken(cls, True)))
    return not edge.invocation.indirect and bool(reach.through(edge, cls, 1) & own)
