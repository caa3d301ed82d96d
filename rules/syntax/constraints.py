"""Build constraints: which of several files declares a name, and which are never built together."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

_UNIX = frozenset(
    "aix android darwin dragonfly freebsd illumos ios linux netbsd openbsd solaris".split()  # noqa: SIM905
)
_SYSTEMS = _UNIX | {"js", "plan9", "wasip1", "windows", "zos"}
_ALSO_COUNTS_AS = {"android": "linux", "illumos": "solaris", "ios": "darwin"}
_MACHINES = "386 arm arm64 loong64 mips mips64 mips64le mipsle ppc64 ppc64le riscv64 s390x wasm"
_OTHER_PLATFORMS = _SYSTEMS.union(_MACHINES.split()) - {"linux"}
_USUAL_TAGS = frozenset({"linux", "unix", "amd64", "cgo", "gc"})
_TOKEN = re.compile(r"&&|\|\||[!()]|[\w.]+")
_MOST_TOKENS = 200
_FALSE, _EITHER, _TRUE = range(3)
Tags = Callable[[str], int]


def in_usual_build(path: str, constraint: str) -> bool:
    """Whether a plain build for linux/amd64 compiles the file."""
    return _OTHER_PLATFORMS.isdisjoint(_suffixes(path)) and bool(_value(constraint, _usually))


def systems_built_for(path: str, constraint: str) -> frozenset[str]:
    """The operating systems for which some choice of other tags compiles the file."""
    named = _SYSTEMS.intersection(_suffixes(path))
    whole = " && ".join((*named, *[f"({constraint})"] * bool(constraint)))
    return frozenset(system for system in _SYSTEMS if _value(whole, partial(_on, system)))


def _suffixes(path: str) -> list[str]:
    """Go reads `_system`, `_machine` or `_system_machine` at the end of a file's name."""
    words = path.rpartition("/")[2].removesuffix(".go").removesuffix("_test").split("_")[1:]
    return words[-2:] if words and words[-1] in ("amd64", *_MACHINES.split()) else words[-1:]


def _usually(tag: str) -> int:
    return _TRUE if tag in _USUAL_TAGS or tag.startswith("go1.") else _FALSE


def _on(system: str, tag: str) -> int:
    if tag in (system, _ALSO_COUNTS_AS.get(system)) or (tag == "unix" and system in _UNIX):
        return _TRUE
    return _FALSE if tag in _SYSTEMS or tag == "unix" else _EITHER


def _value(constraint: str, tags: Tags) -> int:
    tokens = _TOKEN.findall(constraint)[:_MOST_TOKENS]
    return _either(tokens[::-1], tags) if tokens else _TRUE


def _either(tokens: list[str], tags: Tags) -> int:
    value, term = _FALSE, _operand(tokens, tags)
    while tokens and tokens[-1] in ("&&", "||"):
        if tokens.pop() == "||":
            value, term = max(value, term), _TRUE
        term = min(_operand(tokens, tags), term)
    return max(value, term)


def _operand(tokens: list[str], tags: Tags) -> int:
    token = tokens.pop() if tokens else ""
    if token == "!":
        return _TRUE - _operand(tokens, tags)
    if token == "(":
        value = _either(tokens, tags)
        del tokens[-1:]
        return value
    return tags(token)
