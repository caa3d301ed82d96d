"""Binds assignments, and decides which locals are plain aliases of a path."""

from __future__ import annotations

from abc import ABC

from msgspec.structs import replace

from rules.ir.bind_calls import CallBinder
from rules.ir.builder import NO_VALUE, extend
from rules.ir.constants import (
    are_variables,
    condition_key,
    expression_key,
    oriented,
    plain_sign,
)
from rules.ir.ops import (
    LIBRARY_NODE,
    POINTEE,
    Assign,
    Constant,
    MemoryOp,
    Path,
    Test,
    Uses,
    Value,
    is_sentinel,
    type_identity,
)
from rules.symbols.generics import SEQUENCES
from rules.symbols.program import short
from rules.symbols.types import pointee
from rules.syntax import nodes as go
from rules.syntax.nodes import UNKNOWN, Type, spell
from rules.syntax.plain_forms import COMPARISONS

_COPIED_SHAPES = ("basic", "struct", "array")
_WRAPPED_SHAPES = ("func", "interface", "foreign")


class AssignmentBinder(CallBinder, ABC):
    stored: frozenset[str] = frozenset()
    """The names of the fields and package variables that the unit assigns."""

    def assign(self, statement: go.Assign) -> None:
        self.line = statement.line
        targets, exprs = statement.targets, statement.values
        declared = self.resolve(statement.type) if statement.type else None
        if not exprs:
            for target in targets:
                if isinstance(target, go.Local):
                    self.declare(target.name, declared or UNKNOWN)
            return
        if statement.updates:
            self.value(targets[0])
            self.value(exprs[0])
            assigned = [(NO_VALUE, self.take_uses())]
        elif len(exprs) == len(targets):
            assigned = [(self.copied(expr, "assignment"), self.take_uses()) for expr in exprs]
        else:
            first = exprs[0]
            values = self.call(first) if isinstance(first, go.Call) else [self.value(first)]
            if isinstance(first, go.Index | go.Assertion) and spell(targets[0]) != "_":
                self.note_copy(first, values[0], "assignment")
            uses = self.take_uses()
            assigned = [(value, uses) for value in values + [NO_VALUE] * len(targets)]
        if isinstance(exprs[0], go.Slice) and exprs[0].bounds == [go.Literal(0)]:
            self.write_elements(assigned[0][0], self.line)  # `x[:0]` is there to be filled again.
        for target, (value, uses) in zip(targets, assigned, strict=False):
            self._note_wrapping(target, exprs[0])
            self.store(target, value, uses, declared, updates=statement.updates)
        if len(targets) == 2 and type(exprs[0]) is go.Assertion:
            self._note_assertion(exprs[0], targets[1])
        if len(targets) == 1 and type(targets[0]) is go.Local and not statement.updates:
            self._note_condition(targets[0].name, exprs[0], assigned[0][0])

    def _note_wrapping(self, target: go.Expr, expr: go.Expr) -> None:
        """In `f = wrap(f)`, what the call is given can't be what it returns."""
        if type(target) is not go.Local or type(expr) is not go.Call or target not in expr.args:
            return
        name, known = target.name, self.variables.get(target.name)
        is_plain = known and name in self.body.locals and not self.loop
        if known and is_plain and self.types.shape(known.type) in _WRAPPED_SHAPES:
            self.wrapped[name] = self.unit.node((self.temporary(),))
            self.flow(known, self.wrapped[name], known.type)

    def _note_assertion(self, assertion: go.Assertion, is_ok: go.Expr) -> None:
        assigns = (op for op in reversed(self.block.ops) if type(op) is Assign)
        op = next(assigns, None)
        if op and type(is_ok) is go.Local and op.variable == is_ok.name:
            op.condition = self.note_type_test(assertion.operand, assertion.type)

    def note_type_test(self, subject: go.Expr, written: Type) -> str:
        """Returns the test's key. One for an interface or a type parameter has none."""
        type_ = self.resolve(written)
        if type(subject) is not go.Local or self.types.shape(pointee(type_)) != "struct":
            return ""
        if pointee(type_).kind != "named" or pointee(type_).args:
            return ""
        key = f"( {subject.name} is {type_identity(type_).replace(':', '_')} )"
        self.unit.identities[key] = subject.name, type_identity(type_)
        return key

    def _note_condition(self, variable: str, expr: go.Expr, value: Value) -> None:
        is_negated = False
        while type(expr) is go.Unary and expr.operator == "!":
            expr, is_negated = expr.operand, not is_negated
        is_comparison = type(expr) is go.Binary and expr.operator in COMPARISONS
        is_copy = type(expr) is go.Selector and self.types.shape(value.type) == "pointer"
        if is_negated or is_comparison or is_copy or value.type.name == "bool":
            key, truth = condition_key(expr := oriented(expr))
            assigns = (op for op in reversed(self.block.ops) if type(op) is Assign)
            if (op := next(assigns, None)) and variable not in key.split() and "( )" not in key:
                op.condition, op.is_negated = key, is_negated == truth
                self.note_comparison(expr, key)

    def note_comparison(self, condition: go.Expr, key: str) -> None:
        """One of two variables is noted as that of their difference with 0."""
        if type(condition) is not go.Binary or condition.operator not in COMPARISONS:
            return
        left, right, sign = condition.left, condition.right, plain_sign(condition.operator)
        if not key.startswith("( "):
            return
        if sign == "==" and type(left) is go.Local and (sentinel := self._sentinel(right)):
            self.unit.identities[key] = left.name, sentinel
        is_named = isinstance(right, go.Literal | go.Name | go.Selector)
        if type(constant := self.constant(right) if is_named else None) in (int, str):
            self.unit.comparisons[key] = expression_key(self._with_plain_mask(left)), sign, constant
        elif are_variables(left, right):
            self.unit.comparisons[key] = expression_key(go.Binary("-", left, right)), sign, 0

    def _sentinel(self, expr: go.Expr) -> str:
        """The name of an error variable that keeps its first value."""
        key = self.program.declared(expr.name, self.source) if type(expr) is go.Name else None
        key = key or self.imported(expr)
        return key if key and is_sentinel(self.package_member(key)) else ""

    def _with_plain_mask(self, expr: go.Expr) -> go.Expr:
        """`flags bits 2` for `flags & persist`."""
        match expr:
            case go.Binary(
                "&", go.Local() as flags, go.Name() | go.Selector() | go.Literal() as mask
            ):
                if type(bits := self.constant(mask)) is int:
                    return go.Binary("bits", flags, go.Literal(bits))
        return expr

    def constant(self, expr: go.Expr) -> Constant:
        if isinstance(expr, go.Call):
            return None
        block, used = self.block, self.used
        self.stop()
        self.used = []
        constant = self.value(expr).constant
        self.block, self.used = block, used
        return constant

    def declare(self, name: str, type_: Type, *, zeroed: bool = True) -> None:
        self.body.locals[name] = None
        self.variables[name] = Value(type_, (name,), self.unit.node((name,)), None, name)
        if self.types.shape(type_) in ("struct", "foreign") and zeroed:
            self.unit.made[name] = {}
        if zeroed:
            self.has_local_mutex |= self.types.is_lock(type_)
            is_never_empty = self.types.shape(type_) == "array"
            self.emit(Assign(self.line, name, Value(truth=None if is_never_empty else False), ()))

    def store(
        self,
        target: go.Expr,
        value: Value,
        uses: Uses,
        declared: Type | None = None,
        *,
        updates: bool = False,
    ) -> None:
        if isinstance(target, go.Local):
            self._store_local(target.name, value, uses, declared)
            return
        before = len(self.block.ops)
        place = self.place(target)
        uses += self.take_uses()
        if updates:
            del self.block.ops[before:]
        if not place.path:
            return
        is_whole = len(place.path) == 1 and self.body.receives(place.path[0])
        if type(target) is go.Unary and (
            is_whole or self.types.shape(place.type) in ("slice", "map")
        ):
            place = replace(place, path=extend(place.path, POINTEE) or place.path)
        self.flow(value, place.source, place.type)
        self.store_past_methods(place, value)
        if value.source and not place.source and place.type.name == place.path[-1]:
            self.unit.flows.append((value.source, LIBRARY_NODE))
        self.note_store(place.path, value)
        if isinstance(target, go.Index) and self.types.shape(self.key.type) != "basic":
            self.flow(self.key, place.source, UNKNOWN)
            self.note_store(place.path, self.key)
        if len(place.path) == 2 and place.path[0] in self.unit.made and value.path:
            self.unit.made[place.path[0]].setdefault(place.path[1], value.path)
        self.write(place.path, self.line, place.aliased, value, uses)
        if isinstance(target, go.Index) and self.block.ops:
            last = self.block.ops[-1]
            if isinstance(last, MemoryOp) and last.write:
                last.inserts = not updates

    def _store_local(self, name: str, value: Value, uses: Uses, declared: Type | None) -> None:
        known = self.variables.get(name)
        if known is None:
            self.body.locals[name] = None
        type_ = declared or (known.type if known and known.type != UNKNOWN else value.type)
        node = self.wrapped.get(name) or self.unit.node((name,))
        self.flow(value, node, type_)
        self.emit(Assign(self.line, name, value, uses))
        if known is not None:
            self.access_local(name, self.line, value)
        elif value.path and value.path[0] in self.unit.made and len(value.path) == 1:
            self.has_local_mutex |= self.types.is_lock(type_)
        once = name not in self.unit.reassigned and not (known and self._is_carried(name))
        bound = Value(type_, (name,), node, value.constant if once else None, name)
        bound.key_of = value.key_of if once else ()
        bound.backed_by = value.backed_by if once and type_.name in SEQUENCES else ()
        if self.types.shape(type_) in _COPIED_SHAPES:
            if self.types.shape(type_) != "basic":
                self.unit.made[name] = self.unit.made.get(value.path[0], {}) if value.path else {}
        elif once and name in self.body.locals and self._is_stable(value.path):
            bound.path = value.path
            bound.aliased = len(value.path) if len(value.path) > 1 or ":" in value.path[0] else 0
            bound.source = value.source if declared is None and known is None else node
            is_unnamed = value.path[-1][0] in "%[" and value.path not in self.unit.names
            if (is_unnamed or self._is_asserted(value)) and name.partition("'")[0] != "_":
                self.unit.names[value.path] = name
        elif value.truth is not False:
            self.unit.assigned.setdefault(name, []).append(value.path or (self.temporary(),))
        self.variables[name] = bound
        is_an_element = any(step[0] == "[" for step in bound.path[1:2])
        is_map = self.types.shape(type_) == "map" and not is_an_element
        if is_map and bound.path[0] not in self.unit.maps:
            self.unit.maps += (bound.path[0],)

    def _is_asserted(self, value: Value) -> bool:
        """It is a struct out of an interface variable, whose name has none of its fields."""
        name = self.unit.names.get(value.path, value.path[0] * (len(value.path) == 1))
        boxed = self.variables.get(name, NO_VALUE).type
        is_struct = self.types.shape(pointee(value.type)) == "struct"
        is_unboxed = is_struct and self.types.shape(boxed) == "interface"
        return is_unboxed and not self.types.is_lock(pointee(value.type))

    def _is_carried(self, name: str) -> bool:
        """A loop tests the variable before it assigns it, so it keeps the last turn's value."""
        tests = (op for op in self.body.ops() if type(op) is Test) if self.loop else ()
        return any(test.key == name for test in tests)

    def _is_stable(self, path: Path) -> bool:
        """Whether the path goes on naming the same object while the function runs."""
        if not path or path[0] in self.unit.reassigned:
            return False
        last = next((step for step in reversed(path) if ":" in step and step[0] != "["), "")
        return short(last).rpartition(".")[2] not in self.stored
