"""Puts a review's finding on the line that the change got wrong."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cache

from rules import grounds
from rules.checks.wording import AT_THE_SAME_TIME
from rules.inputs import SourceTree
from rules.report import Finding

_OF_A_REMOVAL = (grounds.LOCK_TAKEN_AWAY.code, grounds.LOCK_NARROWED.code)


class Placing:
    def __init__(self, base: SourceTree, head: SourceTree, renames: Mapping[str, str]) -> None:
        self._base, self._head = base, head
        self._old_path = {new: old for old, new in renames.items()}
        self._kept = cache(self._unchanged_lines)

    def of_all(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(map(self._placed, findings))

    def _placed(self, finding: Finding) -> Finding:
        """A fault that arises far from the change stands on the first changed line of its trace."""
        is_mended_there = finding.suggestion and finding.suggestion.line == finding.line
        if is_mended_there and finding.rule in ("lock-leak", "bad-unlock"):
            return finding
        if self._is_new(finding.path, finding.line):
            return finding
        if all((step.path, step.line) != (finding.path, finding.line) for step in finding.trace):
            return finding
        is_a_removal = any(reason.code in _OF_A_REMOVAL for reason in finding.reasons[:1])
        # The other party ends the trace. It is not at fault for a lock that is taken away.
        suspects = finding.trace[:-1] if is_a_removal else finding.trace
        if not (steps := [step for step in suspects if self._is_new(step.path, step.line)]):
            return finding
        step, place = steps[0], f"on line {finding.line}"
        if step.path != finding.path:
            place = f"at `{finding.path}:{finding.line}`"
        lead = f"The fault shows in `{finding.function}`, {place}."
        if step.note.endswith(AT_THE_SAME_TIME):
            lead = f"That is in `{finding.function}`, {place}, and this changed line races with it."
        elif step == finding.acquired and re.search(rf"line {finding.line}\b", finding.detail):
            lead = ""  # It stands in the same function, and the detail gives the line.
        detail = f"{lead} {finding.detail}".strip()
        message = finding.message.replace(" this `", " the `")
        return replace(finding, path=step.path, line=step.line, message=message, detail=detail)

    def _is_new(self, path: str, line: int) -> bool:
        old = self._old_path.get(path, path)
        if self._base.files.get(old) == self._head.files.get(path):
            return False
        return old not in self._base.files or line not in self._kept(old, path)

    def _unchanged_lines(self, old: str, new: str) -> set[int]:
        before = [line.strip() for line in self._base.read(old).split(b"\n")]
        after = [line.strip() for line in self._head.read(new).split(b"\n")]
        blocks = SequenceMatcher(None, before, after).get_matching_blocks()
        return {start + n + 1 for _, start, size in blocks for n in range(size)}
