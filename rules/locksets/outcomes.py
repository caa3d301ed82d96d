"""Sums up how a function leaves the locks, for its callers."""

from __future__ import annotations

from itertools import combinations

from msgspec.structs import replace

from rules.ir.ops import Assign, Body, Call, MemoryOp, Test
from rules.locksets.state import Exit, Flow, Outcome
from rules.pointers.identity import UNKNOWN_ROOT


def summarise(flow: Flow, assigned: set[str]) -> tuple[Outcome, ...]:
    """Exits that a caller can't tell apart are a mistake, which is not passed on to it."""
    body = flow.body
    if not any(way.holds or way.dropped for way in flow.exits):
        return ()
    ways = flow.exits
    if _releases_at_most_once(flow):
        ways = [replace(way, facts={}, results=()) for way in ways if way.dropped]
    elif not all(_alike(a, b) or are_told_apart(body, a, b) for a, b in combinations(ways[:40], 2)):
        least = min(ways, key=lambda way: (len(way.holds) + len(way.dropped), len(way.holds)))
        ways = [replace(way, facts={}, results=()) for way in ways if _alike(way, least)]
    outcomes = dict.fromkeys(
        _outcome(body, way, assigned)._replace(is_exact=flow.is_exact and ways is flow.exits)
        for way in ways
    )
    return tuple(outcomes) if any(o.acquired or o.released for o in outcomes) else ()


def _releases_at_most_once(flow: Flow) -> bool:
    """It unlocks behind a flag that it then turns over, so after any call the lock is free."""
    body = flow.body
    if any(way.holds for way in flow.exits) or all(way.dropped for way in flow.exits):
        return False
    if body.parent and not body.is_returned and flow.is_exact:
        followed = (name for way in flow.exits for name in way.facts if name.startswith(ON_ENTRY))
        if any(followed):
            return False  # The function around it follows the flag itself.
    releases = {hold.op for way in flow.exits for hold in way.dropped}
    blocks = [block for block in body.blocks if not releases.isdisjoint(block.ops)]
    return all(
        any(_is_turned_over(body, passed) for passed in block.tests)
        and all(_is_turned_over(body, passed) or _is_there(body, passed) for passed in block.tests)
        for block in blocks
    )


def _is_turned_over(body: Body, passed: tuple[Test, bool]) -> bool:
    """The test swaps the flag itself, or every path that passes it sets the opposite."""
    test, truth = passed
    if any(type(use) is Call and _swaps(use) for use in test.uses):
        return True
    tested = {use.path for use in test.uses if type(use) is MemoryOp} or {(test.key,)}
    ops = (op for block in body.blocks if block.tests[-1:] == (passed,) for op in block.ops)
    return any(
        (op.path if isinstance(op, MemoryOp) else (op.variable,)) in tested
        for op in ops
        if isinstance(op, MemoryOp | Assign) and op.value and op.value.truth is (not truth)
        if not test.key.startswith("( ") and test.key not in (*body.params, *body.locals)
    )


def _swaps(call: Call) -> bool:
    is_on_a_flag = any(arg.truth is not None or arg.constant == 1 for arg in call.args[1:])
    return call.name.startswith("sync/atomic:") and "Swap" in call.name and is_on_a_flag


def _is_there(body: Body, passed: tuple[Test, bool]) -> bool:
    test, truth = passed
    return body.is_method and truth and test.nil_check and test.key == body.params[0]


def _outcome(body: Body, way: Exit, assigned: set[str]) -> Outcome:
    flags = sorted((name, truth) for name, truth in way.facts.items() if _is_flag(body, name))
    return Outcome(
        tuple((h.lock, h.read) for h in way.holds if h.lock.path[0] != UNKNOWN_ROOT),
        tuple((h.lock, h.read) for h in way.dropped),
        tuple(_on_entry(body, way, assigned)),
        way.results,
        tuple(flag for flag in flags if flag[0] in assigned and flag[0] not in body.params),
    )


def _on_entry(body: Body, way: Exit, assigned: set[str]) -> list[tuple[str, bool]]:
    found = []
    for name, truth in sorted(way.facts.items()):
        if name.startswith(ON_ENTRY):
            found.append((name.removeprefix(ON_ENTRY), truth))
        elif _is_flag(body, name) and (name not in assigned or UNASSIGNED + name in way.facts):
            found.append((name, truth))
    return found


ON_ENTRY = "<"
"""Marks a fact about a variable's value before the function assigned it."""
UNASSIGNED = "unassigned "
"""Marks a captured variable that a closure has left alone so far."""


def _is_flag(body: Body, name: str) -> bool:
    return " " not in name and name[0] not in "%<" and body.receives(name)


def _alike(a: Exit, b: Exit) -> bool:
    def effect(way: Exit) -> tuple[list[str], list[str]]:
        return sorted(h.lock.cls for h in way.holds), sorted(h.lock.cls for h in way.dropped)

    return effect(a) == effect(b)


def differ_by_flag(body: Body, a: Exit, b: Exit) -> bool:
    """Whether the caller chooses between two exits, with a boolean."""
    booleans = {n for n, t in zip(body.params, body.param_types, strict=True) if t.name == "bool"}

    def chosen(way: Exit) -> dict[str, bool]:
        return {
            name: truth
            for key, truth in way.facts.items()
            if ON_ENTRY + key not in way.facts
            if (name := key.removeprefix(ON_ENTRY)) in booleans
            or (_is_flag(body, name) and name not in body.params and (a.dropped or b.dropped))
            or (_is_flag(body, name) and name not in body.params and not _takes_and_frees(body))
        }

    first, second = chosen(a), chosen(b)
    return any(second.get(name, truth) != truth for name, truth in first.items())


def _takes_and_frees(body: Body) -> bool:
    actions = {getattr(op, "action", "") for block in body.blocks for op in block.ops}
    return {"lock", "unlock"} <= actions


def are_told_apart(body: Body, a: Exit, b: Exit) -> bool:
    """By a flag, or by a result that says "success" on the side that keeps more locks."""
    if differ_by_flag(body, a, b):
        return True
    if len(a.holds) - len(a.dropped) < len(b.holds) - len(b.dropped):
        a, b = b, a
    for type_, kept, freed in zip(body.result_types, a.results, b.results, strict=False):
        if kept is not None and freed is not None and kept != freed:
            return kept != (type_.name == "error") or bool(b.dropped)
        if kept is None and freed is False and type_.kind in ("func", "pointer"):
            return True
    return False
