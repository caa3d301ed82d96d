"""Turns groups of faults into findings, with fingerprints and source comments."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from rules.changes.grouping import group
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.inputs import Options
from rules.mends.from_faults import need_of
from rules.mends.needs import Need
from rules.mends.verifying import Subject
from rules.report import SEVERITY_RANK, Finding
from rules.symbols.program import short


class Draft(NamedTuple):
    """A finding, and what would mend it."""

    finding: Finding
    need: Need | None
    subjects: tuple[Subject, ...]
    """Of each fault that it tells."""


def word(faults: list[Fault[Any]], analysis: Analysis | None) -> list[Draft]:
    """Without the `analysis`, no draft says what it needs."""
    found = []
    for members in group(faults):
        first = members[0]
        finding = first.describe(members)
        lock = short(first.cls)
        identity = [finding.rule, lock, first.body.stored_name, *filter(None, [first.hook])]
        if isinstance(first.cause, frozenset):
            identity = [finding.rule, *sorted(map(short, first.cause))]
        aliases = (
            _digest(finding.rule, lock, first.kind, short(first.target)),
            _digest(finding.rule, lock),
        )
        finding = replace(
            finding,
            fingerprint=_digest(*identity),
            aliases=aliases,
            comments=_comments(first, finding),
        )
        subjects = tuple((f.rule.id, f.cls, f.body.unit.key) for f in members)
        found.append(Draft(finding, need_of(analysis, members) if analysis else None, subjects))
    return found


def finish(findings: Iterable[Finding], options: Options) -> tuple[Finding, ...]:
    """Applies the configured severities, sorts, and tells equal fingerprints apart."""
    seen: Counter[str] = Counter()
    finished = []
    for finding in sorted(findings, key=lambda f: (f.severity == "note", f.path, f.line, f.rule)):
        name = finding.fingerprint or _digest(finding.rule, finding.function, finding.message)
        seen[name] += 1
        severity = finding.severity
        if severity != "note":
            severity = options.severities.get(finding.rule, severity)
        fingerprint = name if seen[name] == 1 else _digest(name, str(seen[name]))
        finished.append(replace(finding, fingerprint=fingerprint, severity=severity))
    return tuple(sorted(finished, key=lambda finding: SEVERITY_RANK[finding.severity]))


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def _comments(fault: Fault[Any], finding: Finding) -> tuple[str, ...]:
    lines = {step.line for step in finding.trace if step.path == finding.path}
    top = fault.body.unit.bodies[0]
    lines = {line for line in (fault.line, *lines) if top.line <= line <= top.end}
    return tuple(
        " ".join(comment.lines)
        for comment in fault.body.unit.source.file.comments
        if any(comment.covers[0] <= line <= comment.covers[1] for line in lines)
    )
