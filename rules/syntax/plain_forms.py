"""Gives statements that do the same one form, so that later stages need to know only that."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from rules.syntax import nodes as go

COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
_CONNECTIVES = frozenset({"&&", "||"})
_MIRRORED = str.maketrans("<>", "><")


def mirrored(comparison: go.Binary) -> go.Binary:
    return go.Binary(comparison.operator.translate(_MIRRORED), comparison.right, comparison.left)


def binary(sign: str, left: go.Expr, right: go.Expr) -> go.Binary:
    """`nil != p` as `p != nil`, and `io.EOF == err` as `err == io.EOF`."""
    written = go.Binary(sign, left, right)
    is_backwards = sign in COMPARISONS and (
        type(left) is go.Literal or (type(root(left)) is go.Name and type(root(right)) is go.Local)
    )
    return mirrored(written) if is_backwards else written


def root(expr: go.Expr) -> go.Expr:
    """The `s` of `s.jobs[id].mu`."""
    while isinstance(expr, go.Selector | go.Index):
        expr = expr.base
    return expr


def undress(defer: go.Evaluate, changing: Container[str]) -> None:
    """`defer func() { s.mu.Unlock() }()` as `defer s.mu.Unlock()`, if `s.mu` stays what it is."""
    match defer.value:
        case go.Call(go.Closure(go.Function(body=[go.Evaluate(go.Call() as call, "now")])), [], at):
            call = go.Call(call.function, call.args, at)
        case _:
            return
    match call:
        case go.Call(go.Selector(operand, "Unlock" | "RUnlock" | "Done"), []):
            pass
        case go.Call(go.Name("close"), [go.Local() as operand]):
            pass
        case _:
            return
    while type(operand) is go.Selector and operand.name not in changing:
        operand = operand.base
    if isinstance(operand, go.Name | go.Local) and operand.name not in changing:
        defer.value = call


def assignment(targets: list[go.Expr], values: list[go.Expr], line: int) -> go.Assign:
    """`s.n = s.n + 1` as `s.n += 1`."""
    match targets, values:
        case [go.Selector() as target], [go.Binary("+" | "-", left, right)] if left == target:
            return go.Assign(targets, [right], line, True)
    return go.Assign(targets, values, line)


def take_back_results(out: list[go.Stmt], results: list[go.Variable]) -> list[go.Expr]:
    """`v = s.v; return` as `return s.v, err`. It takes the assignment off the list."""
    named: list[go.Expr] = [go.Local(result.name) for result in results]
    match out[-1:]:
        case [go.Assign(targets, values, updates=False)] if values and targets == named:
            out.pop()
            return values
        case [go.Assign([target], [value], updates=False)] if target in named and _only_reads(
            value
        ):
            out.pop()
            return [value if result == target else result for result in named]
    return []


def select(cases: list[go.Case], line: int) -> list[go.Stmt]:
    """A `select` of one case is that communication, unless something jumps out of it."""
    match cases:
        case [go.Case(first=go.Assign() | go.Send() as first, body=body)] if not _jumps(body):
            for each in (first, *getattr(first, "values", ())):
                if isinstance(each, go.Assign | go.Send | go.Unary):
                    each.line = line  # That is where its finding and its ignore marker stand.
            return [first, *body]
    return [go.Select(cases, line)]


def _jumps(statements: list[go.Stmt]) -> bool:
    for statement in statements:
        match statement:
            case go.Jump("break"):
                return True
            case go.If(_, then, otherwise) if _jumps(then + otherwise):
                return True
            case go.For(body=body) | go.Range(body=body) if _jumps(body):
                return True
            case go.Switch(cases=cases) | go.Select(cases) if any(_jumps(c.body) for c in cases):
                return True
    return False


class NamedTests(NamedTuple):
    """An `if` or a `return`, with the statements before it: `isLast := n == 0; if isLast {`."""

    earlier: list[go.Stmt]
    user: go.If | go.Return

    def resolve(self, is_used_once: Callable[[str], bool]) -> None:
        """Puts each condition in the place of its name, and empties the statement that named it."""
        for naming in reversed(self.earlier):
            match naming:
                case go.Assign([go.Local(name) as local], [value]) if is_used_once(name):
                    if not self._put(local, value):
                        return
                    naming.targets, naming.values = [], []
                case _:
                    return

    def _put(self, name: go.Local, value: go.Expr) -> bool:
        match self.user:
            case go.If(condition) if _can_wait(name, value, condition):
                self.user.condition = _with(condition, name, value)
            case go.Return([result]) if _is_condition(value) and _can_wait(name, value, result):
                self.user.values = [_with(result, name, value)]
            case _:
                return False
        return True


def _can_wait(name: go.Local, value: go.Expr, condition: go.Expr) -> bool:
    """Anywhere but first in the condition, the value is evaluated later, or not at all."""
    operands = list(_operands(condition))
    return operands[0] == name or (name in operands and all(map(_only_reads, (value, *operands))))


def _is_condition(expr: go.Expr) -> bool:
    return type(expr) is go.Binary and expr.operator in COMPARISONS | _CONNECTIVES


def _operands(condition: go.Expr) -> Iterator[go.Expr]:
    if type(condition) is go.Binary and condition.operator in _CONNECTIVES:
        yield from _operands(condition.left)
        yield from _operands(condition.right)
    elif type(condition) is go.Unary and condition.operator == "!":
        yield from _operands(condition.operand)
    else:
        yield condition


def _with(condition: go.Expr, name: go.Local, value: go.Expr) -> go.Expr:
    match condition:
        case go.Binary("&&" | "||" as sign, left, right):
            return go.Binary(sign, _with(left, name, value), _with(right, name, value))
        case go.Unary("!", operand, line):
            return go.Unary("!", _with(operand, name, value), line)
    return value if condition == name else condition


def _only_reads(expr: go.Expr) -> bool:
    match expr:
        case go.Selector(inner) | go.Unary("!", inner) | go.Call(go.Name("len"), [inner]):
            return _only_reads(inner)
        case go.Binary(_, left, right) | go.Index(left, right):
            return _only_reads(left) and _only_reads(right)
    return isinstance(expr, go.Local | go.Name | go.Literal)
