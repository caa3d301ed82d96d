"""Lock-safety analysis of Go source: bytes in, findings out.

The names in `__all__` are the public Python interface. Everything else may change.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType

from rules.changes import runs
from rules.checks import CHECKS
from rules.diagnosis.dumps import MAX_DUMP_BYTES, BadDump
from rules.diagnosis.results import Diagnosis, Problem, Stop
from rules.diagnosis.run import diagnose
from rules.inputs import Cache, Mending, Options, Progress, SourceTree, is_source
from rules.limits import MAX_FILE_BYTES, TooLarge
from rules.mends.edits import apply_edits, collide
from rules.queries.answer import Answer, Held
from rules.queries.asking import map_locks, why
from rules.queries.lock_map import LockMap, MappedLock, OrderEdge
from rules.report import (
    SEVERITY_RANK,
    Edit,
    Finding,
    Mend,
    Reason,
    RegionChange,
    Report,
    Severity,
    Skipped,
    Step,
    Suggestion,
    Suppressed,
    Suppression,
    Unmatched,
    Waiter,
)
from rules.rule import Rule
from rules.syntax.loading import is_analysed
from rules.syntax.lower_header import is_generated

__all__ = [
    "MAX_DUMP_BYTES",
    "MAX_FILE_BYTES",
    "RULES",
    "SEVERITY_RANK",
    "Answer",
    "BadDump",
    "Cache",
    "Diagnosis",
    "Edit",
    "Finding",
    "Held",
    "LockMap",
    "MappedLock",
    "Mend",
    "Mending",
    "Options",
    "OrderEdge",
    "Problem",
    "Progress",
    "Reason",
    "RegionChange",
    "Report",
    "Rule",
    "Severity",
    "Skipped",
    "SourceTree",
    "Step",
    "Stop",
    "Suggestion",
    "Suppressed",
    "Suppression",
    "TooLarge",
    "Unmatched",
    "Waiter",
    "apply_edits",
    "collide",
    "diagnose",
    "is_analysed",
    "is_generated",
    "is_source",
    "map_locks",
    "review",
    "scan",
    "why",
]

RULES: Mapping[str, Rule] = MappingProxyType({check.rule.id: check.rule for check in CHECKS})


def scan(
    tree: SourceTree,
    options: Options | None = None,
    *,
    cache: Cache | None = None,
    progress: Progress | None = None,
) -> Report:
    """Every finding in a tree."""
    return runs.scan(tree, options or Options(), cache, progress)


def review(
    base: SourceTree,
    head: SourceTree,
    options: Options | None = None,
    *,
    renames: Mapping[str, str] | None = None,
    cache: Cache | None = None,
    progress: Progress | None = None,
) -> Report:
    """What `head` introduces. `renames` maps a path in `base` to its path in `head`."""
    return runs.review(base, head, options or Options(), renames or {}, cache, progress)
