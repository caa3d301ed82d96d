"""The report as GitHub Actions workflow commands, which become annotations."""

from __future__ import annotations

import re

from bot.review.result import Result
from bot.review.text.escape import printable
from bot.review.text.summary import one_per_file, verdict

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_PROPERTY = str.maketrans({":": "%3A", ",": "%2C"})
# The runner trims a line, and .NET's comparisons may skip over characters that have no width.
_UNSEEN = r"(?:\x1b\[[\d;]*m|[^\n!-~])*"
_LEADING_COLONS = re.compile(rf"^({_UNSEEN}):(?={_UNSEEN}:)", re.MULTILINE)
_HASHES_AND_BRACKET = re.compile(r"(#[^\n -~]*#[^\n -~]*)\[")


def inert(text: str) -> str:
    """The runner obeys `::name::` at the start of a line, and `##[name]` anywhere in one."""
    return _HASHES_AND_BRACKET.sub(r"\1\\[", _LEADING_COLONS.sub(r"\1\\:", text))


def render_workflow_commands(result: Result) -> str:
    lines = [
        workflow_command(
            _LEVELS[finding.severity],
            [
                finding.message,
                finding.detail,
                finding.advice,
                *(f"{i.caption} {i.url}" for i in result.issues_of(finding)),
            ],
            file=finding.path,
            line=str(finding.line),
            title=finding.rule,
        )
        for finding in result.report.findings
    ]
    lines += (
        workflow_command("notice", [skipped.reason], file=skipped.path, title="Not analysed")
        for skipped in one_per_file(result.report.skipped)
    )
    return "\n".join([*lines, verdict(result.report, result.baseline)])


def workflow_command(name: str, paragraphs: list[str], **properties: str) -> str:
    fields = (f"{key}={_escaped(text).translate(_IN_PROPERTY)}" for key, text in properties.items())
    return f"::{name} {','.join(fields)}::{'%0A%0A'.join(map(_escaped, filter(None, paragraphs)))}"


def _escaped(text: str) -> str:
    return _HASHES_AND_BRACKET.sub(r"\1\\[", printable(text)).replace("%", "%25")
