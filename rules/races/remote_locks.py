"""Finds the fields that are guarded by the lock of an object that their struct refers to."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple

from rules.ir.ops import LockOp, MemoryOp, Path
from rules.locksets.effects import Effects
from rules.locksets.state import Flow
from rules.pointers.identity import is_field
from rules.symbols.types import Types, owner


class RemoteLock(NamedTuple):
    """`item.shelf.mu.Lock(); item.count++` shows that `count` has one."""

    way: str
    """The field that leads to the lock's object: `shelf`."""
    cls: str


def remote_locks(effects: Effects, guardable: Container[str]) -> dict[str, RemoteLock]:
    """By field, for the structs that have no lock of their own.

    An iterator also moves under its collection's lock, but is one goroutine's. So the lock must
    lie within the struct, or a method of the lock's object must use the field too.
    """
    flows, types = effects.flows.values(), effects.values.types
    found = _written_under(flows, guardable)
    owners = {owner(lock.cls) for lock in found.values()}
    methods = (flow.body for flow in flows if owner(flow.body.unit.key) in owners)
    shared = {
        (owner(body.unit.key), step)
        for body in methods
        for op in body.ops()
        if type(op) is MemoryOp and op.path[0] not in body.unit.made
        for step in op.path
    }
    return {
        field: lock
        for field, lock in found.items()
        if (owner(lock.cls), field) in shared or _is_a_part(types, lock.way)
    }


def _is_a_part(types: Types, field: str) -> bool:
    """A struct without a name is there to group its lock with just what that guards."""
    type_ = types.field_type(field)
    return types.shape(type_) == "struct" and not type_.name.startswith(f"{owner(field)}.")


def _written_under(flows: Iterable[Flow], guardable: Container[str]) -> dict[str, RemoteLock]:
    found: dict[str, RemoteLock] = {}
    for event in (event for flow in flows if flow.acquires for event in flow.events if event.holds):
        write, hold = event.op, event.holds[-1]
        if type(write) is MemoryOp and write.write and type(hold.op) is LockOp:
            lock = () if hold.read or hold.op.once else hold.op.lock.path
            if (field := _field_beside(lock[:-1], write.path)) and field not in guardable:
                found.setdefault(field, RemoteLock(lock[-2], hold.lock.cls))
    return found


def _field_beside(way: Path, written: Path) -> str:
    """The field at which two paths part, if they do so in the last struct of `way`."""
    if not 1 < len(way) <= len(written) or written[: len(way) - 1] != way[:-1]:
        return ""
    field = written[len(way) - 1]
    is_sibling = is_field(field) and field != way[-1] and owner(field) == owner(way[-1])
    return field if is_sibling else ""
