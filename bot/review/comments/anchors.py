"""Chooses where in a pull request's diff a finding's comment sits."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from bot.git.hunks import Hunks, parse_hunks
from bot.github.pulls import PullFile
from rules import Finding


@dataclass(frozen=True)
class Anchor:
    path: str
    line: int | None
    """None for the file as a whole."""
    start_line: int | None = None
    """For a comment on several lines, of which `line` is the last."""

    @classmethod
    def of_mend(cls, finding: Finding) -> Anchor | None:
        """The lines that its suggestion replaces. A mend in several places makes none."""
        edit, *others = finding.mend.edits if finding.mend and finding.mend.is_text else (None,)
        if edit is None or others or not edit.removed:
            return None
        return cls(edit.path, edit.end_line, edit.line if edit.line < edit.end_line else None)


class Diff:
    """GitHub's own diff: a local one may cut its hunks differently."""

    def __init__(self, files: Iterable[PullFile]) -> None:
        self._patches = {file.filename: file.patch for file in files if file.status != "removed"}
        self._parsed: dict[str, Hunks] = {}

    def anchor(self, finding: Finding) -> Anchor | None:
        """None if the diff has no place for it, so that it belongs in the review's summary."""
        # A suggestion needs a comment on the very lines that it replaces, all in one hunk.
        if mended := Anchor.of_mend(finding):
            ends = mended.start_line or mended.line, mended.line
            if any(all(n in span for n in ends) for span in self._hunks(mended.path).spans):
                return mended
        return self.nearest(finding)

    def nearest(self, finding: Finding) -> Anchor | None:
        """The same, for a remark that carries no suggestion."""
        places = _places(finding)
        if shown := [(path, line) for path, line in places if line in self._hunks(path).shown]:
            return Anchor(*min(shown, key=self._distance_from_change))
        return next((Anchor(path, None) for path, _ in places if path in self._patches), None)

    def _distance_from_change(self, place: tuple[str, int]) -> int:
        path, line = place
        hunks = self._hunks(path)
        return 0 if line in hunks.added else 1 if line in hunks.after_deletion else 2

    def _hunks(self, path: str) -> Hunks:
        if path not in self._parsed:
            self._parsed[path] = parse_hunks(self._patches.get(path))
        return self._parsed[path]


def _places(finding: Finding) -> list[tuple[str, int]]:
    steps = [*finding.trace, *([finding.acquired] if finding.acquired else [])]
    return [(finding.path, finding.line), *((step.path, step.line) for step in steps)]
