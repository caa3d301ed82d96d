"""A diagnosis, from the text of a dump and a tree."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from rules.changes.reporting import report
from rules.changes.runner import run_rules
from rules.changes.runs import opened
from rules.checks.analysis import Analysis
from rules.diagnosis.dumps import BadDump, Dump, StackFrame
from rules.diagnosis.files import Files
from rules.diagnosis.goroutines import Crowd, Reader
from rules.diagnosis.hang_text import HangText
from rules.diagnosis.matching import matching
from rules.diagnosis.parsing import parse
from rules.diagnosis.parties import counted, listed
from rules.diagnosis.positions import Positions
from rules.diagnosis.races import Side, race
from rules.diagnosis.results import Diagnosis, Party, Problem
from rules.diagnosis.sites import Sites
from rules.inputs import Cache, Options, Progress, SourceTree
from rules.report import Finding, Report


def diagnose(
    text: str,
    tree: SourceTree,
    options: Options | None = None,
    *,
    cache: Cache | None = None,
    progress: Progress | None = None,
) -> Diagnosis:
    """What the dumps and reports in `text` show, read against the tree. Raises `BadDump`."""
    dumps = parse(text)
    stacks = (stack for dump in dumps for stack in (*dump.stacks, *dump.grabs))
    frames = list(dict.fromkeys(frame for stack in stacks for frame in stack.frames))
    options = options or Options()
    if not options.include_tests:
        tree, options = _WithItsTests(tree, frames), replace(options, include_tests=True)
    with opened(tree, options, cache, progress) as revision:
        files = Files(revision.program, frames)
        if not any(map(files.path_of, frames)):
            raise BadDump(_from_elsewhere(frames))
        with run_rules(revision, progress, fork=False) as runner:
            scanned, _ = report(runner, runner.records, None)
        sites = Sites(revision.analysis.effects, tree, files)
        return _Diagnosing(revision.analysis, sites, scanned).of(dumps)


class _WithItsTests:
    """The tree, with only the tests of the packages whose tests are in the dump."""

    def __init__(self, tree: SourceTree, frames: Sequence[StackFrame]) -> None:
        tests = {posixpath.basename(f.file) for f in frames if f.file.endswith("_test.go")}
        folders = {posixpath.dirname(p) for p in tree.files if posixpath.basename(p) in tests}
        self.read = tree.read
        self.files = {
            path: blob
            for path, blob in tree.files.items()
            if not path.endswith("_test.go") or posixpath.dirname(path) in folders
        }


class _Diagnosing:
    def __init__(self, analysis: Analysis, sites: Sites, scanned: Report) -> None:
        self._analysis, self._reader = analysis, Reader(sites, Positions(analysis))
        self._ignored = {hidden.finding: hidden.by for hidden in scanned.suppressed}
        self._findings: list[Finding] = [*scanned.findings, *self._ignored]
        self._blocked: list[tuple[int, Party]] = []
        self._notes: list[str] = []
        self._mismatches: list[str] = []

    def of(self, dumps: list[Dump]) -> Diagnosis:
        folded: dict[Hashable, Problem] = {}
        for dump in dumps:
            for problem in self._race(dump) if dump.kind in ("race", "map") else self._hangs(dump):
                places = frozenset((party.path, party.line) for party in problem.parties)
                key = problem.kind, frozenset(problem.locks), problem.field, places
                first = folded.setdefault(key, replace(problem, times=0))
                folded[key] = replace(
                    first,
                    reports=tuple(dict.fromkeys((*first.reports, dump.line))),
                    times=max(first.times, problem.times),
                )
        return Diagnosis(
            tuple(map(self._with_findings, folded.values())),
            tuple(self._blocked),
            len(dumps),
            sum(dump.count for dump in dumps),
            tuple(dict.fromkeys(self._notes)),
            tuple(dict.fromkeys(self._mismatches)),
        )

    def _with_findings(self, problem: Problem) -> Problem:
        findings = matching(problem, self._findings)
        markers = (self._ignored[finding] for finding in findings if finding in self._ignored)
        hidden = (f"The marker at `{by.path}:{by.line}` hides its finding." for by in markers)
        return replace(
            problem, findings=findings, detail=" ".join((problem.detail, *hidden)).strip()
        )

    def _hangs(self, dump: Dump) -> Iterator[Problem]:
        crowd = self._reader.crowd(dump)
        self._mismatches += crowd.mismatches
        text = HangText(self._analysis, dump, crowd, self._findings)
        self._blocked += ((dump.line, party) for party in text.blocked())
        if dump.is_cut:
            self._notes.append(f"The dump at line {dump.line} is cut short.")
        if dump.kind == "profile":
            self._notes.append("A profile has no goroutine numbers, so these count from its top.")
        self._notes += _about_other_locks(crowd)
        return text.problems()

    def _race(self, dump: Dump) -> Iterator[Problem]:
        is_of_map, sides = dump.kind == "map", []
        for stack in dump.stacks[: 1 if is_of_map else 2]:
            if is_of_map:
                stack = replace(stack, state=dump.access)
            position = self._reader.position(stack)
            if isinstance(position, str):
                self._mismatches.append(position)
                return
            if stack.frames:
                sides.append(Side(stack, position))
        if any(side.position.sites for side in sides):
            yield race(self._analysis, sides, is_of_map=is_of_map)
        else:
            self._notes.append(f"The race at line {dump.line} is in code outside this tree.")


def _about_other_locks(crowd: Crowd) -> list[str]:
    others = [g for g in crowd.goroutines if g.position.is_locking and not g.position.want]
    if not others:
        return []
    count = sum(len(goroutine.ids) for goroutine in others)
    callees = (goroutine.position.inside for goroutine in others if goroutine.position.sites)
    places = dict.fromkeys(f"`{posixpath.basename(f.package)}.{f.name}`" for f in callees if f)
    where = f", inside {listed(list(places)[:3])}" if places else ""
    waits = f"{counted(count, 'goroutine')} wait{'s' * (count == 1)}"
    return [f"{waits} for a lock that is not this tree's{where}."]


def _from_elsewhere(frames: Sequence[StackFrame]) -> str:
    packages = Counter(f.package for f in frames if "." in f.package or f.package == "main")
    most = f" Most are in `{packages.most_common(1)[0][0]}`." if packages else ""
    return f"None of its frames is in this tree.{most} Name the program's source with --repo."
