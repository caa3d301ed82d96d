"""All that binding a file can learn about other files, filed under the names that lead to it.

Two files with the same bytes and the same fingerprint bind alike, whatever else has changed. A file
can only meet what its package declares or imports, directly or not: a new `String` method in a
command leaves the libraries below it alone.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from functools import cache
from itertools import repeat

from rules.ir.bind import Binder
from rules.ir.bind_implicit import IMPLICIT_METHODS
from rules.symbols.generics import element_roles, template_of
from rules.symbols.program import Source
from rules.syntax.lower_expressions import NOTHING
from rules.syntax.nodes import Type, names_in
from rules.syntax.predicates import as_asked, words_in


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


class Surface:
    def __init__(self, binder: Binder) -> None:
        self._types = types = binder.types
        self._program = program = types.program
        self._implicit_methods = IMPLICIT_METHODS | types.catalog.methods_called_back
        self._shape = cache(self._own_shape)
        self._type = told = cache(self._type_with_shapes)
        self._imports: dict[str, set[str]] = {package: set() for package in program.packages}
        for source in program.sources.values():
            named = {*source.imports.values(), *source.dot_imports}
            self._imports[source.package] |= named & program.packages.keys()
        self._within_reach = cache(self._packages_within_reach)
        facts: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._asked: defaultdict[str, set[str]] = defaultdict(set)
        """By a method's name, the names in the condition that it stands for."""
        for name, (declaration, source) in program.types.items():
            bare, package = declaration.name.rpartition(".")[2], source.package
            facts[bare, package].append(told(Type("named", name)))
            facts["{" + bare, package] += self._layout(name)
            for field, type_ in program.fields(name):
                facts[field.name, package].append(name + told(type_))
        for key, (function, source) in program.functions.items():
            spread = function.params[-1].type if function.variadic and function.params else ""
            manner = f"{told(types.signature(key))}{spread}{program.takes_value(key)}"
            if any(roles := element_roles(key, types)):
                manner += f"{roles}"
            if template := template_of(key, types):
                parts = template.constraints, template.params, template.results
                manner += "".join(told(Type("func", "", tuple(part))) for part in parts)
            if lock := types.wrapped_lock(key):
                manner += f"{function.relays}{function.hands_back}{lock.steps}{told(lock.type)}"
            if function.asks is not None:
                words = words_in(function.asks)
                manner += (
                    f"{as_asked(function.asks, NOTHING, 0)}{[*map(source.imports.get, words)]}"
                )
                self._asked[function.name].update(words)
            facts[function.name, source.package].append(key + manner)
        for key, (variable, source) in program.globals.items():
            value = binder.package_variable(key)
            known = value.constant, value.truth, value.unread, bool(value.path)
            fact = f"{key}{told(value.type)}{known}{key in types.guardable}"
            siblings = len(program.enumerations.get(value.type.name, ()))
            facts[variable.name, source.package].append(f"{fact}{siblings}")
        self._facts: dict[str, dict[str, str]] = {}
        for (name, package), found in facts.items():
            self._facts.setdefault(name, {})[package] = " ".join(found)
        self._facts_seen_from = cache(self._facts_within_reach)

    def fingerprint(self, source: Source) -> str:
        own = source.package, source.keys, source.imports, source.dot_imports
        foreign = [package in self._program.packages for package in source.dot_imports]
        declared = (f"{source.package}:{declared.name}" for declared in source.file.types)
        mentions = source.file.mentions.split()
        asked = (self._asked[name] for name in mentions if name in self._asked)
        names = filter(self._facts.__contains__, (*mentions, *sorted(set[str]().union(*asked))))
        return digest(
            f"{self._types.catalog.extensions}{self._types.borrowed_mutexes}{own}{foreign}"
            + "".join(self._type(Type("named", name)) for name in declared)
            + "".join(map(self._facts_seen_from, repeat(source.package), names))
        )

    def _facts_within_reach(self, package: str, name: str) -> str:
        facts = self._facts[name]
        return " ".join(map(facts.__getitem__, sorted(facts.keys() & self._within_reach(package))))

    def _packages_within_reach(self, package: str) -> set[str]:
        """A qualifier that no import explains is taken for an import path, such as `sync`."""
        reached: set[str] = set()
        new = {package, *(name for name in self._imports if "/" not in name)}
        while new:
            reached |= new
            new = set().union(*map(self._imports.__getitem__, new)) - reached
        return reached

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
            [f.name for f, _ in fields if f.embedded or f.name in self._implicit_methods],
            types.own_locks.get(name),
            types.is_lock(named),
            types.lock_inside(named),
            bool(fields),
            bool(types.method_names(name)),
            sorted(self._implicit_methods.intersection(types.method_names(name))),
        )
        return f"{name}{shape}", [inner for part in parts for inner in names_in(part)]

    def _layout(self, name: str) -> list[str]:
        fields = (
            found for part in self._with_parts([name]) for found in self._program.fields(part)
        )
        return [field.name + self._type(type_) for field, type_ in fields]


def _spell(type_: Type) -> str:
    return f"{type_.kind} {type_.name}({','.join(map(_spell, type_.args))})"
