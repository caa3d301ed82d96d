import json

import pytest

from bot.review.text.workflow_commands import inert
from tests.support import SLEEPY_GO, run_cli

PATHS = ("::error::a/box.go", " ::add-mask::b/box.go", "##[error]c/box.go")


def obeyed(output):
    """The lines that the Actions runner would parse as commands."""
    return [line for line in output.splitlines() if line.lstrip().startswith("::") or "##[" in line]


@pytest.fixture
def tree(work_tree, monkeypatch):
    source = SLEEPY_GO.replace("b.n++", "b.n++ // ##[group]x")
    source += "\n//locksight:ignore lock-leak ::error::y ##[error]z\nfunc f() {}\n"
    work_tree.write({**dict.fromkeys(PATHS, source), "##[error]d/broken.go": "package d\nfunc {"})
    monkeypatch.chdir(work_tree.root)
    return work_tree


@pytest.mark.parametrize("name", ["text", "concise", "json", "sarif", "markdown", "github"])
def test_no_format_lets_the_source_command_the_runner(tree, name):
    result = run_cli("scan", "--format", name)
    assert result.exit_code == 1 and "##[" not in result.output
    own = ("::warning file=", "::notice file=") if name == "github" else ()
    assert [line for line in obeyed(result.output) if not line.startswith(own)] == []


@pytest.mark.parametrize("name", ["text", "json", "markdown"])
def test_nor_does_the_list_of_ignores(tree, name):
    result = run_cli("scan", "--suppressions", "--format", name)
    assert "box.go" in result.stdout and obeyed(result.output) == []


def test_nor_does_a_complaint(tree):
    tree.write({".github/locksight.yml": "'##[error]x': 1"})
    result = run_cli("scan")
    assert (result.exit_code, obeyed(result.output)) == (2, [])


def test_json_still_holds_the_true_paths(tree):
    report = json.loads(run_cli("scan", "--format=json").stdout)
    assert {found["path"] for found in report["findings"]} == set(PATHS)


def test_colours_and_invisible_characters_hide_nothing():
    assert inert("\x1b[1m::error::a\n\u200b:\u200b:x #\u200b#[y") == (
        "\x1b[1m\\::error::a\n\u200b\\:\u200b:x #\u200b#\\[y"
    )
    assert inert("a::b # [c] ## [d]\n   : e") == "a::b # [c] ## [d]\n   : e"
