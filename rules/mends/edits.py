"""Applies edits to a file's bytes."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import pairwise

from rules.report import Edit


def collide(edits: Iterable[Edit]) -> bool:
    """Whether two different edits want the same line."""
    ordered = sorted(set(edits))
    return any(a.path == b.path and b.line <= a.end_line for a, b in pairwise(ordered))


def apply_edits(source: bytes, edits: Iterable[Edit]) -> bytes:
    """Every line keeps its ending, and a new one ends like its neighbour.

    Raises ValueError if the edits collide, or if the file does not have the lines that they remove.
    """
    ordered = sorted(set(edits), reverse=True)
    if collide(ordered):
        raise ValueError("two edits change the same line")
    rows = source.decode(errors="surrogateescape").split("\n")
    for edit in ordered:
        old = rows[edit.line - 1 : edit.end_line]
        if edit.line > len(rows) or tuple(row.removesuffix("\r") for row in old) != edit.removed:
            raise ValueError(f"line {edit.line} is not as it was")
        kept: defaultdict[str, deque[str]] = defaultdict(deque)
        for text, row in zip(edit.removed, old, strict=True):
            kept[text].append(row)
        ending = "\r" * rows[max(min(edit.line, len(rows) - 1) - 1, 0)].endswith("\r")
        new = [kept[text].popleft() if kept[text] else text + ending for text in edit.added]
        if new and edit.end_line == len(rows):
            new[-1] = new[-1].removesuffix("\r")
        rows[edit.line - 1 : edit.end_line] = new
    return "\n".join(rows).encode(errors="surrogateescape")
