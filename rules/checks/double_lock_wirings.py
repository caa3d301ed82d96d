"""The part of `double-lock` about a listener or a hook that points back at its keeper."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

from rules.checks.analysis import Analysis
from rules.ir.ops import ADDRESS_TOKEN, Body, Call, MemoryOp, Path, Unit
from rules.locksets.nesting import Nesting
from rules.locksets.traversal import reachable
from rules.pointers.identity import is_field
from rules.symbols.types import owner, pointee


class Wiring(NamedTuple):
    body: Body
    line: int


class Wirings:
    def __init__(self, analysis: Analysis) -> None:
        self._identity, self._bodies = analysis.identity, analysis.values.bodies.values()
        self._captures = analysis.ownership.captures
        self._called_from = analysis.contexts.called_from
        self._of = cache(self._first)

    def behind(self, nesting: Nesting) -> Wiring | None:
        """The second lock is reached from the first one's object, through what that was given."""
        frame, event = nesting.route.first
        held, taken = nesting.held.lock.path, nesting.taken.path
        if taken[0] != held[0]:
            taken = self._identity.origin(frame.body.unit, taken)
        if self._is_borrowed(held, taken):
            return Wiring(frame.body, event.op.line)
        is_further = len(taken) > len(held) + 1 and taken[: len(held) - 1] == held[:-1]
        if not (is_further and len(held) > 1 and is_field(field := taken[-2])):
            return None
        entered = (e.callee.body for e in nesting.route.edges if e.call.dispatch != "static")
        is_called_back = any(b.parent or owner(b.key) == owner(field) for b in entered)
        is_apt = is_called_back and owner(field) != owner(held[-1])
        return self._of(field, taken[len(held) - 1]) if is_apt else None

    def _is_borrowed(self, held: Path, taken: Path) -> bool:
        """A part of the locked object points at a mutex that can only be its keeper's."""
        steps = [step for step in taken[len(held) - 1 :] if is_field(step)]
        is_of_a_part = len(held) > 1 and taken[: len(held) - 1] == held[:-1] and len(steps) == 2
        tokens = self._identity.values.objects(taken[-1]) if is_of_a_part else ()
        if tokens != {ADDRESS_TOKEN + held[-1]} or owner(taken[-1]) == owner(held[-1]):
            return False
        fillers = self._stores.get(steps[0], ())
        return bool(fillers) and not any(
            _has_another(b, path[0], owner(held[-1])) for b, path, _ in fillers
        )

    def _first(self, field: str, kept_in: str) -> Wiring | None:
        """Where whatever has this field is given to the very object that the field points at."""
        return next(chain(self._by_a_method(field, kept_in), self._by_construction(field)), None)

    def _by_a_method(self, field: str, kept_in: str) -> Iterator[Wiring]:
        """As in `bus.Add(&relay{bus: bus})`, or `s.cache.OnEvict(s.evicted)`."""
        canonical = self._identity.canonical
        kept = pointee(self._identity.types.declared_type(field)).name
        for body, call in self._method_calls.get(kept, ()):
            keeper = canonical(body.unit, (*call.args[0].path, "."))
            given = (arg.path for arg in call.args[1:] if arg.path)
            parts = self._ingredients(body.unit, *given)
            is_same = any(canonical(body.unit, (*part, field, ".")) == keeper for part in parts)
            if is_same and keeper[0] not in body.unit.reassigned and self._fills(call, kept_in):
                yield Wiring(body, call.line)

    def _fills(self, call: Call, field: str) -> bool:
        callees = (b for t in self._identity.targets(call) for b in self._called_from(t.body))
        ops = (op for callee in callees for op in callee.ops())
        return any(type(op) is MemoryOp and op.write and field in op.path for op in ops)

    def _by_construction(self, field: str) -> Iterator[Wiring]:
        """As in `s.cache = newCache(s.evicted)`."""
        for body, path, made in self._stores.get(field, ()):
            if path[:-1] in self._ingredients(body.unit, made):
                writes = (op for op in body.ops() if getattr(op, "path", ()) == path)
                yield Wiring(body, next((op.line for op in writes), body.line))

    def _ingredients(self, unit: Unit, *objects: Path) -> set[Path]:
        """The objects, and all that the function has put into those that it makes."""

        def parts(path: Path) -> Iterator[Path]:
            root = path[0] if len(path) == 1 else ""
            yield from filter(None, unit.made.get(root, {}).values())
            if "^closure" in unit.made.get(root, ()):
                yield from ((name,) for body in unit.bodies for name in self._captures(body))
            if root in unit.results and _only_makes(unit.results[root][0]):
                yield from (arg.path for arg in unit.results[root][0].args if arg.path)

        return set(reachable(objects, parts))

    @cached_property
    def _method_calls(self) -> dict[str, list[tuple[Body, Call]]]:
        found = defaultdict(list)
        for body in self._bodies:
            for call in body.calls:
                if call.has_receiver and len(call.args) > 1 and call.args[0].path:
                    found[pointee(call.args[0].type).name].append((body, call))
        return found

    @cached_property
    def _stores(self) -> dict[str, list[tuple[Body, Path, Path]]]:
        found = defaultdict(list)
        for body in self._bodies:
            for path, value in body.unit.stores if body.parent is None else ():
                found[path[-1]].append((body, path, value.path))
        return found


def _has_another(body: Body, root: str, struct: str) -> bool:
    given = zip(body.params, body.param_types, strict=True)
    return any(pointee(type_).name == struct for name, type_ in given if name != root)


def _only_makes(call: Call) -> bool:
    """A constructor or an option, as opposed to a method that finds something."""
    return call.dispatch == "static" and not call.has_receiver
