import pytest

from bot.github.pulls import PullFile
from bot.review.anchors import Anchor, Diff
from rules.report import Step, Suggestion
from tests.support import finding

DIFF = Diff(
    [
        PullFile(filename="a.go", status="modified", patch="@@ -9,2 +9,3 @@\n 9\n+10\n 11"),
        PullFile(filename="b.go", status="modified", patch="@@ -4,3 +4,3 @@\n 4\n-x\n+5\n 6"),
        PullFile(filename="cut.go", status="modified", patch="@@ -1,3 +1,2 @@\n 1\n-lock\n 2"),
        PullFile(filename="large.go", status="modified"),
        PullFile(filename="gone.go", status="removed", patch="@@ -1 +0,0 @@\n-1"),
    ]
)


@pytest.mark.parametrize(
    ("place", "trace", "anchor"),
    [
        pytest.param(("a.go", 10), [("b.go", 5)], Anchor("a.go", 10), id="its own changed line"),
        pytest.param(("a.go", 9), [("b.go", 4), ("b.go", 5)], Anchor("b.go", 5), id="changed step"),
        pytest.param(("a.go", 9), [("cut.go", 2)], Anchor("cut.go", 2), id="where a line was cut"),
        pytest.param(("a.go", 9), [("b.go", 4)], Anchor("a.go", 9), id="its own line as context"),
        pytest.param(("a.go", 50), [("b.go", 6)], Anchor("b.go", 6), id="a step as context"),
        pytest.param(("a.go", 50), [("b.go", 50)], Anchor("a.go", None), id="its own file"),
        pytest.param(("c.go", 1), [("large.go", 1)], Anchor("large.go", None), id="a step's file"),
        pytest.param(("c.go", 1), [("gone.go", 1)], None, id="the summary"),
    ],
)
def test_a_comment_sits_as_near_to_the_change_as_the_diff_allows(place, trace, anchor):
    steps = tuple(Step(path, line, "") for path, line in trace)
    assert DIFF.anchor(finding(path=place[0], line=place[1], trace=steps)) == anchor


def test_a_suggestion_draws_the_comment_to_its_line_if_the_diff_shows_that():
    assert DIFF.anchor(finding(suggestion=Suggestion("a.go", 11, "x"))) == Anchor("a.go", 11)
    assert DIFF.anchor(finding(suggestion=Suggestion("a.go", 50, "x"))) == Anchor("a.go", 10)
