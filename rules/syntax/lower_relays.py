"""Recognises functions that only relay calls to a lock: their receiver's, or one that is given."""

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


def lock_around_callback(function: go.Function) -> list[str]:
    """Its `brackets`."""
    if function.receiver or len(function.params) != 2:
        return []
    lock, callback = (parameter.name for parameter in function.params)
    match function.body:
        case [first, go.Evaluate(last, "defer"), go.Evaluate(work, "now") | go.Return([work])]:
            pass
        case [first, go.Evaluate(work, "now"), go.Evaluate(last, "now")]:
            pass
        case _:
            return []
    before, middle, after = (
        _only_callee([each]) for each in (first, go.Evaluate(work), go.Evaluate(last))
    )
    names = _selected(before, lock) + _selected(after, lock)
    is_pair = names in (["Lock", "Unlock"], ["RLock", "RUnlock"])
    return names if is_pair and middle == go.Local(callback) else []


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
