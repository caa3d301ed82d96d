"""Constant arithmetic, and the spelling by which two tests of one condition are matched."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from rules.ir.ops import Constant
from rules.syntax import nodes as go
from rules.syntax.plain_forms import COMPARISONS, mirrored, root

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
_BITWISE: dict[str, Callable[[int, int], int]] = {"&": operator.and_, "|": operator.or_}
_ORDERS: dict[str, Callable[[Any, Any], object]] = {
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_LARGEST = 2**64
_NEGATED = {"!=": "==", ">=": "<", "<=": ">"}


def number(constant: Constant) -> float | None:
    is_number = isinstance(constant, int | float) and not isinstance(constant, bool)
    return constant if is_number else None  # type: ignore[return-value]


def fold(sign: str, left: Constant, right: Constant) -> Constant:
    a, b = number(left), number(right)
    if a is None or b is None or not (abs(a) < _LARGEST and abs(b) < _LARGEST):
        return None
    if sign in _ARITHMETIC:
        return _storable(_ARITHMETIC[sign](a, b))
    if sign == "/" and b:
        return _storable(int(a / b) if isinstance(a, int) and isinstance(b, int) else a / b)
    if sign in _BITWISE and isinstance(a, int) and isinstance(b, int):
        return _storable(_BITWISE[sign](a, b))
    if sign == "<<" and 0 <= b < 64:
        return _storable(int(a) << int(b))
    return None


def _storable(result: float) -> float:
    """The cache holds integers of 64 bits."""
    return result if -_LARGEST // 2 <= result < _LARGEST else float(result)


def amount(constant: Constant) -> int | None:
    """How many of something there are, unless that is unknown or absurd."""
    found = number(constant)
    return max(0, int(found)) if found is not None and abs(found) < _LARGEST else None


def trip_count(start: Constant, sign: str, limit: Constant, step: int) -> int | None:
    first, last = number(start), number(limit)
    if first is None or last is None:
        return None
    if sign not in (("<", "<=", "!=") if step > 0 else (">", ">=", "!=")):
        return None
    return amount((last - first) * step + (sign in ("<=", ">=")))


def compare(left: Constant, sign: str, right: Constant) -> bool | None:
    """None if they are not of one kind. `sign` is a plain one."""
    are_alike = type(left) is type(right) or None not in (number(left), number(right))
    return bool(_ORDERS[sign](left, right)) if are_alike else None


def plain_sign(operator: str) -> str:
    """Of an operator and its negation, the one that keys are spelt with."""
    return _NEGATED.get(operator, operator)


def oriented(condition: go.Expr) -> go.Expr:
    """`b > a` as `a < b`."""
    if type(condition) is not go.Binary or condition.operator not in COMPARISONS:
        return condition
    left, right = condition.left, condition.right
    is_backwards = are_variables(left, right) and expression_key(left) > expression_key(right)
    return mirrored(condition) if is_backwards else condition


def are_variables(left: go.Expr, right: go.Expr) -> bool:
    return type(root(left)) is go.Local is type(root(right))


def condition_key(condition: go.Expr) -> tuple[str, bool]:
    """A key, and the value that it has when the condition holds.

    A lone variable's key is its name and means "true, or not nil". Longer keys are words with
    spaces between; a word that starts with a dot is something that other code can change.
    """
    if not isinstance(condition, go.Binary):
        return expression_key(condition), True
    sign, truth = plain_sign(condition.operator), True
    if sign != condition.operator:
        truth = False
    left, right = condition.left, condition.right
    if sign == "==" and isinstance(right, go.Literal) and right.value in (None, True, False):
        if right.value is None or right.value is False:
            return expression_key(left), not truth
        if right.value is True:
            return expression_key(left), truth
    return expression_key(go.Binary(sign, left, right)), truth


def expression_key(expr: go.Expr) -> str:
    match expr:
        case go.Local(name):
            return name
        case go.Name(name):
            return f"{name} ." if name != "len" else name
        case go.Literal(value):
            return f"#{value}".replace(" ", "_").replace(":", "_")
        case go.Selector(base, name):
            return _joined(expression_key(base), f".{name}")
        case go.Binary(sign, left, right):
            return _joined("(", expression_key(left), sign, expression_key(right), ")")
        case go.Unary("&", operand):
            return _joined("&", expression_key(operand))
        case go.Index(base, index):
            return _joined(expression_key(base), ".[", expression_key(index))
        case go.Call(function, args) if len(args) < 2:
            return _joined(expression_key(function), "(", *map(expression_key, args), ")")
    return ""


def _joined(*words: str) -> str:
    return " ".join(words) if all(words) else ""
