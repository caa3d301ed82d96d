"""Gives expressions their types and access paths, and emits their loads."""

from __future__ import annotations

from abc import ABC, abstractmethod

from rules.ir.builder import NO_VALUE, Builder, extend
from rules.ir.constants import expression_key, fold, number
from rules.ir.ops import (
    ADDRESS_TOKEN,
    FUNCTION_TOKEN,
    MADE_TOKEN,
    METHOD_TOKEN,
    POINTEE,
    TYPE_TOKEN,
    Alias,
    Assign,
    Call,
    ChannelOp,
    Constant,
    Copy,
    LockOp,
    MemoryOp,
    Path,
    Value,
)
from rules.symbols.generics import holds_functions, unplaced_node
from rules.symbols.program import BASIC_TYPES
from rules.symbols.types import Member, pointee
from rules.syntax import nodes as go
from rules.syntax.nodes import UNKNOWN, Type, spell

BASIC = Type("named", "int")
_TRUTHS: dict[object, Value] = {
    None: Value(truth=False),
    True: Value(BASIC, constant=True, truth=True),
    False: Value(BASIC, constant=False, truth=False),
}
_WAKE_UPS = ("sync:Cond.Broadcast", "sync:Cond.Signal")
_ARITHMETIC = frozenset({"+", "-", "*", "/", "<<", "&", "|"})


class ExpressionBinder(Builder, ABC):
    iota: int | None = None

    @abstractmethod
    def call(self, call: go.Call, mode: str = "now") -> list[Value]: ...

    @abstractmethod
    def closure(self, function: go.Function) -> Value: ...

    @abstractmethod
    def package_variable(self, key: str) -> Value: ...

    @abstractmethod
    def decided(self, condition: go.Expr) -> Value: ...

    def value(self, expr: go.Expr) -> Value:
        value = self.place(expr)
        if value.unread:
            self.read(value.path, getattr(expr, "line", 0) or self.line, value.aliased)
        return value

    line = 0

    def copied(self, expr: go.Expr, how: str) -> Value:
        """A value that is about to be assigned, passed or returned."""
        value = self.value(expr)
        is_loaded = type(expr) is go.Unary and expr.operator == "*"
        if is_loaded and self.types.shape(value.type) == "foreign":
            value = Value(value.type)
        elif is_loaded and len(value.path) > 1 and self.types.shape(value.type) == "struct":
            self.read(extend(value.path, POINTEE), self.line, value.aliased)
        if not (how == "return" and value.variable in self.unit.made and self._is_unused(value)):
            self.note_copy(expr, value, how)
        return value

    def note_copy(self, expr: go.Expr, value: Value, how: str) -> None:
        if value.type.kind in ("named", "array") and self.types.lock_inside(value.type):
            is_new = isinstance(expr, go.Composite | go.Call) or (
                isinstance(expr, go.Unary) and _allocates(expr.operand)
            )
            if not is_new:
                self.emit(
                    Copy(getattr(expr, "line", self.line), value.type, how, spell(expr), value.path)
                )

    def _is_unused(self, value: Value) -> bool:
        """Nothing has been given the variable, so no lock in it has been taken or shared."""
        name = value.variable
        for op in self.body.ops():
            given = op.args if type(op) is Call else (op.lock,) if type(op) is LockOp else ()
            if any(arg.path[:1] == (name,) and not arg.unread for arg in given):
                return False
            if type(op) is LockOp and op.lock.path[0] == name:
                return False
            if type(op) is Assign and op.variable == name and not op.rebinds:
                return False
        return len(self.unit.bodies) == 1

    def place(self, expr: go.Expr) -> Value:
        """Evaluates all but the final load."""
        if type(expr) is go.Local:
            self.used.append(expr.name)
            self.access_local(expr.name, self.line)
            return self.variables.get(expr.name, NO_VALUE)
        if type(expr) is go.Selector:
            return self._selector(expr)
        if type(expr) is go.Call:
            results = self.call(expr)
            return results[0] if results else NO_VALUE
        if type(expr) is go.Literal:
            constant = expr.value
            if constant is None or constant is True or constant is False:
                return _TRUTHS[constant]
            return Value(BASIC, (), "", constant)
        return self._other(expr)

    def _other(self, expr: go.Expr) -> Value:
        match expr:
            case go.Name(name):
                if key := self.program.declared(name, self.source):
                    return self.package_member(key)
                return Value(BASIC, constant=self.iota) if name == "iota" else NO_VALUE
            case go.Binary("&&" | "||") if _tries_a_lock(expr):
                return self.decided(expr)
            case go.Binary(sign, left, right):
                a, b = self.value(left), self.value(right)
                if sign not in _ARITHMETIC:
                    return Value(BASIC)
                return Value(BASIC, constant=fold(sign, a.constant, b.constant))
            case go.Unary():
                return self._unary(expr)
            case go.Index():
                return self._index(expr)
            case go.Composite():
                return self._composite(expr, UNKNOWN)
            case go.Slice(base, bounds):
                whole = self.value(base)
                for bound in bounds:
                    self.value(bound)
                type_ = whole.type
                if self.types.shape(type_) == "array":
                    type_ = Type("slice", "", (self.types.element(type_),))
                return Value(type_, whole.path, whole.source, aliased=whole.aliased)
            case go.Closure(function):
                return self.closure(function)
            case go.Assertion(operand, written):
                inner = self.value(operand)
                source = "" if inner.source.startswith(TYPE_TOKEN) else inner.source
                type_ = self.resolve(written)
                if inner.type.name == "any" or self.types.shape(inner.type) == "unknown":
                    self._note_unboxing(inner.path, type_)
                return Value(type_, inner.path, source, aliased=inner.aliased)
        return NO_VALUE

    def _note_unboxing(self, path: Path, type_: Type) -> None:
        if path and type_.kind == "pointer" and self.body.receives(path[0]):
            self.unit.unboxed[path] = pointee(type_).name

    def imported(self, expr: go.Expr) -> str | None:
        """The qualified name, if `expr` is `package.Name`."""
        if type(expr) is go.Selector and type(expr.base) is go.Name:
            package = self.source.imports.get(expr.base.name)
            if package is not None and not self.program.declared(expr.base.name, self.source):
                return f"{package}:{expr.name}"
        return None

    def as_type(self, expr: go.Expr) -> Type | None:
        match expr:
            case go.TypeName(written):
                return self.resolve(written)
            case go.Name(name):
                key = self.program.declared(name, self.source)
                if key is None:
                    return Type("named", name) if name in BASIC_TYPES else None
                return self.program.named(key) if key in self.program.types else None
            case go.Selector():
                key = self.imported(expr)
                return self.program.named(key) if key and key in self.program.types else None
            case go.Unary("*", operand):
                inner = self.as_type(operand)
                return inner and Type("pointer", "", (inner,))
            case go.Index(base):
                return self.as_type(base)
        return None

    def package_member(self, key: str) -> Value:
        if key in self.program.globals:
            return self.package_variable(key)
        if key in self.program.functions:
            return Value(self.types.signature(key), (), FUNCTION_TOKEN + key, truth=True)
        if key in self.program.types:
            return NO_VALUE
        entry = self.types.catalog[key]
        constant: Constant = (
            dict(entry.constant) if isinstance(entry.constant, dict) else entry.constant
        )
        is_error = key.rpartition(":")[2].startswith(("Err", "EOF")) or None
        return Value(Type("named", entry.result or key), (key,), "", constant, truth=is_error)

    def selection(self, expr: go.Selector) -> tuple[Value, Member | None]:
        """The object that a selector's member really belongs to, and the member."""
        base = self.place(expr.base)
        if base.unread and self.types.shape(base.type) not in ("struct", "foreign"):
            self.read(base.path, expr.line, base.aliased)
        member = self.types.member(base.type, expr.name)
        if member and member.steps:
            last = member.steps[-1]
            path = extend(base.path or (self.temporary(),), *member.steps)
            base = Value(self.types.field_type(last), path, last, aliased=base.aliased)
        return base, member

    def _selector(self, expr: go.Selector) -> Value:
        if key := self.imported(expr):
            return self.package_member(key)
        if type(expr.base) is go.Unary and (type_ := self.as_type(expr.base)):
            method = self.types.member(type_, expr.name)  # As in `(*T).Method`.
            return (
                self.package_member(method.name) if method and method.kind == "method" else NO_VALUE
            )
        base, member = self.selection(expr)
        return self.member_value(expr, base, member)

    def member_value(self, expr: go.Selector, base: Value, member: Member | None) -> Value:
        if member is None:
            return NO_VALUE
        if member.kind in ("field", "foreign") and member.name not in _WAKE_UPS:
            path = extend(base.path, member.name) or (self.temporary(), member.name)
            if member.kind == "foreign":
                type_, constant = Type("named", member.name), number(base.constant)
                return Value(type_, path, "", constant, "", None, True, base.aliased)
            source = base.source if member.name == "sync:Cond.L" else member.name
            return Value(member.type, path, source, None, "", None, True, base.aliased)
        if member.kind == "method":
            root = self.temporary()
            self.unit.made[root] = {"^": base.path}
            return Value(member.type, (root,), METHOD_TOKEN + member.name, truth=True)
        forwarding = go.Evaluate(go.Call(expr, [], expr.line))
        position = len(self.unit.bodies)
        wrapper = self.closure(go.Function("", [], [], expr.line, expr.line, [forwarding]))
        # The receiver is read when the method value is made, not when it is called.
        for block in self.unit.bodies[position].blocks:
            block.ops[:] = [op for op in block.ops if type(op) is not MemoryOp]
        return Value(member.type, wrapper.path, wrapper.source, truth=True)

    def _unary(self, expr: go.Unary) -> Value:
        if expr.operator == "&":
            inner = self.address(expr.operand)
            source = inner.source
            if isinstance(expr.operand, go.Local):
                self.emit(Assign(expr.line, expr.operand.name, NO_VALUE, (), rebinds=False))
            if inner.path and self.types.lock_inside(inner.type):
                is_new = isinstance(expr.operand, go.Composite)
                member = self.types.member(inner.type, "Lock")
                steps = member.steps if member and member.kind == "lock" and not is_new else ()
                node = self.unit.node((*inner.path, *steps))
                source = (MADE_TOKEN if is_new else ADDRESS_TOKEN) + node
            pointer = Type("pointer", "", (inner.type,))
            return Value(
                pointer, inner.path, source, inner.constant, "", True, False, inner.aliased
            )
        inner = self.value(expr.operand)
        if expr.operator == "*":
            type_ = self.types.underlying(inner.type)
            if inner.path and self.types.shape(pointee(type_)) == "basic":
                path = extend(inner.path, POINTEE)
                return Value(pointee(type_), path, unread=True, aliased=inner.aliased)
            return Value(pointee(type_), inner.path, inner.source, aliased=inner.aliased)
        if expr.operator == "<-":
            self.emit(ChannelOp(expr.line, "receive", inner, spell(expr.operand)))
            return self.received(inner)
        if expr.operator == "!" and type(expr.operand) is go.Call and inner.variable:
            self.emit(Alias(expr.line, opposite := self.temporary(), inner.variable, True))
            return Value(BASIC, variable=opposite)
        negated = fold("-", 0, inner.constant) if expr.operator == "-" else None
        return Value(BASIC, constant=negated)

    def address(self, expr: go.Expr) -> Value:
        if isinstance(expr, go.Local):
            self.used.append(expr.name)
            return self.variables.get(expr.name, NO_VALUE)
        return self.place(expr)

    def received(self, channel: Value) -> Value:
        root = self.temporary()
        return Value(self.types.element(channel.type), (root,), channel.source, None, root)

    def _index(self, expr: go.Index) -> Value:
        base = self.place(expr.base)
        shape = self.types.shape(base.type)
        if shape == "func":
            return base
        if base.unread and shape != "array":
            self.read(base.path, expr.line, base.aliased)
        self.key = self.value(expr.index)
        key = expression_key(expr.index) or self.temporary()
        path = extend(base.path, f"[{key}]") or (self.temporary(),)
        element = self.types.element(base.type)
        return Value(element, path, base.source, None, "", None, True, base.aliased)

    key = NO_VALUE
    """The key of the element that was named last."""

    def _composite(self, expr: go.Composite, expected: Type) -> Value:
        type_ = self.resolve(expr.type) if expr.type else expected
        struct = self.types.underlying(pointee(type_))
        shape = self.types.shape(struct)
        root = self.temporary()
        fields: dict[str, Path] = {}
        self.unit.made[root] = fields
        node = self.unit.node((root,))
        numbers: dict[str, float | None] = {}
        names = [field.name for field, _ in self.program.fields(struct.name)]
        for position, (key, element) in enumerate(zip(expr.keys, expr.values, strict=True)):
            name = key or (names[position] if position < len(names) else "")
            field = f"{struct.name}.{name}"
            wanted = self.types.field_type(field) if names else self.types.element(struct)
            if isinstance(element, go.Composite):
                value = self._composite(element, wanted)
            else:
                value = self.copied(element, "literal")
            if shape == "struct":
                self.flow(value, field, wanted)
                if type_.args and holds_functions(type_, self.types):
                    self.flow(value, unplaced_node(pointee(type_)), wanted)
                self.note_store((root, field), value)
                fields[field] = value.path
                is_telling = type(value.constant) is bool or type(element) is not go.Literal
                if is_telling and isinstance(value.constant, int) and not value.path:
                    self.unit.literals[root, field] = value.constant
            else:
                self.flow(value, node, wanted)
                numbers[name] = number(value.constant)
                if value.unread and self.types.shape(value.type) == "map":
                    fields[f"[]{position}"] = value.path
        constant = numbers if shape == "foreign" else None
        return Value(type_, (root,), "" if shape == "struct" else node, constant, truth=True)


def _allocates(expr: go.Expr) -> bool:
    return isinstance(expr, go.Call) and spell(expr.function) == "new"


def _tries_a_lock(condition: go.Expr) -> bool:
    match condition:
        case go.Binary(_, left, right):
            return _tries_a_lock(left) or _tries_a_lock(right)
        case go.Unary("!", operand):
            return _tries_a_lock(operand)
        case go.Call(go.Selector(_, name)):
            return name in ("TryLock", "TryRLock")
    return False
