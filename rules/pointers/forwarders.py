"""Sees through functions that only pass their arguments on, as `Get` does to `get`.

Such a function is no step of its own: its callers are its callee's, and it counts for no depth.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from rules.ir.ops import Body, Call, MemoryOp, Op, Return, Value


def is_forwarder(body: Body) -> bool:
    if len(body.calls) != 1 or body.parent is not None:
        return False
    [call] = body.calls
    return (
        (call.dispatch, call.mode) == ("static", "now")
        and call.has_receiver == body.is_method
        and all(_is_passed_on(body, arg) for arg in call.args)
        and all(op is call or type(op) is Return or _reads_result(op, call) for op in body.ops())
    )


def _reads_result(op: Op, call: Call) -> bool:
    """To return a collection counts as reading its elements."""
    return type(op) is MemoryOp and not op.write and op.path == (call.result, "[]")


def _is_passed_on(body: Body, arg: Value) -> bool:
    is_literal = not arg.path and (arg.constant is not None or arg.truth is False)
    return is_literal or (len(arg.path) == 1 and arg.path[0] in body.params)


class Forwarders:
    def __init__(self, bodies: Mapping[str, Body]) -> None:
        self._bodies = bodies
        self._workers: dict[Body, Body] = {}

    def worker(self, body: Body) -> Body:
        """The function that does its work: itself, unless it is a forwarder."""
        if len(body.calls) != 1:
            return body
        if known := self._workers.get(body):
            return known
        passed: dict[Body, None] = {}
        last = body
        while last not in self._workers and last not in passed and is_forwarder(last):
            passed[last] = None
            last = self._bodies.get(last.calls[0].name, last)
        worker = self._workers.get(last, last)
        # Forwarders that go round in a circle, or lead nowhere, have no worker but themselves.
        is_endless = is_forwarder(worker)
        self._workers.update({front: front if is_endless else worker for front in passed})
        return self._workers.setdefault(body, body)

    def fronts(self, body: Body) -> list[Body]:
        """Itself, and the forwarders whose work it does."""
        return [body, *self._fronts.get(body, ())]

    def is_exported(self, body: Body) -> bool:
        return any(front.is_exported for front in self.fronts(body))

    @cached_property
    def _fronts(self) -> dict[Body, list[Body]]:
        found: dict[Body, list[Body]] = {}
        for body in self._bodies.values():
            if (worker := self.worker(body)) is not body:
                found.setdefault(worker, []).append(body)
        return found
