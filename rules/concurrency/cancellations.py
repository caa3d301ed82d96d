"""Pairs each context with the function that cancels it, so that it counts as a closed channel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from rules.ir.ops import Assign, Body, Call, MemoryOp, Op, Path, Value
from rules.symbols.types import owner

ASKS_IF_CANCELLED = "context:Context.Err"


class Derivation(NamedTuple):
    """A call such as `context.WithCancel`."""

    maker: str
    cancels: list[str]
    """The nodes of the variables and fields that get its cancel function."""


def watched(body: Body, channel: Value) -> Path:
    """The channel, or the context whose `Done` it is."""
    getter, _ = body.unit.results.get("".join(channel.path), (None, 0))
    return getter.args[0].path if getter and getter.name == "context:Context.Done" else channel.path


class Cancellations:
    def __init__(self, bodies: Iterable[Body]) -> None:
        self._bodies = bodies

    def cancel_fields(self, body: Body, context: Path) -> list[str] | None:
        """Where the function that cancels a context is kept. None if that has a deadline."""
        derivations = self._derivations.get(body.unit.node(context) if context else "", ())
        if any(maker != "context:WithCancel" for maker, _ in derivations):
            return None
        return [field for _, fields in derivations for field in fields]

    def cancelled_by(self, op: Op) -> Path:
        """`s.ctx` for `s.cancel()`, if the two fields are always set together."""
        called = op.callee.path if type(op) is Call and op.callee and op.mode != "go" else ()
        context = self._context_beside.get(called[-1]) if called[1:] else None
        return (*called[:-1], context) if context else ()

    @cached_property
    def _context_beside(self) -> dict[str, str]:
        return {
            cancel: context
            for context, derivations in self._derivations.items()
            for cancel in derivations[0].cancels
            if "|" not in context and owner(cancel) == owner(context)
            if all(cancel in other.cancels for other in derivations)
        }

    @cached_property
    def _derivations(self) -> dict[str, list[Derivation]]:
        """By the node of a context."""
        found = defaultdict(list)
        for body in self._bodies:
            for call in (call for call in body.calls if call.name.startswith("context:With")):
                cancels = [*_kept_in(body, f"{call.result}.1")]
                for node in (body.unit.node((call.result,)), *_kept_in(body, call.result)):
                    found[node].append(Derivation(call.name.removesuffix("Cause"), cancels))
        return found


def _kept_in(body: Body, result: str) -> Iterator[str]:
    """The nodes of the variables and fields that a call's result is put into."""
    names, unit = {result}, body.unit
    for op in body.ops():
        if type(op) is Assign and op.value.variable in names:
            names.add(op.variable)
            yield unit.node((op.variable,))
        elif type(op) is MemoryOp and op.value and op.value.variable in names:
            yield unit.node(op.path)
    for fields in unit.made.values():
        yield from (field for field, first in fields.items() if "".join(first) in names)
