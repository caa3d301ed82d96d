"""One tree on its way from files to a report."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping
from functools import cached_property

from rules.catalog import load_catalog
from rules.changes.compare import Sighting
from rules.changes.findings import finish, word
from rules.changes.markers import Marker, Markers
from rules.checks import CHECKS
from rules.checks.fault import Fault
from rules.go.ops import Unit
from rules.go.program import Program
from rules.go.syntax import File
from rules.go.types import Types
from rules.go.units import Unbound
from rules.inputs import Options, Progress, SourceTree
from rules.limits import MAX_STATES
from rules.locks.analysis import Analysis
from rules.locks.coverage import Coverage
from rules.locks.precedent import Precedent
from rules.report import Finding, Report, Skipped, Suppressed


class Revision:
    units: list[Unit]
    base: Callable[[], Precedent] | None = None
    progress: Progress | None = None

    def __init__(self, tree: SourceTree, files: Mapping[str, File], options: Options) -> None:
        self._tree, self._files, self._options = tree, files, options
        manifests = {
            path: tree.read(path).decode(errors="replace")
            for path in tree.files
            if path.rpartition("/")[2] == "go.mod" and "vendor/" not in path
        }
        self.program = Program(files, manifests)
        self._types = Types(self.program, load_catalog(options.blocking_calls, options.lock_types))
        self.markers = Markers(self.program)
        self.unbound = Unbound(self._types, tree.files)

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self._types, self.units, self._options, self.base)

    @cached_property
    def faults(self) -> list[Fault]:
        found: dict[object, Fault] = {}
        # The base's process gets as long as possible to answer.
        for done, check in enumerate(sorted(CHECKS, key=lambda check: check.asks_base), 1):
            if check.rule.id not in self._options.disabled:
                for fault in check.find(self.analysis):
                    key = fault.key, fault.body, fault.line, fault.lines
                    if key not in found or found[key].severity == "note":
                        found[key] = fault
            if self.progress:
                self.progress("Checking", done, len(CHECKS))
        return list(found.values())

    def sightings(self, changed_files: Container[str]) -> list[Sighting]:
        return [
            Sighting.of(
                number,
                fault,
                may_have_moved=fault.body.file in changed_files,
                is_ignored=bool(self.markers.silencing(fault)),
            )
            for number, fault in enumerate(self.faults)
        ]

    def as_precedent(self, changed_functions: list[str]) -> Precedent:
        analysis = self.analysis
        bodies = filter(None, map(analysis.values.bodies.get, changed_functions))
        coverages = (Coverage(analysis, body.unit) for body in bodies)
        return Precedent(
            {c.unit.key: {cls: c.holding(cls) for cls in c.classes} for c in coverages},
            set(self._types.guardable),
            analysis.guards.as_precedent(),
        )

    def as_fixed(self, numbers: list[int]) -> tuple[Finding, ...]:
        gone = [self.faults[number] for number in numbers]
        return finish(word([f for f in gone if self.is_wanted(f.body.file)], None), self._options)

    def is_wanted(self, path: str) -> bool:
        return not self._files[path].generated and self._options.reports_on(path)

    def report(self, faults: list[Fault], changed: Container[str] | None) -> Report:
        options = self._options
        by_place = {(f.key, f.line): m for f in self.faults if (m := self.markers.silencing(f))}
        shown: list[Fault] = []
        hidden: dict[Marker, list[Fault]] = {}
        for fault in (fault for fault in faults if self.is_wanted(fault.body.file)):
            marker = by_place.get((fault.key, fault.line))
            (hidden.setdefault(marker, []) if marker else shown).append(fault)
        findings = word(shown, self._tree)
        if "suppression" not in options.disabled:
            faulty = self.markers.findings(options.disabled, in_review=changed is not None)
            findings += (finding for finding in faulty if self.is_wanted(finding.path))
        suppressed = (
            Suppressed(finding, marker.shown)
            for marker, members in hidden.items()
            for finding in finish(word(members, self._tree), options)
        )
        return Report(
            findings=finish(findings, options),
            skipped=tuple(s for s in self._skipped() if changed is None or s.path in changed),
            suppressed=tuple(suppressed),
            suppressions=tuple(m.shown for m in self.markers if self.is_wanted(m.shown.path)),
        )

    def _skipped(self) -> Iterator[Skipped]:
        for path, file in self._files.items():
            yield from (Skipped(path, problem) for problem in file.problems if self.is_wanted(path))
        for body, flow in self.analysis.flows.items():
            if flow.too_complex and self.is_wanted(body.file):
                yield Skipped(body.file, f"{body.name} has more than {MAX_STATES} lock states")
