"""Tells when fields get their values: as their struct is made, or later."""

from __future__ import annotations

from collections.abc import Iterator

from rules.ir.ops import MemoryOp
from rules.pointers.values import ValueFlow


def assigned_fields(values: ValueFlow) -> set[str]:
    """Those that some statement sets, and not only the literal that makes their struct."""
    return {write.path[-1] for write in _writes(values)}


def changed_later(values: ValueFlow) -> set[str]:
    """Those that a function sets, or changes inside, on an object that it has not made."""
    ops = ((body.unit, op) for body in values.bodies.values() for op in body.ops())
    writes = ((unit, op.path) for unit, op in ops if type(op) is MemoryOp and op.write)
    return {step for unit, path in writes if path[0] not in unit.made for step in path[1:]}


def set_at_birth(values: ValueFlow) -> set[str]:
    """Those that a function fills in on an object that it makes, and that none sets to nil."""
    units = {body.unit for body in values.bodies.values()}
    made = (fields for unit in units for fields in unit.made.values())
    filled = {field for fields in made for field, path in fields.items() if path}
    return filled - {w.path[-1] for w in _writes(values) if w.value and w.value.truth is False}


def _writes(values: ValueFlow) -> Iterator[MemoryOp]:
    ops = (op for body in values.bodies.values() for op in body.ops())
    return (op for op in ops if type(op) is MemoryOp and op.write)
