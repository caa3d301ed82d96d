"""Binds a loop over a function, whose body runs inside that function and under its locks."""

from __future__ import annotations

from abc import ABC
from copy import copy

from rules.ir.bind_expressions import ExpressionBinder
from rules.ir.ops import Block, Call, Value
from rules.syntax import nodes as go
from rules.syntax.nodes import UNKNOWN, spell


class IteratorBinder(ExpressionBinder, ABC):
    def call_iterator(self, loop: go.Range, over: Value, before: Block, calls: list[Call]) -> None:
        """The loop stays as it is, and the iterator gets a closure that repeats the loop's calls.

        A function with locks of its own would have each of its faults twice, so it repeats none.
        """
        if not over.source:
            return
        calls = [] if self.body.has_locks else calls
        position = len(self.unit.bodies)
        element = [go.Variable("_", UNKNOWN)]
        closure = self.closure(go.Function("", element, [], loop.line, loop.end, [], variadic=True))
        repeated = self.unit.bodies[position]
        repeated.calls = [copy(call) for call in calls if call.mode == "now"]
        repeated.blocks[0].ops[:0] = repeated.calls
        text, result = spell(loop.over), self.temporary()
        call = Call(loop.line, "value", "", text, (closure,), False, "now", result, (), over)
        before.ops.append(call)
        self.body.calls.append(call)
