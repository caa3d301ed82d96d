"""How a change moves each lock region."""

from __future__ import annotations

from collections.abc import Iterator

from rules.go.ops import Unit
from rules.locks.analysis import Analysis
from rules.locks.coverage import Coverage, changed_units
from rules.locks.identity import class_name
from rules.report import RegionChange


def region_changes(base: Analysis, head: Analysis) -> Iterator[RegionChange]:
    for before, after in changed_units(base, head):
        old, new = Coverage(base, before), Coverage(head, after)
        for cls in dict.fromkeys(old.classes + new.classes):
            if change := _change(old, new, cls):
                yield _region(after, new, cls, change)
    for body, flow in head.flows.items():
        if flow.acquires and body.unit.key not in base.values.bodies and body.parent is None:
            new = Coverage(head, body.unit)
            yield from (_region(body.unit, new, cls, "added") for cls in new.classes)


def _region(unit: Unit, coverage: Coverage, cls: str, change: str) -> RegionChange:
    top = unit.bodies[0]
    line = next((hold.op.line for hold in coverage.holds if hold.lock.cls == cls), top.line)
    return RegionChange(top.file, line, top.name, class_name(cls), change)


def _change(old: Coverage, new: Coverage, cls: str) -> str | None:
    before, after = old.regions(cls), new.regions(cls)
    if not before or not after:
        return "removed" if before else "added"
    if before != after:
        return "split" if after > before else "merged"
    wrote, writes = (sum(h.lock.cls == cls and not h.read for h in c.holds) for c in (old, new))
    if wrote != writes:
        return "upgraded" if writes > wrote else "downgraded"
    if new.freed_from(old, cls):
        return "narrowed"
    return "widened" if old.freed_from(new, cls) else None
