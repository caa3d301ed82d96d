"""Recognises helpers that only start what they are given, as `safeGo(work)` does.

A call of one is then the `go` itself, so each goroutine keeps its own first function, its own
starter and its own loop.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from rules.ir.control_flow import is_deferred
from rules.ir.ops import Assign, Body, Call, ChannelOp, LockOp, MemoryOp, Op, Select, Value
from rules.pointers.identity import Identity, Invocation
from rules.pointers.values import Target
from rules.symbols.types import pointee
from rules.thresholds import CALLS_TO_A_SIGNAL

GROUP_STARTS = ("sync:WaitGroup.Go", "golang.org/x/sync/errgroup:Group.Go")
_DONE = "sync:WaitGroup.Done"


class Group(NamedTuple):
    """A `WaitGroup` or its like, as one function names it."""

    body: Body
    value: Value


Groups = tuple[Group, ...]
"""Those that a goroutine leaves when its function returns."""


class Launchers:
    def __init__(self, identity: Identity) -> None:
        self._work, self._bodies, self._types = (
            identity.work,
            identity.values.bodies,
            identity.types,
        )
        self._launched = cache(self._launched_parameters)

    def of(self, helper: Body) -> dict[str, Groups]:
        """The parameters that it starts."""
        return self._launched(helper, CALLS_TO_A_SIGNAL) if helper.calls else {}

    def _launched_parameters(self, helper: Body, depth: int) -> dict[str, Groups]:
        params = zip(helper.params, helper.param_types, strict=True)
        names = [name for name, type_ in params if self._types.shape(type_) == "func"]
        if not names or helper.parent or any(map(_waits, helper.ops())):
            return {}
        steady = (name for name in names if name not in helper.unit.reassigned)
        found = ((name, self._started(helper, name, depth)) for name in steady)
        return {name: groups for name, groups in found if groups is not None}

    def _started(self, helper: Body, name: str, depth: int) -> Groups | None:
        use = _only_use(helper, name)
        if use is None:
            return None
        body, call, function = use
        if body is helper:
            return self._start(helper, call, function, depth)
        if (
            call.mode != "now"
            or function is not call.callee
            or not self._is_all_it_does(body, call)
        ):
            return None
        use = _only_use(helper, body.key)
        groups = self._start(*use, depth) if use and use[0] is helper else None
        return None if groups is None else (*groups, *self._left_by(body))

    def _start(self, helper: Body, call: Call, function: Value, depth: int) -> Groups | None:
        others = [other for other in self._work(helper) if other is not call]
        later = helper.calls[helper.calls.index(call) :]
        if not all(self._is_chore(c) for c in others if c in later or is_deferred(c)):
            return None  # It may wait for the goroutine there.
        if function is call.callee:
            return () if call.mode == "go" and self._passes_no_object(call) else None
        if call.name in GROUP_STARTS:
            return (Group(helper, call.args[0]),)
        inner = self._bodies.get(call.name) if call.dispatch == "static" and depth else None
        if inner is None or call.mode != "now":
            return None
        names = (
            name for name, arg in zip(inner.params, call.args, strict=False) if arg is function
        )
        groups = self._launched(inner, depth - 1).get(next(names, ""))
        return groups and as_given(groups, Invocation(helper, call, Target(inner)))

    def _passes_no_object(self, call: Call) -> bool:
        """The helper's caller could not tell which one it is."""
        shapes = (self._types.shape(pointee(arg.type)) for arg in call.args)
        return "struct" not in shapes

    def _is_all_it_does(self, closure: Body, call: Call) -> bool:
        """Besides, it only logs, recovers or leaves a group, so no order that it keeps is lost."""
        return (
            self._passes_no_object(call)
            and not any(map(_is_seen_by_others, closure.ops()))
            and all(self._is_chore(other) for other in self._work(closure) if other is not call)
        )

    def _is_chore(self, call: Call) -> bool:
        if inner := self._bodies.get(call.callee.source[2:] if call.callee else call.name):
            is_quiet = not any(map(_is_seen_by_others, inner.ops()))
            return is_quiet and all(map(self._needs_no_look, self._work(inner)))
        return self._needs_no_look(call)

    def _needs_no_look(self, call: Call) -> bool:
        """It leaves a group, recovers, or is a dependency's function that doesn't wait."""
        is_plain = call.dispatch == "foreign" and not call.name.startswith("sync")
        is_plain = is_plain and not self._types.catalog[call.name].wait
        return is_plain or call.name == _DONE or call.text == "recover"

    def _left_by(self, closure: Body) -> Iterator[Group]:
        deferred = (call for call in closure.calls if is_deferred(call))
        keys = (call.callee.source[2:] if call.callee else call.name for call in deferred)
        for body in (closure, *filter(None, map(self._bodies.get, keys))):
            yield from (Group(body, call.args[0]) for call in body.calls if call.name == _DONE)


def as_given(groups: Groups, launch: Invocation) -> Groups:
    """A group that the helper is passed is its caller's."""
    helper = launch.target.body
    given = dict(zip(helper.params[launch.target.bound :], launch.call.args, strict=False))
    return tuple(
        Group(launch.caller, given[name])
        if group.body.unit is helper.unit and (name := "".join(group.value.path)) in given
        else group
        for group in groups
    )


def _only_use(helper: Body, function: str) -> tuple[Body, Call, Value] | None:
    """Of a parameter, or of the closure with this key: one call, which is in no loop."""
    uses = [
        (body, block, op, value)
        for body in helper.unit.bodies
        for block in body.blocks
        for op in block.ops
        if type(op) is not Assign or op.variable in helper.unit.reassigned
        for value in _operands(op)
        if value.path == (function,) or value.source[2:] == function
    ]
    match uses:
        case [(body, block, Call() as call, value)] if not block.loop:
            return body, call, value
    return None


def _operands(op: Op) -> Iterator[Value]:
    single = (getattr(op, name, None) for name in ("callee", "value"))
    return filter(None, (*single, *getattr(op, "args", ()), *getattr(op, "values", ())))


def _waits(op: Op) -> bool:
    if type(op) is Call:
        return op.name.endswith("Group.Wait")
    return (type(op) is Select and not op.has_default) or type(op) is ChannelOp


def _is_seen_by_others(op: Op) -> bool:
    return op.write if type(op) is MemoryOp else isinstance(op, LockOp | ChannelOp | Select)
