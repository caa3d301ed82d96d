"""What the rules made of one line: findings, faults that are not reported, and cleared ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from rules.changes.findings import finish
from rules.changes.records import FaultRecord
from rules.changes.reporting import report
from rules.changes.revision import Revision
from rules.changes.runner import run_rules
from rules.checks.analysis import Analysis
from rules.checks.blocking_stall import Stall
from rules.checks.blocking_text import noun_for
from rules.checks.fault import Check, Fault
from rules.inputs import Progress
from rules.pointers.identity import class_name
from rules.queries.answer import Cleared, Unreported
from rules.races.lapses import Race
from rules.report import Finding


class Judged:
    """Runs a scan in this process, and watches the faults that touch the line go by."""

    def __init__(self, revision: Revision, path: str, line: int, progress: Progress | None) -> None:
        self._revision, self._place = revision, (path, line)
        self._faults: list[Fault[Any]] = []
        revision.checks = {
            rule: replace(check, find=partial(self._watch, check))
            for rule, check in revision.checks.items()
        }
        with run_rules(revision, progress, fork=False) as runner:
            scanned, _ = report(runner, runner.records, None)
        found = (finding for finding in scanned.findings if finding.passes(path, line))
        self.findings = tuple(sorted(found, key=lambda f: (f.path, f.line) != self._place))
        self.unreported = tuple(self._unreported(runner.records))
        self.cleared = tuple(dict.fromkeys(self._cleared()))

    def _watch(self, check: Check, analysis: Analysis) -> Iterator[Fault[Any]]:
        for fault in check.find(analysis):
            places = ((fault.body, fault.line), *fault.lines[:1])
            if any((body.file, line) == self._place for body, line in places):
                self._faults.append(fault)
            yield fault

    def _cleared(self) -> Iterator[Cleared]:
        """A proof for one way to a fault clears nothing while another way stays open."""
        standing = {(f.rule.id, _suspicion(f)) for f in self._faults if f.verdict.severity}
        for fault in self._faults:
            if (fault.rule.id, _suspicion(fault)) not in standing:
                yield Cleared(fault.rule.id, _suspicion(fault), fault.verdict.reasons)

    def _unreported(self, records: list[FaultRecord]) -> Iterator[Unreported]:
        revision = self._revision
        told = {(finding.rule, finding.lock) for finding in self.findings}
        watched = {(fault.key, fault.line) for fault in self._faults}
        by_cause: dict[str, list[FaultRecord]] = {}
        for record in (record for record in records if (record.key, record.line) in watched):
            if record.markers:
                marker = revision.markers.oldest(record.markers).shown
                where = f"{marker.path.rpartition('/')[2]}:{marker.line}"
                cause = f"`{marker.marker}` at `{where}` silences it."
            elif not revision.is_wanted(record.path):
                cause = "Its file is generated, or left out by `paths`."
            elif (record.rule, class_name(record.cls)) not in told:
                cause = "A scan tells only of another finding with the same cause."
            else:
                continue
            by_cause.setdefault(cause, []).append(record)
        for cause, hidden in by_cause.items():
            worded: list[Finding] = [draft.finding for draft in revision.drafts(hidden)]
            yield from (Unreported(finding, cause) for finding in finish(worded, revision.options))


def _suspicion(fault: Fault[Any]) -> str:
    lock, target, evidence = class_name(fault.cls), class_name(fault.target), fault.evidence
    if isinstance(evidence, Stall):
        return f"{noun_for(evidence.wait)} under `{lock}`"
    if isinstance(evidence, Race):
        verb = "written" if evidence.access.write else "read"
        return f"`{evidence.access.text}` {verb} without `{lock}`"
    if fault.kind == "order":
        return f"`{target}` taken under `{lock}`, against the order elsewhere"
    if fault.kind == "again":
        return f"`{lock}` taken again in `{target}`"
    if fault.kind == "write":
        return f"`{target}` written with `{lock}` held only for reading"
    if fault.kind in ("return", "send", "pass", "reuse"):
        return f"`{target}` handed out from under `{lock}`"
    return f"a misuse of `{lock}`"
