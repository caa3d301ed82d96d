"""Tells whether an object still belongs to the function that made it.

An object is *owned* until it is published: put into guarded state, sent on a channel, or given to
a goroutine. A variable is owned only if every assignment that can reach it is of a new object.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache

from rules.ir.control_flow import is_deferred
from rules.ir.ops import (
    FUNCTION_TOKEN,
    Assign,
    Body,
    Call,
    ChannelOp,
    MemoryOp,
    Op,
    Path,
    Unit,
    Value,
)
from rules.locksets.effects import Effects
from rules.pointers.identity import Invocation, collected_from, is_field, returned_values
from rules.pointers.values import Target
from rules.thresholds import CALLS_TO_A_CONSTRUCTOR, CALLS_TO_A_PART, CALLS_TO_A_PUBLICATION

Sharing = frozenset[Body] | None
"""The goroutines that have been given an object, by their first function. None: anyone has it."""
OWNED: frozenset[Body] = frozenset()
_SHARED_STORES = ("sync:Map.", "sync/atomic:Pointer.", "sync/atomic:Value.")


def joined(sharings: Iterable[Sharing]) -> Sharing:
    total = OWNED
    for sharing in sharings:
        if sharing is None:
            return None
        total |= sharing
    return total


class Ownership:
    def __init__(self, effects: Effects) -> None:
        self._effects, self._identity = effects, effects.identity
        self._types, self._control = effects.values.types, effects.control
        self.captures = cache(self._captured_roots)
        self.is_new = cache(self._is_new_root)
        self._publications = cache(self._publications_of)
        # Each answer is kept by the depth that it had left, so none depends on who asked first.
        self._returned = cache(self._sharing_of_result)
        self._origins = cache(self._origins_outside)
        self._parts = cache(_results_stored)

    def is_owned(self, body: Body, path: Path, at: Op) -> bool:
        return self.sharing(body, path, at) == OWNED

    def sharing(self, body: Body, path: Path, at: Op) -> Sharing:
        """Who else can have the object at `path` when `at` runs."""
        root = path[0]
        if root not in body.locals or (root in body.params and root not in body.unit.reassigned):
            return None
        sharing = self._sharing_of_root(body, root, at, CALLS_TO_A_CONSTRUCTOR)
        if sharing is None or len(path) == 1:
            return sharing
        if path[1][0] == "[":
            sources = (source[0] for source in collected_from(body.unit, root))
            is_own = root in body.unit.made and all(self.is_new(body, s) for s in sources)
            return sharing if is_own else None
        # A new object can point at an old one.
        real = self._identity.canonical(body.unit, (*path, "."))
        if real[0] != root:
            return self.sharing(body, real[:1], at)
        if self._origins(body, path, at, CALLS_TO_A_PART):
            return None
        parts = self._parts(body.unit).get(path[:2], ()) if root not in body.unit.made else ()
        return joined((sharing, *(self.sharing(body, part, at) for part in parts)))

    def _origins_outside(self, body: Body, path: Path, at: Op, depth: int) -> set[Path]:
        """Where a part of a new object, or of a copied struct, may have been before."""
        unit, shape = body.unit, self._types.shape
        root, *steps = real = self._identity.canonical(unit, (*path, "."))[:-1]
        if root not in body.locals or root in body.params:
            return {real}
        kinds = (shape(self._types.declared_type(step)) for step in steps if is_field(step))
        if not depth or {"pointer", "interface"}.isdisjoint(kinds):
            return set()
        sources: list[tuple[Path, Op]] = []
        if root in unit.results:
            call, _ = unit.results[root]
            sources += (
                (p, call) for p in {*self._returned_parts(body, root, (*steps,), depth - 1)}
            )
        elif at in self._control(body).place:
            assigns = (op for op in self._since_definition(body, root, at) if type(op) is Assign)
            copies = (
                op for op in assigns if _defines(op, root) and op.value.path not in ((), (root,))
            )
            sources += (((*op.value.path, *steps), op) for op in copies)
        return set[Path]().union(*(self._origins(body, *source, depth - 1) for source in sources))

    def _returned_parts(self, body: Body, root: str, steps: Path, depth: int) -> Iterator[Path]:
        """What the callee has taken from its arguments, in the caller's terms."""
        call, position = body.unit.results[root]
        for invocation in (i for i in self._effects.invocations(body, call) if not i.indirect):
            callee = invocation.target.body
            given = (
                (end, v) for end in callee.returns for v in end.values[position : position + 1]
            )
            for end, value in (pair for pair in given if pair[1].path):
                parts = self._origins(callee, value.path + steps, end, depth)
                yield from filter(None, (self._identity.to_caller(p, invocation) for p in parts))

    def of_variable(self, body: Body, root: str, at: Op) -> Sharing:
        """The goroutines that have captured a local variable when `at` runs."""
        control = self._control(body)
        publications = self._publications(body, root, CALLS_TO_A_PUBLICATION)
        return joined(sharing for op, sharing in publications if control.can_follow(op, at))

    def is_found_or_filed(self, body: Body, root: str) -> bool:
        """It is looked up, or else made and put where others look: all callers get the same one."""
        unit = body.unit
        if root in unit.results:
            call, position = unit.results[root]
            worker = self._identity.forwarders.worker
            getters = [worker(target.body) for target in self._identity.targets(call)]
            return len(getters) == 1 and self._are_found_or_filed(
                getters[0], [value.path for value in returned_values(getters[0], position)]
            )
        return root in unit.assigned and self._are_found_or_filed(body, [(root,)])

    def _are_found_or_filed(self, body: Body, paths: list[Path]) -> bool:
        unit = body.unit
        paths = [*paths, *(s for p in paths if len(p) == 1 for s in unit.assigned.get(p[0], ()))]
        calls = (unit.results[path[0]][0] for path in paths if path and path[0] in unit.results)
        is_found = any(call.name.startswith(_SHARED_STORES) for call in calls) or any(
            self._is_shared_place(body, path) for path in paths if path
        )
        roots = [path[0] for path in paths if len(path) == 1]
        is_filed = any(self._publications(body, root, CALLS_TO_A_PUBLICATION) for root in roots)
        return is_found and is_filed and any(self.is_new(body, root) for root in roots)

    def is_made_in(self, unit: Unit, root: str) -> bool:
        return any(self.is_new(body, root) for body in unit.bodies)

    def _is_new_root(self, body: Body, root: str) -> bool:
        return root in body.locals and self._birth(body, root, CALLS_TO_A_CONSTRUCTOR) is not None

    def _birth(self, body: Body, root: str, depth: int) -> Sharing:
        """Who has an object at the moment when the function gets it."""
        if root in body.unit.made:
            return OWNED
        call, position = body.unit.results.get(root, (None, 0))
        if call is None:
            return None
        targets = self._identity.targets(call)
        if not depth:  # A recursion hands on what its other returns have made.
            return OWNED if [target.body for target in targets] == [body] else None
        given = _passed_through(call, targets[0], position) if len(targets) == 1 else ()
        # Through a variable, as in `b = b.with(x)`, the search would branch at every assignment.
        if given and (given[0] in body.unit.made or given[0] in body.unit.results):
            before = self._sharing_of_root(body, given[0], call, depth - 1)
            return joined((before, self._given_away(body, call, {given}, CALLS_TO_A_PUBLICATION)))
        if targets:
            return joined(self._returned(t.body, position, depth - 1) for t in targets)
        return OWNED if call.name == "sync:Pool.Get" else None

    def _sharing_of_result(self, body: Body, position: int, depth: int) -> Sharing:
        values = returned_values(body, position)
        if not values or any(len(value.path) != 1 for value in values):
            return None
        return joined(
            self._sharing_of_root(body, op.values[position].path[0], op, depth)
            for op in body.returns
            if position < len(op.values) and op.values[position] in values
        )

    def _sharing_of_root(self, body: Body, root: str, at: Op, depth: int) -> Sharing:
        if root not in body.locals or at not in self._control(body).place:
            return None
        is_variable = root not in body.unit.made and root not in body.unit.results
        if not is_variable and self._birth(body, root, depth) is None:
            return None
        if is_variable and not self._can_be_new(body, root, depth):
            return None
        published = dict(self._publications(body, root, CALLS_TO_A_PUBLICATION))
        found = [] if is_variable else [self._birth(body, root, depth)]
        if is_deferred(at):
            found += published.values()
        for op in self._since_definition(body, root, at) if published or is_variable else ():
            if found and found[-1] is None:
                break
            if op is None:
                found.append(None if is_variable and root in body.params else OWNED)
            elif op in published:
                found.append(published[op])
            elif is_variable and _defines(op, root):
                assert type(op) is Assign
                path = op.value.path
                if op.value.truth is not False and path != (root,):
                    is_plain = len(path) == 1 and (depth or path[0] not in body.unit.assigned)
                    left = max(depth - 1, 0)
                    found.append(
                        self._sharing_of_root(body, path[0], op, left) if is_plain else None
                    )
        return joined(found)

    def _can_be_new(self, body: Body, root: str, depth: int) -> bool:
        """Whether any assignment could give a variable an object of its own, which few do."""
        assigned = body.unit.assigned
        sources = (path[0] for path in assigned.get(root, ()) if len(path) == 1)
        return any(s in assigned or self._birth(body, s, depth) is not None for s in sources)

    def _since_definition(self, body: Body, root: str, at: Op) -> Iterator[Op | None]:
        """What can have run since `root` got its object. None stands for the function's start."""
        control = self._control(body)
        start, position = control.place[at]
        pending, seen = [(start, start.ops[: max(position, 0)])], set()
        for block, ops in pending:
            for op in reversed(ops):
                yield op
                if _defines(op, root):
                    break
            else:
                if case := control.chosen.get(block):
                    yield case
                if not block.index:
                    yield None
                for source in control.predecessors[block.index]:
                    if source not in seen:
                        seen.add(source)
                        pending.append((source, source.ops))

    def _publications_of(self, body: Body, root: str, depth: int) -> list[tuple[Op, Sharing]]:
        holders = self._holders(body, root)
        found: list[tuple[Op, Sharing]] = []
        for op in self._control(body).place:
            if type(op) is Call and op.mode != "defer":
                if (sharing := self._given_away(body, op, holders, depth)) != OWNED:
                    found.append((op, sharing))
            elif type(op) is ChannelOp and op.value and op.value.path in holders:
                found.append((op, None))
        for path, value in body.unit.stores:
            if value.path in holders and self._is_shared_place(body, path):
                found += ((op, None) for op in body.ops() if _stores_into(op, path))
        return found

    def _holders(self, body: Body, root: str) -> set[Path]:
        """The root, and the new objects, local collections and method values that get it."""
        holders: set[Path] = {(root,)}
        for name, fields in body.unit.made.items():
            if not holders.isdisjoint(fields.values()):
                holders.add((name,))
        lists = (path for path, value in body.unit.stores if value.path in holders)
        return holders | {path[:1] for path in lists if len(path) == 2 and path[1][0] == "["}

    def _is_shared_place(self, body: Body, path: Path) -> bool:
        is_guarded = not self._types.guardable.keys().isdisjoint(path)
        return is_guarded and path[-1][0] == "[" and path[0] not in body.unit.made

    def _given_away(self, body: Body, call: Call, holders: set[Path], depth: int) -> Sharing:
        given = [arg for arg in (*call.args, call.callee) if arg and self._has(arg, holders)]
        if not given:
            return OWNED
        if call.name.startswith(_SHARED_STORES):
            return None
        invocations = self._effects.all_invocations(body, call)
        is_library = bool(invocations) and invocations[0].indirect
        is_later = is_library and self._effects.runs_later(call, invocations)
        if call.mode == "go" or is_later:
            handed = self._effects.handed_over(body, call)
            return frozenset(i.target.body for i in (*invocations, *handed))
        is_launch = len(invocations) == 1 and self._effects.launched_by(invocations[0].target.body)
        if is_launch and (handed := self._effects.handed_over(body, call)):
            return frozenset(i.target.body for i in handed)
        if len(invocations) != 1 or is_library or not depth:
            return OWNED
        return joined(self._given_on(invocations[0], arg, holders, depth - 1) for arg in given)

    def _given_on(self, to: Invocation, arg: Value, holders: set[Path], depth: int) -> Sharing:
        callee, args = to.target.body, to.call.args
        if arg is to.call.callee:
            roots = [root for root in self.captures(callee) if (root,) in holders]
        else:
            position = next(n for n, other in enumerate(args) if other is arg) + to.target.bound
            roots = callee.params[position : position + 1]
        sharing = joined(s for root in roots for _, s in self._publications(callee, root, depth))
        if sharing and arg.type.kind == "func":
            sharing |= {t.body for t in self._effects.values.functions([arg.source])}
        return sharing

    def _has(self, value: Value, holders: set[Path]) -> bool:
        if value.source.startswith(FUNCTION_TOKEN):
            closure = self._effects.values.bodies.get(value.source[2:])
            return closure is not None and any((r,) in holders for r in self.captures(closure))
        return value.path in holders

    def _captured_roots(self, closure: Body) -> frozenset[str]:
        if closure.parent is None:
            return frozenset()
        paths = [path for op in closure.ops() for path in _paths(op) if path]
        named = {v.source[2:] for c in closure.calls for v in (*c.args, c.callee) if v}
        earlier = closure.unit.bodies[: closure.unit.bodies.index(closure)]
        used = [body for body in earlier if body.key in named and body.parent]
        used += (body for body in closure.unit.bodies if body.parent is closure)
        inner = map(self.captures, used)
        return frozenset(path[0] for path in paths).union(*inner).difference(closure.locals)


def _results_stored(unit: Unit) -> dict[Path, list[Path]]:
    """For each field that is assigned the result of a call, those results."""
    found: dict[Path, list[Path]] = {}
    for path, value in unit.stores:
        if len(value.path) == 1 and value.path[0] in unit.results:
            found.setdefault(path, []).append(value.path)
    return found


def _passed_through(call: Call, target: Target, position: int) -> Path:
    """The argument that a function returns again, as in `newBox().withLid()`."""
    callee = target.body
    paths = {value.path for value in returned_values(callee, position)}
    for name, arg in zip(callee.params[target.bound :], call.args, strict=False):
        if paths == {(name,)} and name not in callee.unit.reassigned and len(arg.path) == 1:
            return arg.path
    return ()


def _defines(op: Op, root: str) -> bool:
    if type(op) is Assign and op.rebinds:
        return op.variable == root or (
            root[0] == "%" and op.value.variable in ("", root) and op.value.path == (root,)
        )
    return type(op) is Call and op.result == root


def _stores_into(op: Op, element: Path) -> bool:
    """An insertion, or the assignment of what `append` returns."""
    return type(op) is MemoryOp and op.write and op.path in (element, element[:-1])


def _paths(op: Op) -> Iterator[Path]:
    if type(op) is MemoryOp:
        yield op.path
    elif type(op) is Call:
        yield from (arg.path for arg in (*op.args, op.callee) if arg)
    elif lock := getattr(op, "lock", None):
        yield lock.path
