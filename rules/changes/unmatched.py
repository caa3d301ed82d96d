"""Options that name nothing in a tree, and so silently do nothing."""

from __future__ import annotations

import fnmatch
import glob
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from rules.inputs import Options
from rules.ir.ops import LockOp, Unit
from rules.report import Unmatched
from rules.symbols.program import Program
from rules.syntax.nodes import Type

_MOST_SUGGESTIONS = 20


def unmatched(program: Program, units: list[Unit], options: Options) -> Iterator[Unmatched]:
    if program.sources and not any(map(options.reports_on, program.sources)):
        yield Unmatched("paths", "")
    if options.blocking_calls:
        yield from _absent("blocking_calls", options.blocking_calls, _callables(program, units))
    if options.lock_types:
        yield from _absent("lock_types", options.lock_types, _types(program, units))


def _callables(program: Program, units: list[Unit]) -> Iterator[str]:
    yield from (key.partition("@")[0] for key in program.functions)
    for name, (declaration, _) in program.types.items():
        if declaration.kind == "interface":
            yield from (f"{name}.{method.name}" for method in declaration.fields)
    yield from (call.name for unit in units for body in unit.bodies for call in body.calls)


def _types(program: Program, units: list[Unit]) -> Iterator[str]:
    yield from program.types
    used = [type_ for name in program.types for _, type_ in program.fields(name)]
    used += (program.resolve(d.underlying, source) for d, source in program.types.values())
    used += (program.resolve(g.type, source) for g, source in program.globals.values() if g.type)
    for body in (body for unit in units for body in unit.bodies):
        used += body.param_types
        used += (call.args[0].type for call in body.calls if call.has_receiver)
        if body.has_locks:
            used += (op.lock.type for b in body.blocks for op in b.ops if isinstance(op, LockOp))
    for type_ in set(used):
        yield from _names_in(type_)


def _names_in(type_: Type) -> Iterator[str]:
    yield type_.name
    for argument in type_.args:
        yield from _names_in(argument)


def _absent(setting: str, patterns: Iterable[str], keys: Iterable[str]) -> Iterator[Unmatched]:
    names = sorted({key.replace(":", ".") for key in set(keys) if ":" in key})
    absent = (pattern for pattern in dict.fromkeys(patterns) if not _matching(names, pattern))
    for number, pattern in enumerate(absent):
        suggestion = _likely_meant(pattern, names) if number < _MOST_SUGGESTIONS else None
        yield Unmatched(setting, pattern, suggestion)


def _matching(names: list[str], pattern: str) -> list[str]:
    """Only `*` is special."""
    wildcard = "*".join(map(glob.escape, pattern.split("*")))
    return [name for name in names if fnmatch.fnmatchcase(name, wildcard)]


def _likely_meant(pattern: str, names: list[str]) -> str | None:
    """The import path is missing or wrong, a method lacks its type, or a name is misspelt."""
    tail = pattern.rpartition("/")[2]
    by_tail = {name.rpartition("/")[2]: name for name in reversed(names)}
    tails = sorted(by_tail)
    if found := _matching(tails, tail):
        return by_tail[found[0]].removesuffix(found[0]) + tail
    package, _, member = tail.rpartition(".")
    found = (
        _matching(tails, f"*.{tail}")
        or _matching(tails, f"{package}.*.{member}")
        or get_close_matches(tail, tails, n=1, cutoff=0.8)
    )
    return by_tail[found[0]] if found else None
