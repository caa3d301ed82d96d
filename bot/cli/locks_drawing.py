"""Draws the order among locks, with few enough arrows to be read."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import NamedTuple

from bot.review.text.escape import printable
from bot.review.text.summary import counted
from rules import LockMap, OrderEdge

_MOST_BOXES = 24
_MOST_RED_ARROWS = 8
_NOT_PLAIN = re.compile(r"[^\w. ,:()]|_")
_RED, _GREY, _FILL, _FOCUS = "#d1242f", "#57606a", "#f6f8fa", "#fff1a8"


class Arrow(NamedTuple):
    start: int
    end: int
    is_red: bool
    is_dashed: bool
    is_backward: bool


@dataclass(frozen=True)
class Drawing:
    boxes: list[list[str]]
    """Locks with the same arrows share a box."""
    arrows: list[Arrow]
    focus: list[int]
    caption: list[str]

    @classmethod
    def of(cls, found: LockMap, *, focus: Collection[str], everything: bool) -> Drawing:
        edges = list(found.order) if everything else _worth_drawing(found, focus)
        shown = _locks_of(edges) | {*focus}
        depths = _depths(edges)
        boxes = sorted(_boxes(edges, shown, focus), key=lambda box: depths.get(box[0], 0))
        place = {name: number for number, box in enumerate(boxes) for name in box}
        arrows = {
            Arrow(place[e.held], place[e.taken], _is_red(e), e.indirect, e.backward) for e in edges
        }
        caption = _caption(found, edges, shown)
        # Mermaid ranks the boxes in the order in which it meets them and their arrows.
        ordered = sorted(arrows, key=lambda arrow: (arrow.is_backward, arrow))
        return cls(boxes, ordered, sorted({place[name] for name in focus}), [*caption])


def _is_red(edge: OrderEdge) -> bool:
    return edge.backward or edge.declared == "broken"


def _locks_of(edges: Iterable[OrderEdge]) -> set[str]:
    return {name for edge in edges for name in (edge.held, edge.taken)}


def _worth_drawing(found: LockMap, focus: Collection[str]) -> list[OrderEdge]:
    """Less and less, until it fits: first without indirect steps, then without the rarer locks."""
    rings = {cycle.steps[0]: cycle.steps for cycle in found.cycles}
    ranks = {step: rank for rank, step in enumerate(rings)}
    red = sorted(
        filter(_is_red, found.order),
        key=lambda e: (e.declared != "broken", ranks.get((e.held, e.taken), len(ranks))),
    )[:_MOST_RED_ARROWS]
    plain = [edge for edge in found.order if not _is_red(edge)]
    # A red arrow makes sense only with the way back.
    needed = {step for edge in red for step in rings.get((edge.held, edge.taken), ())}
    ways_back = [edge for edge in plain if (edge.held, edge.taken) in needed]
    kept = _locks_of(red + ways_back) | {*focus}

    def fitted(edges: list[OrderEdge]) -> list[OrderEdge] | None:
        edges = red + (edges if focus else _without_implied(edges))
        return edges if len(_boxes(edges, _locks_of(edges), focus)) <= _MOST_BOXES else None

    if (edges := fitted(plain)) is not None:
        return edges
    plain = [edge for edge in plain if not edge.indirect or edge in ways_back]
    use: Counter[str] = Counter()
    for edge in plain:
        use.update(dict.fromkeys((edge.held, edge.taken), edge.functions))
    rarest = sorted(use.keys() - kept, key=lambda name: (use[name], name))
    while (edges := fitted(plain)) is None and rarest:
        # In a very large tree, dropping one at a time would take long.
        step = max(1, len(rarest) // 20)
        dropped, rarest = set(rarest[:step]), rarest[step:]
        plain = [edge for edge in plain if dropped.isdisjoint((edge.held, edge.taken))]
    return red + ways_back if edges is None else edges


def _without_implied(edges: list[OrderEdge]) -> list[OrderEdge]:
    leaving = _leaving(edges)
    return [edge for edge in edges if not _is_implied(edge, leaving)]


def _leaving(edges: Iterable[OrderEdge]) -> dict[str, list[OrderEdge]]:
    leaving: dict[str, list[OrderEdge]] = {}
    for edge in edges:
        leaving.setdefault(edge.held, []).append(edge)
    return leaving


def _is_implied(edge: OrderEdge, leaving: dict[str, list[OrderEdge]]) -> bool:
    """A → C goes without saying beside A → B → C, if those steps are at least as sure."""
    pending, seen = [edge.held], {edge.held}
    while pending and edge.taken not in seen:
        for step in leaving.get(pending.pop(), ()):
            if step is not edge and step.indirect <= edge.indirect and step.taken not in seen:
                seen.add(step.taken)
                pending.append(step.taken)
    return edge.taken in seen


def _boxes(edges: list[OrderEdge], names: set[str], focus: Collection[str]) -> list[list[str]]:
    ends: dict[str, set[tuple[str, str, bool, bool]]] = {name: set() for name in sorted(names)}
    for edge in edges:
        ends[edge.held].add(("to", edge.taken, edge.indirect, _is_red(edge)))
        ends[edge.taken].add(("from", edge.held, edge.indirect, _is_red(edge)))
    boxes: dict[object, list[str]] = {}
    for name, arrows in ends.items():
        boxes.setdefault(name if name in focus else frozenset(arrows), []).append(name)
    return list(boxes.values())


def _depths(edges: list[OrderEdge]) -> dict[str, int]:
    """How many locks can be held above each, in the usual order."""
    above: dict[str, list[str]] = {}
    for edge in edges:
        if not edge.backward:
            above.setdefault(edge.taken, []).append(edge.held)
    depths: dict[str, int] = {}
    for name in TopologicalSorter(above).static_order():
        depths[name] = max((depths[outer] + 1 for outer in above.get(name, ())), default=0)
    return depths


def _caption(found: LockMap, edges: list[OrderEdge], shown: set[str]) -> Iterator[str]:
    if not edges:
        yield "No lock here is taken while another is held."
        return
    yield "An arrow leads from a held lock to one taken under it."
    if any(edge.backward for edge in edges):
        yield "Red: closes a cycle."
    if any(edge.declared == "broken" for edge in edges):
        yield "Red: against the declared order."
    if any(edge.indirect for edge in edges):
        yield "Dashed: only through an indirect call."
    drawn = set(edges)
    left_out = [edge for edge in found.order if edge not in drawn]
    leaving = _leaving(edge for edge in edges if not _is_red(edge))
    red = sum(map(_is_red, left_out))
    implied = sum(_is_implied(edge, leaving) for edge in left_out if not _is_red(edge))
    counts = {
        "red step": red,
        "implied step": implied,
        "rare or indirect step": len(left_out) - implied - red,
        "lock": len(_locks_of(found.order) - shown),
    }
    if left_out:
        yield f"Left out: {', '.join(counted(n, noun) for noun, n in counts.items() if n)}."


def as_mermaid(drawing: Drawing) -> str:
    def label(lines: Iterable[str]) -> str:
        return "<br>".join(_NOT_PLAIN.sub(lambda c: f"#{ord(c[0])};", printable(n)) for n in lines)

    lines = ["flowchart TD"]
    lines += (f'  n{number}["{label(box)}"]' for number, box in enumerate(drawing.boxes))
    lines += (f"  n{a.start} {'-.->' if a.is_dashed else '-->'} n{a.end}" for a in drawing.arrows)
    if red := [str(number) for number, arrow in enumerate(drawing.arrows) if arrow.is_red]:
        lines.append(f"  linkStyle {','.join(red)} stroke:{_RED},stroke-width:2px")
    lines += (f"  style n{number} fill:{_FOCUS},color:#000" for number in drawing.focus)
    lines += [f'  key["{label(drawing.caption)}"]', "  style key fill:none,stroke:none"]
    return "\n".join(lines)


def as_dot(drawing: Drawing) -> str:
    def label(lines: Iterable[str]) -> str:
        quoted = (re.sub(r'["\\]', r"\\\g<0>", printable(n)).replace("&", "&amp;") for n in lines)
        return '"{}"'.format("\\n".join(quoted))

    caption = label(["", *drawing.caption])
    lines = [
        "digraph locks {",
        f"  graph [ranksep=0.3, nodesep=0.3, fontname=Helvetica, label={caption}];",
        f'  node [shape=box, style="rounded,filled", fillcolor="{_FILL}", fontname=Helvetica];',
        f'  edge [color="{_GREY}"];',
    ]
    for number, box in enumerate(drawing.boxes):
        fill = f', fillcolor="{_FOCUS}"' * (number in drawing.focus)
        lines.append(f"  n{number} [label={label(box)}{fill}];")
    for arrow in drawing.arrows:
        looks = [f'color="{_RED}"', "penwidth=2"] * arrow.is_red
        looks += ["style=dashed"] * arrow.is_dashed
        # Written the other way round, a backward arrow leaves the ranks to the usual order.
        start, end = (arrow.end, arrow.start) if arrow.is_backward else (arrow.start, arrow.end)
        looks += ["dir=back"] * arrow.is_backward
        attributes = f" [{', '.join(looks)}]" if looks else ""
        lines.append(f"  n{start} -> n{end}{attributes};")
    return "\n".join([*lines, "}"])
