"""Decides which faults a change introduces, and which it removes."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from rules.checks.blocking_text import Stall
from rules.checks.fault import Fault
from rules.go.program import short
from rules.go.types import owner
from rules.report import SEVERITY_RANK

# From exact to loose. The later ones pair what is left when a function was renamed or extracted, a
# callee or field was renamed, or a package moved.
_KEYS: tuple[Callable[[Fault], Hashable], ...] = (
    lambda f: (f.key, f.body.unit, f.line),
    lambda f: (f.key, f.spelling),
    lambda f: f.key,
    lambda f: (f.rule.id, short(f.cls), f.kind, short(f.target)),
    lambda f: (f.rule.id, short(f.cls), f.body.name, f.kind),
    lambda f: (f.rule.id, f.body.name.rpartition(".")[2], f.kind, f.target.rpartition(".")[2]),
    lambda f: (f.rule.id, owner(f.cls), f.body.unit.key, f.kind, owner(f.target)),
)


def compare(base: list[Fault], head: list[Fault]) -> tuple[list[Fault], list[Fault]]:
    """The new faults and the fixed ones. A second identical fault is new."""
    old, new, grown = _worst_first(base), _worst_first(head), []
    for key in _KEYS:
        waiting: dict[Hashable, list[Fault]] = {}
        for fault in reversed(old):
            waiting.setdefault(key(fault), []).append(fault)
        unmatched = []
        for fault in new:
            if not (twins := waiting.get(key(fault))):
                unmatched.append(fault)
            elif fault.bound > twins.pop().bound > 0:
                grown.append(fault)
        left = {fault for twins in waiting.values() for fault in twins}
        old, new = [fault for fault in old if fault in left], unmatched
    known = _Known(base)
    return [known.weigh(fault) for fault in new] + [known.recall(f) for f in grown], old


def _worst_first(faults: list[Fault]) -> list[Fault]:
    return sorted(faults, key=lambda fault: (SEVERITY_RANK[fault.severity], -fault.bound))


def _waiting_place(fault: Fault) -> tuple[str, str, str, str]:
    return fault.rule.id, fault.cls, fault.kind, fault.target or fault.body.unit.key


class _Known:
    """What the base already did under each lock."""

    def __init__(self, base: list[Fault]) -> None:
        self._routes = {_waiting_place(fault) for fault in base}
        self._waits: dict[tuple[str, str], list[Stall]] = {}
        for fault in base:
            if isinstance(fault.evidence, Stall) and fault.severity != "note":
                self._waits.setdefault((fault.body.unit.key, fault.cls), []).append(fault.evidence)

    def recall(self, fault: Fault) -> Fault:
        if isinstance(fault.evidence, Stall):
            fault.evidence.earlier = tuple(self._waits.get((fault.body.unit.key, fault.cls), ()))
        return fault

    def weigh(self, fault: Fault) -> Fault:
        """Another route to a callee that already waited under that lock is only a note."""
        stall = self.recall(fault).evidence
        is_route = isinstance(stall, Stall) and stall.wait.body.unit is not fault.body.unit
        is_known = _waiting_place(fault) in self._routes
        is_more_of_the_same = isinstance(stall, Stall) and stall.doubt and stall.earlier
        if is_route and (is_known or is_more_of_the_same) and fault.severity == "warning":
            return replace(fault, severity="note")
        return fault
