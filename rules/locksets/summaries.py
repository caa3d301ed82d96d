"""Follows the locks through every function, callees first, until the summaries settle."""

from __future__ import annotations

from collections.abc import Iterator

from rules.ir.ops import Body
from rules.locksets.effects import Effects
from rules.locksets.flow import follow, plain_flow

_MOST_ROUNDS = 12


def follow_all(effects: Effects) -> None:
    callees = {
        body: [i.target.body for call in body.calls for i in effects.invocations(body, call)]
        for body in effects.values.bodies.values()
    }
    for body, called in callees.items():
        called += body.unit.bodies[1:] if any(call.mode == "go" for call in body.calls) else ()
    callers = effects.callers
    for body, called in callees.items():
        for callee in called:
            callers[callee].append(body)
    order = list(_callees_first(callees))
    stale: set[Body] = set()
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
                effects.calling_unbalanced.update(callers[body])
                stale.update(callers[body])
        if not stale:
            break
    effects.unsettled = stale


def _branches_on_flag(body: Body, effects: Effects) -> bool:
    flags = effects.flags(body)
    return bool(flags) and any(key in flags for b in body.blocks for _, key, _ in b.exits)


def _callees_first(callees: dict[Body, list[Body]]) -> Iterator[Body]:
    seen: set[Body] = set()
    for root in callees:
        stack = [] if root in seen else [(root, iter(callees[root]))]
        seen.add(root)
        while stack:
            body, remaining = stack[-1]
            if callee := next((c for c in remaining if c not in seen), None):
                seen.add(callee)
                stack.append((callee, iter(callees[callee])))
            else:
                stack.pop()
                yield body
