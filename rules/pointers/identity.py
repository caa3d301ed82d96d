"""Tells locks and objects apart: which instance a path names, and which class it is of."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain

from msgspec import Struct

from rules.ir.ops import (
    ADDRESS_TOKEN,
    READ_SIDE,
    READER_TOKEN,
    Body,
    Call,
    MemoryOp,
    Path,
    Unit,
    Value,
)
from rules.limits import MAX_PATH_STEPS
from rules.pointers.asides import Asides
from rules.pointers.fields import assigned_fields
from rules.pointers.forwarders import Forwarders
from rules.pointers.owners import owner_pointers
from rules.pointers.values import Target, ValueFlow
from rules.symbols.program import short
from rules.symbols.types import owner, pointee

UNKNOWN_ROOT = "?"
ANY_ELEMENT = "[]"
BOXED_ROOT = "!"
"""With a type's name after it: the object of that type that some caller passed as `any`."""
_DEEPEST_GETTER = 6


class Lock(Struct, frozen=True, cache_hash=True, gc=False):
    """An instance, `q.parent.mu`, and its class, `Queue.mu`."""

    path: Path
    cls: str

    @property
    def is_definite(self) -> bool:
        return self.path[0] != UNKNOWN_ROOT and ANY_ELEMENT not in self.path


class Invocation(Struct, frozen=True, gc=False):
    """One way for a call to enter a body."""

    caller: Body
    call: Call
    target: Target
    function: Value | None = None
    """The function value that is called, if it is one."""
    indirect: bool = False
    """A library calls `function`, with arguments of its own."""


def class_name(cls: str) -> str:
    """`Queue.mu`; a local mutex goes by its function, as in `run.mu`."""
    function, _, name = short(cls).partition("|")
    function = function.partition("@")[0].replace(".struct.", ".")
    is_named = name and name[0] not in "%_"
    return f"{function}.{name}".partition("'")[0] if is_named else function


def source_name(cls: str) -> str:
    """As a comment names it: a local mutex is plain `mu`."""
    name = class_name(cls)
    return name.rpartition(".")[2] if cls.partition("|")[2][:1] not in "%_" else name


def is_hidden(cls: str) -> bool:
    """No other package can name the lock."""
    return class_name(cls).rpartition(".")[2][:1].islower()


def is_field(step: str) -> bool:
    return step[0] not in "[^"


class Identity:
    def __init__(self, values: ValueFlow) -> None:
        self.values = values
        self.types = values.types
        self.targets = cache(values.targets)
        self.forwarders = Forwarders(values.bodies)
        self.work = Asides(values.bodies, values.types).work
        # Each answer is kept by the depth that it had left, so none depends on who asked first.
        self._returned_path = cache(self._only_returned_path)

    @cached_property
    def owner_pointers(self) -> dict[str, str]:
        return owner_pointers(self.values)

    @cached_property
    def _assigned_fields(self) -> set[str]:
        return assigned_fields(self.values)

    def lock(self, unit: Unit, value: Value) -> tuple[Lock, bool]:
        """The lock that a value is, and whether it can only take it for reading."""
        path, cls, read = value.path, unit.node(value.path), False
        tokens = self.values.objects(value.source)
        addresses = [token for token in tokens if token[:2] in (ADDRESS_TOKEN, READER_TOKEN)]
        is_condition = path[-1] == "sync:Cond.L"
        if is_condition:
            path = self.canonical(unit, path[:1]) if len(path) == 2 else path[:-1]
            cls = unit.node(path)
        if len(addresses) == len(tokens) == 1 and not (len(path) == 1 and path[0][0] != "%"):
            real, read = addresses[0][2:], addresses[0].startswith(READER_TOKEN)
            if owner(real) == owner(cls) and len(path) > 1:
                path = (*path[:-1], real)
            cls = real
        elif is_condition and (shared := self._field_holding(tokens, cls)):
            path, cls = (*path[:-1], shared), shared
        if len(path) == 1 and path in unit.names and cls == unit.node(path):
            cls = unit.node((unit.names[path],))
        canonical = self.canonical(unit, path)
        if len(path) == 1 and len(canonical) > 1:
            cls = unit.node(canonical)
        return Lock(
            canonical if unit.node(canonical) == unit.node(path) or len(path) == 1 else path, cls
        ), read

    def behind_a_locker(self, unit: Unit, locker: Lock) -> tuple[Lock, bool]:
        """The one mutex that a variable is given, and whether it is always its read side."""
        sides: list[tuple[Lock, bool]] = []
        for path in unit.assigned.get("".join(locker.path), [locker.path]):
            maker, _ = unit.results.get("".join(path), (None, 0))
            read_side = maker.args[0].path if maker and maker.name == READ_SIDE else ()
            sides.append((self.lock(unit, Value(path=read_side or path))[0], bool(read_side)))
        is_known = len({lock for lock, _ in sides}) == 1 and any(read for _, read in sides)
        return (sides[0][0], all(read for _, read in sides)) if is_known else (locker, False)

    def _field_holding(self, tokens: set[str], beside: str) -> str | None:
        own_locks = self.types.own_locks
        siblings_first = chain(own_locks.get(owner(beside), ()), *own_locks.values())
        return next((lock for lock in siblings_first if tokens & self.values.tokens(lock)), None)

    def canonical(self, unit: Unit, path: Path, depth: int = _DEEPEST_GETTER) -> Path:
        """Looks through getters, constructors, captured variables and back pointers."""
        best = path = self._shorten(path) if len(path) > 2 else path
        for _ in range(_DEEPEST_GETTER):
            rewritten = self._rewrite(unit, path, depth)
            if not rewritten:
                break
            path = self._shorten(rewritten)
            if ANY_ELEMENT not in path:
                best = path
        return best

    def origin(self, unit: Unit, path: Path) -> Path:
        """Like `canonical`, but content to know the collection that an object comes from."""
        for _ in range(_DEEPEST_GETTER):
            is_in_place = path[0] in unit.made and all(map(is_field, path[1:2]))
            if is_in_place or not (rewritten := self._rewrite(unit, path, _DEEPEST_GETTER)):
                break
            path = rewritten
        return path

    def _rewrite(self, unit: Unit, path: Path, depth: int) -> Path:
        root = path[0]
        if root in unit.results and unit.results[root][0].dispatch != "foreign":
            call, position = unit.results[root]
            targets = self.targets(call)
            if len(targets) != 1 or not depth:
                return ()
            inner = self._returned_path(targets[0].body, position, path[1:], depth - 1)
            return inner and _substitute(inner, unit, call, targets[0], call.callee, False)
        if len(path) > 2 and path[1][0] == "[" and ":" not in root:
            collected = set(collected_from(unit, root))
            return (*collected.pop(), *path[2:]) if len(collected) == 1 else ()
        fields = unit.made.get(root)
        if not fields or len(path) < 2:
            return ()
        step = path[1]
        if step[0] == "^" and "^closure" in fields:
            return (step[1:].partition(" ")[0], *path[2:])
        first = fields.get("^" if step[0] == "^" else step)
        return first + path[2:] if first and (first[0] not in unit.made or len(path) > 2) else ()

    def _only_returned_path(self, body: Body, position: int, rest: Path, depth: int) -> Path:
        only: Path = ()
        for value in returned_values(body, position):
            path = value.path and self.canonical(body.unit, value.path + rest, depth)
            is_element = rest[:1] and rest[0][0] == "["
            if path and not is_visible_outside(body, path):
                # An element of a shallow copy, or one that another getter gave.
                is_passed_on = path[0] in body.unit.results
                path = self._rewrite(body.unit, path, depth) if is_element or is_passed_on else ()
            if not (path and is_visible_outside(body, path)) or only not in ((), path):
                return ()
            only = path
        return only

    def _shorten(self, path: Path) -> Path:
        """`stream.consumers[…].stream.mu` is `stream.mu`."""
        for end in range(2, len(path)):
            step = path[end]
            back_to = step.partition(" ")[2] if step[0] == "^" else self.owner_pointers.get(step)
            if not back_to:
                continue
            hops = 0
            for start in range(end - 1, 0, -1):
                if not is_field(path[start]):
                    continue
                if owner(path[start]) == back_to:
                    if self._leads_to_the_past(path[start : end + 1]):
                        break
                    return self._shorten(path[:start] + path[end + 1 :])
                hops += self.types.field_type(path[start]).kind != "named"
                if hops > 1 or path[start] in self.owner_pointers:
                    break
        return path

    def _leads_to_the_past(self, steps: Path) -> bool:
        """A field that only a literal sets points at something older, so such fields never loop."""
        return all(is_field(step) and step not in self._assigned_fields for step in steps)

    def to_caller(self, path: Path, invocation: Invocation) -> Path:
        """A callee's path in the caller's terms, or nothing if the caller can't name it."""
        unit, target = invocation.caller.unit, invocation.target
        if not is_visible_outside(target.body, path):
            return ()
        if boxed := _as_boxed(target.body, path):
            return self._unbox(boxed, invocation)
        function = invocation.function
        if function and len(function.path) == 2 and function.path[1][0] == "[":
            function = Value(path=self.origin(unit, (*function.path, "."))[:-1])  # Out of a copy.
        outer = _substitute(path, unit, invocation.call, target, function, invocation.indirect)
        outer = outer and self.canonical(unit, outer)
        return outer if len(outer) <= MAX_PATH_STEPS else ()

    def _unbox(self, path: Path, invocation: Invocation) -> Path:
        """The one argument of the asserted type that this call passes as `any`, if it has one."""
        call, callee = invocation.call, invocation.target.body
        takes_any = invocation.indirect or any(
            "any" in (type_.name, self.types.element(type_).name) for type_ in callee.param_types
        )
        args = call.args[call.has_receiver :] if takes_any else ()
        fitting = [arg for arg in args if pointee(arg.type).name == path[0][1:]]
        if not fitting:
            return path
        is_certain = len(fitting) == 1 and fitting[0].path
        unit = invocation.caller.unit
        return self.canonical(unit, fitting[0].path + path[1:]) if is_certain else ()

    def lock_to_caller(self, lock: Lock, invocation: Invocation) -> Lock:
        path = self.to_caller(lock.path, invocation)
        if len(lock.path) == 1 and path and ":" not in lock.path[0]:
            return self.lock(invocation.caller.unit, Value(path=path))[0]
        return Lock(path or (UNKNOWN_ROOT,), lock.cls)


def collected_from(unit: Unit, container: str) -> Iterator[Path]:
    """Where the elements of a local slice or map come from."""
    for path, value in unit.stores:
        if len(path) == 2 and path[0] == container and path[1][0] == "[":
            yield tuple(ANY_ELEMENT if step[0] == "[" else step for step in value.path)


def _as_boxed(body: Body, path: Path) -> Path:
    """An event's argument is named by its type, as the way there leads through a dispatcher."""
    if path[0][0] == BOXED_ROOT:
        return path
    for box, type_name in body.unit.unboxed.items():
        if path[: len(box)] == box and len(box) > 1 and box[-1].startswith("[#"):
            return (BOXED_ROOT + type_name, *path[len(box) :])
    return ()


def returned_values(body: Body, position: int) -> list[Value]:
    """Those that are not nil."""
    values = (op.values[position] for op in body.returns if position < len(op.values))
    return [value for value in values if value.truth is not False]


def is_visible_outside(body: Body, path: Path) -> bool:
    root = path[0]
    if ":" in root:
        return True
    if root in body.params:
        return root not in body.unit.reassigned
    return root != UNKNOWN_ROOT and body.receives(root)


def _substitute(
    path: Path, caller: Unit, call: Call, target: Target, function: Value | None, indirect: bool
) -> Path:
    body, root = target.body, path[0]
    if body.unit is caller and root not in body.params:
        return path
    rest = tuple(
        ANY_ELEMENT if step[0] == "[" and not _is_fixed(step) else step for step in path[1:]
    )
    if ":" in root:
        return (root, *rest)
    position = body.params.index(root) - target.bound if root in body.params else -1
    if position < 0:
        if function is None or not function.path:
            return ()
        # A function that an object keeps is taken to have captured that same object.
        kept = owner(rest[0]) if rest and is_field(rest[0]) else ""
        keepers = [owner(step) for step in function.path if is_field(step)]
        if kept and kept in keepers[-2:] and _is_given_to_another(body, root):
            kept = ""
        return (*function.path, f"^{root} {kept}", *rest)
    is_spread = body.variadic and root == body.params[-1]
    if indirect or is_spread or position >= len(call.args) or not call.args[position].path:
        return ()
    return call.args[position].path + (target.steps if position == 0 else ()) + rest


def _is_given_to_another(closure: Body, captured: str) -> bool:
    """In `child.OnChange(func() { parent.Update() })` the keeper is not the captured object."""
    for op in closure.parent.ops() if closure.parent else ():
        if type(op) is Call and (op.has_receiver or _makes_another(closure.unit, op, captured)):
            given, keepers = op.args, [arg.path for arg in op.args]
        elif type(op) is MemoryOp and op.value:
            given, keepers = (op.value,), [op.path]
        else:
            continue
        if any(value.source[2:] == closure.key for value in given):
            return all(path[:1] != (captured,) for path in keepers)
    return False


def _makes_another(unit: Unit, call: Call, root: str) -> bool:
    """It is a second call of the constructor that has made the object."""
    maker, _ = unit.results.get(root, (call, 0))
    return maker is not call and maker.dispatch == "static" and maker.name == call.name


def _is_fixed(element: str) -> bool:
    return element.startswith("[#") and " " not in element
