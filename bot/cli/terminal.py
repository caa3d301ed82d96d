"""Findings for a terminal, with code frames. Click drops the colours in a pipe."""

from __future__ import annotations

import os
import re
import shutil
import textwrap

import click

from bot.review.result import IssueLink, Result
from bot.review.text.escape import printable
from bot.review.text.summary import skipped_lines, verdict
from rules import Finding, Severity, SourceTree

SEVERITY_COLOURS: dict[Severity, str] = {"error": "red", "warning": "yellow", "note": "blue"}
_CONTEXT_LINES = 2


def render_text(result: Result, sources: SourceTree | None) -> str:
    report = result.report
    blocks = [_finding(finding, result, sources) for finding in report.findings]
    if report.skipped:
        lines = map(printable, skipped_lines(report.skipped))
        blocks.append(click.style("\n".join(lines), dim=True))
    blocks.append(click.style(verdict(report, result.baseline), bold=True))
    text = "\n\n".join(blocks)
    return click.unstyle(text) if os.environ.get("NO_COLOR") else text


def paragraphs(text: str, margin: str = "") -> str:
    width = min(shutil.get_terminal_size((100, 24)).columns, 100)
    return "\n\n".join(
        textwrap.fill(
            printable(" ".join(paragraph.split())),
            width,
            initial_indent=margin,
            subsequent_indent=margin,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for paragraph in re.split(r"\n\s*\n", text.strip())
    )


def _finding(finding: Finding, result: Result, sources: SourceTree | None) -> str:
    colour = SEVERITY_COLOURS[finding.severity]
    heading = "{} {} {}".format(
        click.style(printable(f"{finding.path}:{finding.line}:"), bold=True),
        click.style(f"{finding.severity}[{finding.rule}]", fg=colour, bold=True),
        printable(finding.message),
    )
    trace = (
        f"    {click.style(printable(f'{step.path}:{step.line}'), fg='cyan')}  "
        f"{printable(step.note)}"
        for step in finding.trace
    )
    issues = (_issue(issue) for issue in result.issues_of(finding))
    blocks = (
        heading,
        _code_frame(finding, sources, colour) if sources else "",
        paragraphs(finding.detail, "  "),
        _why_a_note(finding),
        "\n".join(trace),
        paragraphs(finding.advice, "  "),
        paragraphs(f"Mend (see --diff, --fix): {finding.mend.title}.", "  ")
        if finding.mend
        else "",
        "\n".join(issues),
    )
    return "\n\n".join(block for block in blocks if block)


def _why_a_note(finding: Finding) -> str:
    if finding.severity != "note" or not finding.reasons:
        return ""
    lines = []
    for reason in finding.reasons:
        where = f", {reason.path}:{reason.line}" if reason.path else ""
        lines.append(paragraphs(f"{reason.text} ({reason.kind}{where})", "    "))
    evidence = ["  Evidence:", lines.pop(0)] if len(lines) > 1 else []
    return "\n".join([*evidence, "  Why this is only a note:", *lines])


def _issue(issue: IssueLink) -> str:
    return f"  Related: {printable(issue.caption)} {click.style(printable(issue.url), dim=True)}"


def _code_frame(finding: Finding, sources: SourceTree, colour: str) -> str:
    """The finding's line in its surroundings, and the line that takes the lock."""
    if finding.path not in sources.files:
        return ""
    source = sources.read(finding.path).decode("utf-8-sig", errors="replace")
    # Go counts only line feeds; splitlines() would also break at a form feed.
    lines = source.removesuffix("\n").split("\n")
    wanted = set(range(finding.line - _CONTEXT_LINES, finding.line + _CONTEXT_LINES + 1))
    if finding.acquired and finding.acquired.path == finding.path:
        wanted.add(finding.acquired.line)
    numbers = sorted(number for number in wanted if 1 <= number <= len(lines))
    width = len(str(max(numbers, default=0)))
    rows: list[str] = []
    for number in numbers:
        if rows and number - 1 not in wanted:
            rows.append(click.style(f"    {'':{width}} :", dim=True))
        text = printable(lines[number - 1][:200].rstrip()).expandtabs(4)
        if number == finding.line:
            rows.append(click.style(f"  > {number:{width}} | {text}", fg=colour))
        else:
            rows.append(click.style(f"    {number:{width}} |", dim=True) + f" {text}".rstrip())
    return "\n".join(rows)
