"""Gives a report's findings their mends, each verified by analysing the mended tree."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import groupby

import msgspec

from rules.changes.baselines import key_of
from rules.changes.findings import Draft
from rules.changes.grouping import without_consequences
from rules.changes.records import FaultRecord
from rules.changes.revision import Revision
from rules.checks.analysis import Analysis
from rules.checks.regions import altered_functions
from rules.inputs import Cache, Progress, SourceTree
from rules.ir.ops import Unit
from rules.ir.surface import digest
from rules.limits import MAX_FUNCTIONS_TO_MEND, MAX_FUNCTIONS_TO_MEND_UNASKED
from rules.mends.edits import apply_edits
from rules.mends.verifying import Case, Standing, Verifier
from rules.report import SEVERITY_RANK, Edit, Finding, Mend, Report, Suggestion
from rules.runtime.forking import Aside, usable_cores
from rules.runtime.shelf import CHECKED, Shelf
from rules.syntax.loading import Loader

_FUNCTIONS_WORTH_A_FORK = 300
_FUNCTIONS_IN_ALL_TRIALS = 15_000
_FEWEST_TRIALS, _MOST_TRIALS, _TRIALS_FOR_APPLYING = 2, 16, 48
_NOT_TEXT = "The mend's lines are not valid UTF-8, so only `--fix` and `--diff` can apply it."
_Outcome = list[Standing] | None
Bound = dict[tuple[str, str], list[Unit]]


class Mender:
    def __init__(
        self,
        revision: Revision,
        records: list[FaultRecord],
        cache: Cache | None,
        progress: Progress | None,
        base: tuple[Revision, list[FaultRecord]] | None = None,
    ) -> None:
        self._revision, self._records, self._base = revision, records, base
        self._shelf = Shelf(cache, CHECKED) if cache is not None else None
        self._progress = progress
        self._trials = self._most = 0

    def offer(self, report: Report, drafts: Sequence[Draft], told: list[FaultRecord]) -> Report:
        """`told` are the faults behind the report, and `drafts` what was made of them."""
        revision, mending = self._revision, self._revision.options.mending
        needy = {_identity(draft.finding): draft for draft in drafts if draft.need}
        is_unasked = revision.is_scanned and not mending.together
        most = MAX_FUNCTIONS_TO_MEND_UNASKED if is_unasked else MAX_FUNCTIONS_TO_MEND
        if not needy or len(revision.units) > most:
            return report
        wanted = (f for f in mending.select(report.findings) if f.severity != "note")
        chosen = {f.fingerprint: needy[_identity(f)] for f in wanted if _identity(f) in needy}
        if not chosen:
            return report
        cases = self._cases(chosen, told)
        passed = self._verified([case for case in cases.values() if case.mends])
        mends = {fingerprint: case.mend for fingerprint, case in cases.items() if case in passed}
        findings = (_with_mend(f, mends.get(f.fingerprint)) for f in report.findings)
        return replace(report, findings=tuple(findings))

    def _cases(self, drafts: Mapping[str, Draft], told: list[FaultRecord]) -> dict[str, Case]:
        from rules.mends.proposals import Proposer  # A warm cache otherwise needs no parser.

        proposer, cases = Proposer(self._revision.tree), {}
        notes = Counter((s.rule, s.cls, s.unit) for s in told if s.severity == "note")
        for fingerprint, draft in drafts.items():
            assert draft.need is not None
            # The notes that a finding stands for would show once it is gone.
            goal = Counter(draft.subjects) + Counter({s: notes[s] for s in draft.subjects})
            cases[fingerprint] = Case(goal, proposer.mends(draft.finding.path, draft.need))
        return cases

    def _verified(self, cases: list[Case]) -> list[Case]:
        if not cases:
            return []
        revision, together = self._revision, self._revision.options.mending.together
        affordable = _FUNCTIONS_IN_ALL_TRIALS // len(revision.units)
        trials = min(max(affordable, _FEWEST_TRIALS), _MOST_TRIALS)
        self._most = trials = _TRIALS_FOR_APPLYING if together else trials
        before = _standing([*self._records, *revision.records_of_disabled_rules()])
        known = _standing([s for s in self._base[1] if s.severity == "note"] if self._base else [])
        verifier = Verifier(cache(self._faults_with), before, known)
        try:
            passed = verifier.each_alone(cases, trials)
            in_order = [case for case in cases if case in passed]
            return verifier.all_at_once(in_order, trials) if together else passed
        except (MemoryError, ChildProcessError):
            return []  # The findings matter more than their mends.

    def _faults_with(self, edits: tuple[Edit, ...]) -> list[Standing] | None:
        base = key_of(self._base[0]) if self._base else ""
        key = digest(f"mended{key_of(self._revision)}{base}{edits}")
        if self._shelf and (packed := self._shelf.get(key)):
            recalled: list[Standing] | None = msgspec.msgpack.decode(packed, type=_Outcome)
            return recalled
        if self._progress:
            self._progress("Trying mends", min(self._trials, self._most), self._most)
        self._trials += 1
        mended = self._mended(edits)
        # What an analysis allocates is only given back when its process ends.
        fork = len(self._revision.units) >= _FUNCTIONS_WORTH_A_FORK and usable_cores() > 1
        with Aside((self._bound, mended, self._edited(edits)), fork=fork) as aside:
            found, unread = aside.ask(_analyse)()
        outcome = found if unread <= self._unread else None
        if self._shelf:
            self._shelf.put(key, msgspec.msgpack.encode(outcome))
        return outcome

    def _edited(self, edits: tuple[Edit, ...]) -> set[str]:
        return {
            unit.key
            for unit in self._revision.units
            for edit in edits
            if unit.source.path == edit.path
            and unit.bodies[0].line <= edit.line <= unit.bodies[0].end
        }

    def _mended(self, edits: tuple[Edit, ...]) -> Revision:
        original = self._revision
        sources = {
            path: apply_edits(original.tree.read(path), own)
            for path, own in groupby(edits, lambda edit: edit.path)
        }
        [files] = Loader(None, None).load(_Overlay(sources), include_tests=True)
        options = replace(original.options, disabled=frozenset())
        mended = Revision(_Overlay(sources, original.tree), {**original.files, **files}, options)
        if precedent := original.analysis.base:
            mended.base = lambda: precedent
        return mended

    @cached_property
    def _bound(self) -> Bound:
        """The functions of each file, by all that decides how it binds."""
        keys = self._revision.unbound.file_keys()
        by_file = groupby(self._revision.units, lambda unit: unit.source.path)
        return {(path, keys[path]): list(units) for path, units in by_file}

    @cached_property
    def _unread(self) -> int:
        return _count_unread(self._revision)


def _analyse(subject: tuple[Bound, Revision, set[str]]) -> tuple[list[Standing], int]:
    """Only the files that the edits can affect are bound again."""
    bound, revision, edited = subject
    unbound = revision.unbound
    revision.units = [
        unit
        for path, key in unbound.file_keys().items()
        for unit in bound.get((path, key)) or unbound.binder.bind(unbound.sources[path])
    ]
    faults = _standing(revision.records(revision.checks))
    return [*faults, *_left_unlocked(revision.analysis, edited)], _count_unread(revision)


def _left_unlocked(analysis: Analysis, edited: set[str]) -> Iterator[Standing]:
    """Work that the base did under a lock, and the mended function still does without.

    It may race in a way that no rule sees, and then half a mend would only silence the finding.
    """
    for holdings, regions in altered_functions(analysis):
        unit = regions.unit
        for cls, old in holdings.items() if unit.key in edited else ():
            if regions.freed_from(old, cls):
                yield Standing("", cls, unit.key, "", "", 0, True, (unit.key,))


def _count_unread(revision: Revision) -> int:
    analysis = revision.analysis
    problems = sum(len(file.problems) for file in revision.files.values())
    too_complex = sum(flow.too_complex for flow in analysis.flows.values())
    return problems + too_complex + len(analysis.effects.unsettled)


def _standing(records: list[FaultRecord]) -> list[Standing]:
    told = set(without_consequences(records))
    return [
        Standing(s.rule, s.cls, s.unit, s.kind, s.target, rank, s in told, s.parties)
        for s in records
        for rank in [SEVERITY_RANK[s.severity]]
    ]


def _identity(finding: Finding) -> tuple[object, ...]:
    """What a draft shares with the finding that is made of it."""
    return finding.rule, finding.path, finding.line, finding.message, finding.trace


def _with_mend(finding: Finding, mend: Mend | None) -> Finding:
    if mend is None:
        return finding
    edit, *others = mend.edits
    is_one_line = len(edit.removed) == 1 and bool(edit.added) and not others
    suggestion = Suggestion(edit.path, edit.line, "\n".join(edit.added)) if is_one_line else None
    advice = finding.advice if mend.is_text else f"{finding.advice} {_NOT_TEXT}".strip()
    return replace(finding, mend=mend, suggestion=suggestion, advice=advice)


class _Overlay:
    """Files in memory, over those of another tree."""

    def __init__(self, sources: Mapping[str, bytes], below: SourceTree | None = None) -> None:
        self._sources, self._below = sources, below
        ids = {path: hashlib.sha256(source).hexdigest() for path, source in sources.items()}
        self.files = {**(below.files if below else {}), **ids}

    def read(self, path: str) -> bytes:
        is_below = self._below is not None and path not in self._sources
        return self._below.read(path) if self._below and is_below else self._sources[path]
