"""The order among a tree's locks: each step with a witness, and the cycles that they close."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from rules import grounds
from rules.checks import lock_order, wording
from rules.checks.analysis import Analysis
from rules.checks.lock_names import LockNames, declared_order
from rules.checks.routes import against_route
from rules.queries.lock_map import LockCycle, OrderEdge
from rules.verdicts import Verdict

Pair = tuple[str, str]
_STANDINGS = ("likely", "doubtful", "not judged", "ruled out")


def order_among(
    analysis: Analysis, names: LockNames, classes: Container[str]
) -> tuple[tuple[OrderEdge, ...], tuple[LockCycle, ...]]:
    edges = dict(_edges(analysis, names, classes))

    def strength(pair: Pair) -> tuple[object, ...]:
        edge = edges[pair]
        rank = {"kept": 0, None: 1, "broken": 2}[edge.declared]
        return rank, -analysis.order.weight(pair), len(edge.trace), pair

    # The best established steps are laid down first, so the rare one is left to close a cycle.
    forward, everything, backward = _Graph(()), _Graph(edges), []
    for held, taken in sorted(edges, key=strength):
        if forward.way(taken, held):
            backward.append((held, taken))
        else:
            forward.add(held, taken)
    judged = _judged(analysis, edges) if backward else {}
    cycles: dict[frozenset[str], LockCycle] = {}
    for held, taken in backward:
        known = (c for c in judged if (held, taken) in _steps(c))
        ring = min(known, key=lambda c: (_rank(judged[c]), c[0] != held, c), default=None)
        verdict = judged[ring] if ring else None
        ring = ring or (held, *everything.way(taken, held)[:-1])
        start = ring.index(held)
        locks = tuple(map(names.of, ring[start:] + ring[:start]))
        cycles.setdefault(frozenset(ring), _cycle(locks, verdict))
    marked = (
        replace(edge, in_cycle=bool(everything.way(*pair[::-1])), backward=pair in backward)
        for pair, edge in edges.items()
    )
    return (
        tuple(sorted(marked, key=lambda edge: (edge.held, edge.taken))),
        tuple(sorted(cycles.values(), key=lambda c: (_STANDINGS.index(c.standing), len(c.locks)))),
    )


def _edges(
    analysis: Analysis, names: LockNames, classes: Container[str]
) -> Iterator[tuple[Pair, OrderEdge]]:
    order, declared, ranks = analysis.order, declared_order(analysis), analysis.contracts.ranks

    def is_declared(outer: str, inner: str) -> bool:
        is_ranked = outer in ranks and inner in ranks
        return (outer, inner) in declared or (
            is_ranked and analysis.contracts.is_declared_before(ranks[outer], ranks[inner])
        )

    for held, taken in order:
        sites = order.convincing((held, taken)) if held in classes and taken in classes else []
        routes = ((site, order.route(site)) for site in sites)
        ways = [
            (s, route) for s, route in routes if route and not any(against_route(analysis, route))
        ]
        if not ways:
            continue
        site, route = ways[0]
        ending = (
            f"`{names.of(taken)}` is then {'read-locked' if site.taken.read else 'locked'} here"
        )
        trace = wording.taken(site.frame.body, site.held), *wording.route(route, ending)
        holders = len({each.frame.body.unit for each, _ in ways})
        edge = OrderEdge(
            names.of(held), names.of(taken), site.frame.body.name, holders, bool(site.doubt), trace
        )
        if is_declared(held, taken) or is_declared(taken, held):
            edge = replace(edge, declared="kept" if is_declared(held, taken) else "broken")
        yield (held, taken), edge


def _judged(analysis: Analysis, edges: Container[Pair]) -> dict[tuple[str, ...], Verdict]:
    """The worst that the rule finds of each cycle, by its classes from the reported step on."""
    found: dict[tuple[str, ...], Verdict] = {}
    for fault in lock_order.find(analysis):
        if not isinstance(fault.evidence, lock_order.Cycle):
            continue
        ring, verdict = tuple(site.held.lock.cls for site in fault.evidence.sites), fault.verdict
        if verdict.only_if_new and verdict.is_comment:
            verdict = verdict.citing([grounds.LONG_STANDING.at(fault.body, fault.line)])
        is_worse = ring not in found or _rank(verdict) < _rank(found[ring])
        if is_worse and all(step in edges for step in _steps(ring)):
            found[ring] = verdict
    return found


def _steps(ring: tuple[str, ...]) -> list[Pair]:
    return list(zip(ring, ring[1:] + ring[:1], strict=True))


def _rank(verdict: Verdict) -> tuple[bool, bool, int]:
    return verdict.severity is None, not verdict.is_comment, len(verdict.reasons)


def _cycle(locks: tuple[str, ...], verdict: Verdict | None) -> LockCycle:
    if verdict is None:
        return LockCycle(locks, "not judged", ())
    if verdict.severity is None:
        return LockCycle(locks, "ruled out", verdict.reasons)
    return LockCycle(locks, "likely" if verdict.is_comment else "doubtful", verdict.reasons)


class _Graph:
    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._next: dict[str, list[str]] = {}
        for pair in sorted(pairs):
            self.add(*pair)

    def add(self, start: str, end: str) -> None:
        self._next.setdefault(start, []).append(end)

    def way(self, start: str, end: str) -> tuple[str, ...]:
        """The shortest, with both of its ends; or nothing."""
        ways: list[tuple[str, ...]] = [(start,)]
        seen = {start}
        for way in ways:
            if way[-1] == end:
                return way
            further = [node for node in self._next.get(way[-1], ()) if node not in seen]
            seen.update(further)
            ways += ((*way, node) for node in further)
        return ()
