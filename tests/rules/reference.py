"""Writes docs/rules.md from the rules' own text: `python -m tests.rules.reference`."""

import textwrap
from pathlib import Path

from rules import RULES

PAGE = Path(__file__).parents[2] / "docs" / "rules.md"
_HEAD = """\
# Rules

<!-- Generated from rules/checks/ by `python -m tests.rules.reference`. Edit the rule's file. -->

`locksight explain RULE` prints the same text. A doubtful case of any rule is only a note.

| Rule | Severity | Reports |
| --- | --- | --- |
"""


def _paragraph(text):
    return textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False)


def _section(rule):
    parts = [
        f"## {rule.id}",
        _paragraph(f"{rule.summary} {rule.harm}"),
        f"Bad:\n\n```go\n{rule.bad}\n```",
        f"Good:\n\n```go\n{rule.good}\n```",
        _paragraph(f"**Limits.** {rule.limits}"),
    ]
    return "\n" + "\n\n".join(parts) + "\n"


def render():
    ordered = [RULES[name] for name in sorted(RULES)]
    rows = (f"| [`{r.id}`](#{r.id}) | {r.severity} | {r.summary} |\n" for r in ordered)
    return "".join([_HEAD, *rows, *map(_section, ordered)])


if __name__ == "__main__":
    PAGE.write_text(render())
