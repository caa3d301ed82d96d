"""Runs the rules on one revision, sharing them with a second process where that pays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, takewhile
from typing import NamedTuple

from rules.changes.findings import Draft
from rules.changes.revision import Revision
from rules.changes.sightings import Sighting
from rules.forking import Aside, Tickets
from rules.inputs import Progress


class _Seat(NamedTuple):
    """The two processes work through `shared` from opposite ends, until they meet."""

    revision: Revision
    shared: list[str]
    tickets: Tickets

    def turns(self, rules: Iterable[str]) -> Iterator[str]:
        return takewhile(lambda _: self.tickets.take(), rules)

    def sightings_from_front(self) -> list[Sighting]:
        return self.revision.sightings(self.turns(self.shared))

    def drafts(self, sightings: list[Sighting]) -> list[Draft]:
        return self.revision.drafts(sightings)


class Panel:
    """The processes that have run the rules. Each keeps its faults, to word them on request."""

    def __init__(self, seat: _Seat, aside: Aside[_Seat], progress: Progress | None) -> None:
        self._seat, self._aside, self._progress = seat, aside, progress
        self.revision = seat.revision
        theirs = aside.ask(_Seat.sightings_from_front)
        asking_base = [rule for rule in self.revision.checks if rule not in seat.shared]
        turns = seat.turns(reversed(seat.shared))
        # Alone, this process leaves the base's as long as possible to answer.
        own = chain(asking_base, turns) if aside.is_forked else chain(turns, asking_base)
        self.sightings = self.revision.sightings(self._announced(own))
        self._elsewhere = {sighting.rule for sighting in theirs()}
        self.sightings += theirs()
        self._announce(len(self.revision.checks))

    def drafts(self, sightings: list[Sighting]) -> list[Draft]:
        """A fault is worded by the process that found it."""
        theirs = self._aside.ask(_Seat.drafts, [s for s in sightings if s.rule in self._elsewhere])
        own = self.revision.drafts([s for s in sightings if s.rule not in self._elsewhere])
        return own + theirs()

    def _announced(self, rules: Iterable[str]) -> Iterator[str]:
        for done, rule in enumerate(rules):
            self._announce(done)
            yield rule

    def _announce(self, done: int) -> None:
        if self._progress:
            self._progress("Checking", done, len(self.revision.checks))


@contextmanager
def convene(revision: Revision, progress: Progress | None, *, fork: bool) -> Iterator[Panel]:
    """The rules that ask about the base stay in this process, which alone can reach it."""
    shared = [rule for rule, check in revision.checks.items() if not check.asks_base]
    revision.prepare()
    with closing(Tickets(len(shared))) as tickets:
        seat = _Seat(revision, shared, tickets)
        with Aside(seat, fork=fork) as aside:
            yield Panel(seat, aside, progress)
