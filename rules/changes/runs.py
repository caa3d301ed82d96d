"""A scan of one tree, and a review of the change between two."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from rules.changes.compare import compare
from rules.changes.regions import region_changes
from rules.changes.revision import Revision
from rules.forking import Aside, usable_cores
from rules.go.loading import Loader, is_analysed
from rules.go.program import Program
from rules.go.units import Units
from rules.inputs import Cache, Options, Progress, SourceTree
from rules.limits import MAX_NESTING
from rules.report import Report

_FUNCTIONS_WORTH_A_FORK = 300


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


def scan(
    tree: SourceTree, options: Options, cache: Cache | None, progress: Progress | None
) -> Report:
    with _room_to_work():
        [files] = Loader(cache, progress).load(tree, include_tests=options.include_tests)
        revision = Revision(tree, files, options)
        revision.progress = progress
        revision.units = Units(cache, progress).of_one(revision.unbound)
        return revision.report(revision.faults, None)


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
        old, new = loader.load(base_tree, head_tree, include_tests=options.include_tests)
        base, head = Revision(base_tree, old, options), Revision(head_tree, new, options)
        head.progress = progress
        head.markers.mark_added(base.markers)
        base.units, head.units = Units(cache, progress).of_both(base.unbound, head.unbound)
        fork = len(base.units) >= _FUNCTIONS_WORTH_A_FORK and usable_cores() > 1
        with Aside(base, fork=fork) as aside:
            head.base = aside.ask(Revision.as_precedent, _altered(base.program, head.program))
            known = aside.ask(Revision.sightings, changed)
            current = head.sightings(changed)
            introduced, gone = compare(known(), current, head.faults)
            fixed = aside.ask(Revision.as_fixed, [s.number for s in gone if s.severity != "note"])
            regions = region_changes(head.analysis, base.program.functions)
            return replace(
                head.report(introduced, changed - only_moved),
                regions=tuple(region for region in regions if head.is_wanted(region.path)),
                fixed=fixed(),
            )


def _altered(base: Program, head: Program) -> list[str]:
    """The functions that both revisions have, with different text."""
    return [
        key
        for key, (function, _) in head.functions.items()
        if key in base.functions and base.functions[key][0].checksum != function.checksum
    ]
