"""Everything that the rules can ask about one tree, each part computed when first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property

from rules.go.ops import Unit
from rules.go.types import Types
from rules.go.values import ValueFlow
from rules.inputs import Options
from rules.locks.acquisitions import Acquisitions
from rules.locks.contracts import Contracts
from rules.locks.cover import Covers
from rules.locks.effects import Effects
from rules.locks.entry import EntryLocks
from rules.locks.exposure import Exposure, Exposures
from rules.locks.fan_out import FanOut
from rules.locks.goroutines import Goroutines
from rules.locks.graph import Graph
from rules.locks.guards import Guards
from rules.locks.identity import Identity
from rules.locks.nesting import Nesting, nestings
from rules.locks.order import Order
from rules.locks.precedent import Precedent
from rules.locks.reach import Reach
from rules.locks.sections import Sections
from rules.locks.signals import Signals
from rules.locks.summaries import follow_all
from rules.locks.touches import Touches
from rules.locks.waits import Wait, Waits


class Analysis:
    def __init__(
        self,
        types: Types,
        units: Iterable[Unit],
        options: Options,
        base: Callable[[], Precedent] | None = None,
    ) -> None:
        self.options = options
        self._base = base
        self.types = types
        self.program = types.program
        self.values = ValueFlow(types, units)
        self.identity = Identity(self.values)
        self.effects = Effects(self.identity)
        follow_all(self.effects)
        self.flows = self.effects.flows
        self.graph = Graph(self.effects)
        self.entry = EntryLocks(self.graph)

    @cached_property
    def base(self) -> Precedent | None:
        """In a review, the tree before the change. Asking may wait for its analysis."""
        return self._base() if self._base else None

    def without_base(self) -> Analysis:
        """The same tree as a scan sees it. It shares what has been worked out so far."""
        alone = copy(self)
        alone.base, alone.exposures = None, self._exposures.given(None)
        return alone

    @cached_property
    def contracts(self) -> Contracts:
        return Contracts(self.values)

    @cached_property
    def acquisitions(self) -> Acquisitions:
        return Acquisitions(self.graph, self.entry, self.identity)

    @cached_property
    def nestings(self) -> list[Nesting]:
        return list(nestings(self.acquisitions, self.entry, self.identity))

    @cached_property
    def order(self) -> Order:
        return Order(self.graph, self.entry, self.acquisitions)

    @cached_property
    def waits(self) -> Waits:
        return Waits(self.identity, self.contracts.blocking)

    @cached_property
    def waiting(self) -> Reach[Wait]:
        return Reach(self.graph, self.entry, self.waits.everywhere(self.graph), lambda w: w.frees)

    @cached_property
    def signals(self) -> Signals:
        return Signals(self.graph, self.identity, self.acquisitions)

    @cached_property
    def touches(self) -> Touches:
        return Touches(self.effects)

    @cached_property
    def guards(self) -> Guards:
        covers = Covers(self.effects, self.graph, self.entry, self.contracts.promised)
        return Guards(self.effects, self.touches, covers, self.contracts.guarded_fields)

    @cached_property
    def goroutines(self) -> Goroutines:
        return Goroutines(self.graph)

    @cached_property
    def exposures(self) -> list[Exposure]:
        return self._exposures.given(self.base)

    @cached_property
    def _exposures(self) -> Exposures:
        parts = self.entry, self.touches, self.guards
        return Exposures(self.goroutines, FanOut(self.graph, self.identity), *parts)

    @cached_property
    def sections(self) -> Sections:
        return Sections(self.effects, self.touches)
