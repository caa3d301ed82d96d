"""A diagnosis for a terminal, for a ticket, and as JSON."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from itertools import groupby
from typing import Any

import click

from bot.cli.terminal import SEVERITY_COLOURS, paragraphs
from bot.review.result import Result
from bot.review.text.as_json import SCHEMA_VERSION, dump_json, finding_json
from bot.review.text.escape import code, fenced, printable, prose, shortened
from bot.review.text.related import render_related
from rules import Diagnosis, Finding, Problem, SourceTree, Stop

_MOST_PROBLEMS = 20
_MOST_PARTIES = 8
_LONGEST_CODE = 90
_NO_FINDING = "A scan has no finding for this."


def render_json(diagnosis: Diagnosis, result: Result) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, Finding):
            return value.fingerprint
        if is_dataclass(value):
            return {each.name: plain(getattr(value, each.name)) for each in fields(value)}
        return [plain(each) for each in value] if isinstance(value, tuple) else value

    cycles = (problem.cycle for problem in diagnosis.problems if problem.cycle)
    return dump_json(
        {
            "schema": SCHEMA_VERSION,
            "blocked": [plain(party) | {"report": line} for line, party in diagnosis.blocked],
            "cycle": next(cycles, ()),
            "problems": plain(diagnosis.problems),
            "findings": [finding_json(finding, result) for finding in result.report.findings],
            "goroutines": diagnosis.goroutines,
            "notes": diagnosis.notes,
            "mismatches": diagnosis.mismatches,
        }
    )


def render_text(diagnosis: Diagnosis, result: Result, tree: SourceTree) -> str:
    blocks = []
    for problem in diagnosis.problems[:_MOST_PROBLEMS]:
        blocks.append(click.style(paragraphs(problem.message), fg="red", bold=True))
        blocks.append(paragraphs(_detail(problem, diagnosis), "  "))
        for text, stops in _sections(problem):
            rows = (f"    {row}" for row in _code_frames(stops, tree, styled=True))
            blocks.append("\n".join((paragraphs(text, "  "), *rows)))
        if waiters := list(_waiters(problem)):
            rows = (paragraphs(f"{place}  {text}".strip(), "    ") for place, text in waiters)
            blocks.append("\n".join(("  Stuck behind it:", *rows)))
        blocks += (_finding_in_terminal(finding, result) for finding in problem.findings)
        blocks += [click.style(f"  {_NO_FINDING}", dim=True)] * (not problem.findings)
    blocks += (paragraphs(note) for note in diagnosis.notes)
    blocks.append(click.style(_summary(diagnosis), bold=True))
    text = "\n\n".join(filter(None, blocks))
    return click.unstyle(text) if os.environ.get("NO_COLOR") else text


def render_markdown(diagnosis: Diagnosis, result: Result, tree: SourceTree) -> str:
    """Without HTML or diagrams, which a tracker may not show."""
    blocks: list[str] = []
    for problem in diagnosis.problems[:_MOST_PROBLEMS]:
        blocks += (f"### {prose(problem.message)}", prose(_detail(problem, diagnosis)))
        for text, stops in _sections(problem):
            blocks += (prose(text), fenced("\n".join(_code_frames(stops, tree)), "text"))
        if waiters := list(_waiters(problem)):
            rows = (
                f"- {code(place) + ' ' if place else ''}{prose(text)}" for place, text in waiters
            )
            blocks += ("Stuck behind it:", "\n".join(rows))
        for finding in problem.findings:
            place = code(f"{finding.path}:{finding.line}")
            blocks += (
                f"**Finding** ({code(finding.rule)}, {finding.severity}) at {place}: "
                + prose(f"{finding.message} {finding.advice}"),
                render_related(result.issues_of(finding)),
            )
        blocks += [_NO_FINDING] * (not problem.findings)
    return "\n\n".join(filter(None, (*blocks, *map(prose, diagnosis.notes), _summary(diagnosis))))


def _detail(problem: Problem, diagnosis: Diagnosis) -> str:
    parts = [problem.detail]
    if problem.times > 1:
        parts.append(f"The dump has this {problem.times:,} times.")
    if diagnosis.reports > 1:
        lines = ", ".join(map(str, problem.reports[:_MOST_PARTIES]))
        lines += ", …" * (len(problem.reports) > _MOST_PARTIES)
        s = "s" * (len(problem.reports) > 1)
        parts.append(f"From the report{s} at line{s} {lines}.")
    return " ".join(filter(None, parts))


def _sections(problem: Problem) -> Iterator[tuple[str, Sequence[Stop]]]:
    if problem.left_locked:
        yield "Where the lock is left held:", problem.left_locked
    yield from ((party.text, party.trace) for party in problem.parties[:_MOST_PARTIES])


def _waiters(problem: Problem) -> Iterator[tuple[str, str]]:
    waiters = (*problem.parties[_MOST_PARTIES:], *problem.waiters)
    for party in waiters[:_MOST_PARTIES]:
        yield f"{party.path}:{party.line}", f"In `{party.function}`: {party.text}"
    if rest := waiters[_MOST_PARTIES:]:
        count = sum(1 + len(party.alike) for party in rest)
        yield "", f"{count:,} more, which `--format json` lists."


def _code_frames(stops: Sequence[Stop], tree: SourceTree, *, styled: bool = False) -> Iterator[str]:
    def style(text: str, colour: str) -> str:
        return click.style(text, fg=colour) if styled and text else text

    # Go counts only line feeds; splitlines() would also break at a form feed.
    files = {
        path: tree.read(path).decode("utf-8-sig", errors="replace").split("\n")
        for path in {stop.path for stop in stops}
    }
    codes = {
        stop: shortened(printable(" ".join(files[stop.path][stop.line - 1].split())), _LONGEST_CODE)
        for stop in stops
    }
    digits = max((len(str(stop.line)) for stop in stops), default=0)
    column = max((len(codes[stop]) for stop in stops if stop.note), default=0)
    for (path, function), group in groupby(stops, lambda stop: (stop.path, stop.function)):
        yield f"{style(printable(path), 'cyan')}, in {printable(function)}"
        for stop in group:
            mark = ">" if stop is stops[-1] else " "
            note = style(
                f"  // {printable(stop.note).replace('`', '')}" * bool(stop.note), "yellow"
            )
            yield f"{mark} {stop.line:{digits}} | {codes[stop]:{column}}{note}".rstrip()


def _finding_in_terminal(finding: Finding, result: Result) -> str:
    label = f"{finding.severity}[{finding.rule}]"
    heading = "  {} {}".format(
        click.style(printable(f"{finding.path}:{finding.line}:"), bold=True),
        click.style(label, fg=SEVERITY_COLOURS[finding.severity], bold=True),
    )
    issues = (printable(f"    Related: {i.caption} {i.url}") for i in result.issues_of(finding))
    return "\n".join((heading, paragraphs(f"{finding.message} {finding.advice}", "    "), *issues))


def _summary(diagnosis: Diagnosis) -> str:
    count, reports, goroutines = len(diagnosis.problems), diagnosis.reports, diagnosis.goroutines
    read = (
        f"{reports:,} reports"
        if reports > 1
        else f"{goroutines:,} goroutine{'s' * (goroutines != 1)}"
    )
    if not count:
        return f"No goroutine waits for one of this tree's locks. Read {read}."
    shown = f"; the first {_MOST_PROBLEMS} are shown" * (count > _MOST_PROBLEMS)
    return f"{count:,} problem{'s' * (count > 1)} in {read}{shown}."
