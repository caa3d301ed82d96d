"""A scan of one tree, and a review of the change between two."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from rules.changes.base import Base
from rules.changes.baselines import Baselines
from rules.changes.compare import compare
from rules.changes.mending import Mender
from rules.changes.moves import Moves
from rules.changes.placing import Placing
from rules.changes.regions import region_changes
from rules.changes.reporting import report
from rules.changes.revision import Revision
from rules.changes.runner import run_rules
from rules.inputs import Cache, Options, Progress, SourceTree
from rules.ir.units import Units
from rules.limits import MAX_NESTING
from rules.report import Report
from rules.runtime.forking import usable_cores
from rules.syntax.loading import Loader, is_analysed

_FUNCTIONS_WORTH_A_FORK = 300
# Beyond this, a second copy of the analysis would cost too much memory.
_MOST_FUNCTIONS_TO_SHARE = 30_000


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


@contextmanager
def opened(
    tree: SourceTree, options: Options, cache: Cache | None, progress: Progress | None
) -> Iterator[Revision]:
    """One tree by itself, ready to be analysed."""
    with _room_to_work():
        [files] = Loader(cache, progress).load(tree, include_tests=options.include_tests)
        revision = Revision(tree, files, options)
        revision.is_scanned = True
        revision.units = Units(cache, progress).of_one(revision.unbound)
        yield revision


def scan(
    tree: SourceTree, options: Options, cache: Cache | None, progress: Progress | None
) -> Report:
    with opened(tree, options, cache, progress) as revision:
        with run_rules(revision, progress, fork=_can_share_rules(revision, busy_cores=0)) as runner:
            Baselines(cache).remember(revision, runner.records)
            found, drafts = report(runner, runner.records, None)
        mender = Mender(revision, runner.records, cache, progress)
        return mender.offer(found, drafts, runner.records)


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
        loader, baselines = Loader(cache, progress), Baselines(cache)
        files = loader.load(base_tree, head_tree, include_tests=options.include_tests)
        old, head = Revision(base_tree, files[0], options), Revision(head_tree, files[1], options)
        old.is_mendable = False
        old.units, head.units = Units(cache, progress).of_both(old.unbound, head.unbound)
        may_fork = len(old.units) >= _FUNCTIONS_WORTH_A_FORK and usable_cores() > 1
        with Base(old, head.program, baselines, may_fork=may_fork) as base:
            head.base = base.precedent
            head.markers.mark_added(old.markers)
            fork = _can_share_rules(head, busy_cores=int(base.needs_its_rules_run))
            with run_rules(head, progress, fork=fork) as runner:
                baselines.remember(head, runner.records)
                regions = region_changes(head.analysis, old.program.functions)
                wanted = tuple(region for region in regions if head.is_wanted(region.path))
                current = head.spelt(runner.records, changed)
                earlier, moves = old.spelt(base.records(), changed), Moves(old, head)
                introduced, gone = compare(earlier, current, moves, base.altered)
                fixed = base.as_fixed(gone)
                told = head.program.modules.with_faulty_context(changed - only_moved, files[1])
                found, drafts = report(runner, introduced, told)
            mender = Mender(head, runner.records, cache, progress, (old, earlier))
            found = mender.offer(found, drafts, introduced)
            placed = Placing(base_tree, head_tree, renames).of_all(found.findings)
            return replace(found, findings=placed, regions=wanted, fixed=fixed())


def _can_share_rules(revision: Revision, busy_cores: int) -> bool:
    is_worth_it = _FUNCTIONS_WORTH_A_FORK <= len(revision.units) <= _MOST_FUNCTIONS_TO_SHARE
    return is_worth_it and usable_cores() - busy_cores > 1
