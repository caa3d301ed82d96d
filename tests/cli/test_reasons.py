import json
from dataclasses import replace

import pytest

from bot.cli.terminal import render_text
from bot.config import Config
from bot.review.comments.reconcile import Discussion
from bot.review.result import Result
from bot.review.text import check
from bot.review.text.as_json import render_json
from bot.review.text.summary import render_markdown
from bot.review.verdict import Verdict
from rules import Reason, Report
from tests.support import finding

REASON = Reason("short-wait", "budget", "The wait is shorter than 1 s.", "b.go", 7)
NOTE = finding(severity="note", reasons=(REASON,))


def as_check(result):
    verdict = Verdict.of(result, Config())
    return check.reviewed(verdict, Discussion(), check.ConfigTrouble(), "").summary


def as_text(result):
    return render_text(result, None)


@pytest.mark.parametrize("render", [as_text, render_markdown, as_check])
def test_a_note_says_why_it_is_one(render):
    shown = render(Result(Report((NOTE,)))).replace("`", "")
    assert "The wait is shorter than 1 s. (budget, b.go:7)" in shown
    assert "only a note" not in render(Result(Report((replace(NOTE, severity="warning"),))))


@pytest.mark.parametrize("render", [as_text, render_markdown])
def test_the_evidence_is_not_among_the_reasons_against_it(render):
    evidence = replace(REASON, text="Every call waits here.")
    shown = render(Result(Report((replace(NOTE, reasons=(evidence, REASON)),))))
    speaks_for, speaks_against = shown.split("Why this is only a note:")
    assert evidence.text in speaks_for and REASON.text not in speaks_for
    assert REASON.text in speaks_against and evidence.text not in speaks_against


@pytest.mark.parametrize("render", [render_markdown, as_check])
def test_a_reason_cannot_be_markup(render):
    note = replace(NOTE, reasons=(replace(REASON, text="<img src=x>\n# Title"),))
    assert "&lt;img src=x&gt; # Title" in render(Result(Report((note,))))


def test_json_spells_out_each_reason():
    (found,) = json.loads(render_json(Result(Report((NOTE,)))))["findings"]
    assert found["reasons"] == [
        {"code": "short-wait", "kind": "budget", "text": REASON.text, "path": "b.go", "line": 7}
    ]
