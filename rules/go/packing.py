"""A file's bound functions as bytes, and back.

The graph has shared parts and cycles, so each kind of object goes into a table, and references
become positions. Tables are kept by column, which lets `map` rebuild them without a Python loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec

from rules.go import ops
from rules.go.builder import NO_VALUE
from rules.go.ops import Block, Body, Loop, Op, Unit, Value
from rules.go.program import Source
from rules.go.syntax import Type

# A `Select` is made of `ChannelOp`s, so it comes after them.
_OPS: tuple[type[Op], ...] = (
    ops.Access,
    ops.Call,
    ops.LockOp,
    ops.ChannelOp,
    ops.Select,
    ops.Assign,
    ops.Alias,
    ops.Test,
    ops.Return,
    ops.Jump,
    ops.Copy,
)
_TABLE_OF_FIELD = {
    **dict.fromkeys(("value", "callee", "lock", "channel"), "values"),
    "path": "paths",
    "type": "types",
}
_TABLE_OF_TUPLE = {"args": "values", "values": "values", "cases": "ops"}
Columns = list[list[Any]]


class _Packed(msgspec.Struct, array_like=True, gc=False):
    types: list[Type]
    steps: list[str]
    paths: list[list[int]]
    values: Columns
    ops: list[Columns]
    uses: list[tuple[int, list[int]]]
    """Positions among the ops, or from the end among `variables`."""
    variables: list[str]
    loops: list[tuple[int, int, int | None, int]]
    tests: list[list[tuple[int, bool]]]
    units: list[Any]


def _positions(*first: object) -> defaultdict[Any, int]:
    """Gives each new key the next position."""
    return defaultdict(count(len(first)).__next__, {key: n for n, key in enumerate(first)})


def _convert(field: str, column: Iterable[Any], tables: dict[str, Callable[[Any], Any]]) -> Any:
    """From objects to positions or back, as `tables` has it."""
    if field in _TABLE_OF_FIELD:
        return list(map(tables[_TABLE_OF_FIELD[field]], column))
    if field in _TABLE_OF_TUPLE:
        look_up = tables[_TABLE_OF_TUPLE[field]]
        return [tuple(map(look_up, several)) for several in column]
    return column


def pack(units: list[Unit]) -> bytes:
    return msgspec.msgpack.encode(_Packer(units).packed)


def unpack(packed: bytes, source: Source) -> list[Unit]:
    data = _DECODER.decode(packed)
    unpacker = _Unpacker(data)
    return [unpacker.unit(source, *row) for row in data.units]


_DECODER = msgspec.msgpack.Decoder(_Packed)


class _Packer:
    def __init__(self, units: list[Unit]) -> None:
        by_kind = _ops_by_kind(units)
        self._ops = _positions(*(op for found in by_kind.values() for op in found))
        self._types, self._paths, self._tests = _positions(), _positions(), _positions()
        self._values, self._loops = _positions(None, NO_VALUE), _positions(None)
        self._tables: dict[str, Callable[[Any], Any]] = {
            "types": self._types.__getitem__,
            "paths": self._paths.__getitem__,
            "values": self._values.__getitem__,
            "ops": self._ops.__getitem__,
        }
        rows = [self._unit(unit) for unit in units]
        op_columns = [self._columns(kind, found) for kind, found in by_kind.items()]
        value_columns = self._columns(Value, list(self._values)[2:])
        steps, variables = _positions(), _positions()
        paths = [list(map(steps.__getitem__, path)) for path in self._paths]
        uses = [
            (n, [~variables[use] if type(use) is str else self._ops[use] for use in op.uses])
            for op, n in self._ops.items()
            if getattr(op, "uses", None)
        ]
        self.packed = _Packed(
            list(self._types),
            list(steps),
            paths,
            value_columns,
            op_columns,
            uses,
            list(variables)[::-1],
            [(o.line, o.end, o.count, self._loops[o.outer]) for o in list(self._loops)[1:]],
            [[(self._ops[test], truth) for test, truth in tests] for tests in self._tests],
            rows,
        )

    def _columns(self, kind: type[msgspec.Struct], objects: list[Any]) -> Columns:
        return [
            _convert(field, list(map(attrgetter(field), objects)), self._tables)
            for field in (kind.__struct_fields__ if objects else ())
            if field != "uses"
        ]

    def _loop(self, loop: Loop | None) -> int:
        if loop not in self._loops and loop:
            self._loop(loop.outer)
        return self._loops[loop]

    def _unit(self, unit: Unit) -> tuple[Any, ...]:
        paths = self._paths
        return (
            unit.key,
            sorted(unit.reassigned),
            [self._body(body) for body in unit.bodies],
            {root: {f: paths[p] for f, p in fields.items()} for root, fields in unit.made.items()},
            {root: (self._ops[call], n) for root, (call, n) in unit.results.items()},
            {name: [paths[path] for path in found] for name, found in unit.assigned.items()},
            [(paths[path], name) for path, name in unit.names.items()],
            unit.flows,
            [(paths[path], self._values[value]) for path, value in unit.stores],
            unit.capacities,
        )

    def _body(self, body: Body) -> tuple[Any, ...]:
        op, blocks = self._ops.__getitem__, body.blocks
        return (
            (body.key, body.line, body.end, body.params, body.is_method, body.variadic),
            [self._types[type_] for type_ in body.param_types],
            [self._types[type_] for type_ in body.result_types],
            body.parent and body.unit.bodies.index(body.parent),
            [list(map(op, block.ops)) for block in blocks],
            [self._tests[block.tests] for block in blocks],
            [self._loop(block.loop) for block in blocks],
            [(b.index, to.index, key, truth) for b in blocks for to, key, truth in b.exits],
            list(map(op, body.calls)),
            list(map(op, body.returns)),
            sorted(body.locals),
            body.has_locks,
        )


def _ops_by_kind(units: list[Unit]) -> dict[type[Op], list[Op]]:
    """Those in dead code belong to no block, but can still be referred to."""
    blocks = [block for unit in units for body in unit.bodies for block in body.blocks]
    found: list[Any] = [op for block in blocks for op in block.ops]
    found += (call for unit in units for call, _ in unit.results.values())
    found += (test for tests in dict.fromkeys(b.tests for b in blocks) for test, _ in tests)
    by_kind: dict[type[Op], list[Op]] = {kind: [] for kind in _OPS}
    seen = set()
    for op in found:
        if op not in seen and type(op) is not str:
            seen.add(op)
            by_kind[type(op)].append(op)
            found += op.cases if type(op) is ops.Select else getattr(op, "uses", ())
    return by_kind


class _Unpacker:
    def __init__(self, data: _Packed) -> None:
        step = data.steps.__getitem__
        self._types = data.types
        self._paths = [tuple(map(step, path)) for path in data.paths]
        self._values: list[Any] = [None, NO_VALUE]
        self._ops: list[Any] = []
        self._tables: dict[str, Callable[[Any], Any]] = {
            "types": self._types.__getitem__,
            "paths": self._paths.__getitem__,
            "values": self._values.__getitem__,
            "ops": self._ops.__getitem__,
        }
        self._values += self._objects(Value, data.values)
        for kind, columns in zip(_OPS, data.ops, strict=True):
            self._ops += self._objects(kind, columns)
        used = (self._ops + data.variables).__getitem__
        for position, uses in data.uses:
            self._ops[position].uses = tuple(map(used, uses))
        self._loops: list[Loop | None] = [None]
        for line, end, turns, outer in data.loops:
            self._loops.append(Loop(line, end, turns, self._loops[outer]))
        self._tests = [tuple([(self._ops[n], truth) for n, truth in row]) for row in data.tests]

    def _objects(self, kind: type[msgspec.Struct], columns: Columns) -> Iterable[Any]:
        if not columns:
            return ()
        fields = kind.__struct_fields__
        if "uses" in fields:
            columns.insert(fields.index("uses"), [()] * len(columns[0]))
        return map(kind, *map(_convert, fields, columns, [self._tables] * len(fields)))

    def unit(self, source: Source, *row: Any) -> Unit:
        key, reassigned, bodies, made, results, assigned, names, flows, stores, capacities = row
        paths = self._paths
        unit = Unit(
            key,
            source,
            frozenset(reassigned),
            [],
            {
                root: fields and {f: paths[p] for f, p in fields.items()}
                for root, fields in made.items()
            },
            {root: (self._ops[call], n) for root, (call, n) in results.items()},
            {name: [paths[path] for path in found] for name, found in assigned.items()},
            {paths[path]: name for path, name in names},
            list(map(tuple, flows)),
            [(paths[path], self._values[value]) for path, value in stores],
            capacities,
        )
        for body in bodies:
            unit.bodies.append(self._body(unit, *body))
        return unit

    def _body(self, unit: Unit, *row: Any) -> Body:
        head, given, returned, parent, held, tests, loops, exits, calls, returns, names, locks = row
        key, line, end, params, is_method, variadic = head
        op, type_ = self._ops.__getitem__, self._types.__getitem__
        blocks = [
            Block(list(map(op, held[n])), [], n, self._tests[tests[n]], self._loops[loops[n]])
            for n in range(len(held))
        ]
        for start, target, condition, truth in exits:
            blocks[start].exits.append((blocks[target], condition, truth))
        return Body(
            key,
            unit,
            line,
            end,
            params,
            list(map(type_, given)),
            list(map(type_, returned)),
            is_method,
            variadic,
            None if parent is None else unit.bodies[parent],
            blocks,
            list(map(op, calls)),
            list(map(op, returns)),
            set(names),
            locks,
        )
