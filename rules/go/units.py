"""Binds a whole program, reusing from an earlier revision what can't have changed."""

from __future__ import annotations

from collections.abc import Iterator

from rules.go import syntax as go
from rules.go.bind import Binder
from rules.go.ops import Unit
from rules.go.program import Program, Source, short
from rules.go.types import Types

Units = dict[str, Unit]


def bind_all(types: Types, earlier: tuple[Types, Units] | None = None) -> Units:
    binder = Binder(types)
    changed = _changed_names(earlier[0], types) if earlier else None
    units: Units = {}
    for key, (function, source) in types.program.functions.items():
        if function.body is None:
            continue
        old = earlier[1].get(key) if earlier and changed is not None else None
        is_same = old and old.source.file is source.file and old.source.path == source.path
        if (
            old
            and is_same
            and changed is not None
            and changed.isdisjoint(function.mentions.split())
        ):
            units[key] = old
        else:
            units[key] = binder.bind(key, function, source)
    return units


def _changed_names(before: Types, after: Types) -> set[str] | None:
    """The bare names whose meaning differs, or None if a change can reach code that names none."""
    old, new = before.program, after.program
    if old.packages.items() - new.packages.items() or _imports(old, new) != _imports(new, old):
        return None
    differing = dict(_surface(before)).items() ^ dict(_surface(after)).items()
    changed = set()
    for (kind, name), _ in differing:
        if kind == "shape" and name in old.types and name in new.types:
            return None
        changed.add(short(name).rpartition(".")[2])
    if not changed.isdisjoint(_IMPLICIT_METHODS):
        return None
    return changed


_IMPLICIT_METHODS = ("String", "Error", "MarshalJSON", "MarshalYAML", "MarshalLogObject")


def _imports(program: Program, other: Program) -> list[object]:
    """How the files that both revisions share resolve their imports."""
    shared = (s for path, s in program.sources.items() if _is_shared(s, other.sources.get(path)))
    return [(source.path, source.package, source.imports) for source in shared]


def _is_shared(source: Source, other: Source | None) -> bool:
    return other is not None and other.file is source.file


def _surface(types: Types) -> Iterator[tuple[tuple[str, str], object]]:
    """All that binding a function can learn about declarations."""
    program, binder = types.program, Binder(types)
    for name, (declaration, source) in program.types.items():
        fields = list(program.fields(name))
        named = go.Type("named", name)
        shape = (
            declaration.kind,
            program.resolve(declaration.underlying, source),
            tuple(type_ for field, type_ in fields if field.embedded),
            types.own_locks.get(name),
            types.is_lock(named),
            types.lock_inside(named),
            bool(types.method_names(name)),
        )
        yield ("shape", name), shape
        yield ("order", name), tuple(field.name for field, _ in fields)
        yield from ((("field", f"{name}.{field.name}"), type_) for field, type_ in fields)
    for key, (function, _) in program.functions.items():
        yield ("function", key), (types.signature(key), function.variadic)
    for key in program.globals:
        value = binder.package_variable(key)
        yield (
            ("global", key),
            (value.type, repr(value.constant), value.truth, key in types.guardable),
        )
