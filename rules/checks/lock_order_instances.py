"""The part of `lock-order` about two objects of one type."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from rules import grounds
from rules.checks import wording
from rules.checks.advice.releasing import can_unlock_before
from rules.checks.analysis import Analysis
from rules.checks.fault import Fault
from rules.checks.routes import is_callback
from rules.ir.ops import Assign, Body, Path, Test
from rules.locksets.nesting import Nesting
from rules.locksets.reach import Route
from rules.pointers.identity import UNKNOWN_ROOT, class_name, is_field
from rules.report import Finding
from rules.rule import Rule
from rules.symbols.types import owner
from rules.verdicts import decide

_MOST_STEPS_APART = 2


class Pair(NamedTuple):
    here: Nesting
    there: Nesting


def within_one_class(analysis: Analysis, rule: Rule) -> Iterator[Fault[Pair]]:
    directions: dict[str, dict[str, list[Nesting]]] = {}
    links: dict[Route, Path] = {}
    peers: list[Nesting] = []
    for nesting in analysis.nestings:
        frame, event = nesting.route.first
        if nesting.is_reentry or nesting.route.doubt:
            continue
        if analysis.types.is_shared_base(owner(nesting.taken.cls)):
            continue
        if analysis.acquisitions.is_on_new_object(frame, nesting.held, event.op):
            continue
        taken = analysis.identity.origin(frame.body.unit, nesting.taken.path)
        if analysis.ownership.is_owned(frame.body, taken[:1], event.op) or _gates(
            analysis, nesting
        ):
            continue
        ends = [*map(analysis.types.holder_of, (nesting.held.lock.path, taken))]
        if direction := _direction(*ends):
            near, far = sorted(ends, key=len)
            links[nesting.route] = far[len(near) :]
            directions.setdefault(nesting.taken.cls, {}).setdefault(direction, []).append(nesting)
        elif _are_unordered_peers(nesting):
            peers.append(nesting)
    for nesting in peers:
        if not any(_is_its_other_branch(nesting, other) for other in peers):
            yield _fault(analysis, rule, "peers", nesting, nesting)
    for cls, found in directions.items():
        if len(found) == 2 and analysis.acquisitions.has_writer(cls):
            for direction, opposite in (("up", "down"), ("down", "up")):
                is_rarer = _holders(found[direction]) <= _holders(found[opposite])
                others = sorted(found[opposite], key=lambda n: n.read + n.held.read)
                for one in found[direction] if is_rarer else ():
                    opposed = (n for n in others if _can_oppose(links[one.route], links[n.route]))
                    if other := next(opposed, None):
                        yield _fault(analysis, rule, direction, one, other)


def _can_oppose(link: Path, other: Path) -> bool:
    """`n` before `n.next` and `n.prev` before `n` can well be one order."""
    return link[:1] == other[:1] or not all(map(is_field, (*link, *other)))


def _holders(nestings: list[Nesting]) -> int:
    return len({nesting.route.first[0].body for nesting in nestings})


def _gates(analysis: Analysis, nesting: Nesting) -> bool:
    """Whether an outer write lock, of the function or around a closure, serialises it all."""
    frame, event = nesting.route.first
    entry = analysis.entry
    outer = entry.must[frame] & ~(entry.bit(nesting.taken.cls) * 3) if frame.body.parent else 0
    if any(outer & entry.bit(cls, write=True) for cls in entry.classes(outer)):
        return True
    others = (hold for hold in event.holds if hold.lock.cls != nesting.taken.cls)
    return any(not hold.read and hold.op.line < nesting.held.op.line for hold in others)


def _direction(held: Path, taken: Path) -> str | None:
    """Down is into a collection of children, and up is along a single pointer."""
    for near, far, flipped in ((held, taken, False), (taken, held, True)):
        steps = far[len(near) :]
        if near and far[: len(near)] == near and 0 < len(steps) <= _MOST_STEPS_APART:
            return "down" if any(step[0] == "[" for step in steps) != flipped else "up"
    return None


def _are_unordered_peers(nesting: Nesting) -> bool:
    """Two arguments, or two stripes of one array, with nothing that decides which goes first."""
    frame, event = nesting.route.first
    held, taken, body = nesting.held.lock.path, nesting.taken.path, frame.body
    if (
        (nesting.route.edges and nesting.read)  # A getter is mostly asked of a passive object.
        or (nesting.read and nesting.held.read)
        or UNKNOWN_ROOT in (held[0], taken[0])
    ):
        return False
    ordered = any(
        _may_rank(test, body, {held[0], taken[0]}) for test, _ in event.block.tests if test.compares
    )
    swapped = not body.unit.reassigned.isdisjoint((held[0], taken[0]))
    arguments = held[0] != taken[0] and {held[0], taken[0]} <= set(body.params)
    arguments &= not any(map(is_callback, nesting.route.edges))
    stripes = held[0] == taken[0] and len(held) == len(taken) and held[1] == taken[1]
    keys = {word for step in (*held, *taken) if step[0] == "[" for word in step[1:-1].split()}
    swapped = swapped or not body.unit.reassigned.isdisjoint(keys) or any("#" in k for k in keys)
    return (arguments or (stripes and bool(keys))) and not ordered and not swapped


def _is_its_other_branch(one: Nesting, other: Nesting) -> bool:
    """A test of both objects, however it is spelt, chooses between the two orders."""
    (frame, event), (_, its) = one.route.first, other.route.first
    if (one.held.lock, one.taken) != (other.taken, other.held.lock):
        return False
    choosing = (test for test, truth in event.block.tests if (test, not truth) in its.block.tests)
    assigned = {op.variable: op.uses for op in frame.body.ops() if type(op) is Assign}
    both = {one.held.lock.path[0], one.taken.path[0]}
    return any(
        both <= {*test.uses, *(u for name in test.uses for u in assigned.get(str(name), ()))}
        for test in choosing
    )


def _may_rank(test: Test, body: Body, roots: set[str]) -> bool:
    """It compares by size, and not just a part of one object with another argument."""
    words = set(test.key.split())
    is_about_one = len(roots) == 2 and len(roots & words) == 1 and (words - roots) & {*body.params}
    return "==" not in words and not is_about_one


def _fault(
    analysis: Analysis, rule: Rule, kind: str, nesting: Nesting, other: Nesting
) -> Fault[Pair]:
    frame, event = nesting.route.first
    cls, opposite = nesting.taken.cls, other.route.first
    ground = grounds.UNORDERED_PEERS if kind == "peers" else grounds.BOTH_DIRECTIONS
    return Fault(
        rule=rule,
        cls=cls,
        body=frame.body,
        line=event.op.line,
        kind=kind,
        target=cls,
        cause=(cls, kind == "peers"),
        verdict=decide(ground.at(opposite[0].body, opposite[1].op.line)),
        evidence=Pair(nesting, other),
        describe=partial(_describe, analysis),
    )


def _describe(analysis: Analysis, faults: Sequence[Fault[Pair]]) -> Finding:
    pairs = [fault.evidence for fault in faults]
    here, there = pairs[0]
    name, trace, told, edges = class_name(faults[0].cls), [], [], []
    for nesting in (here, there, *(pair[0] for pair in pairs[1:6])):
        body = nesting.route.first[0].body
        held, taken = wording.lock_text(body, nesting.held), body.unit.spell(nesting.taken.path)
        trace.append(wording.taken(body, nesting.held))
        trace += wording.route(nesting.route, f"another `{name}` is then taken here")
        told.append(f"{wording.function(body)} holds `{held}` and takes `{taken}`")
        edges.append(body.name)
    if faults[0].kind == "peers":
        return faults[0].finding(
            f"Two `{name}` locks are taken in no fixed order, so two goroutines can deadlock.",
            trace,
            detail=f"Here {told[0]}. Another goroutine can do the same with the two swapped.",
            advice="Lock the two in a fixed order, such as the one with the smaller key first.",
            acquired=trace[0],
        )
    is_safe = can_unlock_before(analysis, here.route, here.held)
    first, second = ("child", "parent") if faults[0].kind == "up" else ("parent", "child")
    return faults[0].finding(
        f"A {first}'s `{name}` is held while its {second}'s is taken, but other code goes the "
        "opposite way, so the two can deadlock.",
        trace,
        detail=f"Here {told[0]}. Elsewhere {told[1]}.",
        advice=f"Release the {first}'s lock before going to the {second}." * is_safe,
        acquired=trace[0],
        cycle=(
            (f"{first} {name}", f"{second} {name}", edges[0]),
            (f"{second} {name}", f"{first} {name}", edges[1]),
        ),
    )
