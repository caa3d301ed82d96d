"""Tells a function's work from its asides, so that a line of logging changes no verdict."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from rules.ir.bind_implicit import is_logging
from rules.ir.ops import Body, Call, ChannelOp, LockOp, MemoryOp, Op, Select, Value
from rules.symbols.types import Types
from rules.thresholds import CALLS_WITHIN_AN_ASIDE


class Asides:
    def __init__(self, bodies: Mapping[str, Body], types: Types) -> None:
        self._bodies, self._types = bodies, types
        self._is_inert = cache(self._touches_nothing)

    def work(self, body: Body) -> list[Call]:
        """Its calls, but for those that only log, count, or compute from their arguments."""
        return [call for call in body.calls if not self._is_aside(call, CALLS_WITHIN_AN_ASIDE)]

    def _is_aside(self, call: Call, depth: int) -> bool:
        if call.mode == "go" or call.implicit or call.dispatch == "value":
            return False
        if call.dispatch == "static":
            callee = self._bodies.get(call.name)
            is_logger = callee and callee.variadic and is_logging(call.name)
            return bool(is_logger or (callee and depth and self._is_inert(callee, depth - 1)))
        if is_logging(call.name) and len(call.args) > call.has_receiver:
            return True
        package, colon, _ = call.name.partition(":")
        if not colon or package in self._types.program.packages:
            return False
        entry = self._types.catalog[call.name]
        is_given_nothing = all(map(_is_apart, call.args)) and not package.startswith("sync")
        return "formats" in entry.traits or (is_given_nothing and not entry.wait)

    def _touches_nothing(self, body: Body, depth: int) -> bool:
        is_local = len(body.unit.bodies) == 1 and not any(map(_meets_others, body.ops()))
        return is_local and all(self._is_aside(call, depth) for call in body.calls)


def _is_apart(value: Value) -> bool:
    """A constant, a package's own counter, or what a call has just returned."""
    is_whole = len(value.path) == 1 and (value.path[0][0] == "%" or ":" in value.path[0])
    return (not value.path or is_whole) and value.type.kind != "func"


def _meets_others(op: Op) -> bool:
    """A look at a package variable, such as a switch for tracing, does not count."""
    if type(op) is MemoryOp:
        return op.write or ":" not in op.path[0]
    return isinstance(op, LockOp | ChannelOp | Select)
