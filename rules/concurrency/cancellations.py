"""Pairs each context with the function that cancels it, so that it counts as a closed channel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import cached_property
from typing import NamedTuple

from rules.ir.control_flow import ControlFlow
from rules.ir.ops import Assign, Body, Call, MemoryOp, Op, Path, Value, values_given
from rules.locksets.effects import Effects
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
    def __init__(self, effects: Effects) -> None:
        self._bodies, self._control = effects.values.bodies.values(), effects.control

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
        pairs = {
            (cancel, context)
            for context, derivations in self._derivations.items()
            for cancel in derivations[0].cancels
            if "|" not in context and owner(cancel) == owner(context)
        }
        makers: dict[str, set[str]] = {field: set() for pair in pairs for field in pair}
        for body in self._bodies if pairs else ():
            for field, variable, at in _stores(body, makers):
                result = _first_holder(self._control(body), variable, at)
                makers[field].add(body.unit.node((result.removesuffix(".1"),)))
        return {cancel: context for cancel, context in pairs if makers[cancel] == makers[context]}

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


def _stores(body: Body, fields: Container[str]) -> Iterator[tuple[str, str, Op]]:
    """Each with the stored variable. A literal's count where its object is first used."""
    writes = [op for op in body.ops() if type(op) is MemoryOp and op.path[-1] in fields]
    writes = [op for op in writes if op.write and op.value and op.value.truth is not False]
    yield from ((op.path[-1], op.value.variable, op) for op in writes if op.value)
    assigned = {(op.path[-1], op.value.path) for op in writes if op.value}
    for root, given in body.unit.made.items():
        for field, path in given.items():
            if field in fields and root in body.locals and (field, path) not in assigned:
                uses = (op for op in body.ops() if any(v.path == (root,) for v in values_given(op)))
                yield field, "".join(path), next(uses, Op(body.line))


def _first_holder(control: ControlFlow, variable: str, at: Op) -> str:
    """The temporary of the call that has given a variable its value, or else the variable."""
    value = control.sure_value(variable, at)
    return value.variable if value and value.variable else variable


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
