"""Binds a loop over a function, whose body runs inside that function and under its locks."""

from __future__ import annotations

from abc import ABC
from copy import copy

from msgspec.structs import replace

from rules.ir.bind_expressions import ExpressionBinder
from rules.ir.ops import Block, Call, LockOp, Op, Value
from rules.syntax import nodes as go
from rules.syntax.nodes import UNKNOWN, spell


class IteratorBinder(ExpressionBinder, ABC):
    def plain_range(self, loop: go.Range) -> go.Range:
        """`for _, v := range m` for `for v := range maps.Values(m)`, and its like."""
        match loop.over:
            case go.Call(function, [collection]):
                name = self.imported(function) or ""
                if "lazy" in self.types.catalog[name].traits:
                    key = [go.Local("_")] * (name.endswith(":Values") and bool(loop.targets))
                    return replace(loop, over=collection, targets=[*key, *loop.targets])
        return loop

    def call_iterator(self, loop: go.Range, over: Value, before: Block) -> None:
        """The loop stays as it is, and the iterator gets a closure that repeats part of it."""
        if not over.source:
            return
        again = self._worth_repeating(before)
        position = len(self.unit.bodies)
        element = [go.Variable("_", UNKNOWN)]
        closure = self.closure(go.Function("", element, [], loop.line, loop.end, [], variadic=True))
        repeated = self.unit.bodies[position]
        repeated.calls = [op for op in again if type(op) is Call]
        repeated.has_locks = len(repeated.calls) < len(again)
        repeated.blocks[0].ops[:0] = again
        text, result = spell(loop.over), self.temporary()
        call = Call(loop.line, "value", "", text, (closure,), False, "now", result, (), over)
        before.ops.append(call)
        self.body.calls.append(call)

    def _worth_repeating(self, before: Block) -> list[Op]:
        """The loop's calls, or else its acquisitions. More would show each fault twice."""
        blocks = self.body.blocks
        inside = [op for block in blocks[before.index + 1 :] for op in block.ops]
        if not self.body.has_locks:
            return [copy(op) for op in inside if type(op) is Call and op.mode == "now"]
        if any(type(op) is LockOp for block in blocks[: before.index + 1] for op in block.ops):
            return []
        # A body that first unlocks only takes back what the iterator holds.
        firsts = {op.lock.path: op for op in reversed(inside) if type(op) is LockOp}
        taken = (op for op in reversed(firsts.values()) if op.action == "lock" and not op.once)
        return [half for op in taken for half in (copy(op), replace(op, action="unlock"))]
