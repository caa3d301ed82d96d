"""Runs the rules on one revision, sharing them with a second process where that pays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, takewhile
from typing import NamedTuple

from rules.changes.findings import Draft
from rules.changes.records import FaultRecord
from rules.changes.revision import Revision
from rules.inputs import Progress
from rules.runtime.forking import Aside, Tickets


class _Share(NamedTuple):
    """The two processes work through `shared` from opposite ends, until they meet."""

    revision: Revision
    shared: list[str]
    tickets: Tickets

    def turns(self, rules: Iterable[str]) -> Iterator[str]:
        return takewhile(lambda _: self.tickets.take(), rules)

    def records_from_front(self) -> list[FaultRecord]:
        return self.revision.records(self.turns(self.shared))

    def drafts(self, records: list[FaultRecord]) -> list[Draft]:
        return self.revision.drafts(records)


class Runner:
    """The processes that have run the rules. Each keeps its faults, to word them on request."""

    def __init__(self, share: _Share, aside: Aside[_Share], progress: Progress | None) -> None:
        self._share, self._aside, self._progress = share, aside, progress
        self.revision = share.revision
        theirs = aside.ask(_Share.records_from_front)
        asking_base = [rule for rule in self.revision.checks if rule not in share.shared]
        turns = share.turns(reversed(share.shared))
        # Alone, this process leaves the base's as long as possible to answer.
        own = chain(asking_base, turns) if aside.is_forked else chain(turns, asking_base)
        self.records = self.revision.records(self._announced(own))
        self._elsewhere = {record.rule for record in theirs()}
        self.records += theirs()
        self._announce(len(self.revision.checks))

    def drafts(self, records: list[FaultRecord]) -> list[Draft]:
        """A fault is worded by the process that found it."""
        theirs = self._aside.ask(_Share.drafts, [s for s in records if s.rule in self._elsewhere])
        own = self.revision.drafts([s for s in records if s.rule not in self._elsewhere])
        return own + theirs()

    def _announced(self, rules: Iterable[str]) -> Iterator[str]:
        for done, rule in enumerate(rules):
            self._announce(done)
            yield rule

    def _announce(self, done: int) -> None:
        if self._progress:
            self._progress("Checking", done, len(self.revision.checks))


@contextmanager
def run_rules(revision: Revision, progress: Progress | None, *, fork: bool) -> Iterator[Runner]:
    """The rules that ask about the base stay in this process, which alone can reach it."""
    shared = [rule for rule, check in revision.checks.items() if not check.asks_base]
    revision.prepare()
    with closing(Tickets(len(shared))) as tickets:
        share = _Share(revision, shared, tickets)
        with Aside(share, fork=fork) as aside:
            yield Runner(share, aside, progress)
