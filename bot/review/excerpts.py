"""What the audit pages show of a finding: its words, trace and issues, and the code around it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from bot.git.clones import FetchedChange
from bot.git.trees import RevisionTree
from bot.review.result import Result
from rules import Finding

_CONTEXT_LINES = 4
_MOST_LINES = 160
_LONGEST_LINE = 300
_MOST_FINDINGS = 200
_TAKING = re.compile(r"(\s*)([\w.]+)\.(R?)Lock\(\)")
_WORDS = ("rule", "severity", "path", "line", "function", "lock", "message", "detail", "advice")


def excerpts_of(change: FetchedChange, result: Result) -> dict[str, dict[str, Any]]:
    """By fingerprint."""
    faults = result.faults[:_MOST_FINDINGS]
    if not faults:
        return {}
    paths = {each.path for each in faults} | {f.acquired.path for f in faults if f.acquired}
    with RevisionTree(change.repository, change.head) as tree:
        sources = {
            path: tree.read(path).decode("utf-8-sig", "replace").removesuffix("\n").split("\n")
            for path in paths & tree.files.keys()
        }
    return {
        finding.fingerprint: {name: getattr(finding, name) for name in _WORDS}
        | {
            "head": change.head,
            "code": code_around(finding, sources),
            "trace": [asdict(step) for step in finding.trace],
            "issues": [asdict(issue) for issue in result.issues_of(finding)],
        }
        for finding in faults
    }


def code_around(finding: Finding, sources: dict[str, list[str]]) -> list[dict[str, Any]]:
    """The locked region, and the fault's own lines if they lie elsewhere."""
    windows: list[dict[str, Any]] = []
    if (taken := finding.acquired) and taken.line <= len(sources.get(taken.path, ())):
        lines = sources[taken.path]
        steps = [(finding.path, finding.line), *((each.path, each.line) for each in finding.trace)]
        end = _function_end(lines, taken.line)
        inside = [line for path, line in steps if path == taken.path and taken.line <= line <= end]
        locked = (taken.line, _release(lines, taken.line, max(inside, default=taken.line), end))
        windows.append(_window(taken.path, lines, *locked) | {"locked": locked})
    is_shown = any(
        window["path"] == finding.path
        and 0 <= finding.line - window["first"] < len(window["lines"])
        for window in windows
    )
    if not is_shown and finding.path in sources:
        lines = sources[finding.path]
        around = (finding.line - _CONTEXT_LINES, finding.line + _CONTEXT_LINES)
        windows.append(_window(finding.path, lines, *around) | {"locked": None})
    return windows


def _window(path: str, lines: Sequence[str], first: int, last: int) -> dict[str, Any]:
    first = max(first - _CONTEXT_LINES, 1)
    shown = lines[first - 1 : last + _CONTEXT_LINES][:_MOST_LINES]
    return {
        "path": path,
        "first": first,
        "lines": [line[:_LONGEST_LINE].rstrip() for line in shown],
    }


def _function_end(lines: Sequence[str], start: int) -> int:
    closing = (n for n in range(start, len(lines) + 1) if lines[n - 1].startswith("}"))
    return next(closing, len(lines))


def _release(lines: Sequence[str], taken: int, held_until: int, function_end: int) -> int:
    """The analysis proves the lock held up to the fault; the layout shows how much further."""
    taking = _TAKING.match(lines[taken - 1])
    if taking is None:
        return held_until
    indent, unlock = taking[1], f"{taking[2]}.{taking[3]}Unlock()"
    deferred = f"{indent}defer {unlock}" in map(str.rstrip, lines[taken:held_until])
    for number in range(held_until, function_end + 1):
        line = lines[number - 1]
        if line.startswith(indent + unlock):
            return number
        if line.strip() and not line.startswith(indent):
            return max(number - 1, held_until) if deferred else held_until
    return held_until
