"""The report as GitHub Actions workflow commands, which become annotations."""

from __future__ import annotations

from bot.review.result import Result
from bot.review.text.escape import printable
from bot.review.text.summary import verdict

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_PROPERTY = str.maketrans({":": "%3A", ",": "%2C"})


def render_workflow_commands(result: Result) -> str:
    lines = [
        _command(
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
        _command("notice", [skipped.reason], file=skipped.path, title="Not analysed")
        for skipped in result.report.skipped
    )
    return "\n".join([*lines, verdict(result.report)])


def _command(name: str, paragraphs: list[str], **properties: str) -> str:
    fields = (f"{key}={_escaped(text).translate(_IN_PROPERTY)}" for key, text in properties.items())
    return f"::{name} {','.join(fields)}::{'%0A%0A'.join(map(_escaped, filter(None, paragraphs)))}"


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25")
