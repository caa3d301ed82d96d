"""Orders in which facts settle quickly over a call graph."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Generic, TypeVar

Node = TypeVar("Node")


def callees_first(nodes: Iterable[Node], callees: Callable[[Node], Iterable[Node]]) -> list[Node]:
    order: list[Node] = []
    seen: set[Node] = set()
    for root in nodes:
        stack = [] if root in seen else [(root, iter(callees(root)))]
        seen.add(root)
        while stack:
            for callee in stack[-1][1]:
                if callee not in seen:
                    seen.add(callee)
                    stack.append((callee, iter(callees(callee))))
                    break
            else:
                order.append(stack.pop()[0])
    return order


def reachable(starts: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """The starts, and all that they lead to."""
    found: set[Node] = set()
    new = set(starts)
    while new:
        found |= new
        new = set(chain.from_iterable(map(neighbours, new))) - found
    return found


class Worklist(Generic[Node]):
    """Yields the waiting node of the lowest rank, until none is left."""

    def __init__(self, nodes: Iterable[Node], ranks: Mapping[Node, int], sign: int = 1) -> None:
        """With a `sign` of -1 it is the highest."""
        self._ranks, self._sign = ranks, sign
        self._waiting = {sign * ranks[node]: node for node in nodes}
        self._heap = sorted(self._waiting)

    def add(self, node: Node) -> None:
        if (rank := self._sign * self._ranks[node]) not in self._waiting:
            self._waiting[rank] = node
            heapq.heappush(self._heap, rank)

    def __iter__(self) -> Iterator[Node]:
        while self._heap:
            yield self._waiting.pop(heapq.heappop(self._heap))
