"""A goroutine dump, a race report or a go-deadlock report, as plain data."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

MAX_DUMP_BYTES = 256 * 1024 * 1024
MAX_GOROUTINES = 2_000_000

DumpKind = Literal["goroutines", "profile", "race", "map", "lock timeout", "recursion", "order"]
_CLOSURE_PART = re.compile(r"(?:func|gowrap|deferwrap)?\d*")


class BadDump(Exception):
    """The text can't be diagnosed. The message names the cause and the mend."""


@dataclass(eq=False, frozen=True, slots=True)
class StackFrame:
    package: str
    name: str
    """`Queue.Add`. For a closure, the function around it, after any that this was inlined into."""
    file: str
    line: int
    is_closure: bool = False
    is_wrapper: bool = False
    """The compiler made it, for a `go`, a `defer` or a method value."""
    is_generic: bool = False
    is_loop_body: bool = False
    """Of a loop over a function."""
    is_loose: bool = False
    """go-deadlock prints the line before the one that the call returns to."""
    quoted: str | None = None
    """That line's text, if go-deadlock could read it."""

    @property
    def method(self) -> str:
        return self.name.rpartition(".")[2]

    @classmethod
    def of(
        cls, symbol: str, file: str, line: int, *, is_loose: bool = False, quoted: str | None = None
    ) -> StackFrame:
        is_generic = "[" in symbol
        if is_generic:
            symbol = without_brackets(symbol)
        symbol = re.split(r"[\s:|>\"]", symbol)[-1]
        folder, slash, last = symbol.rpartition("/")
        package, _, rest = last.partition(".")
        rest, _, suffix = re.sub(r"[(*)]", "", rest).partition("-")
        parts, closures = rest.split("."), []
        while len(parts) > 1 and _CLOSURE_PART.fullmatch(parts[-1]):
            closures.append(parts.pop())
        if parts == ["init"] and closures and closures[-1].isdigit():
            closures.pop()  # Each `func init` has a number.
        closures[:0] = reversed(suffix.split(".")[1:])
        return cls(
            (folder + slash + package).replace("%2e", "."),
            ".".join(parts),
            file.replace("\\", "/"),
            line,
            is_closure=bool(closures),
            is_wrapper=suffix == "fm" or any("wrap" in part for part in closures[:1]),
            is_generic=is_generic,
            is_loop_body=suffix.startswith("range") and "." not in suffix,
            is_loose=is_loose,
            quoted=quoted,
        )


GAP = StackFrame("", "", "", 0)
"""Stands for frames that Go left out of a deep stack."""


@dataclass(eq=False, slots=True)
class Stack:
    goroutines: Sequence[int]
    """One, except in a profile."""
    state: str = ""
    """Such as `chan send`; in a race report, `read` or `write`."""
    minutes: int = 0
    frames: list[StackFrame] = field(default_factory=list)
    """Innermost first."""
    arguments: list[str] = field(default_factory=list)
    """Each frame's, as printed, if the dump has any."""
    lock: str = ""
    """What go-deadlock calls the lock that this stack ends by asking for."""
    has_creator: bool = False


@dataclass(eq=False, slots=True)
class Dump:
    kind: DumpKind
    line: int
    """Where it starts in the text."""
    stacks: list[Stack] = field(default_factory=list)
    grabs: list[Stack] = field(default_factory=list)
    """Where go-deadlock saw goroutines take the locks that they still hold."""
    total: int = 0
    """The goroutines that a profile announces."""
    access: str = ""
    """How the goroutine that noticed a race on a map was using it."""

    @property
    def count(self) -> int:
        return sum(len(stack.goroutines) for stack in self.stacks)

    @property
    def is_cut(self) -> bool:
        """Every goroutine but the first ends with its creator, and a whole dump has that one."""
        if self.kind != "goroutines":
            return self.count < self.total
        last = self.stacks[-1]
        has_end = last.has_creator or (last.goroutines[0] == 1 and bool(last.frames))
        return not has_end or all(stack.goroutines[0] != 1 for stack in self.stacks)


def without_brackets(symbol: str) -> str:
    kept, depth = [], 0
    for piece in re.split(r"([\[\]])", symbol):
        if piece in ("[", "]"):
            depth = max(depth + (1 if piece == "[" else -1), 0)
        elif not depth:
            kept.append(piece)
    return "".join(kept)
