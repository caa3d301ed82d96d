"""Analyses one tree, and puts a question to it."""

from __future__ import annotations

from rules.changes.near_locks import unmatched_locks
from rules.changes.runs import opened
from rules.inputs import Cache, Options, Progress, SourceTree
from rules.queries.answer import Answer
from rules.queries.line import answer_for
from rules.queries.lock_map import LockMap
from rules.queries.order import order_among
from rules.queries.profiles import Profiles


def map_locks(
    tree: SourceTree,
    options: Options | None = None,
    *,
    cache: Cache | None = None,
    progress: Progress | None = None,
) -> LockMap:
    """Every lock in a tree, and the order among them."""
    with opened(tree, options or Options(), cache, progress) as revision:
        profiles = Profiles(revision.analysis)
        order, cycles = order_among(revision.analysis, profiles.names, profiles.classes)
        idle = profiles.stand_ins - {edge.held for edge in order if edge.in_cycle}
        return LockMap(
            tuple(lock for lock in profiles.all() if lock.name not in idle),
            tuple(edge for edge in order if idle.isdisjoint((edge.held, edge.taken))),
            cycles,
            tuple(revision.skipped()),
            tuple(unmatched_locks(revision.analysis)),
        )


def why(
    tree: SourceTree,
    path: str,
    line: int,
    options: Options | None = None,
    *,
    cache: Cache | None = None,
    progress: Progress | None = None,
) -> Answer:
    """What is held at a line, and why it does or does not draw a finding in a scan."""
    with opened(tree, options or Options(), cache, progress) as revision:
        return answer_for(revision, path, line, progress)
