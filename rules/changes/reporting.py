"""Puts a report together from the faults that are to be told."""

from __future__ import annotations

from collections.abc import Container

from rules.changes.findings import Draft, finish
from rules.changes.grouping import without_consequences
from rules.changes.markers import Marker
from rules.changes.near_locks import unmatched_locks
from rules.changes.records import FaultRecord
from rules.changes.runner import Runner
from rules.changes.unmatched import unmatched
from rules.report import Report, Suppressed


def report(
    runner: Runner, told: list[FaultRecord], changed_files: Container[str] | None
) -> tuple[Report, list[Draft]]:
    """With the drafts of its findings. A scan has no `changed_files`."""
    revision = runner.revision
    options, markers, is_wanted = revision.options, revision.markers, revision.is_wanted

    def worded(records: list[FaultRecord]) -> list[Draft]:
        return runner.drafts(without_consequences(records, in_scan=revision.is_scanned))

    by_place = {(s.key, s.line): markers.oldest(s.markers) for s in runner.records if s.markers}
    shown: list[FaultRecord] = []
    hidden: dict[Marker, list[FaultRecord]] = {}
    for record in (record for record in told if is_wanted(record.path)):
        marker = by_place.get((record.key, record.line))
        (hidden.setdefault(marker, []) if marker else shown).append(record)
    drafts = worded(shown)
    findings = [draft.finding for draft in drafts]
    if "suppression" not in options.disabled:
        notes_first = sorted(runner.records, key=lambda record: record.severity != "note")
        used = {position: s.severity != "note" for s in notes_first for position in s.markers}
        faulty = markers.findings(used, options.disabled, in_review=changed_files is not None)
        findings += (finding for finding in faulty if is_wanted(finding.path))
    suppressed = (
        Suppressed(finding, marker.shown)
        for marker in markers
        if marker in hidden
        for finding in finish((draft.finding for draft in worded(hidden[marker])), options)
    )
    skipped = (s for s in revision.skipped() if changed_files is None or s.path in changed_files)
    found = Report(
        findings=finish(findings, options),
        skipped=tuple(skipped),
        suppressed=tuple(suppressed),
        suppressions=tuple(marker.shown for marker in markers if is_wanted(marker.shown.path)),
        unmatched=(
            *unmatched(revision.program, revision.units, options),
            *unmatched_locks(revision.analysis),
        ),
    )
    return found, drafts
