"""Which lines of a file a patch shows, and which it changes."""

from __future__ import annotations

from dataclasses import dataclass

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet


@dataclass(frozen=True)
class Hunks:
    """Line numbers are the head's."""

    added: frozenset[int] = frozenset()
    after_deletion: frozenset[int] = frozenset()
    """Unchanged lines that now stand where lines were taken out."""
    shown: frozenset[int] = frozenset()
    """Added lines and their context."""
    spans: tuple[range, ...] = ()
    """The shown lines of each hunk."""


def parse_hunks(patch: str | None) -> Hunks:
    """Takes one file's hunks without a header. A missing or cut patch shows no lines."""
    try:
        # A dummy header, because unidiff misreads some real paths.
        files = PatchSet(f"--- a/file\n+++ b/file\n{patch or ''}")
    except (UnidiffParseError, ValueError):
        return Hunks()
    added, after_deletion, shown = set(), set(), set()
    for hunk in (hunk for file in files for hunk in file):
        follows_deletion = False
        for line in hunk:
            if (number := line.target_line_no) is not None:
                shown.add(number)
                if line.is_added:
                    added.add(number)
                elif follows_deletion:
                    after_deletion.add(number)
            follows_deletion = line.is_removed
    spans = (range(h.target_start, h.target_start + h.target_length) for f in files for h in f)
    return Hunks(frozenset(added), frozenset(after_deletion), frozenset(shown), tuple(spans))
