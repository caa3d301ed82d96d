"""Puts a report together from the faults that are to be told."""

from __future__ import annotations

from collections.abc import Container

from rules.changes.findings import finish
from rules.changes.grouping import without_consequences
from rules.changes.markers import Marker
from rules.changes.panel import Panel
from rules.changes.sightings import Sighting
from rules.report import Finding, Report, Suppressed


def report(panel: Panel, told: list[Sighting], changed_files: Container[str] | None) -> Report:
    """A scan has no `changed_files`."""
    revision = panel.revision
    options, markers, is_wanted = revision.options, revision.markers, revision.is_wanted

    def worded(sightings: list[Sighting]) -> list[Finding]:
        drafts = panel.drafts(without_consequences(sightings))
        return [draft.with_suggestion(revision.tree) for draft in drafts]

    by_place = {(s.key, s.line): markers.oldest(s.markers) for s in panel.sightings if s.markers}
    shown: list[Sighting] = []
    hidden: dict[Marker, list[Sighting]] = {}
    for sighting in (sighting for sighting in told if is_wanted(sighting.path)):
        marker = by_place.get((sighting.key, sighting.line))
        (hidden.setdefault(marker, []) if marker else shown).append(sighting)
    findings = worded(shown)
    if "suppression" not in options.disabled:
        used = {position for sighting in panel.sightings for position in sighting.markers}
        faulty = markers.findings(used, options.disabled, in_review=changed_files is not None)
        findings += (finding for finding in faulty if is_wanted(finding.path))
    suppressed = (
        Suppressed(finding, marker.shown)
        for marker in markers
        if marker in hidden
        for finding in finish(worded(hidden[marker]), options)
    )
    skipped = (s for s in revision.skipped() if changed_files is None or s.path in changed_files)
    return Report(
        findings=finish(findings, options),
        skipped=tuple(skipped),
        suppressed=tuple(suppressed),
        suppressions=tuple(marker.shown for marker in markers if is_wanted(marker.shown.path)),
    )
