"""Tries mends out, several in one analysis, and keeps those that mend and break nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rules.mends.edits import collide
from rules.report import Edit, Mend


class Standing(NamedTuple):
    """A fault, by what survives an edit."""

    rule: str
    cls: str
    unit: str
    kind: str
    target: str
    rank: int
    """Of its severity: 0 is the worst."""
    is_told: bool
    """False where another fault is its cause."""
    parties: tuple[str, ...]

    @property
    def subject(self) -> Subject:
        return self.rule, self.cls, self.unit


Subject = tuple[str, str, str]
Analyse = Callable[[tuple[Edit, ...]], list[Standing] | None]
"""All the faults of the tree with these edits. None if it can no longer be wholly analysed."""
_RANKS = 3


@dataclass(eq=False)
class Case:
    """One finding: how many faults of each subject must go, and the mends that are left to try."""

    goal: Counter[Subject]
    mends: list[Mend]
    is_tried_alone: bool = False

    @property
    def mend(self) -> Mend:
        return self.mends[0]

    @property
    def reach(self) -> set[str]:
        """Its locks and functions."""
        return {name for _, *names in self.goal for name in names}

    def explains(self, fault: Standing) -> bool:
        return not self.reach.isdisjoint((fault.cls, fault.target, *fault.parties))


class Verifier:
    def __init__(
        self, analyse: Analyse, before: Sequence[Standing], known: Sequence[Standing]
    ) -> None:
        """`known` faults may come back: they are the notes of a review's base."""
        self._analyse = analyse
        self._subjects = Counter(fault.subject for fault in before)
        self._allowed = _tally(before) | _tally(known)

    def each_alone(self, cases: Iterable[Case], trials: int) -> list[Case]:
        """Those whose `mend` passed, in a trial in which nothing new appeared."""
        pending, passed = [case for case in cases if case.mends], []
        cleared: list[Case] = []
        for _ in range(trials):
            if not (batch := cleared or _independent(pending)):
                break
            unmet, new = self._try(batch)
            blamed = self._blame(batch, new)
            has_one_suspect = len({case.mend for case in blamed}) == 1
            for case in batch:
                if case in unmet or case in blamed:
                    is_certain = case in unmet or has_one_suspect
                    case.mends, case.is_tried_alone = case.mends[is_certain:], not is_certain
            sound = [case for case in batch if case not in unmet and case not in blamed]
            cleared = sound if blamed else []
            passed += [] if blamed else sound
            pending = [case for case in pending if case.mends and case not in passed]
        return passed

    def all_at_once(self, cases: Iterable[Case], trials: int) -> list[Case]:
        """As many as pass together. Of two that clash, the earlier stays."""
        kept: list[Case] = []
        for case in cases:
            kept += [] if collide(_edits([*kept, case])) else [case]
        for _ in range(trials):
            if len({case.mend for case in kept}) < 2:
                return kept
            unmet, new = self._try(kept)
            if not (faulty := unmet or self._blame(kept, new)):
                return kept
            kept = [case for case in kept if case.mend != faulty[-1].mend]
        return kept[:1]

    def _try(self, batch: list[Case]) -> tuple[list[Case], list[Standing] | None]:
        """The cases whose finding is still there, and the faults that are new."""
        after = self._analyse(_edits(batch))
        if after is None:
            return [], None
        gone = self._subjects - Counter(fault.subject for fault in after)
        grown = _tally(after) - self._allowed
        new = [fault for fault in after if not grown.keys().isdisjoint(_keys(fault))]
        return [case for case in batch if case.goal - gone], new

    @staticmethod
    def _blame(batch: list[Case], new: list[Standing] | None) -> list[Case]:
        if new is None or not all(any(case.explains(f) for case in batch) for f in new):
            return batch
        return [case for case in batch if any(map(case.explains, new))]


def _independent(pending: list[Case]) -> list[Case]:
    """Mends of different locks in different functions, so that none passes thanks to another."""
    batch: list[Case] = []
    mends, reach = set[Mend](), set[str]()
    for case in pending:
        if batch and case.mend not in mends:
            is_alone = case.is_tried_alone or batch[0].is_tried_alone
            if is_alone or not reach.isdisjoint(case.reach) or collide(_edits([*batch, case])):
                continue
        batch.append(case)
        mends.add(case.mend)
        reach |= case.reach
    return batch


def _edits(cases: Iterable[Case]) -> tuple[Edit, ...]:
    return tuple(sorted({edit for case in cases for edit in case.mend.edits}))


def _keys(fault: Standing) -> list[tuple[object, ...]]:
    """It counts at its own severity and each lesser one, so that a promotion is new too."""
    identity = *fault.subject, fault.kind, fault.target
    ranks = range(fault.rank, _RANKS)
    return [(*identity, rank, told) for rank in ranks for told in {False, fault.is_told}]


def _tally(faults: Iterable[Standing]) -> Counter[tuple[object, ...]]:
    return Counter(key for fault in faults for key in _keys(fault))
