"""Turns groups of faults into findings, with fingerprints, source comments and suggestions."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from rules.changes.grouping import group
from rules.checks.fault import Fault
from rules.checks.mends import Mend
from rules.inputs import Options, SourceTree
from rules.report import SEVERITY_RANK, Finding, Suggestion
from rules.symbols.program import short


class Draft(NamedTuple):
    """A finding, and how its line could be mended."""

    finding: Finding
    mend: Mend | None

    def with_suggestion(self, tree: SourceTree) -> Finding:
        finding = self.finding
        if self.mend is None:
            return finding
        try:
            line = tree.read(finding.path).split(b"\n")[finding.line - 1].decode()
        except UnicodeDecodeError:
            return finding
        if mended := self.mend.apply(line.removesuffix("\r")):
            return replace(finding, suggestion=Suggestion(finding.path, finding.line, mended))
        return finding


def word(faults: list[Fault[Any]]) -> list[Draft]:
    found = []
    for members in group(faults):
        first = members[0]
        finding = first.describe(members)
        lock = short(first.cls)
        identity = [finding.rule, lock, first.body.name, *filter(None, [first.hook])]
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
        found.append(Draft(finding, first.mend))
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
