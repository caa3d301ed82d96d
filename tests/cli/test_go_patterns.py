"""Go's tools take `./...` for a folder and all below it, so Go programmers type that."""

import pytest

from tests.support import SLEEPY_GO, run_cli


@pytest.mark.parametrize("command", ["scan", "locks"])
@pytest.mark.parametrize(("pattern", "folder"), [("./...", "."), ("./pkg/...", "pkg")])
def test_three_dots_mean_the_folder(work_tree, monkeypatch, command, pattern, folder):
    work_tree.commit({"go.mod": "module shop\n", "box.go": SLEEPY_GO, "pkg/box/box.go": SLEEPY_GO})
    monkeypatch.chdir(work_tree.root)

    dotted, plain = run_cli(command, pattern), run_cli(command, folder)

    assert "box/box.go" in dotted.stdout
    assert (dotted.exit_code, dotted.stdout) == (plain.exit_code, plain.stdout)


def test_three_dots_under_a_missing_folder_are_refused(tmp_path):
    assert run_cli("scan", tmp_path / "missing" / "...").exit_code == 2
