"""One tree, and what can be asked about it. Each answer is plain data."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from rules.catalog import load_catalog
from rules.changes.findings import Draft, word
from rules.changes.markers import Markers
from rules.changes.sightings import Sighting
from rules.checks import CHECKS
from rules.checks.blocking_text import Stall
from rules.checks.fault import Check, Fault
from rules.go.ops import Unit
from rules.go.program import Program
from rules.go.syntax import File
from rules.go.types import Types
from rules.go.units import Unbound
from rules.inputs import Options, SourceTree
from rules.limits import MAX_STATES
from rules.locks.analysis import Analysis
from rules.locks.coverage import Coverage
from rules.locks.precedent import Guarding, Holding, Precedent
from rules.report import Skipped


class Revision:
    units: list[Unit]
    base: Callable[[], Precedent] | None = None

    def __init__(self, tree: SourceTree, files: Mapping[str, File], options: Options) -> None:
        self.tree, self._files, self.options = tree, files, options
        manifests = {
            path: tree.read(path).decode(errors="replace")
            for path in tree.files
            if path.rpartition("/")[2] == "go.mod" and "vendor/" not in path
        }
        self.program = Program(files, manifests)
        self._types = Types(self.program, load_catalog(options.blocking_calls, options.lock_types))
        self.unbound = Unbound(self._types, tree.files)
        self.checks = {c.rule.id: c for c in CHECKS if c.rule.id not in options.disabled}
        self._faults: dict[str, list[Fault]] = {}

    @cached_property
    def markers(self) -> Markers:
        return Markers(self.program)

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self._types, self.units, self.options, self.base)

    def prepare(self) -> None:
        """Works out what every rule needs, so that a process forked later inherits it."""
        _ = self.analysis, self.markers

    def sightings(self, rules: Iterable[str]) -> list[Sighting]:
        return [sighting for rule in rules for sighting in self._sight(self._faults_of(rule))]

    def without_base(self, sightings: list[Sighting]) -> list[Sighting]:
        """What a scan would have found, given all that a review did."""
        if self.base is None:
            return sightings
        alone = self.analysis.without_base()
        found = [sighting for sighting in sightings if not self.checks[sighting.rule].asks_base]
        for check in self.checks.values():
            found += self._sight(_find(check, alone)) if check.asks_base else ()
        return found

    def spelt(self, sightings: list[Sighting], changed_files: Container[str]) -> list[Sighting]:
        """In a changed file lines move, so each is known by what it does."""
        units = (unit for unit in self.units if unit.source.path in changed_files)
        bodies = {body.key: body for unit in units for body in unit.bodies}
        return [
            s._replace(spelling=bodies[s.body].spell_line(s.line)) if s.body in bodies else s
            for s in sightings
        ]

    def drafts(self, sightings: list[Sighting]) -> list[Draft]:
        faults = []
        for sighting in sightings:
            fault = self._faults_of(sighting.rule)[sighting.number]
            if isinstance(fault.evidence, Stall):
                fault.evidence.earlier = sighting.earlier
            faults.append(replace(fault, severity=sighting.severity))
        return word(faults)

    def holdings(self, functions: list[str]) -> dict[str, dict[str, Holding]]:
        coverages = (
            Coverage(self.analysis, self.analysis.values.bodies[f].unit) for f in functions
        )
        return {c.unit.key: {cls: c.holding(cls) for cls in c.classes} for c in coverages}

    def guarding(self) -> Guarding:
        return Guarding([*self._types.guardable], [*self.analysis.guards.as_precedent()])

    def is_wanted(self, path: str) -> bool:
        return not self._files[path].generated and self.options.reports_on(path)

    def skipped(self) -> Iterator[Skipped]:
        for path, file in self._files.items():
            yield from (Skipped(path, problem) for problem in file.problems if self.is_wanted(path))
        for body, flow in self.analysis.flows.items():
            if flow.too_complex and self.is_wanted(body.file):
                yield Skipped(body.file, f"{body.name} has more than {MAX_STATES} lock states")

    def _faults_of(self, rule: str) -> list[Fault]:
        if rule not in self._faults:
            self._faults[rule] = _find(self.checks[rule], self.analysis)
        return self._faults[rule]

    def _sight(self, faults: list[Fault]) -> list[Sighting]:
        return [Sighting.of(n, f, self.markers.covering(f)) for n, f in enumerate(faults)]


def _find(check: Check, analysis: Analysis) -> list[Fault]:
    """A function with several frames can show one fault several times."""
    found: dict[object, Fault] = {}
    for fault in check.find(analysis):
        key = fault.key, fault.body, fault.line, fault.lines
        if key not in found or found[key].severity == "note":
            found[key] = fault
    return list(found.values())
