"""Follows the locks through every function, callees first, until the summaries settle."""

from __future__ import annotations

from itertools import chain

from rules.ir.ops import Body
from rules.locksets.effects import Effects
from rules.locksets.flow import plain_flow
from rules.locksets.paths import follow
from rules.locksets.state import Flow
from rules.locksets.traversal import callees_first
from rules.pointers.values import Target

_MOST_ROUNDS = 12


def follow_all(effects: Effects) -> None:
    callees: dict[Body, list[Body]] = {body: [] for body in effects.values.bodies.values()}
    wide: dict[int, tuple[list[Target], list[Body]]] = {}
    for body, called in callees.items():
        for call in body.calls:
            if invocations := effects.invocations(body, call):
                called += [invocation.target.body for invocation in invocations]
            elif targets := effects.wide_targets(call):
                wide.setdefault(id(targets), (targets, []))[1].append(body)
            elif effects.on_a_promoted_lock(body, call):
                effects.calling_unbalanced.add(body)
    # The many callers of a wide call's target are listed only once it changes their locks.
    unlisted: dict[Body, list[list[Body]]] = {}
    for targets, calling in wide.values():
        for target in targets:
            unlisted.setdefault(target.body, []).append(calling)
    for body, called in callees.items():
        is_starter = any(call.mode == "go" or effects.starts_argument(call) for call in body.calls)
        called += body.unit.bodies[1:] if is_starter else ()
    callers = effects.callers
    for body, called in callees.items():
        for callee in called:
            callers[callee].append(body)
    order = callees_first(callees, callees.__getitem__)
    stale = set(effects.calling_unbalanced)
    for _ in range(_MOST_ROUNDS):
        for body in order:
            known = effects.flows.get(body)
            if known and body not in stale:
                continue
            is_plain = not (body.has_locks or body in stale or _branches_on_flag(body, effects))
            flow = effects.flows[body] = plain_flow(body) if is_plain else follow(body, effects)
            stale.discard(body)
            if flow.outcomes != (known.outcomes if known else ()):
                (effects.unbalanced.add if flow.outcomes else effects.unbalanced.discard)(body)
                callers[body] += chain.from_iterable(unlisted.pop(body, ()))
                effects.calling_unbalanced.update(callers[body])
                stale.update(callers[body])
        if not stale:
            break
    effects.unsettled = stale
    _forget_spent_wrappers(effects)


def _forget_spent_wrappers(effects: Effects) -> None:
    """Each call of such a method has become the lock's own operation, so nothing runs it."""
    types = effects.values.types
    for unit in {body.unit for body in effects.unbalanced}:
        top = unit.bodies[0]
        if types.wrapped_lock(unit.key) and not (top.is_exported or effects.callers[top]):
            effects.flows.update({body: Flow(body) for body in unit.bodies})
            effects.unbalanced.difference_update(unit.bodies)


def _branches_on_flag(body: Body, effects: Effects) -> bool:
    flags = effects.flags(body)
    return bool(flags) and any(key in flags for b in body.blocks for _, key, _ in b.exits)
