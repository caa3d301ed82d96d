"""One cause, one comment."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from rules import grounds
from rules.blocking.waits import TIMED_KINDS
from rules.changes.records import FaultRecord
from rules.checks.blocking_stall import Stall
from rules.checks.fault import Fault
from rules.locksets.nesting import Nesting
from rules.report import SEVERITY_RANK

# Within one function and lock, the first rule is the cause of what the others see.
_ABSORBS = {
    "lock-removed": {"stale-check", "unguarded-access", "write-under-read-lock", "lock-contract"},
    "lock-leak": {"double-lock", "bad-unlock"},
    "double-lock": {"lock-contract"},
    "lock-contract": {"unguarded-access"},
    "write-under-read-lock": {"lock-contract"},
    "lock-order": {"lock-contract"},
}
# So is a missing `Lock` or `Unlock`, and one that is missed on the way round a loop.
_KIND_ABSORBS = {
    ("lock-leak", "never"): {"blocking-under-lock"},
    ("lock-leak", "break"): {"blocking-under-lock"},
    ("lock-leak", "continue"): {"blocking-under-lock"},
    ("bad-unlock", "mode of a writer"): {"write-under-read-lock"},
    ("bad-unlock", "not held"): {"lock-removed", "unguarded-access"},
}


def without_consequences(records: list[FaultRecord], *, in_scan: bool = False) -> list[FaultRecord]:
    """Leaves out what another rule's comment tells the cause of."""
    caused = {
        (absorbed, record.unit, record.cls)
        for record in records
        if record.severity != "note" and not (record.objection or (in_scan and record.only_if_new))
        for absorbed in (
            *_ABSORBS.get(record.rule, ()),
            *_KIND_ABSORBS.get((record.rule, record.kind), ()),
        )
    }
    return [s for s in records if (s.rule, s.unit, s.cls) not in caused]


def group(faults: list[Fault[Any]]) -> list[list[Fault[Any]]]:
    """Each group is worst first. Notes that share a cause with a real finding drop out."""
    groups: dict[Hashable, list[Fault[Any]]] = {}
    for fault in sorted(faults, key=_order):
        cause = fault.cause or (fault.body.unit.key, fault.cls, fault.hook)
        members = groups.setdefault((fault.rule.id, type(fault.evidence).__name__, cause), [])
        if not members or fault.severity != "note" or members[0].severity == "note":
            members.append(fault)
    merged: dict[Hashable, list[Fault[Any]]] = {}
    for key, members in groups.items():
        merged.setdefault(_shared_cause(members) or key, []).extend(members)
    return list(merged.values())


def _shared_cause(members: list[Fault[Any]]) -> Hashable:
    """Holders that all run into one place in a callee have that place as their cause."""
    first = members[0]
    if first.rule.id == "lock-order":
        return type(first.evidence).__name__, first.severity == "note", first.body, first.line
    if not first.lines or first.rule.id == "lock-contract":
        return None
    body, line = first.lines[0]
    if isinstance(first.evidence, Nesting):
        edges = first.evidence.route.edges
        if first.is_bystander:
            return first.rule.id, first.severity == "note", body, line
        return (first.rule.id, first.severity, edges[-1].call) if len(edges) > 1 else None
    return first.rule.id, first.severity == "note", body, line, first.hook


def _order(fault: Fault[Any]) -> tuple[object, ...]:
    stall = fault.evidence if isinstance(fault.evidence, Stall) else None
    return (
        fault.severity == "note",
        fault.is_bystander,
        SEVERITY_RANK[fault.severity],
        fault.verdict.reasons[-1].code != grounds.LONG_STANDING.code,
        bool(stall and stall.wait.kind not in TIMED_KINDS),
        -fault.bound,
        stall.doubt + bool(stall.edge) if stall else 0,
        fault.kind in ("start", "read"),
        fault.body.file,
        fault.line,
        fault.cls,
        fault.target,
    )
