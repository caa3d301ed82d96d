"""Recognises a method that only calls a method of one of its receiver's fields."""

from __future__ import annotations

from rules.syntax import nodes as go


def relayed_calls(method: go.Function) -> tuple[list[str], list[str]]:
    """Its `relays` and its `hands_back`."""
    if not method.receiver or len(method.params) != 1 or not method.body:
        return [], []
    receiver = method.params[0].name
    called = _selected(_only_callee(method.body[:1]), receiver)
    match method.body[1:]:
        case [] if not method.results:
            return called, []
        case [go.Return([result])]:
            body = result.function.body if isinstance(result, go.Closure) else None
            if later := _selected(_only_callee(body) if body else result, receiver):
                return called, later
    return [], []


def _only_callee(body: list[go.Stmt]) -> go.Expr | None:
    match body:
        case [go.Evaluate(go.Call(callee, []), "now")]:
            return callee
    return None


def _selected(expr: go.Expr | None, receiver: str) -> list[str]:
    """The names after `receiver.`, if that is all that the expression consists of."""
    names: list[str] = []
    while isinstance(expr, go.Selector):
        names, expr = [expr.name, *names], expr.base
    return names if expr == go.Local(receiver) else []
