"""The report as SARIF 2.1.0, in the form that GitHub's code scanning reads."""

from __future__ import annotations

import os
import re
from typing import Any
from urllib.parse import quote

from bot.review.result import Result
from bot.review.text.as_json import dump_json
from bot.review.text.escape import printable
from rules import RULES, Edit, Finding, Mend, Rule

Json = dict[str, Any]


def render_sarif(result: Result) -> str:
    from importlib.metadata import version  # Slow to import, and no other format needs it.

    report = result.report
    driver = {
        "name": "Locksight",
        "version": version("locksight"),
        "rules": [_rule(rule) for rule in RULES.values()],
    }
    notifications = [
        {"level": "warning", "message": _message(each.reason), "locations": [_location(each.path)]}
        for each in report.skipped
    ]
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        # Code scanning raises an alert even for a result marked as suppressed, so none is listed.
        "results": [_result(finding, result) for finding in report.findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return dump_json({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _rule(rule: Rule) -> Json:
    harm = " ".join(rule.harm.split())
    return {
        "id": rule.id,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": harm},
        "help": {"text": f"{harm}\n\n{' '.join(rule.limits.split())}"},
        "defaultConfiguration": {"level": rule.severity},
        "properties": {"tags": ["concurrency"]},
    }


def _result(finding: Finding, result: Result) -> Json:
    entry: Json = {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": finding.severity,
        "message": _message(finding.message, finding.detail, finding.advice),
        "locations": [_location(finding.path, finding.line)],
        "partialFingerprints": {
            "locksight/v1": finding.fingerprint,
            # The only one by which code scanning follows an alert from run to run.
            "primaryLocationLineHash": f"{finding.fingerprint}:1",
        },
        "relatedLocations": [
            {"id": number, **_location(each.path, each.line, f"`{each.function}` needs the lock")}
            for number, each in enumerate(finding.waiters, 1)
        ],
    }
    if finding.trace:
        steps = [{"location": _location(step.path, step.line, step.note)} for step in finding.trace]
        entry["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    if finding.mend and finding.mend.is_text:
        entry["fixes"] = [_fix(finding.mend)]
    if issues := result.issues_of(finding):
        entry["workItemUris"] = list(dict.fromkeys(issue.url for issue in issues))
    return entry


def _fix(mend: Mend) -> Json:
    file = _location(mend.edits[0].path)["physicalLocation"]["artifactLocation"]
    replacements = [_replacement(edit, mend.newline) for edit in mend.edits]
    change = {"artifactLocation": file, "replacements": replacements}
    return {"description": _message(mend.title), "artifactChanges": [change]}


def _replacement(edit: Edit, newline: str) -> Json:
    """Whole lines with their endings, so no column depends on how characters are counted."""
    region = {
        "startLine": edit.line,
        "startColumn": 1,
        "endLine": edit.end_line + 1,
        "endColumn": 1,
    }
    text = "".join(row + newline for row in edit.added)
    return {"deletedRegion": region, "insertedContent": {"text": text}}


def _location(path: str, line: int | None = None, note: str = "") -> Json:
    place: Json = {"artifactLocation": {"uri": quote(os.fsencode(path)), "uriBaseId": "%SRCROOT%"}}
    if line:
        place["region"] = {"startLine": line}
    return {"physicalLocation": place} | ({"message": _message(note)} if note else {})


def _message(*paragraphs: str) -> Json:
    """Square brackets would make a link."""
    text = "\n\n".join(printable(paragraph) for paragraph in paragraphs if paragraph)
    return {"text": re.sub(r"[\[\]\\]", r"\\\g<0>", text)}
