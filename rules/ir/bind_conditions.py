"""Binds a condition into tests, and into exits that say what each outcome shows."""

from __future__ import annotations

from abc import ABC

from rules.ir import ops
from rules.ir.bind_assignments import AssignmentBinder
from rules.ir.bind_expressions import BASIC
from rules.ir.builder import NO_VALUE, new_block
from rules.ir.constants import condition_key, oriented, plain_sign
from rules.ir.ops import Block, Value
from rules.syntax import nodes as go
from rules.syntax.plain_forms import COMPARISONS
from rules.syntax.predicates import as_asked, within, words_in

Tests = tuple[tuple[ops.Test, bool], ...]


class ConditionBinder(AssignmentBinder, ABC):
    def branch(self, condition: go.Expr, yes: Block, no: Block) -> tuple[Tests, Tests]:
        """Returns the tests that lead to each side."""
        if isinstance(condition, go.Unary) and condition.operator == "!":
            when_no, when_yes = self.branch(condition.operand, no, yes)
            return when_yes, when_no
        if isinstance(condition, go.Binary) and condition.operator in ("&&", "||"):
            both, middle, outer = condition.operator == "&&", new_block(), self.tests
            left = self.branch(condition.left, middle if both else yes, no if both else middle)
            self.tests = outer + left[not both]
            self.enter(middle)
            right = self.branch(condition.right, yes, no)
            self.tests = outer
            return left[0] + right[0], left[1] + right[1]
        if asked := self._asked_by(condition):
            self.used = []
            self.value(condition)
            self.echoing = self.take_uses()[-1:]
            sides, self.echoing = self.branch(asked, yes, no), ()
            return sides
        self.used = [*self.echoing]
        call = _tested_call(oriented(condition))
        value = self.value(call or condition)
        condition = oriented(condition)
        key, truth = condition_key(condition)
        if call and value.variable:
            key = key or value.variable
            self.emit(ops.Alias(self.line, key, value.variable))
        test = ops.Test(self.line, self.take_uses(), key)
        self.note_comparison(condition, key)
        if isinstance(condition, go.Binary) and condition.operator in COMPARISONS:
            test.nil_check = condition.right == go.Literal(None)
            if condition.right == go.Literal(0):
                test.against_zero = plain_sign(condition.operator)
            test.compares = not isinstance(condition.right, go.Literal | go.Name)
        self.emit(test)
        error = self._error_matched(condition)
        matched = new_block() if error else None
        if value.constant is not False or value.path:
            self.link(matched if matched and truth else yes, key, truth)
        if value.constant is not True or value.path:
            self.link(matched if matched and not truth else no, key, not truth)
        if matched:
            self.enter(matched)
            self.link(yes if truth else no, error, True)
        return ((test, truth),), ((test, not truth),)

    def _asked_by(self, condition: go.Expr) -> go.Expr | None:
        """`c.state == closed` for `c.isClosed()`."""
        match condition:
            case go.Call(go.Selector(base, name), [], line):
                member = self.types.member(self._declared_type(base), name)
            case _:
                return None
        if member is None or member.kind != "method" or member.steps:
            return None
        method, source = self.program.functions[member.name]
        if method.asks is None or source.package != self.source.package:
            return None
        imports = {*source.imports, *self.source.imports}.intersection(words_in(method.asks))
        if any(source.imports.get(name) != self.source.imports.get(name) for name in imports):
            return None
        asked = as_asked(method.asks, base, line)
        calls = (each.function for each in within(asked) if type(each) is go.Call)
        return asked if all(map(self._needs_no_summary, calls)) else None

    def _needs_no_summary(self, function: go.Expr) -> bool:
        """It is `len`, a context's `Err`, or one of `sync/atomic`."""
        if type(function) is not go.Selector:
            return self.program.declared("len", self.source) is None
        member = self.types.member(self._declared_type(function.base), function.name)
        name = self.imported(function) or (member.name if member else "")
        return name.startswith("sync/atomic:") or name == "context:Context.Err"

    def _declared_type(self, expr: go.Expr) -> go.Type:
        match expr:
            case go.Local(name):
                return self.variables.get(name, NO_VALUE).type
            case go.Selector(base, name):
                member = self.types.member(self._declared_type(base), name)
                return member.type if member and member.kind == "field" else go.UNKNOWN
        return go.UNKNOWN

    def decided(self, condition: go.Expr) -> Value:
        """A condition as a value, where it matters which of its operands have run."""
        sides, after, result, used = (
            (new_block(), new_block()),
            new_block(),
            self.temporary(),
            self.used,
        )
        self.branch(condition, *sides)
        for side, truth in zip(sides, (True, False), strict=True):
            self.enter(side)
            self.emit(ops.Assign(self.line, result, Value(BASIC, truth=truth), ()))
            self.link(after)
        self.enter(after)
        self.used = used
        return Value(BASIC, variable=result)

    def _error_matched(self, condition: go.Expr) -> str:
        """The variable in `errors.Is(err, ErrX)` or `err == ErrX`. A match shows it is not nil."""
        match condition:
            case go.Call(function, [go.Local(name), *targets]):
                is_match = (
                    "matches_error" in self.types.catalog[self.imported(function) or ""].traits
                )
            case go.Binary("==" | "!=", go.Local(name), target):
                is_match, targets = (
                    self.variables.get(name, NO_VALUE).type.name == "error",
                    [target],
                )
            case _:
                return ""
        return name if is_match and all(map(self._is_never_nil, targets)) else ""

    def _is_never_nil(self, target: go.Expr) -> bool:
        """An address, another package's variable, or one of its own that is only set at birth."""
        if type(target) is go.Name and (key := self.program.declared(target.name, self.source)):
            return self.package_member(key).truth is True
        return type(target) is go.Unary or self.imported(target) is not None


def _tested_call(condition: go.Expr) -> go.Call | None:
    """The call in `f()`, `f() != nil` or `f() == false`."""
    match condition:
        case go.Binary("==" | "!=", go.Call() as call, go.Literal(None | bool())):
            return call
    return condition if type(condition) is go.Call else None
