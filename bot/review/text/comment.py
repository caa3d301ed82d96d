"""One finding as Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence

from bot.review.result import Permalinks, Result
from bot.review.text.diffs import changed_rows
from bot.review.text.escape import code, fenced, link, printable, prose, shortened
from bot.review.text.related import render_related
from rules import Finding, Mend

# Together these keep a comment far below GitHub's 65,536 characters.
_MAX_PROSE = 2000
_MAX_STEPS = 24
_MAX_NOTE = 300
_MAX_EDGES = 12
_MAX_REASONS = 4
_MAX_MEND = 8000


def render_finding(
    finding: Finding,
    result: Result,
    *,
    say_where: bool = True,
    suggest: bool = False,
    command: str = "",
) -> str:
    """`suggest` is for a comment that sits on the very lines that the mend replaces."""
    where = f"At {place(finding.path, finding.line, result.permalinks)}." if say_where else ""
    hint = f" · {code(command)}" if command else ""
    blocks = (
        f"**{_paragraph(finding.message)}**",
        f"{where} {_paragraph(finding.detail)}".strip(),
        _why_a_note(finding, result.permalinks),
        _cycle_graph(finding.cycle),
        _paragraph(finding.advice),
        _mend(finding.mend, suggest=suggest) if finding.mend else "",
        render_related(result.issues_of(finding)),
        _trace(finding, result.permalinks),
        f"<sub>{code(finding.rule)} · {finding.severity}{hint}</sub>",
    )
    return "\n\n".join(block for block in blocks if block)


def place(path: str, line: int, permalinks: Permalinks | None) -> str:
    if permalinks is None:
        return code(f"{path}:{line}")
    return link(code(f"{path.rpartition('/')[2]}:{line}"), permalinks.to(path, line))


def reason_lines(finding: Finding, permalinks: Permalinks | None) -> list[str]:
    return [
        f"{_paragraph(reason.text, _MAX_NOTE)} ({reason.kind}"
        + (f", {place(reason.path, reason.line, permalinks)})" if reason.path else ")")
        for reason in finding.reasons[:_MAX_REASONS]
    ]


def _mend(mend: Mend, *, suggest: bool) -> str:
    """Where GitHub can't apply it with a click, it is a diff to read."""
    rows = list(mend.edits[0].added) if suggest else changed_rows(mend)
    text = "\n".join(rows if suggest else map(printable, rows))
    if len(text) > _MAX_MEND:
        return ""
    if suggest:
        return fenced(text, "suggestion")
    return f"{prose(mend.title)}:\n\n{fenced(text, 'diff')}"


def _why_a_note(finding: Finding, permalinks: Permalinks | None) -> str:
    if finding.severity != "note" or not finding.reasons:
        return ""
    lines = reason_lines(finding, permalinks)
    evidence = f"Evidence: {lines.pop(0)}\n\n" if len(lines) > 1 else ""
    return evidence + "\n- ".join(["Why this is only a note:\n", *lines])


def _paragraph(text: str, limit: int = _MAX_PROSE) -> str:
    return prose(shortened(text, limit))


def _trace(finding: Finding, permalinks: Permalinks | None) -> str:
    if not finding.trace:
        return ""
    lines = [
        f"1. {place(step.path, step.line, permalinks)} {_paragraph(step.note, _MAX_NOTE)}"
        for step in finding.trace
    ]
    if (surplus := len(lines) - _MAX_STEPS) > 1:
        half = _MAX_STEPS // 2
        lines[half:-half] = [f"1. … {surplus} more steps …"]
    steps = "\n".join(lines)
    return f"<details><summary>How it gets here</summary>\n\n{steps}\n\n</details>"


def _cycle_graph(cycle: Sequence[tuple[str, str, str]]) -> str:
    if not cycle:
        return ""
    edges = cycle[:_MAX_EDGES]
    locks = dict.fromkeys(lock for held, taken, _ in edges for lock in (held, taken))
    node = {lock: f"n{index}" for index, lock in enumerate(locks)}
    lines = [
        "flowchart LR",
        *(f'  {node[lock]}["{_label(lock)}"]' for lock in locks),
        *(f'  {node[held]} -->|"{_label(by)}"| {node[taken]}' for held, taken, by in edges),
    ]
    return fenced("\n".join(lines), "mermaid")


def _label(name: str) -> str:
    return re.sub(r"[^\w. ]", lambda found: f"#{ord(found[0])};", printable(name[:80]))
