"""Everything that the rules can ask about one tree, each part computed when first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property

from rules.blocking.enabling import Enabling
from rules.blocking.signals import Signals
from rules.blocking.standoffs import Standoffs
from rules.blocking.stops import Stops
from rules.blocking.victims import Victims
from rules.blocking.waits import Wait, Waits
from rules.concurrency.contexts import Contexts
from rules.concurrency.crowds import Crowds
from rules.concurrency.feasibility import Feasibility
from rules.concurrency.gates import Gates
from rules.concurrency.happens_before import HappensBefore
from rules.concurrency.joins import Joins
from rules.concurrency.lifecycle import Lifecycle
from rules.concurrency.ownership import Ownership
from rules.concurrency.slots import Slots
from rules.concurrency.turns import Turns
from rules.concurrency.witnesses import Witnesses
from rules.concurrency.workers import Workers
from rules.inputs import Options
from rules.ir.ops import Unit
from rules.locksets.acquisitions import Acquisitions
from rules.locksets.call_graph import CallGraph
from rules.locksets.contracts import Contracts
from rules.locksets.effects import Effects
from rules.locksets.entry import EntryLocks
from rules.locksets.lock_order import LockOrder
from rules.locksets.nesting import Nesting, nestings
from rules.locksets.pairing import kept_classes
from rules.locksets.reach import Reach, Route
from rules.locksets.state import Hold
from rules.locksets.summaries import follow_all
from rules.pointers.fields import changed_later, set_at_birth
from rules.pointers.identity import Identity
from rules.pointers.values import ValueFlow
from rules.races.accesses import Accesses
from rules.races.conflicts import Conflicts
from rules.races.conventions import Conventions
from rules.races.first_runs import FirstRuns
from rules.races.guards import Guards
from rules.races.initialisers import Initialisers
from rules.races.lapses import Lapses, Race
from rules.races.likelihood import Likelihood
from rules.races.makers import Makers
from rules.races.precedent import Precedent
from rules.races.protection import Protections
from rules.races.protocols import Protocols
from rules.races.races import Races
from rules.races.registries import Registries
from rules.races.replacements import Replacements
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
        self._guardable = types.guardable
        self.program = types.program
        self.values = ValueFlow(types, units)
        self.identity = Identity(self.values)
        self.effects = Effects(self.identity)
        follow_all(self.effects)
        self.flows = self.effects.flows
        self.graph = CallGraph(self.effects)
        self.entry = EntryLocks(self.graph)
        self.ownership = Ownership(self.effects)
        self.contexts = Contexts(self.graph, self.identity)
        self.crowds = Crowds(self.graph, self.contexts, self.identity)
        self.happens_before = HappensBefore(self.effects, self.graph, self.entry)
        self.feasibility = Feasibility(self.effects, self.graph)
        self.gates = Gates(self.effects, self.happens_before.flags)
        self.lifecycle = Lifecycle(self.graph, self.contexts)

    @cached_property
    def base(self) -> Precedent | None:
        """In a review, the tree before the change. Asking may wait for its analysis."""
        return self._base() if self._base else None

    def without_base(self) -> Analysis:
        """The same tree as a scan sees it. It shares what has been worked out so far."""
        alone = copy(self)
        alone.base, alone.races = None, self._races.given(None)
        return alone

    def with_deleted_locks(self, beside: dict[str, tuple[str, ...]]) -> Analysis:
        """The same tree, as if these fields still had locks beside them that nobody takes."""
        other = copy(self)
        other._guardable = {**self._guardable, **beside}
        for part in (
            "accesses",
            "guards",
            "conflicts",
            "replacements",
            "races",
            "_races",
            "sections",
        ):
            vars(other).pop(part, None)
        return other

    @cached_property
    def contracts(self) -> Contracts:
        return Contracts(self.values)

    @cached_property
    def acquisitions(self) -> Acquisitions:
        return Acquisitions(self.graph, self.entry, self.identity, self.ownership.is_owned)

    @cached_property
    def kept_locks(self) -> set[str]:
        return kept_classes(self.flows.values())

    @cached_property
    def nestings(self) -> list[Nesting]:
        return list(nestings(self.acquisitions, self.entry, self.identity))

    @cached_property
    def order(self) -> LockOrder:
        return LockOrder(self.graph, self.entry, self.acquisitions)

    @cached_property
    def waits(self) -> Waits:
        return Waits(self.effects, self.contracts.blocking)

    @cached_property
    def waiting(self) -> Reach[Wait]:
        return Reach(self.graph, self.entry, self.waits.everywhere(self.graph), lambda w: w.frees)

    @cached_property
    def signals(self) -> Signals:
        return Signals(self.graph, self.effects, self.waiting)

    @cached_property
    def standoffs(self) -> Standoffs:
        return Standoffs(self.signals, self.effects, self.acquisitions)

    def enabling(self, hold: Hold, route: Route, wait: Wait) -> Enabling:
        code = self.effects, self.registries, self.acquisitions
        return Enabling(*code, self.ownership, self.happens_before, hold, route, wait)

    @cached_property
    def stops(self) -> Stops:
        return Stops(self.graph, self.effects, self.signals, self.happens_before.flags.contexts)

    @cached_property
    def accesses(self) -> Accesses:
        return Accesses(self.effects, self.ownership, self._guardable)

    @cached_property
    def registries(self) -> Registries:
        return Registries(self.effects, self.graph, self.accesses, self.ownership)

    @cached_property
    def guards(self) -> Guards:
        parts = self.effects, self.graph, self.entry, self.ownership
        protections = Protections(*parts, self.contracts)
        return Guards(self.effects, self.accesses, protections, self.contracts.guarded_fields)

    @cached_property
    def conflicts(self) -> Conflicts:
        concurrency = self.contexts, self.crowds, self.happens_before, self.feasibility
        more = self.workers, self.turns, self.replacements
        return Conflicts(self.guards, self.graph, self.entry, *concurrency, *more)

    @cached_property
    def replacements(self) -> Replacements:
        code = self.graph, self.entry, self.contexts
        return Replacements(self.effects, self.accesses, self.guards, *code)

    @cached_property
    def turns(self) -> Turns:
        return Turns(self.effects, self.graph, self.contexts, self.ownership)

    @cached_property
    def races(self) -> list[Race]:
        return self._races.given(self.base)

    @cached_property
    def fields_set_at_birth(self) -> set[str]:
        return set_at_birth(self.values)

    @cached_property
    def fields_changed_later(self) -> set[str]:
        return changed_later(self.values)

    @cached_property
    def witnesses(self) -> Witnesses:
        return Witnesses(self.program, self.contexts)

    @cached_property
    def workers(self) -> Workers:
        return Workers(self.effects, self.graph, self.contexts, self.happens_before)

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.identity, self.graph, self.ownership)

    @cached_property
    def joins(self) -> Joins:
        return Joins(self.effects, self.graph, self.contexts)

    @cached_property
    def first_runs(self) -> FirstRuns:
        concurrency = self.contexts, self.ownership, self.happens_before, self.gates
        return FirstRuns(self.effects, self.graph, *concurrency)

    @cached_property
    def _races(self) -> Races:
        witnesses, protocols = self.witnesses, Protocols(self.effects, self.contexts, self.accesses)
        concurrency = self.contexts, self.lifecycle, self.happens_before, witnesses, self.workers
        makers = Makers(
            self.effects, self.graph, self.contexts, self.workers, self.ownership, self.entry
        )
        conventions = Conventions(
            self.guards,
            self.graph,
            *concurrency,
            self.joins,
            protocols,
            makers,
            self.first_runs,
            self.conflicts,
            Initialisers(self.accesses, self.guards, self.graph, self.fields_set_at_birth),
        )
        code = self.contexts, self.graph, self.entry, self.identity
        lapses = Lapses(self.accesses, self.guards, self.conflicts, *code, protocols)
        state = self.accesses, self.guards, lapses
        likelihood = Likelihood(*state, witnesses, self.contexts, self.graph, self.ownership)
        return Races(*state, conventions, likelihood, self.contexts)

    @cached_property
    def victims(self) -> Victims:
        concurrency = self.contexts, self.crowds, self.lifecycle
        return Victims(self.acquisitions, self.waiting, self.sections, self.order, *concurrency)

    @cached_property
    def sections(self) -> Sections:
        return Sections(self.effects, self.accesses)
