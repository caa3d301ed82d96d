"""All that binding a file can learn about other files, filed under the names that lead to it.

Two files with the same bytes and the same fingerprint bind alike, whatever else has changed.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from functools import cache

from rules.go.bind import Binder
from rules.go.bind_calls import IMPLICIT_METHODS
from rules.go.program import Source
from rules.go.syntax import Type, names_in


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


class Surface:
    def __init__(self, binder: Binder) -> None:
        self._types = types = binder.types
        self._program = program = types.program
        self._shape = cache(self._own_shape)
        self._type = told = cache(self._type_with_shapes)
        facts: defaultdict[str, list[str]] = defaultdict(list)
        for name, (declaration, _) in program.types.items():
            bare = declaration.name.rpartition(".")[2]
            facts[bare].append(told(Type("named", name)))
            facts["{" + bare] += self._layout(name)
            for field, type_ in program.fields(name):
                facts[field.name].append(name + told(type_))
        for key, (function, _) in program.functions.items():
            spread = function.params[-1].type if function.variadic and function.params else ""
            manner = spread, program.takes_value(key)
            facts[function.name].append(f"{key}{told(types.signature(key))}{manner}")
        for key, (variable, _) in program.globals.items():
            value = binder.package_variable(key)
            known = value.constant, value.truth, value.unread, bool(value.path)
            facts[variable.name].append(f"{key}{told(value.type)}{known}{key in types.guardable}")
        self._facts = {name: digest(" ".join(found)) for name, found in facts.items()}

    def fingerprint(self, source: Source) -> str:
        own = source.package, source.keys, source.imports, source.dot_imports
        foreign = [package in self._program.packages for package in source.dot_imports]
        declared = (f"{source.package}:{declared.name}" for declared in source.file.types)
        return digest(
            f"{self._types.catalog.extensions}{self._types.borrowed_mutexes}{own}{foreign}"
            + "".join(self._type(Type("named", name)) for name in declared)
            + "".join(filter(None, map(self._facts.get, source.file.mentions.split())))
        )

    def _type_with_shapes(self, type_: Type) -> str:
        """A value of this type can be used without naming the type, or those that it is made of."""
        shapes = (self._shape(name)[0] for name in self._with_parts(names_in(type_)))
        return digest(_spell(type_) + "".join(shapes))

    def _with_parts(self, names: list[str]) -> list[str]:
        for name in names:
            names += (inner for inner in self._shape(name)[1] if inner not in names)
        return names

    def _own_shape(self, name: str) -> tuple[str, list[str]]:
        """What is known of a type without naming a member, and the types that it is made of."""
        if name not in self._program.types:
            return "", []
        types, named = self._types, Type("named", name)
        declaration, source = self._program.types[name]
        fields = list(self._program.fields(name))
        parts = [self._program.resolve(declaration.underlying, source)]
        parts += (type_ for field, type_ in fields if field.embedded)
        shape = (
            declaration.kind,
            [_spell(part) for part in parts],
            [field.name for field, _ in fields if field.embedded],
            types.own_locks.get(name),
            types.is_lock(named),
            types.lock_inside(named),
            bool(fields),
            bool(types.method_names(name)),
            sorted(IMPLICIT_METHODS.intersection(types.method_names(name))),
        )
        return f"{name}{shape}", [inner for part in parts for inner in names_in(part)]

    def _layout(self, name: str) -> list[str]:
        fields = (
            found for part in self._with_parts([name]) for found in self._program.fields(part)
        )
        return [field.name + self._type(type_) for field, type_ in fields]


def _spell(type_: Type) -> str:
    return f"{type_.kind} {type_.name}({','.join(map(_spell, type_.args))})"
