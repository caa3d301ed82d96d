import random

import pytest

from bot.demo.github.hosting import HostedGit
from bot.github.pulls import PullFile
from bot.review.comments.anchors import Anchor, Diff
from rules.report import Step
from tests.support import finding, mend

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
    assert DIFF.anchor(finding(mend=mend(11, 11, "x"))) == Anchor("a.go", 11)
    assert DIFF.anchor(finding(mend=mend(9, 11, "x"))) == Anchor("a.go", 11, start_line=9)
    assert DIFF.anchor(finding(mend=mend(11, 50, "x"))) == Anchor("a.go", 10)


@pytest.mark.parametrize("seed", range(6))
def test_every_anchor_lies_inside_the_diff(tmp_path, seed):
    chance, git = random.Random(seed), HostedGit(tmp_path / "repo.git")
    odd = ("", "\f", "\r", "-- a/x", "++ b/x", "@@ -1 +1 @@", "\\ No newline", "\u2028", "\x85")
    lines = [f"{chance.choice(odd)}{n}" for n in range(60)]
    base = git.commit({"a.go": "\n".join(lines)}, "Before")
    for _ in range(4):
        at = chance.randrange(len(lines) + 1)
        lines[at : at + chance.randrange(3)] = chance.sample(odd, chance.randrange(3))
    [file] = git.diff(
        base, git.commit({"a.go": "\n".join(lines) + "\n" * (seed % 2)}, "After", base)
    )
    diff = Diff([PullFile(filename="a.go", status="modified", patch=file.patch)])
    for line in range(1, 70):
        assert diff.anchor(finding(line=line)) == Anchor("a.go", line if file.shows(line) else None)
