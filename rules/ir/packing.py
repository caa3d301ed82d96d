"""A file's bound functions as bytes, and back.

The graph has shared parts and cycles, so each kind of object goes into a table, and references
become positions. The references that close cycles are stored apart, and filled in last.
"""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from itertools import count
from sys import intern
from typing import Any

import msgspec

from rules.ir import ops
from rules.ir.builder import NO_VALUE
from rules.ir.ops import Block, Body, Loop, Op, Unit, Value
from rules.runtime.columns import Column, LeftOut, Plain, Several, Shared, Structs, Tuples
from rules.symbols.program import Source
from rules.syntax.nodes import Type

_TABLE_NAMES = ("string", "type", "path", "value", "op", "loop", "tests", "block", "use")
_STRING, _TYPE, _PATH, _VALUE, _OP, _LOOP, _TESTS, _BLOCK, _USE = map(Shared, _TABLE_NAMES)


def _mapping(key: Column, value: Column) -> Column:
    return Several(dict, Tuples(key, value))


_FIELDS: dict[str, Column] = {
    **dict.fromkeys(("action", "dispatch", "how", "key", "keyword", "mode", "name"), _STRING),
    **dict.fromkeys(("condition", "result", "source", "text", "variable"), _STRING),
    **dict.fromkeys(("value", "callee", "lock", "channel"), _VALUE),
    **dict.fromkeys(("args", "values"), Several(tuple, _VALUE)),
    **dict.fromkeys(("path", "key_of", "backed_by"), _PATH),
    "type": _TYPE,
    "cases": Several(tuple, _OP),
    "arms": Several(tuple, Plain()),
    "uses": LeftOut(()),
}
_VALUES = Structs(Value, _FIELDS)
# A `Select` is made of `ChannelOp`s, so it comes after them.
_OPS = [
    Structs(kind, _FIELDS)
    for kind in (
        *(ops.MemoryOp, ops.Call, ops.LockOp, ops.ChannelOp, ops.Select, ops.Assign),
        *(ops.Alias, ops.Test, ops.Return, ops.Jump, ops.Copy),
    )
]
_BLOCKS = Structs(
    Block, {"ops": Several(list, _OP), "exits": LeftOut(), "tests": _TESTS, "loop": _LOOP}
)
_BODY_FIELDS: dict[str, Column] = {
    **dict.fromkeys(("unit", "parent"), LeftOut()),
    **dict.fromkeys(("param_types", "result_types"), Several(list, _TYPE)),
    **dict.fromkeys(("calls", "returns"), Several(list, _OP)),
    "key": _STRING,
    "params": Several(list, _STRING),
    "blocks": Several(list, _BLOCK),
    "locals": _mapping(_STRING, Plain()),
}
_UNIT_FIELDS: dict[str, Column] = {
    "key": _STRING,
    "source": LeftOut(),
    "reassigned": Several(frozenset, _STRING),
    "bodies": Several(list, Structs(Body, _BODY_FIELDS)),
    "made": _mapping(_STRING, _mapping(_STRING, _PATH)),
    "literals": _mapping(_PATH, Plain()),
    "results": _mapping(_STRING, Tuples(_OP, Plain())),
    "assigned": _mapping(_STRING, Several(list, _PATH)),
    "names": _mapping(_PATH, _STRING),
    "flows": Several(list, Tuples(_STRING, _STRING)),
    "maps": Several(tuple, _STRING),
    "unboxed": _mapping(_PATH, _STRING),
    "identities": _mapping(_STRING, Tuples(_STRING, _STRING)),
    "comparisons": _mapping(_STRING, Tuples(_STRING, _STRING, Plain())),
    "stores": Several(list, Tuples(_PATH, _VALUE)),
}
_UNITS = Structs(Unit, _UNIT_FIELDS)
_PATHS = Several(tuple, _STRING)
_USES = Several(tuple, _USE)
_DECIDING_TESTS = Several(tuple, Tuples(_OP, Plain()))
_EXITS = Several(list, Tuples(_BLOCK, _STRING, Plain()))


class _Packed(msgspec.Struct, array_like=True, gc=False):
    units: Any
    parents: list[list[int]]
    """For each unit's closures, positions among its bodies."""
    blocks: Any
    exits: Any
    tests: Any
    loops: list[tuple[int, int, int | None, int, str]]
    users: list[int]
    uses: Any
    """Positions among the ops, or from the end among the strings."""
    ops: list[Any]
    values: Any
    paths: Any
    types: list[bytes]
    strings: list[str]


_DECODER = msgspec.msgpack.Decoder(_Packed)
# Files then share their types, as they do their strings, and a look-up finds them by identity.
_decode_type = lru_cache(maxsize=2**16)(msgspec.msgpack.Decoder(Type).decode)


def pack(units: list[Unit]) -> bytes:
    blocks = [block for unit in units for body in unit.bodies for block in body.blocks]
    by_kind = _ops_by_kind(units, blocks)
    found = {
        **{name: _positions() for name in ("string", "type", "path", "tests")},
        "value": _positions(None, NO_VALUE),
        "op": _positions(*(op for alike in by_kind.values() for op in alike)),
        "loop": _positions(None, *_loops(blocks)),
        "block": _positions(*blocks),
    }
    tables: dict[str, Any] = {name: positions.__getitem__ for name, positions in found.items()}
    tables["use"] = lambda use: ~found["string"][use] if type(use) is str else found["op"][use]
    users = [op for op in found["op"] if getattr(op, "uses", None)]
    # Each part is stored before the tables that it adds to.
    packed = _Packed(
        _UNITS.store(units, tables),
        [[u.bodies.index(body.parent) for body in u.bodies if body.parent] for u in units],
        _BLOCKS.store(blocks, tables),
        _EXITS.store([block.exits for block in blocks], tables),
        _DECIDING_TESTS.store(list(found["tests"]), tables),
        [
            (o.line, o.end, o.count, found["loop"][o.outer], o.counted_by)
            for o in list(found["loop"])[1:]
        ],
        _OP.store(users, tables),
        _USES.store([op.uses for op in users], tables),
        [column.store(by_kind[column.kind], tables) for column in _OPS],
        _VALUES.store(list(found["value"])[2:], tables),
        _PATHS.store(list(found["path"]), tables),
        list(map(msgspec.msgpack.encode, found["type"])),
        list(found["string"]),
    )
    return msgspec.msgpack.encode(packed)


def unpack(packed: bytes, source: Source) -> list[Unit]:
    data = _DECODER.decode(packed)
    found: dict[str, list[Any]] = {name: [] for name in _TABLE_NAMES}
    tables = {name: objects.__getitem__ for name, objects in found.items()}
    found["string"] += map(intern, data.strings)
    found["type"] += map(_decode_type, data.types)
    found["path"] += _PATHS.load(data.paths, tables)
    found["value"] += None, NO_VALUE, *_VALUES.load(data.values, tables)
    for column, stored in zip(_OPS, data.ops, strict=True):
        found["op"] += column.load(stored, tables)
    found["use"] += found["op"] + found["string"][::-1]
    for op, uses in zip(_OP.load(data.users, tables), _USES.load(data.uses, tables), strict=True):
        op.uses = uses
    found["loop"].append(None)
    for line, end, turns, outer, counted_by in data.loops:
        found["loop"].append(Loop(line, end, turns, found["loop"][outer], counted_by))
    found["tests"] += _DECIDING_TESTS.load(data.tests, tables)
    found["block"] += _BLOCKS.load(data.blocks, tables)
    for block, exits in zip(found["block"], _EXITS.load(data.exits, tables), strict=True):
        block.exits = exits
    units = list(_UNITS.load(data.units, tables))
    for unit, parents in zip(units, data.parents, strict=True):
        unit.source, unit.bodies[0].unit = source, unit
        for position, parent in enumerate(parents, 1):
            closure = unit.bodies[position]
            closure.unit, closure.parent = unit, unit.bodies[parent]
    return units


def _positions(*first: object) -> defaultdict[Any, int]:
    """Gives each new key the next position."""
    return defaultdict(count(len(first)).__next__, zip(first, count()))


def _loops(blocks: list[Block]) -> dict[Loop, None]:
    """Each comes after the one around it."""
    found: dict[Loop, None] = {}
    for block in blocks:
        loop, nest = block.loop, []
        while loop and loop not in found:
            nest.append(loop)
            loop = loop.outer
        found.update(dict.fromkeys(reversed(nest)) if nest else ())
    return found


def _ops_by_kind(units: list[Unit], blocks: list[Block]) -> dict[type[Op], list[Op]]:
    """Those in dead code belong to no block, but can still be referred to."""
    found: list[Any] = [op for block in blocks for op in block.ops]
    found += (call for unit in units for call, _ in unit.results.values())
    found += (test for tests in dict.fromkeys(b.tests for b in blocks) for test, _ in tests)
    by_kind: dict[type[Op], list[Op]] = {column.kind: [] for column in _OPS}
    seen = set()
    for op in found:
        if op not in seen and type(op) is not str:
            seen.add(op)
            by_kind[type(op)].append(op)
            found += op.cases if type(op) is ops.Select else getattr(op, "uses", ())
    return by_kind
