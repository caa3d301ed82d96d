"""Mechanical mends of one line."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple


class Mend(NamedTuple):
    """Puts `text` on a line before the statement `word`, or in place of the method `word`."""

    word: str
    text: str
    how: Literal["before", "replace"]

    def apply(self, line: str) -> str | None:
        """None unless it is certain: a statement that evaluates something may need the lock."""
        if self.how == "replace":
            mended, found = re.subn(rf"\.{self.word}\(\)", f".{self.text}()", line)
            return mended if found == 1 else None
        plain = re.fullmatch(rf"(\s*){self.word}(?:[ \t]+[\w, \t\"]*)?(?://.*)?", line)
        return f"{plain[1]}{self.text}\n{line}" if plain and "…" not in self.text else None
