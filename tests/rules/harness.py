"""Runs the analysis on sources in memory, and checks findings against `// want` comments.

    s.mu.Lock() // want double-lock
    s.mu.Lock() // want double-lock error "already held"; lock-order note

The severity and the quoted piece of the message or detail are optional. Every error and warning
must be wanted on its line. A note is checked only where one is wanted.
"""

import hashlib
import re
from dataclasses import replace
from typing import NamedTuple

import pytest

import rules

_WANT = re.compile(r'\s*([a-z-]+)(?: (error|warning|note))?(?: "([^"]*)")?\s*(?:;|$)')


class Tree:
    """A source tree. One source alone is `a.go`; a `go.mod` is added unless `module` is None."""

    def __init__(self, sources, module="example.com/app"):
        sources = sources if isinstance(sources, dict) else {"a.go": sources}
        if module:
            sources = {"go.mod": f"module {module}\n", **sources}
        self.sources = {p: s.encode() if isinstance(s, str) else s for p, s in sources.items()}
        self.files = {p: hashlib.sha1(s).hexdigest() for p, s in self.sources.items()}

    def read(self, path):
        return self.sources[path]


def scan(sources, **options):
    return rules.scan(Tree(sources), rules.Options(**options))


def review(base, head, renames=None, **options):
    return rules.review(Tree(base), Tree(head), rules.Options(**options), renames=renames)


def comments(report):
    """The findings that would be posted."""
    return [finding for finding in report.findings if finding.severity != "note"]


def as_if_new(report):
    """A scan's report, with the severities that each fault has when a change worsens older code."""
    findings = (
        replace(f, severity="warning") if f.reasons[-1].code == "long-standing" else f
        for f in report.findings
    )
    return replace(report, findings=tuple(findings))


def drawn(report):
    return [finding.rule for finding in comments(report)]


class Want(NamedTuple):
    path: str
    line: int
    rule: str
    severity: str | None
    piece: str | None

    def matches(self, finding):
        severities = [self.severity] if self.severity else ["error", "warning"]
        return (
            (finding.path, finding.line, finding.rule) == (self.path, self.line, self.rule)
            and finding.severity in severities
            and (self.piece or "") in f"{finding.message} {finding.detail}"
        )


def wants(tree):
    for path, source in tree.sources.items():
        for line, row in enumerate(source.decode(errors="replace").split("\n"), 1):
            rest = row.partition("// want ")[2]
            while rest:
                match = _WANT.match(rest)
                assert match and match[1] in rules.RULES, f"{path}:{line}: can't read {rest!r}"
                yield Want(path, line, *match.groups())
                rest = rest[match.end() :]


def mismatches(tree, report):
    """One line for each want not met, each comment not wanted, and each thing not analysed."""
    left, problems = list(report.findings), []
    for want in wants(tree):
        if found := next(filter(want.matches, left), None):
            left.remove(found)
        else:
            what = " ".join(filter(None, want[2:]))
            problems.append(f"{want.path}:{want.line}: missing {what}")
    problems += (
        f"{f.path}:{f.line}: unwanted {f.rule} {f.severity}: {f.message} {f.detail}"
        for f in left
        if f.severity != "note"
    )
    return problems + [f"{skipped.path}: {skipped.reason}" for skipped in report.skipped]


def sides(change):
    """The base and the head of a source whose lines may start with `-` or `+`."""
    rows = change.splitlines(keepends=True)
    return tuple(
        "".join(row.removeprefix(own) for row in rows if not row.startswith(other))
        for own, other in ("-+", "+-")
    )


def each_but_mostly_slow(name, paths):
    """Runs a costly test on each file: `make test` takes every fourth, and `make test-all` all."""
    marks = (pytest.mark.slow if n % 4 else () for n in range(len(paths)))
    cases = (pytest.param(p, id=p.stem, marks=m) for p, m in zip(paths, marks, strict=True))
    return pytest.mark.parametrize(name, list(cases))
