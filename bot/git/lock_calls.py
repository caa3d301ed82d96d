"""Finds the lines that take a lock in old versions of a file.

A pattern is enough here: it only follows through history a line that the analysis has resolved,
and parsing every old version would cost more than the review.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

_FUNCTION = re.compile(r"func\s*(?:\(\s*(?:\w+\s+)?\*?\s*(\w+)[^)]*\))?\s*(\w+)\s*[(\[]")
_LOCK_CALL = re.compile(r"(?<![\w.])([\w.]*)\.((?:Try)?R?Lock\w*|[a-z]*[lL]ock)\(\)")


@dataclass(frozen=True)
class LockCall:
    path: str
    line: int
    function: str
    """As `Type.Method` or `Func`."""
    lock: str
    """Without its first variable, which a clean-up may rename: `lock` for `task.lock`."""
    method: str
    context: frozenset[str] = field(compare=False, repr=False)
    """The words of the function, by which it is recognised after a move or a renaming."""
    next_lines: str = field(compare=False, repr=False)
    """Tells it from the function's other calls on the same lock."""

    @property
    def action(self) -> tuple[str, str]:
        return self.lock, self.method

    def likeness(self, other: LockCall) -> float:
        return len(self.context & other.context) / max(len(self.context | other.context), 1)


def lock_calls(path: str, source: bytes) -> list[LockCall]:
    lines = source.decode(errors="replace").split("\n")
    starts = [(i, found) for i, line in enumerate(lines) if (found := _FUNCTION.match(line))]
    calls = []
    for position, (start, head) in enumerate(starts):
        end = starts[position + 1][0] if position + 1 < len(starts) else len(lines)
        code = [line[:500].partition("//")[0] for line in lines[start:end]]
        found_at = [
            (number, found)
            for number, line in enumerate(code, start + 1)
            if "ock" in line and (found := _LOCK_CALL.search(line))
            if not found[2].lower().endswith(("unlock", "block", "clock"))
        ]
        words = frozenset(re.findall(r"\w+", " ".join(code)) if found_at else ())
        function = ".".join(filter(None, head.groups()))
        calls += [
            LockCall(
                path=path,
                line=number,
                function=function,
                lock=found[1].partition(".")[2],
                method=found[2],
                context=words,
                next_lines=" ".join(" ".join(code[number - start : number - start + 4]).split()),
            )
            for number, found in found_at
        ]
    return calls
