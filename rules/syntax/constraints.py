"""Build constraints, which decide between files that declare the same name."""

from __future__ import annotations

import re

_SYSTEMS = "aix android darwin dragonfly freebsd illumos ios js netbsd openbsd plan9 solaris wasip1"
_MACHINES = "386 arm arm64 loong64 mips mips64 mips64le mipsle ppc64 ppc64le riscv64 s390x wasm"
_OTHER_PLATFORMS = frozenset(f"{_SYSTEMS} windows zos {_MACHINES}".split())
_USUAL_TAGS = frozenset({"linux", "unix", "amd64", "cgo", "gc"})
_TOKEN = re.compile(r"&&|\|\||[!()]|[\w.]+")
_MOST_TOKENS = 200


def in_usual_build(path: str, constraint: str) -> bool:
    """Whether a plain build for linux/amd64 compiles the file."""
    suffixes = path.rpartition("/")[2].removesuffix(".go").removesuffix("_test").split("_")[1:]
    if not _OTHER_PLATFORMS.isdisjoint(suffixes[-2:]):
        return False
    tokens = _TOKEN.findall(constraint)[:_MOST_TOKENS]
    return not tokens or _either(tokens[::-1])


def _either(tokens: list[str]) -> bool:
    value, term = False, _operand(tokens)
    while tokens and tokens[-1] in ("&&", "||"):
        if tokens.pop() == "||":
            value, term = value or term, True
        term = _operand(tokens) and term
    return value or term


def _operand(tokens: list[str]) -> bool:
    token = tokens.pop() if tokens else ""
    if token == "!":
        return not _operand(tokens)
    if token == "(":
        value = _either(tokens)
        del tokens[-1:]
        return value
    return token in _USUAL_TAGS or token.startswith("go1.")
