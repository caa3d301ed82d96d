"""Methods that only return a condition on their object, such as `isClosed`."""

from __future__ import annotations

from collections.abc import Iterator

from rules.syntax import nodes as go

_ATOMIC_VERBS = ("Load", "Add", "Swap", "CompareAndSwap")


def asked_condition(method: go.Function) -> go.Expr | None:
    """Its `asks`. Only types can tell whether its calls are an atomic's or a context's."""
    is_predicate = [result.type.name for result in method.results] == ["bool"]
    match method.body:
        case [go.Return([condition])] if method.receiver and is_predicate:
            is_plain = len(method.params) == 1 and all(map(_is_plain, within(condition)))
            return condition if is_plain and type(condition) is not go.Literal else None
    return None


def _is_plain(expr: go.Expr) -> bool:
    match expr:
        case go.Call(go.Selector(_, name)):
            return name.startswith(_ATOMIC_VERBS) or name == "Err"
        case go.Call(go.Name("len")):
            return True
        case go.Unary(operator):
            return operator in ("!", "&", "-")
    return isinstance(expr, go.Local | go.Name | go.Literal | go.Selector | go.Index | go.Binary)


def within(expr: go.Expr) -> Iterator[go.Expr]:
    """Itself, and the operands at every depth."""
    yield expr
    match expr:
        case go.Selector(inner) | go.Unary(_, inner):
            yield from within(inner)
        case go.Binary(_, left, right) | go.Index(left, right):
            yield from (*within(left), *within(right))
        case go.Call(function, args):
            for each in (function, *args):
                yield from within(each)


def words_in(condition: go.Expr) -> list[str]:
    """The fields, methods and package-level names."""
    return [each.name for each in within(condition) if isinstance(each, go.Name | go.Selector)]


def as_asked(condition: go.Expr, receiver: go.Expr, line: int) -> go.Expr:
    """As the method's caller would write it."""

    def rewritten(expr: go.Expr) -> go.Expr:
        match expr:
            case go.Local():
                return receiver
            case go.Selector(base, name):
                return go.Selector(rewritten(base), name, line)
            case go.Index(base, index):
                return go.Index(rewritten(base), rewritten(index), line)
            case go.Unary(operator, operand):
                return go.Unary(operator, rewritten(operand), line)
            case go.Binary(sign, left, right):
                return go.Binary(sign, rewritten(left), rewritten(right))
            case go.Call(function, args):
                return go.Call(rewritten(function), list(map(rewritten, args)), line)
            case go.Name(name):
                return go.Name(name, line)
        return expr

    return rewritten(condition)
