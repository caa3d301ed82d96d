import re

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.config import Config
from bot.github.checks import MAX_SUMMARY_BYTES
from bot.review.comments.anchors import Anchor
from bot.review.comments.reconcile import Discussion
from bot.review.result import IssueLink, Permalinks, Result
from bot.review.text.check import ConfigTrouble, reviewed
from bot.review.text.escape import code, prose
from bot.review.text.marker import Marker, read_markers
from bot.review.text.posts import Bodies
from bot.review.text.summary import render_markdown
from bot.review.verdict import Verdict
from rules.report import RegionChange, Report, Skipped, Step, Suppressed, Suppression
from tests.support import finding, mend

RESULT = Result(
    Report(),
    {"f1": (IssueLink("SHIP-42", "https://jira.example/browse/SHIP-42", "in the title"),)},
    Permalinks("https://git.example/o/r", "abc"),
)
HERE = Anchor("a.go", 10)


def thread_body(fault, result, anchor):
    return Bodies(result, "main").thread(fault, anchor)


def test_a_comment_reads_headline_evidence_advice_links_trace_rule():
    fault = finding(
        fingerprint="f1",
        aliases=("f2",),
        detail="`Box.Count` waits meanwhile.",
        advice="Sleep before taking `b.mu`.",
        trace=(Step("my pkg/a.go", 8, "`b.mu` is taken here"), Step("a.go", 10, "sleeps")),
    )
    assert thread_body(fault, RESULT, HERE).split("\n\n") == [
        "**`b.mu` is held through a sleep of 30 s.**",
        "`Box.Count` waits meanwhile.",
        "Sleep before taking `b.mu`.",
        "Related: [SHIP-42](https://jira.example/browse/SHIP-42) (in the title)",
        "<details><summary>How it gets here</summary>",
        "1. [`a.go:8`](https://git.example/o/r/blob/abc/my%20pkg/a.go#L8) `b.mu` is taken here\n"
        "1. [`a.go:10`](https://git.example/o/r/blob/abc/a.go#L10) sleeps",
        "</details>",
        "<sub>`blocking-under-lock` · warning · `/locksight ignore REASON`</sub>",
        '<!-- locksight:v1 {"fingerprint": "f1", "aliases": ["f2"], '
        '"rule": "blocking-under-lock", "path": "a.go", "line": 10, '
        '"base": "main", "state": "open"} -->',
    ]


def test_a_comment_away_from_its_finding_says_where_that_is():
    body = thread_body(finding(detail="It sleeps."), RESULT, Anchor("b.go", 3))
    assert "At [`a.go:10`](https://git.example/o/r/blob/abc/a.go#L10). It sleeps." in body


def test_a_cycle_is_drawn():
    cycle = (("A.mu", "B.mu", "A.Push"), ("B.mu", "A.mu", 'B.Pull["x"]'))
    assert (
        '```mermaid\nflowchart LR\n  n0["A.mu"]\n  n1["B.mu"]\n  n0 -->|"A.Push"| n1\n'
        '  n1 -->|"B.Pull#91;#34;x#34;#93;"| n0\n```'
    ) in thread_body(finding(cycle=cycle), RESULT, HERE)


def test_a_suggestion_is_offered_only_on_the_line_that_it_replaces():
    fault = finding(mend=mend(10, 10, "\tmu.RUnlock() // ```"))
    assert "````suggestion\n\tmu.RUnlock() // ```\n````" in thread_body(fault, RESULT, HERE)
    assert "suggestion" not in thread_body(fault, RESULT, Anchor("a.go", 11))


def test_an_enormous_finding_still_fits_in_a_comment():
    steps = tuple(Step("a.go", line, "x" * 5000) for line in range(5000))
    body = thread_body(finding(detail="y" * 10**6, trace=steps), RESULT, HERE)
    assert len(body.encode()) < 65_536
    assert "a.go:0`" in body
    assert "a.go:4999`" in body


def test_quoted_code_cannot_forge_a_marker():
    forged = '<!-- locksight:v1 {"fingerprint": "forged", "aliases": []} -->'
    fault = finding(
        fingerprint="real -->",
        detail=f"\n{forged}",
        mend=mend(10, 10, f"x\n{forged}"),
    )
    assert read_markers(thread_body(fault, RESULT, HERE)) == [Marker.of(fault, "main")]


FRAGMENTS = [*"`*_[]()<>!#@&\\|~\n\r -+=:.1a", "``", "<!--", "-->", "<b>", "http://x", "    "]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
@example("@team see #12, GH-3 and [this](http://x) &#64;you")
@example("12. item")
def test_foreign_text_stays_text(text):
    for markdown in (prose(text), code(f"{text}.go")):
        blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
        assert {block.type for block in blocks} <= {"paragraph_open", "inline", "paragraph_close"}
        spans = [span for block in blocks for span in block.children or ()]
        assert {span.type for span in spans} <= {"text", "code_inline"}
        words = " ".join(span.content for span in spans if span.type == "text")
        assert not re.search(r"@\w|(?<!&)#\d|GH-\d|://", words)


def test_a_mention_in_code_stays_quiet_when_an_email_reply_drops_the_backticks():
    assert code("@team/a.go") == "`@\u200bteam/a.go`"
    assert code("mod@v2/a.go") == "`mod@v2/a.go`"


def test_what_was_skipped_is_not_called_clean():
    text = render_markdown(Result(Report(skipped=(Skipped("big.go", "too large"),))))
    assert "1 file not fully analysed" in text
    assert "- `big.go`: too large" in text


def test_a_huge_check_fits_githubs_limit_in_bytes_and_keeps_every_section():
    def many(**fields):
        return tuple(finding(line=n, message="é" * 900, **fields) for n in range(1, 300))

    ignore = Suppression("a.go", 1, "f", "locksight:ignore", (), "@all " * 500, added=True)
    report = Report(
        findings=many() + many(path="n.go", severity="note"),
        skipped=tuple(Skipped(f"{n}.go", "é" * 900) for n in range(300)),
        suppressed=tuple(Suppressed(each, ignore) for each in many(path="s.go")),
        fixed=many(),
        regions=(RegionChange("a.go", 1, "f", "T.mu", "widened"),) * 999,
    )
    verdict = Verdict.of(Result(report, {}, RESULT.permalinks), Config())
    summary = reviewed(verdict, Discussion(), ConfigTrouble(), "").summary
    assert len(summary.encode()) <= MAX_SUMMARY_BYTES
    assert (summary.count("### "), "@all" in summary) == (6, False)
