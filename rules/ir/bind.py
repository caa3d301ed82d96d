"""Turns each function of a program into a control-flow graph. It reads declarations only."""

from __future__ import annotations

import zlib

import msgspec

from rules.ir.bind_statements import StatementBinder
from rules.ir.builder import NO_VALUE, new_block
from rules.ir.ops import FUNCTION_TOKEN, Body, Copy, Unit, Value
from rules.limits import MAX_CALL_DEPTH
from rules.symbols.program import Source
from rules.symbols.types import Types
from rules.syntax import nodes as go
from rules.syntax.nodes import Type

_NO_NAMES: frozenset[str] = frozenset()
_BODIES = msgspec.msgpack.Decoder(list[list[go.Stmt] | None])


class Binder:
    def __init__(self, types: Types) -> None:
        self.types = types
        self._variables: dict[str, Value] = {}
        self._depth = 0

    def bind(self, source: Source) -> list[Unit]:
        bodies = _BODIES.decode(zlib.decompress(source.file.bodies))
        return [
            self._unit(key, msgspec.structs.replace(function, body=body), source)
            for key, function, body in zip(source.keys, source.file.functions, bodies, strict=True)
            if body is not None
        ]

    def _unit(self, key: str, function: go.Function, source: Source) -> Unit:
        unit = Unit(key, source, frozenset(function.reassigned) or _NO_NAMES)
        binder = _FunctionBinder(self, unit)
        binder.stored = frozenset(function.stored)
        binder.function(function, key, None)
        return unit

    def package_variable(self, key: str) -> Value:
        """Its type, and its value if nothing outside the tests changes that."""
        if key not in self._variables and self._depth < MAX_CALL_DEPTH:
            self._variables[key] = NO_VALUE
            self._depth += 1
            self._variables[key] = self._evaluate(key)
            self._depth -= 1
        return self._variables.get(key, NO_VALUE)

    def _evaluate(self, key: str) -> Value:
        program = self.types.program
        variable, source = program.globals[key]
        initial = NO_VALUE
        if variable.value is not None:
            scratch = _FunctionBinder(self, Unit(key, source, frozenset()))
            scratch.body, scratch.iota = Body(key, scratch.unit, 0, 0, [], []), variable.iota
            if variable.result is None:
                initial = scratch.value(variable.value)
            else:
                results = scratch.call(variable.value) if type(variable.value) is go.Call else []
                initial = Value(next((r.type for r in results[variable.result :]), go.UNKNOWN))
        type_ = program.resolve(variable.type, source) if variable.type else initial.type
        if variable.constant:
            return Value(type_, (), "", initial.constant)
        if key in program.reassigned:
            return Value(type_, (key,), key, unread=True)
        is_set = variable.value is not None and variable.result is None
        if type_.name == "error" and is_set and initial.truth is not False:
            return Value(type_, (key,), truth=True)  # A sentinel.
        return Value(type_, (key,), key, initial.constant, "", initial.truth or None, True)


class _FunctionBinder(StatementBinder):
    def __init__(self, binder: Binder, unit: Unit) -> None:
        super().__init__(binder.types, unit)
        self._binder = binder
        self.breakables, self.labels, self.results = [], {}, []

    def package_variable(self, key: str) -> Value:
        return self._binder.package_variable(key)

    def function(self, function: go.Function, key: str, parent: Body | None) -> None:
        names = [param.name for param in function.params]
        types = [self.resolve(param.type) for param in function.params]
        self.body = Body(key, self.unit, function.line, function.end, names, types)
        self.body.is_method, self.body.variadic = bool(function.receiver), function.variadic
        self.body.parent = parent
        self.body.result_types = [self.resolve(result.type) for result in function.results]
        self.unit.bodies.append(self.body)
        self.breakables, self.labels, self.results = [], {}, function.results
        self.tests, self.loop, self.used, self.line = (), None, [], function.line
        self.in_branch = False
        self.start(new_block())
        for position, (name, type_) in enumerate(zip(names, types, strict=True)):
            self.declare(name, type_, zeroed=False)
            if self.types.lock_inside(type_):
                how = "receiver" if function.receiver and not position else "parameter"
                self.emit(Copy(function.line, type_, how, name.partition("'")[0]))
        for result in function.results:
            self.declare(result.name, self.resolve(result.type), zeroed=result.name[0] != "_")
        self.statements(function.body or [])
        self.leave([], function.end)
        for undeclared in (block for block in self.labels.values() if block.index < 0):
            self.start(undeclared)

    def closure(self, function: go.Function) -> Value:
        key = f"{self.unit.key}${len(self.unit.bodies)}"
        outer = self.body, self.block, self.tests, self.loop, self.used, self.line
        jumps = self.breakables, self.labels, self.results, self.in_branch
        self.function(function, key, self.body)
        self.body, self.block, self.tests, self.loop, self.used, self.line = outer
        self.breakables, self.labels, self.results, self.in_branch = jumps
        root = self.temporary()
        self.unit.made[root] = {"^closure": ()}
        results = tuple(self.resolve(result.type) for result in function.results)
        return Value(Type("func", "", results), (root,), FUNCTION_TOKEN + key, truth=True)
