"""A scan of one tree, and a review of the change between two."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from rules.catalog import load_catalog
from rules.changes.compare import compare
from rules.changes.findings import finish, word
from rules.changes.markers import Marker, Markers
from rules.changes.regions import region_changes
from rules.checks import CHECKS
from rules.checks.fault import Fault
from rules.go.loading import Loader, is_analysed
from rules.go.program import Program
from rules.go.types import Types
from rules.go.units import Units, bind_all
from rules.inputs import Cache, Options, Progress, SourceTree
from rules.limits import MAX_NESTING, MAX_STATES
from rules.locks.analysis import Analysis
from rules.report import Report, Skipped, Suppressed


@contextmanager
def _room_to_work() -> Iterator[None]:
    """The analysis makes millions of objects and frees none, so collecting only costs time."""
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, 20 * MAX_NESTING))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()


class _Run:
    analysis: Analysis
    units: Units

    def __init__(
        self, tree: SourceTree, options: Options, loader: Loader, base: _Run | None = None
    ) -> None:
        self.tree, self.options = tree, options
        self.files = loader.load(tree, include_tests=options.include_tests)
        manifests = {
            path: tree.read(path).decode(errors="replace")
            for path in tree.files
            if path.rpartition("/")[2] == "go.mod" and "vendor/" not in path
        }
        program = Program(self.files, manifests)
        types = Types(program, load_catalog(options.blocking_calls, options.lock_types))
        earlier = base.analysis if base else None
        self.units = bind_all(types, (earlier.types, base.units) if base and earlier else None)
        self.analysis = Analysis(types, self.units.values(), options, earlier)
        self.markers = Markers(program)
        if base:
            self.markers.mark_added(base.markers)

    def faults(self, progress: Progress | None) -> list[Fault]:
        found: dict[object, Fault] = {}
        for done, check in enumerate(CHECKS, 1):
            if check.rule.id not in self.options.disabled:
                for fault in check.find(self.analysis):
                    key = fault.key, fault.body, fault.line, fault.lines
                    if key not in found or found[key].severity == "note":
                        found[key] = fault
            if progress:
                progress("Checking", done, len(CHECKS))
        return list(found.values())

    def is_wanted(self, path: str) -> bool:
        return not self.files[path].generated and self.options.reports_on(path)

    def report(
        self, faults: list[Fault], everything: list[Fault], changed: set[str] | None
    ) -> Report:
        silenced = {
            fault: marker for fault in everything if (marker := self.markers.silencing(fault))
        }
        by_place = {(f.key, f.line): marker for f, marker in silenced.items()}
        shown: list[Fault] = []
        hidden: dict[Marker, list[Fault]] = {}
        for fault in (fault for fault in faults if self.is_wanted(fault.body.file)):
            marker = by_place.get((fault.key, fault.line))
            (hidden.setdefault(marker, []) if marker else shown).append(fault)
        findings = [finding for finding, _ in word(shown, self.tree)]
        if "suppression" not in self.options.disabled:
            faulty = self.markers.findings(self.options.disabled, in_review=changed is not None)
            findings += (finding for finding in faulty if self.is_wanted(finding.path))
        suppressed = (
            Suppressed(finding, marker.shown)
            for marker, members in hidden.items()
            for finding in finish((f for f, _ in word(members, self.tree)), self.options)
        )
        return Report(
            findings=finish(findings, self.options),
            skipped=tuple(s for s in self._skipped() if changed is None or s.path in changed),
            suppressed=tuple(suppressed),
            suppressions=tuple(m.shown for m in self.markers if self.is_wanted(m.shown.path)),
        )

    def _skipped(self) -> Iterator[Skipped]:
        for path, file in self.files.items():
            yield from (Skipped(path, problem) for problem in file.problems if self.is_wanted(path))
        for body, flow in self.analysis.flows.items():
            if flow.too_complex and self.is_wanted(body.file):
                yield Skipped(body.file, f"{body.name} has more than {MAX_STATES} lock states")


def scan(
    tree: SourceTree, options: Options, cache: Cache | None, progress: Progress | None
) -> Report:
    with _room_to_work():
        run = _Run(tree, options, Loader(cache, progress))
        faults = run.faults(progress)
        return run.report(faults, faults, None)


def review(
    base_tree: SourceTree,
    head_tree: SourceTree,
    options: Options,
    renames: Mapping[str, str],
    cache: Cache | None,
    progress: Progress | None,
) -> Report:
    before, after = base_tree.files, head_tree.files
    changed = {path for path in {*before, *after} if before.get(path) != after.get(path)}
    only_moved = {new for old, new in renames.items() if before.get(old) == after.get(new)}
    if not any(is_analysed(p, include_tests=options.include_tests) for p in changed):
        return Report()
    with _room_to_work():
        loader = Loader(cache, progress)
        base = _Run(base_tree, options, loader)
        head = _Run(head_tree, options, loader, base)
        old, current = base.faults(progress), head.faults(progress)
        new, gone = compare(old, current)
        new += _no_longer_ignored(base, old, head, current, new)
        gone = [f for f in gone if f.severity != "note" and base.is_wanted(f.body.file)]
        regions = region_changes(base.analysis, head.analysis)
        return replace(
            head.report(new, current, changed - only_moved),
            fixed=finish((finding for finding, _ in word(gone, base_tree)), options),
            regions=tuple(region for region in regions if head.is_wanted(region.path)),
        )


def _no_longer_ignored(
    base: _Run, old: list[Fault], head: _Run, current: list[Fault], new: list[Fault]
) -> list[Fault]:
    """Old faults whose marker the change takes away."""
    ignored = {fault.key for fault in old if base.markers.silencing(fault)}
    ignored -= {fault.key for fault in old if not base.markers.silencing(fault)}
    ignored -= {fault.key for fault in new}
    return [f for f in current if f.key in ignored and not head.markers.silencing(f)]
