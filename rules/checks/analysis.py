"""Everything that the rules can ask about one tree, each part computed when first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property

from rules.blocking.signals import Signals
from rules.blocking.waits import Wait, Waits
from rules.inputs import Options
from rules.ir.ops import Unit
from rules.locksets.acquisitions import Acquisitions
from rules.locksets.call_graph import CallGraph
from rules.locksets.contracts import Contracts
from rules.locksets.effects import Effects
from rules.locksets.entry import EntryLocks
from rules.locksets.lock_order import LockOrder
from rules.locksets.nesting import Nesting, nestings
from rules.locksets.reach import Reach
from rules.locksets.summaries import follow_all
from rules.pointers.identity import Identity
from rules.pointers.values import ValueFlow
from rules.races.accesses import Accesses
from rules.races.fan_out import FanOut
from rules.races.goroutines import Goroutines
from rules.races.guards import Guards
from rules.races.precedent import Precedent
from rules.races.protection import Protections
from rules.races.races import Exposure, Exposures
from rules.races.sections import Sections
from rules.symbols.types import Types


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
        self.graph = CallGraph(self.effects)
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
    def order(self) -> LockOrder:
        return LockOrder(self.graph, self.entry, self.acquisitions)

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
    def accesses(self) -> Accesses:
        return Accesses(self.effects)

    @cached_property
    def guards(self) -> Guards:
        covers = Protections(self.effects, self.graph, self.entry, self.contracts.promised)
        return Guards(self.effects, self.accesses, covers, self.contracts.guarded_fields)

    @cached_property
    def goroutines(self) -> Goroutines:
        return Goroutines(self.graph)

    @cached_property
    def exposures(self) -> list[Exposure]:
        return self._exposures.given(self.base)

    @cached_property
    def _exposures(self) -> Exposures:
        parts = self.entry, self.accesses, self.guards
        return Exposures(self.goroutines, FanOut(self.graph, self.identity), *parts)

    @cached_property
    def sections(self) -> Sections:
        return Sections(self.effects, self.accesses)
