"""One line a finding, in the form that editors take from a compiler."""

from __future__ import annotations

from functools import cache

from bot.review.text.escape import printable
from rules import Report, SourceTree


def render_concise(report: Report, sources: SourceTree) -> str:
    @cache
    def lines_of(path: str) -> list[bytes]:
        return sources.read(path).split(b"\n") if path in sources.files else []

    def column(path: str, line: int) -> int:
        """Of the line's first token, counted in bytes as Go does."""
        text = b"".join(lines_of(path)[line - 1 : line])
        return len(text) - len(text.lstrip(b" \t")) + 1

    return "\n".join(
        printable(
            f"{'./' if f.path.startswith(':') else ''}{f.path}:{f.line}:{column(f.path, f.line)}: "
            f"{f.severity}: {f.message} [{f.rule}]"
        )
        for f in report.findings
    )
