"""Sees through the variable of a get-or-create, which is a map's entry whether found or made."""

from __future__ import annotations

from collections.abc import Container
from functools import cache

from rules.ir.ops import POINTEE, MemoryOp, Path, Unit


class Entries:
    def __init__(self, guardable: Container[str]) -> None:
        self._guardable = guardable
        self._entry = cache(self._entry_named)

    def behind(self, unit: Unit, path: Path) -> Path:
        """The entry of a guardable map that the path goes into, or nothing."""
        is_inside = len(path) > 1 and path[1] != POINTEE and path[0] in unit.assigned
        return self._entry(unit, path[0]) if is_inside else ()

    def _entry_named(self, unit: Unit, variable: str) -> Path:
        sources = unit.assigned[variable]
        fetched = [path for path in sources if len(path) > 1 and path[-1][0] == "["]
        maps = {path[:-1] for path in fetched}
        if len(maps) != 1 or fetched[0][-2] not in self._guardable:
            return ()
        ops = (op for body in unit.bodies for op in body.ops() if type(op) is MemoryOp)
        changes = [op for op in ops if op.write and op.path[:-1] in maps]
        is_put_there = any(op.value and op.value.variable == variable for op in changes)
        is_removed = any(not op.inserts for op in changes)
        return fetched[0] if not is_removed and (is_put_there or fetched == sources) else ()
