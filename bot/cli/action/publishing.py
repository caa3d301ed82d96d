"""Hands a result to the runner: annotations, the job's summary, outputs and a SARIF file."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click

from bot.cli.action.events import Examined
from bot.review.comments.anchors import Diff
from bot.review.text.escape import prose
from bot.review.text.sarif import render_sarif
from bot.review.text.summary import describe_unmatched, render_markdown
from bot.review.text.workflow_commands import render_workflow_commands, workflow_command
from rules import Finding

# GitHub drops a step's whole summary if it is over 1 MiB.
_MAX_FINDINGS_BYTES = 900_000
_MAX_SETTINGS_NAMED = 20


def publish(examined: Examined, sarif_file: Path | None) -> None:
    result, report = examined.result, examined.result.report
    unmatched = [describe_unmatched(each) for each in report.unmatched[:_MAX_SETTINGS_NAMED]]
    remarks = list(examined.remarks)
    if result.baseline and (stale := len(result.baseline.stale)):
        remarks.append(
            f"The baseline has entries that match no finding; the log names all {stale}."
        )

    placed = tuple(_on_a_changed_line(finding, examined.diff) for finding in report.findings)
    click.echo(render_workflow_commands(replace(result, report=replace(report, findings=placed))))
    for level, lines in (("warning", unmatched), ("notice", remarks)):
        for line in lines:
            click.echo(workflow_command(level, [line], title="Locksight"))

    summary = render_markdown(result, max_bytes=_MAX_FINDINGS_BYTES)
    _append("GITHUB_STEP_SUMMARY", "\n\n".join([summary, *map(prose, unmatched + remarks)]))
    counts = Counter(finding.severity for finding in report.findings)
    _append(
        "GITHUB_OUTPUT", f"analysed=true\nerrors={counts['error']}\nwarnings={counts['warning']}"
    )
    if sarif_file:
        sarif_file.parent.mkdir(parents=True, exist_ok=True)
        sarif_file.write_bytes(f"{render_sarif(result)}\n".encode())


def _on_a_changed_line(finding: Finding, diff: Diff | None) -> Finding:
    """A change can cause a fault in a line that it does not touch, where nobody would look."""
    anchor = diff.nearest(finding) if diff else None
    if not (anchor and anchor.line) or (anchor.path, anchor.line) == (finding.path, finding.line):
        return finding
    detail = f"At {finding.path}:{finding.line}. {finding.detail}"
    return replace(finding, path=anchor.path, line=anchor.line, detail=detail)


def _append(variable: str, text: str) -> None:
    if name := os.environ.get(variable):
        with Path(name).open("ab") as file:
            file.write(f"{text}\n".encode())
