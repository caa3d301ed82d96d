"""Tells whether a change has moved code from one function to another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache

from rules.ir.ops import Call, ChannelOp, Jump, LockOp, MemoryOp, Op, Return, Test, Unit
from rules.thresholds import SHARE_OF_MOVED_CODE


class Moves:
    def __init__(self, base: Iterable[Unit], head: Iterable[Unit]) -> None:
        self._base = {unit.key: unit for unit in base}
        self._head = {unit.key: unit for unit in head}
        self.between = cache(self._has_moved)

    def existed(self, function: str) -> bool:
        return function in self._base

    def is_of_renamed_type(self, old: str, new: str) -> bool:
        """A method is gone, and one of its name has come to another type of that package."""
        is_swapped = old not in self._head and new not in self._base
        is_beside = old.partition(":")[0] == new.partition(":")[0]
        return is_swapped and is_beside and old.rpartition(".")[2] == new.rpartition(".")[2]

    def _has_moved(self, old: str, new: str) -> bool:
        """Most of what the one function lost, the other has gained."""
        if old == new or self.is_of_renamed_type(old, new):
            return True
        lost = _shape(self._base.get(old)) - _shape(self._head.get(old))
        gained = _shape(self._head.get(new)) - _shape(self._base.get(new))
        least = min(lost.total(), gained.total())
        has_lock_work = any(step[0] != "Return" for step in lost & gained)
        return has_lock_work and (lost & gained).total() >= SHARE_OF_MOVED_CODE * least


def _shape(unit: Unit | None) -> Counter[tuple[str, ...]]:
    ops = (op for body in (unit.bodies if unit else ()) for op in body.ops())
    return Counter(step for op in ops if (step := _step(op)))


def _step(op: Op) -> tuple[str, ...]:
    """What an operation does, whatever its variables, types and package are called."""
    kind = type(op).__name__
    if type(op) is Call:
        return kind, op.name.rpartition(":")[2].rpartition(".")[2]
    if type(op) is MemoryOp:
        return kind, "[" if op.path[-1][0] == "[" else op.path[-1].rpartition(".")[2], str(op.write)
    if type(op) is LockOp or type(op) is ChannelOp:
        return kind, op.action
    if type(op) is Test:
        return kind, *(word for word in op.key.split() if not word[0].isalpha())
    return (kind,) if type(op) in (Return, Jump) else ()
