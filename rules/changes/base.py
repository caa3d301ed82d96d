"""What a review needs of the tree before the change: recalled, or worked out beside the head."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

from rules.blocking.signals import woken_by
from rules.changes.baselines import Baseline, Baselines
from rules.changes.findings import finish
from rules.changes.grouping import without_consequences
from rules.changes.records import FaultRecord
from rules.changes.revision import Revision
from rules.races.precedent import Precedent
from rules.report import Finding
from rules.runtime.forking import Aside
from rules.symbols.program import Program


class Base:
    """With its baseline at hand, it is analysed only for altered lock regions and fixed faults."""

    def __init__(
        self, revision: Revision, head: Program, baselines: Baselines, *, may_fork: bool
    ) -> None:
        self._revision, self._baselines = revision, baselines
        self._recalled = baselines.get(revision)
        self._altered = [
            unit
            for unit in revision.units
            if (function := head.functions.get(unit.key))
            and function[0].checksum != revision.program.functions[unit.key][0].checksum
        ]
        added = head.functions.keys() - revision.program.functions.keys()
        self.altered = {unit.key for unit in self._altered} | added
        locking = [u.key for u in self._altered if any(body.has_locks for body in u.bodies)]
        self._aside = Aside(revision, fork=may_fork and bool(locking or not self._recalled))
        self._holdings = self._aside.ask(Revision.holdings, locking)
        if not self._recalled:
            self._guarding = self._aside.ask(Revision.guarding)
            self._records = self._aside.ask(Revision.records, sorted(revision.checks))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._aside.__exit__()

    @property
    def needs_its_rules_run(self) -> bool:
        return self._recalled is None

    def precedent(self) -> Precedent:
        holdings = {unit.key: self._holdings().get(unit.key, {}) for unit in self._altered}
        guards, unguarded = self._recalled.guarding if self._recalled else self._guarding()
        return Precedent(holdings, self.altered, dict(guards), set(unguarded), self._wakers())

    def _wakers(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        bodies = {unit.key: unit.bodies[0] for unit in self._revision.units}
        for unit in self._altered:
            for cond in woken_by(unit, bodies):
                found.setdefault(cond, []).append(unit.key)
        return found

    def records(self) -> list[FaultRecord]:
        """They are cached too, if they had to be worked out."""
        if self._recalled:
            return self._recalled.records
        self._baselines.put(self._revision, Baseline(self._guarding(), self._records()))
        return self._records()

    def as_fixed(self, gone: list[FaultRecord]) -> Callable[[], tuple[Finding, ...]]:
        revision = self._revision
        wanted = [s for s in gone if s.severity != "note" and revision.is_wanted(s.path)]
        drafts = self._aside.ask(Revision.drafts, without_consequences(wanted))
        return lambda: finish((draft.finding for draft in drafts()), revision.options)
