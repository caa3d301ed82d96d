"""Names the field of a reported race, its guard, and the side that lacks it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from rules.checks.analysis import Analysis
from rules.diagnosis.dumps import Stack
from rules.diagnosis.parties import holding, listed, named, names, sentence, trace
from rules.diagnosis.positions import Position
from rules.diagnosis.results import Party, Problem
from rules.ir.ops import Assign, MemoryOp
from rules.pointers.identity import class_name, is_field
from rules.races.accesses import Location

_FRAMES_SEARCHED = 3


class Side(NamedTuple):
    stack: Stack
    position: Position

    @property
    def writes(self) -> bool:
        return self.stack.state == "write"

    @property
    def who(self) -> str:
        sites = self.position.sites
        return f"`{sites[-1].body.name}`" if sites else "code outside this tree"

    def holds(self, cls: str, *, to_write: bool = False) -> bool:
        claims = self.position.holds
        return any(cls in claim.aliases and not (to_write and claim.read) for claim in claims)


class _Touch(NamedTuple):
    """Something that a side's line reads or writes."""

    name: str
    location: Location | None
    cost: int
    """It grows with each sign that this is not what raced."""


def race(analysis: Analysis, sides: Sequence[Side], *, is_of_map: bool) -> Problem:
    """A fatal error over a map shows only the side that noticed."""
    touch = _raced_on(analysis, sides, is_of_map)
    guard = analysis.guards.guard(touch.location) if touch and touch.location else None
    classes = guard.classes if guard else ()
    known = [side for side in sides if side.position.sites]
    lacking = [side for side in known if classes and _lacks(side, classes)]
    missed = next((c for c in classes for s in lacking if not s.holds(c, to_write=s.writes)), None)
    lock = class_name(missed or classes[0]) if classes else None
    subject = f"Data race on `{touch.name}`" if touch else "Data race"
    detail = ""
    if lacking:
        faults = dict.fromkeys(_fault(side, classes) for side in lacking)
        message = f"{subject}, which `{lock}` guards: {listed(list(faults))}"
    elif classes and len(known) == 2:
        message = f"{subject}, although both sides hold `{lock}`"
        detail = "They hold the locks of two objects that share this memory, or a copy of the lock."
    elif classes:
        message = f"{subject}, which `{lock}` guards: the side that is not shown must lack it"
    else:
        held = [{claim.cls for claim in side.position.holds} for side in known]
        is_shared = len(held) == 2 and held[0] & held[1]
        message = f"{subject}, between {listed(list(dict.fromkeys(side.who for side in sides)))}"
        message += " and itself" * (len(sides) == 2 and sides[0].who == sides[1].who)
        message = message if len(sides) == 2 else f"{subject} in {sides[0].who}"
        detail = "No lock is known to guard it." if touch else "The source does not show on what."
        detail += " The two sides hold no lock in common." * (len(held) == 2 and not is_shared)
    return Problem(
        "race",
        f"{message}.",
        tuple(_party(side, touch) for side in known),
        (lock,) if lock else (),
        detail,
        is_certain=touch is not None,
        field=touch.name if touch else None,
        guard=lock,
        lacking=tuple(side.stack.goroutines[0] for side in lacking),
    )


def _lacks(side: Side, classes: Sequence[str]) -> bool:
    """A write needs all of a guard's locks, and a read any one."""
    held = [side.holds(cls, to_write=side.writes) for cls in classes]
    return not (all(held) if side.writes else any(held))


def _fault(side: Side, classes: Sequence[str]) -> str:
    if side.writes and all(map(side.holds, classes)):
        return f"{side.who} writes it under the read lock"
    return f"{side.who} {'writes' if side.writes else 'reads'} it without that lock"


def _raced_on(analysis: Analysis, sides: Sequence[Side], is_of_map: bool) -> _Touch | None:
    touches = [list(_touches(analysis, side, is_of_map)) for side in sides]
    touches = [each for each in touches if each]
    if len(touches) == 2:
        pairs = [(a, b) for a, b in product(*touches) if a.name == b.name]
        if pairs:
            return min(pairs, key=lambda pair: (pair[0].cost + pair[1].cost, not pair[0].location))[
                0
            ]
    # One side may have the memory under another name, as when a getter has handed it out.
    every = [touch for each in touches for touch in each]
    return min(every, key=lambda touch: (touch.cost, not touch.location), default=None)


def _touches(analysis: Analysis, side: Side, is_of_map: bool) -> Iterator[_Touch]:
    inside = side.position.inside
    is_in_map = is_of_map or bool(inside and inside.name.lower().startswith("map"))

    def cost(write: bool, is_element: bool) -> int:
        return (
            2 * (side.writes and not write)
            + (write and not side.writes)
            + (is_element != is_in_map)
        )

    for up, site in enumerate(side.position.sites[: -_FRAMES_SEARCHED - 1 : -1]):
        located = set()
        for access in analysis.accesses.in_body.get(site.body, ()):
            if access.line == site.line and (access.through or not up):
                located.add(access.op)
                location = access.location
                yield _Touch(location.name, location, cost(access.write, location.elements))
        for op in site.body.ops() if not up else ():
            if op.line != site.line or op in located:
                continue
            if type(op) is MemoryOp and not op.is_echo:
                step = next((s for s in reversed(op.path) if is_field(s)), op.path[0])
                name = class_name(step) if ":" in step else site.body.unit.spell(op.path[:1])
                yield _Touch(name, None, 1 + cost(op.write, op.path[-1][0] == "["))
            elif type(op) is Assign and site.body.parent and op.variable not in site.body.locals:
                yield _Touch(op.variable.partition("'")[0], None, 1 + cost(True, False))


def _party(side: Side, touch: _Touch | None) -> Party:
    position, claims, [number] = side.position, side.position.holds, side.stack.goroutines
    act = f"{'writes' if side.writes else 'reads'} {f'`{touch.name}`' if touch else 'it'}"
    return Party(
        number,
        position.sites[-1].body.name,
        *position.place,
        None,
        names(claim for claim in claims if claim.is_certain),
        sentence(
            f"{named([number])} {listed([*(holding(claims, 's') or ['holds no lock']), act])}"
        ),
        side.stack.state,
        may_hold=names(claim for claim in claims if not claim.is_certain),
        trace=trace(position, claims, act, start=-2),
    )
