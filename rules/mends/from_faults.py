"""Reads what a finding needs from its faults' evidence. Most findings need judgement instead."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rules.checks.advice.holding import bounds_of, can_write_lock, may_wait_under
from rules.checks.analysis import Analysis
from rules.checks.cond_misuse import is_tested_unlocked
from rules.checks.fault import Fault
from rules.checks.guarded_escape_values import is_written_through
from rules.checks.lock_contract import Breach
from rules.checks.lock_leak_text import meant_to_release
from rules.ir.ops import Copy, LockOp
from rules.locksets.state import Hold
from rules.mends import needs
from rules.mends.lapses import guard_for_calls, guard_for_conds, guard_for_races
from rules.races.lapses import Race
from rules.symbols.program import short
from rules.syntax.nodes import Type

Faults = Sequence[Fault[Any]]


def need_of(analysis: Analysis, faults: Faults) -> needs.Need | None:
    """A note gets none: it may well be meant, and a second unlock would be fatal."""
    first = faults[0]
    read = _BY_RULE.get(first.rule.id)
    if (
        read is None
        or first.severity == "note"
        or any(f.body.file != first.body.file for f in faults)
    ):
        return None
    return read(analysis, faults)


def _leak(analysis: Analysis, faults: Faults) -> needs.Need | None:
    hold = faults[0].evidence.hold
    if type(hold.op) is not LockOp or any(f.evidence.hold.lock != hold.lock for f in faults):
        return None
    if any(fault.evidence.released_by for fault in faults):
        return None
    if all(fault.kind == "deferred lock" for fault in faults):
        is_read = meant_to_release(analysis, faults[0].body, hold).read
        methods = "RLock" if hold.read else "Lock", "RUnlock" if is_read else "Unlock"
        return needs.OtherMethod(tuple(fault.line for fault in faults), *methods)
    return needs.Unlock(hold.op.line, hold.read, tuple({(f.kind, f.line): 0 for f in faults}))


def _bad_unlock(analysis: Analysis, faults: Faults) -> needs.Need | None:
    if not faults[0].kind.startswith("mode"):
        return None
    body, hold = faults[0].body, faults[0].evidence.hold
    if faults[0].kind == "mode of a writer":
        bounds = bounds_of(analysis.flows[body], hold)
        return needs.WriteLock(*(tuple(sorted({op.line for op in ops})) for ops in bounds))
    methods = ("Unlock", "RUnlock") if hold.read else ("RUnlock", "Unlock")
    return needs.OtherMethod(tuple(fault.line for fault in faults), *methods)


def _write_lock(analysis: Analysis, faults: Faults, *, restores: bool = False) -> needs.Need | None:
    """A slow hold is made exclusive only if that `restores` what the base did."""
    taken: set[int] = set()
    released: set[int] = set()
    for fault in faults:
        hold: Hold | None = fault.evidence.chain.hold
        flow = analysis.flows[fault.body]
        if hold is None or hold.op not in flow.acquires:
            return None
        is_slow = not restores and may_wait_under(analysis, fault.body, hold)
        if is_slow or not can_write_lock(analysis, fault.body, hold):
            return None
        for lines, ops in zip((taken, released), bounds_of(flow, hold), strict=True):
            lines.update(op.line for op in ops)
    return needs.WriteLock(tuple(sorted(taken)), tuple(sorted(released)))


def _unguarded(analysis: Analysis, faults: Faults) -> needs.Need | None:
    races = [fault.evidence for fault in faults if isinstance(fault.evidence, Race)]
    return guard_for_races(analysis, races) if len(races) == len(faults) else None


def _contract(analysis: Analysis, faults: Faults) -> needs.Need | None:
    breaches = [fault.evidence for fault in faults]
    if not all(isinstance(breach, Breach) and breach.contract.held for breach in breaches):
        return None
    if all(breach.chain.hold for breach in breaches):
        return _write_lock(analysis, faults)
    return guard_for_calls(analysis, breaches)


def _cond(analysis: Analysis, faults: Faults) -> needs.Need | None:
    if faults[0].kind == "lost" and is_tested_unlocked(analysis, faults[0]):
        return None
    return guard_for_conds(analysis, faults) if faults[0].kind in ("unlocked", "lost") else None


def _removed(analysis: Analysis, faults: Faults) -> needs.Need | None:
    causes = [cause for fault in faults for cause in fault.evidence.causes]
    if not all(fault.evidence.causes for fault in faults):
        return None
    if all(cause.rule.id == "write-under-read-lock" for cause in causes):
        return _write_lock(analysis, causes, restores=True)
    return need_of(analysis, causes)


def _escape(analysis: Analysis, faults: Faults) -> needs.Need | None:
    """Only where a shallow copy is a whole one, and no caller means to write to the original."""
    body, types, values = faults[0].body, analysis.types, []
    if any(fault.kind not in ("return", "send") for fault in faults):
        return None
    for fault in faults:
        type_: Type = fault.evidence.type
        shape, is_nested = types.shape(type_), types.shape(types.element(type_)) in ("map", "slice")
        if fault.evidence.user or shape not in ("map", "slice") or is_nested:
            return None
        if types.lock_inside(types.element(type_)):
            return None
        results = tuple(n for n, result in enumerate(fault.body.result_types) if result == type_)
        values.append(needs.Escaping(fault.line, fault.evidence.text, shape == "map", results))
    if is_written_through(analysis, body):
        return None
    taken = (n for n in ("maps", "slices") if analysis.program.declared(n, body.unit.source))
    return needs.Clone(tuple(values), frozenset(taken))


def _receiver(analysis: Analysis, faults: Faults) -> needs.Need | None:
    """Where such a value is copied elsewhere, it may be into an interface that wants the method."""
    first = faults[0]
    if len(faults) > 1 or first.kind != "receiver":
        return None
    name = first.evidence.type.name
    copies = (op for body in analysis.flows for op in body.ops() if type(op) is Copy)
    if any(op.how != "receiver" and op.type.name == name for op in copies):
        return None
    return needs.PointerReceiver(first.line, short(name))


_BY_RULE: dict[str, Callable[[Analysis, Faults], needs.Need | None]] = {
    "lock-leak": _leak,
    "bad-unlock": _bad_unlock,
    "write-under-read-lock": _write_lock,
    "unguarded-access": _unguarded,
    "lock-contract": _contract,
    "cond-misuse": _cond,
    "lock-removed": _removed,
    "guarded-escape": _escape,
    "lock-copy": _receiver,
}
