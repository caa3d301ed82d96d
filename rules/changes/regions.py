"""How a change moves each lock region."""

from __future__ import annotations

from collections.abc import Container, Iterator

from rules.checks.analysis import Analysis
from rules.checks.regions import Regions, altered_functions
from rules.ir.ops import Unit
from rules.pointers.identity import class_name
from rules.races.precedent import Holding
from rules.report import RegionChange


def region_changes(head: Analysis, old_functions: Container[str]) -> Iterator[RegionChange]:
    for holdings, new in altered_functions(head):
        for cls in dict.fromkeys([*holdings, *new.classes]):
            if change := _change(holdings.get(cls), new.holding(cls)):
                yield _region(new.unit, new, cls, change)
    for body, flow in head.flows.items():
        if flow.acquires and body.unit.key not in old_functions and body.parent is None:
            new = Regions(head, body.unit)
            yield from (_region(body.unit, new, cls, "added") for cls in new.classes)


def _region(unit: Unit, regions: Regions, cls: str, change: str) -> RegionChange:
    top = unit.bodies[0]
    line = next((hold.op.line for hold in regions.holds if hold.lock.cls == cls), top.line)
    return RegionChange(top.file, line, top.stored_name, class_name(cls), change)


def _change(old: Holding | None, new: Holding) -> str | None:
    if not old or not new.regions:
        return "removed" if old else "added"
    if old.regions != new.regions:
        return "split" if new.regions > old.regions else "merged"
    if old.write_regions != new.write_regions:
        return "upgraded" if new.write_regions > old.write_regions else "downgraded"
    if new.freed_from(old):
        return "narrowed"
    return "widened" if old.freed_from(new) else None
