"""Answers questions about resolved types: members, method sets, and which types are locks."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property

from rules.catalog import Catalog
from rules.symbols.program import Program, Source
from rules.syntax.nodes import (
    UNKNOWN,
    Call,
    Expr,
    Field,
    Global,
    Name,
    Selector,
    Type,
    Unary,
    substitute,
)

LOCK_METHODS = frozenset({"Lock", "Unlock", "RLock", "RUnlock", "TryLock", "TryRLock"})
_MUTEX_RESULTS = {name: int(name.startswith("Try")) for name in LOCK_METHODS} | {"RLocker": 1}
COND = "sync:Cond"
LOCKER = Type("named", "sync:Locker")
_LOCK_NAME = re.compile(r"(?:[Mm]utex|Mu|Lock|Locker)$")
_DEMANDS = re.compile(r"\+checklocks(?:read|exclude|excludewrite)?:")
_CONTAINERS = ("slice", "array", "map", "chan")
_ATOMIC_WORDS = ("int32", "int64", "uint32", "uint64", "uintptr")
_DEEPEST_EMBEDDING = 6


@dataclass(frozen=True, slots=True)
class Member:
    """`kind` is field, method, interface (one of its methods), lock (likewise) or foreign.

    `steps` are the embedded fields on the way to it.
    """

    kind: str
    name: str
    type: Type = UNKNOWN
    steps: tuple[str, ...] = ()


def pointee(type_: Type) -> Type:
    return type_.args[0] if type_.kind == "pointer" else type_


def owner(field: str) -> str:
    """The type that declares a qualified field or method."""
    return field.rpartition(".")[0]


def scope_of(name: str) -> str:
    """The type that declares a field, or the package that declares a variable."""
    package, _, bare = name.rpartition(":")
    return owner(name) if "." in bare else package


def _type_spelt_by(value: Expr | None) -> Type | None:
    match value:
        case Unary("&", operand):
            inner = _type_spelt_by(operand)
            return inner and Type("pointer", "", (inner,))
        case Call(Name("new"), [Selector(Name(package), name)]):
            return Type("pointer", "", (Type("imported", f"{package}.{name}"),))
        case Call(Name("new"), [Name(name)]):
            return Type("pointer", "", (Type("named", name),))
        case Call(Name("make"), [made, *_]):
            return _type_spelt_by(made)
    return getattr(value, "type", None)


class Types:
    def __init__(self, program: Program, catalog: Catalog) -> None:
        self.program = program
        self.catalog = catalog
        self.member = cache(self._member)
        self.underlying = cache(self._underlying)
        self.shape = cache(self._shape)
        self.carries = cache(self._carries)
        self.signature = cache(self._signature)
        self.method_names = cache(self._method_names)
        self.field_type = cache(self._field_type)
        self._locks: dict[str, bool] = {}
        self._uncopyable: dict[Type, str] = {}

    def _underlying(self, type_: Type) -> Type:
        """Looks through defined types, down to a struct's or an interface's name."""
        for _ in range(_DEEPEST_EMBEDDING):
            found = self.program.types.get(type_.name) if type_.kind == "named" else None
            if found is None or found[0].kind != "defined":
                break
            type_ = substitute(self.program.resolve(found[0].underlying, found[1]), type_.args)
        return type_

    def _shape(self, type_: Type) -> str:
        """The underlying kind, with named split into struct, interface, basic and foreign."""
        type_ = self.underlying(type_)
        if type_.kind != "named":
            return type_.kind
        if found := self.program.types.get(type_.name):
            return found[0].kind
        if type_.name in ("any", "error", "comparable"):
            return "interface"
        return "foreign" if ":" in type_.name else "basic"

    def element(self, type_: Type) -> Type:
        type_ = self.underlying(pointee(type_))
        return type_.args[-1] if type_.kind in _CONTAINERS else UNKNOWN

    def _carries(self, type_: Type) -> bool:
        """Whether what a value of this type stands for must be followed through assignments."""
        for _ in range(_DEEPEST_EMBEDDING):
            shape = self.shape(type_)
            if shape == "pointer" and self.is_lock(type_):
                return True
            if shape not in ("pointer", "slice", "array", "map"):
                break
            *key, type_ = self.underlying(type_).args
            if key and self.shape(key[0]) in ("interface", "chan"):
                return True
        return shape not in ("basic", "struct") and type_.name not in ("error", "context:Context")

    def _signature(self, function_key: str) -> Type:
        function, source = self.program.functions[function_key]
        results = tuple(self.program.resolve(result.type, source) for result in function.results)
        return Type("func", "", results)

    def _field_type(self, field: str) -> Type:
        type_name, _, name = field.rpartition(".")
        return self.program.field_index(type_name).by_name.get(name, UNKNOWN)

    def declared_type(self, name: str) -> Type:
        """Of a field, or of a package variable as far as its declaration spells it."""
        if name not in self.program.globals:
            return self.field_type(name)
        variable, source = self.program.globals[name]
        written = variable.type or _type_spelt_by(variable.value)
        return self.program.resolve(written, source) if written else self._made(variable, source)

    def _made(self, variable: Global, source: Source) -> Type:
        """The type that one of the tree's functions gives it, as in `var mu = newLock()`."""
        match variable.value:
            case Call(Name(name)):
                maker = self.program.declared(name, source)
            case Call(Selector(Name(package), name)):
                maker = f"{source.imports.get(package)}:{name}"
            case _:
                return UNKNOWN
        results = self.signature(maker).args if maker in self.program.functions else ()
        given = results[variable.result or 0 :]
        return given[0] if given and given[0].kind != "param" else UNKNOWN

    def _member(self, type_: Type, name: str) -> Member | None:
        level: list[tuple[Type, tuple[str, ...]]] = [(type_, ())]
        guess = None
        for _ in range(_DEEPEST_EMBEDDING):
            below: list[tuple[Type, tuple[str, ...]]] = []
            for candidate, steps in level:
                candidate = pointee(candidate)
                if candidate.kind != "named":
                    continue
                if found := self._own_member(candidate, name, steps, below):
                    return found
                foreign = self.underlying(candidate)
                if self.shape(foreign) == "foreign" and not (steps and self.is_lock(foreign)):
                    guess = guess or Member("foreign", f"{foreign.name}.{name}", UNKNOWN, steps)
            level = below[:64]
        return guess

    def wrapped_lock(self, method: str) -> Member | None:
        """The lock's method that this one only calls, perhaps to return the matching unlock.

        Its `type` is the lock's.
        """
        function, source = self.program.functions.get(method, (None, None))
        if not (function and source and function.relays):
            return None
        *fields, name = function.relays
        if name not in LOCK_METHODS or self.program.takes_value(method):
            return None
        if function.hands_back not in ([], [*fields, name.replace("Lock", "Unlock")]):
            return None
        above = (c for c in source.file.comments if c.covers[0] == function.line)
        if any(_DEMANDS.match(line.strip()) for comment in above for line in comment.lines):
            return None  # Its calls must stay calls, to be held against that contract.
        holder, taking = owner(method), [*fields, name.replace("Unlock", "Lock")]
        keys = (f"{holder}.{sibling}" for sibling in self.program.methods.get(holder, ()))
        siblings = filter(None, map(self.program.functions.get, keys))
        if all(sibling.relays != taking for sibling, _ in siblings):
            return None  # A release with no such counterpart is a helper that takes a lock over.
        type_, steps = Type("named", holder), list[str]()
        for field in fields:
            if not (member := self.member(type_, field)) or member.kind != "field":
                return None
            type_, steps = member.type, [*steps, *member.steps, member.name]
        if not (member := self.member(type_, name)) or member.kind != "lock":
            return None
        steps += member.steps
        return Member("lock", name, self.field_type(steps[-1]), tuple(steps)) if steps else None

    def _own_member(
        self,
        type_: Type,
        name: str,
        steps: tuple[str, ...],
        embedded: list[tuple[Type, tuple[str, ...]]],
    ) -> Member | None:
        if name in LOCK_METHODS and self.is_lock(type_):
            return Member("lock", name, UNKNOWN, steps)
        if name == "RLocker" and self.is_lock(type_):
            return Member("foreign", "sync:RWMutex.RLocker", UNKNOWN, steps)
        key = f"{type_.name}.{name}"
        if key == "sync:Cond.L":
            return Member("field", key, LOCKER, steps)
        if key in self.program.functions:
            return Member("method", key, substitute(self.signature(key), type_.args), steps)
        base = self.underlying(type_)
        in_interface = self.shape(base) == "interface"
        by_name, embedding = self.program.field_index(base.name)
        if name in by_name:
            kind, field_type = "interface" if in_interface else "field", by_name[name]
            return Member(kind, f"{base.name}.{name}", substitute(field_type, base.args), steps)
        for field, field_type in embedding:
            further = steps if in_interface else (*steps, f"{base.name}.{field}")
            embedded.append((substitute(field_type, base.args), further))
        return None

    def _method_names(self, type_name: str) -> frozenset[str]:
        """Those that the tree shows: a dependency's embedded type adds none."""
        names: set[str] = set()
        pending, seen = [type_name], {type_name}
        while pending:
            current = pending.pop()
            names |= self.program.methods.get(current, set())
            base = self.underlying(Type("named", current))
            for field, field_type in self.program.fields(base.name):
                inner = pointee(field_type)
                if not field.embedded:
                    names.update((field.name,) if self.shape(base) == "interface" else ())
                elif self.is_lock(inner):
                    names |= LOCK_METHODS
                elif inner.name not in seen:
                    seen.add(inner.name)
                    pending.append(inner.name)
        return frozenset(names)

    def is_lock(self, type_: Type) -> bool:
        """A library's mutex, or a type that is nothing but a wrapper or an interface for one."""
        name = pointee(type_).name
        if name not in self._locks:
            self._locks[name] = False
            self._locks[name] = ":" in name and self._is_lock(name)
        return self._locks[name]

    def _is_lock(self, name: str) -> bool:
        if name not in self.program.types:
            return name in self.borrowed_mutexes or self.catalog.is_lock(name)
        if self.catalog.is_lock(name):
            return True
        kind, fields = self.program.types[name][0].kind, list(self.program.fields(name))
        if kind == "interface":
            return self._is_lock_interface(name, fields)
        if kind != "struct":
            return False
        locks = [field for field, field_type in fields if self.is_lock(field_type)]
        own = self.program.functions.get(f"{name}.Lock")
        if own and (len(own[0].params) > 1 or own[0].results):
            return False
        if not (own or any(field.embedded for field in locks)):
            return False
        extra = self.program.methods.get(name, set()) - LOCK_METHODS
        if len(locks) == len(fields) and not extra:
            return bool(locks)
        keeps_no_data = all(self.shape(type_) not in _CONTAINERS for _, type_ in fields)
        if own and not extra and keeps_no_data and any(field.embedded for field in locks):
            return True  # It overrides `Lock` to time or check it.
        return bool(locks) and bool(_LOCK_NAME.search(name)) and bool(own or len(fields) == 1)

    @cached_property
    def borrowed_mutexes(self) -> list[str]:
        """Dependencies' types that are named so and kept by value, as no remote lock can be."""
        program = self.program
        written = (
            (field.type, source)
            for variants in program.variants.values()
            for declaration, source in variants
            for field in declaration.fields
        )
        named = (
            program.resolve(type_, source).name
            for type_, source in written
            if type_.kind == "imported" and type_.name.endswith((".Mutex", ".RWMutex"))
        )
        return sorted({name for name in named if name not in program.types})

    def _is_lock_interface(self, name: str, members: list[tuple[Field, Type]]) -> bool:
        """A lock that takes a key or can fail is not a mutex."""
        return {"Lock", "Unlock"} <= self.method_names(name) and all(
            self.is_lock(type_)
            if member.embedded
            else not member.has_parameters and _MUTEX_RESULTS.get(member.name) == len(type_.args)
            for member, type_ in members
        )

    def lock_inside(self, type_: Type) -> str:
        """The lock that copying a value of this type would copy too, or nothing."""
        if type_ not in self._uncopyable:
            self._uncopyable[type_] = ""
            is_word = self.underlying(type_).name in _ATOMIC_WORDS and self._locks_in_place(
                type_.name
            )
            inside = type_.name if is_word else self._lock_inside(self.underlying(type_))
            self._uncopyable[type_] = inside
        return self._uncopyable[type_]

    def _lock_inside(self, type_: Type) -> str:
        shape = self.shape(type_)
        if shape == "array":
            return self.lock_inside(type_.args[0])
        if shape == "foreign" and type_ != LOCKER:
            is_uncopyable = self.is_lock(type_) or "uncopyable" in self.catalog[type_.name].traits
            return type_.name if is_uncopyable else ""
        if shape != "struct":
            return ""
        inside = (self.lock_inside(field_type) for _, field_type in self.program.fields(type_.name))
        return next(filter(None, inside), type_.name if self._locks_in_place(type_.name) else "")

    def _locks_in_place(self, name: str) -> bool:
        """Only a pointer to it is a `sync.Locker`, and all its state is inside it."""
        program, methods = self.program, (f"{name}.Lock", f"{name}.Unlock")
        return all(
            key in program.functions
            and not program.takes_value(key)
            and len(program.functions[key][0].params) == 1
            and not program.functions[key][0].results
            for key in methods
        ) and all(self.shape(type_) == "basic" for _, type_ in program.fields(name))

    @cached_property
    def own_locks(self) -> dict[str, tuple[str, ...]]:
        """For each struct that has locks, the fields that are: its own, or those it embeds."""
        structs = [name for name, (decl, _) in self.program.types.items() if decl.kind == "struct"]
        found = {
            name: locks
            for name in structs
            if (locks := self._lock_fields(name, 2)) and not self.is_lock(Type("named", name))
        }
        for name, (variable, source) in self.program.globals.items():
            if not variable.constant and self.is_lock(self.declared_type(name)):
                found[source.package] = (*found.get(source.package, ()), name)
        return found

    def is_beside(self, member: str, lock: str) -> bool:
        """The type of a field or a method has this lock, perhaps by embedding it."""
        return owner(member) == owner(lock) or lock in self.own_locks.get(owner(member), ())

    def holder_of(self, lock: tuple[str, ...]) -> tuple[str, ...]:
        """The path to the object that has a lock, perhaps by embedding it."""
        return self.whole(lock[:-1])

    def whole(self, path: tuple[str, ...]) -> tuple[str, ...]:
        """An embedded struct is part of the object that embeds it."""
        while len(path) > 1 and self._is_embedded_struct(path[-1]):
            path = path[:-1]
        return path

    def _is_embedded_struct(self, field: str) -> bool:
        embedded = self.program.field_index(owner(field))[1] if field[0] not in "[^" else ()
        name = field.rpartition(".")[2]
        return any(each == name and self.shape(type_) == "struct" for each, type_ in embedded)

    def is_shared_base(self, struct: str) -> bool:
        """Several types embed it, so its lock's class stands for locks of different ranks."""
        return self._embedders[struct] > 2

    @cached_property
    def _embedders(self) -> Counter[str]:
        fields = (found for struct in self.own_locks for found in self.program.fields(struct))
        return Counter(pointee(type_).name for field, type_ in fields if field.embedded)

    def _lock_fields(self, struct: str, depth: int) -> tuple[str, ...]:
        found: list[str] = []
        for field, field_type in self.program.fields(struct):
            if self.is_lock(field_type):
                found.append(f"{struct}.{field.name}")
            elif field.embedded and depth:
                found += self._lock_fields(pointee(field_type).name, depth - 1)
        return tuple(dict.fromkeys(found))

    def _lone_conds(self) -> dict[str, tuple[str, ...]]:
        """In a struct without a mutex, its one Cond stands for the lock that it was made with."""
        found: dict[str, tuple[str, ...]] = {}
        for struct in (name for name in self.program.types if name not in self.own_locks):
            conds = [f for f, type_ in self.program.fields(struct) if pointee(type_).name == COND]
            if len(conds) == 1:
                found[struct] = (f"{struct}.{conds[0].name}",)
        return found

    @cached_property
    def guardable(self) -> dict[str, tuple[str, ...]]:
        """The fields and package variables that have a lock beside them, with those locks."""
        found = {
            f"{struct}.{field.name}": locks
            for struct, locks in (self._lone_conds() | self.own_locks).items()
            for field, field_type in self.program.fields(struct)
            if not self.is_lock(field_type) and f"{struct}.{field.name}" not in locks
        }
        for name, (variable, source) in self.program.globals.items():
            locks = self.own_locks.get(source.package, ())
            if locks and not variable.constant and name not in locks:
                found[name] = locks
        return found
