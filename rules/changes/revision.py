"""One tree, and what can be asked about it. Each answer is plain data."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from rules import grounds
from rules.catalog import load_catalog
from rules.changes.findings import Draft, word
from rules.changes.markers import Markers
from rules.changes.records import FaultRecord
from rules.checks import CHECKS
from rules.checks.analysis import Analysis
from rules.checks.blocking_stall import Stall
from rules.checks.fault import Check, Fault
from rules.checks.regions import Regions
from rules.inputs import Options, SourceTree
from rules.ir.ops import Unit
from rules.ir.units import Unbound
from rules.limits import MAX_STATES
from rules.races.precedent import Guarding, Holding, Precedent
from rules.report import Skipped
from rules.symbols.program import Program
from rules.symbols.types import Types
from rules.syntax.nodes import File
from rules.verdicts import decide

_SHOWN_BY_A_COMPARISON = (grounds.NEW_CYCLE, grounds.CHECK_REMOVED)
_OF_A_COMPARISON = (grounds.KNOWN_WAIT, grounds.NOTHING_WORSENED, grounds.EXPOSED)


class Revision:
    units: list[Unit]
    is_scanned = False
    is_mendable = True
    base: Callable[[], Precedent] | None = None

    def __init__(self, tree: SourceTree, files: Mapping[str, File], options: Options) -> None:
        self.tree, self.files, self.options = tree, files, options
        manifests = {
            path: tree.read(path).decode(errors="replace")
            for path in tree.files
            if path.rpartition("/")[2] == "go.mod" and "vendor/" not in path
        }
        self.program = Program(files, manifests)
        self._types = Types(self.program, load_catalog(options.blocking_calls, options.lock_types))
        self.unbound = Unbound(self._types, tree.files)
        self.checks = {c.rule.id: c for c in CHECKS if c.rule.id not in options.disabled}
        self._faults: dict[str, list[Fault[Any]]] = {}

    @cached_property
    def markers(self) -> Markers:
        return Markers(self.program)

    @cached_property
    def analysis(self) -> Analysis:
        return Analysis(self._types, self.units, self.options, self.base)

    def prepare(self) -> None:
        """Works out what every rule needs, so that a process forked later inherits it."""
        _ = self.analysis, self.markers

    def records(self, rules: Iterable[str]) -> list[FaultRecord]:
        return [record for rule in rules for record in self._record(self._faults_of(rule))]

    def records_of_disabled_rules(self) -> list[FaultRecord]:
        disabled = (check for check in CHECKS if check.rule.id not in self.checks)
        return [record for c in disabled for record in self._record(_find(c, self.analysis))]

    def without_base(self, records: list[FaultRecord]) -> list[FaultRecord]:
        """What a scan would have found, given all that a review did."""
        if self.base is None:
            return records
        alone = self.analysis.without_base()
        found = [record for record in records if not self.checks[record.rule].asks_base]
        for check in self.checks.values():
            found += self._record(_find(check, alone)) if check.asks_base else ()
        return found

    def spelt(self, records: list[FaultRecord], changed_files: Container[str]) -> list[FaultRecord]:
        """In a changed file lines move, so each is known by what it does."""
        units = (unit for unit in self.units if unit.source.path in changed_files)
        bodies = {body.key: body for unit in units for body in unit.bodies}
        lines = {
            key: bodies[key].spell_lines() for key in bodies.keys() & {s.body for s in records}
        }
        whole = {key: tuple(found.values()) for key, found in lines.items()}
        return [
            s._replace(spelling=lines[s.body].get(s.line, ""), neighbours=whole[s.body])
            if s.body in lines
            else s
            for s in records
        ]

    def drafts(self, records: list[FaultRecord]) -> list[Draft]:
        faults = []
        for record in records:
            fault = self._faults_of(record.rule)[record.number]
            if isinstance(fault.evidence, Stall):
                fault.evidence.earlier = record.earlier
            for shown in (g for g in _SHOWN_BY_A_COMPARISON if g.code == record.evidence):
                fault = replace(fault, verdict=decide(shown.at(fault.body, fault.line)))
            against = [g for g in _OF_A_COMPARISON if g.code == record.objection]
            needs_a_change = fault.verdict.only_if_new and fault.verdict.is_comment
            against += [grounds.LONG_STANDING] * (self.is_scanned and needs_a_change)
            verdict = fault.verdict.citing(g.at(fault.body, fault.line) for g in against)
            faults.append(replace(fault, verdict=verdict, is_bystander=record.is_bystander))
        return word(faults, self.analysis if faults and self.is_mendable else None)

    def holdings(self, functions: list[str]) -> dict[str, dict[str, Holding]]:
        altered = (Regions(self.analysis, self.analysis.values.bodies[f].unit) for f in functions)
        return {c.unit.key: {cls: c.holding(cls) for cls in c.classes} for c in altered}

    def guarding(self) -> Guarding:
        return self.analysis.guards.as_precedent()

    def is_wanted(self, path: str) -> bool:
        return not self.files[path].generated and self.options.reports_on(path)

    def skipped(self) -> Iterator[Skipped]:
        for path, file in self.files.items():
            yield from (Skipped(path, problem) for problem in file.problems if self.is_wanted(path))
        for body, flow in self.analysis.flows.items():
            if flow.too_complex and self.is_wanted(body.file):
                yield Skipped(body.file, f"{body.name} has more than {MAX_STATES} lock states")
        for body in sorted(self.analysis.effects.unsettled, key=lambda body: body.key):
            if self.is_wanted(body.file):
                yield Skipped(body.file, f"{body.name} changes its locks through deep recursion")

    def _faults_of(self, rule: str) -> list[Fault[Any]]:
        if rule not in self._faults:
            self._faults[rule] = _find(self.checks[rule], self.analysis)
        return self._faults[rule]

    def _record(self, faults: list[Fault[Any]]) -> list[FaultRecord]:
        return [FaultRecord.of(n, f, self.markers.covering(f)) for n, f in enumerate(faults)]


def _find(check: Check, analysis: Analysis) -> list[Fault[Any]]:
    """A line can show one fault in several frames, or in a map and its field. The surest stays."""
    found: dict[object, Fault[Any]] = {}
    for fault in check.find(analysis):
        key = fault.key, fault.body, fault.line, fault.lines[:1]
        if fault.verdict.severity and (key not in found or _is_surer(fault, found[key])):
            found[key] = fault
    return list(found.values())


def _is_surer(fault: Fault[Any], known: Fault[Any]) -> bool:
    new, old = fault.verdict, known.verdict
    has_fewer_doubts = not new.only_if_new or len(new.reasons) < len(old.reasons)
    return not old.is_comment or (new.is_comment and old.only_if_new and has_fewer_doubts)
