"""Tells whether a change has moved code from one function to another."""

from __future__ import annotations

from collections import Counter
from functools import cache

from rules.changes.records import FaultRecord
from rules.changes.revision import Revision
from rules.ir.ops import Call, ChannelOp, Jump, LockOp, MemoryOp, Op, Return, Test, Unit
from rules.symbols.program import Program
from rules.symbols.types import owner
from rules.thresholds import SHARE_OF_MOVED_CODE


class Moves:
    def __init__(self, base: Revision, head: Revision) -> None:
        self._base = {unit.key: unit for unit in base.units}
        self._head = {unit.key: unit for unit in head.units}
        self._programs = base.program, head.program
        self._base_types, self._head_types = (
            set(map(owner, self._base)),
            set(map(owner, self._head)),
        )
        self.between = cache(self._has_moved)

    def existed(self, function: str) -> bool:
        return function in self._base

    def is_new_lock(self, cls: str) -> bool:
        base, head = self._programs
        return _declares(head, cls) and not _declares(base, cls)

    def is_of_renamed_type(self, old: str, new: str) -> bool:
        """Two methods of one name: of a type that is gone, and of a new one in its package."""
        (package, _, before), (other, _, after) = old.partition(":"), new.partition(":")
        is_alike = (
            package == other and "." in before and before.split(".")[1:] == after.split(".")[1:]
        )
        return (
            is_alike and owner(old) not in self._head_types and owner(new) not in self._base_types
        )

    def is_under_new_names(self, old: FaultRecord, new: FaultRecord) -> bool:
        """Its lock or its field has given way to a new one, and its code is otherwise the same."""
        base, head = self._programs
        pairs = [(a, b) for a, b in ((old.cls, new.cls), (old.target, new.target)) if a != b]
        is_renamed = any(_declares(base, a) and _declares(head, b) for a, b in pairs)
        is_replaced = not any(_declares(head, a) or _declares(base, b) for a, b in pairs)
        return is_renamed and is_replaced and self.between(old.unit, new.unit, by_name=False)

    def has_moved_at_both_ends(self, old: FaultRecord, new: FaultRecord) -> bool:
        """Both the holder's code and the callee's have gone to other functions."""
        is_of_calls = old.cls == new.cls and old.target in self._base and new.target in self._head
        return (
            is_of_calls
            and self.between(old.target, new.target)
            and self.between(old.unit, new.unit)
        )

    def _has_moved(self, old: str, new: str, *, by_name: bool = True) -> bool:
        """The other has gained most of what the one lost, or some of it as its new helper."""
        if old == new or self.is_of_renamed_type(old, new):
            return True
        lost = _shape(self._base.get(old), by_name) - _shape(self._head.get(old), by_name)
        gained = _shape(self._head.get(new), by_name) - _shape(self._base.get(new), by_name)
        # With no names to go by, a small function would resemble a part of any large one.
        whole = (min if by_name else max)(lost.total(), gained.total())
        has_lock_work = any(step[0] != "Return" for step in lost & gained)
        is_most = (lost & gained).total() >= SHARE_OF_MOVED_CODE * whole
        return has_lock_work and (is_most or self._is_extracted(old, new))

    def _is_extracted(self, old: str, new: str) -> bool:
        """It is a new helper, and the old function calls it."""
        bodies = self._head[old].bodies if old in self._head and new not in self._base else ()
        return any(call.name == new for body in bodies for call in body.calls)


def _declares(program: Program, name: str) -> bool:
    struct, _, field = name.rpartition(".")
    is_field = any(each.name == field for each, _ in program.fields(struct))
    return is_field or name in program.globals or name in program.functions


def _shape(unit: Unit | None, by_name: bool) -> Counter[tuple[str, ...]]:
    ops = (op for body in (unit.bodies if unit else ()) for op in body.ops())
    return Counter(step if by_name else step[:1] for op in ops if (step := _step(op)))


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
