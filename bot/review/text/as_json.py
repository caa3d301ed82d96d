"""The JSON report. Scripts depend on its names: add, but never rename or remove."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from typing import Any

from bot.review.result import Result
from rules import Finding

SCHEMA_VERSION = 1


def render_json(result: Result) -> str:
    report = result.report
    document = {
        "schema": SCHEMA_VERSION,
        "findings": [finding_json(finding, result) for finding in report.findings],
        "skipped": [asdict(skipped) for skipped in report.skipped],
        "suppressed": [
            {"finding": finding_json(hidden.finding, result), "by": asdict(hidden.by)}
            for hidden in report.suppressed
        ],
        "fixed": [finding_json(finding, result) for finding in report.fixed],
        "regions": [asdict(region) for region in report.regions],
        "unmatched": [asdict(setting) for setting in report.unmatched],
        "baseline": asdict(result.baseline) if result.baseline else None,
    }
    return dump_json(document)


def dump_json(document: object) -> str:
    """The same data for any parser, but with nothing that a workflow's runner would obey."""
    return json.dumps(document, indent=2).replace("##[", "##\\u005b")


def finding_json(finding: Finding, result: Result) -> dict[str, Any]:
    if finding.mend and not finding.mend.is_text:
        finding = replace(finding, mend=None, suggestion=None)
    return asdict(finding) | {"issues": [asdict(issue) for issue in result.issues_of(finding)]}
