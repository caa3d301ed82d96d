"""Mends as diffs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from difflib import SequenceMatcher, unified_diff

from rules import Mend

_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def changed_rows(mend: Mend) -> list[str]:
    """For reading: each edit under its line's number, with what it keeps as context."""
    rows = []
    for edit in mend.edits:
        rows.append(f"@@ line {edit.line} @@")
        matcher = SequenceMatcher(None, edit.removed, edit.added, autojunk=False)
        for action, start, end, new_start, new_end in matcher.get_opcodes():
            rows += ("- "[action == "equal"] + row for row in edit.removed[start:end])
            rows += (f"+{row}" for row in edit.added[new_start:new_end] if action != "equal")
    return rows


def patch_rows(path: str, old: bytes, new: bytes) -> Iterator[str]:
    """For `git apply` and `patch -p1`. A carriage return stays part of its row."""
    before, after = (
        _LINE.findall(content.decode(errors="surrogateescape")) for content in (old, new)
    )
    for row in unified_diff(before, after, _quoted(f"a/{path}"), _quoted(f"b/{path}")):
        yield row.removesuffix("\n")
        if not row.endswith("\n"):
            yield "\\ No newline at end of file"


def _quoted(path: str) -> str:
    """As git writes an unusual name."""
    name = os.fsencode(path)
    escaped = re.sub(rb"[^\w ./+@=~-]", lambda found: b"\\%03o" % found[0][0], name).decode()
    return path if escaped == path and " " not in path else f'"{escaped}"'
