import json
import shutil

import pytest

from bot.config import CONFIG_PATH
from tests.support import SLEEPY_GO, run_cli

SHIM = """package shim

import (
	"sync"

	"example.com/shop/pkg/slow"
)

type Shim struct {
	mu sync.Mutex
	n  int
}

func (s *Shim) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.n
}

func (s *Shim) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	slow.Drain()
	s.n = 0
}
"""
SHOP = {
    "go.mod": "module example.com/shop\n",
    "pkg/shim/shim.go": SHIM,
    "pkg/shim/other.go": "package shim\n",
    "pkg/slow/slow.go": 'package slow\n\nimport "time"\n\nfunc Drain() { time.Sleep(time.Hour) }\n',
    "pkg/box/box.go": SLEEPY_GO,
}


def findings(*args):
    return json.loads(run_cli("scan", *args, "--format=json").stdout)["findings"]


def paths(*args):
    return [found["path"] for found in findings(*args)]


@pytest.fixture(params=["checkout", "revision", "no git", "no module", "nested module"])
def shop(request, work_tree):
    """The module's folder, and the options with which to scan it."""
    below = "go/" if request.param == "nested module" else ""
    left_out = "go.mod" if request.param == "no module" else ""
    work_tree.commit({below + path: text for path, text in SHOP.items() if path != left_out})
    if request.param == "no git":
        shutil.rmtree(work_tree.root / ".git")
    if request.param == "revision":
        work_tree.write({"go.mod": None, "pkg/slow/slow.go": None})
        return work_tree.root, ["--rev=HEAD"]
    return work_tree.root / below, []


def test_a_folder_or_a_file_has_the_findings_of_the_roots_scan(shop):
    root, options = shop
    (whole,) = (f for f in findings(root, *options) if f["path"] == "pkg/shim/shim.go")
    for part in ("pkg/shim", "pkg/shim/shim.go"):
        (found,) = findings(root / part, *options)
        assert (found["path"], found["fingerprint"]) == ("shim.go", whole["fingerprint"])
        assert found["trace"][-1]["path"] == "../slow/slow.go"
    assert findings(root / "pkg/shim/other.go", *options) == []


def test_each_format_spells_paths_for_its_reader(work_tree, monkeypatch):
    work_tree.commit({f"go/{path}": text for path, text in SHOP.items()})
    monkeypatch.chdir(work_tree.root / "go")

    def shown(output_format):
        return run_cli("scan", "pkg/shim", "--format", output_format).stdout

    assert shown("text").startswith("shim.go:23: ") and "> 23 |     slow.Drain()" in shown("text")
    (line,) = shown("concise").splitlines()
    assert line.startswith("pkg/shim/shim.go:23:2: warning: ")
    assert shown("github").startswith("::warning file=go/pkg/shim/shim.go,line=23,")
    (result,) = json.loads(shown("sarif"))["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "go/pkg/shim/shim.go"
    fingerprint = findings("pkg/shim")[0]["fingerprint"]
    assert result["partialFingerprints"]["primaryLocationLineHash"] == f"{fingerprint}:1"


@pytest.mark.parametrize("folder", ["testdata/box", "vendor/box", "ignored/box"])
def test_what_the_roots_scan_leaves_out_can_be_asked_for(work_tree, folder):
    work_tree.commit({"go.mod": "module m\n", ".gitignore": "ignored", f"{folder}/a.go": SLEEPY_GO})
    assert paths(work_tree.root) == []
    assert paths(work_tree.root / folder) == paths(work_tree.root / folder / "a.go") == ["a.go"]


def test_patterns_start_at_the_folder_of_their_config(work_tree):
    work_tree.commit({**SHOP, CONFIG_PATH: "paths: {exclude: [/pkg/box/]}"})
    assert paths(work_tree.root / "pkg") == ["shim/shim.go"]
    assert "leaves out every Go file" in run_cli("scan", work_tree.root / "pkg/box").stderr
    work_tree.write({f"pkg/{CONFIG_PATH}": "paths: {exclude: [/shim/]}"})
    assert paths(work_tree.root / "pkg") == ["box/box.go"]


def test_a_folder_of_a_module_that_is_too_large_is_scanned_alone(work_tree, monkeypatch):
    work_tree.commit(SHOP)
    monkeypatch.setattr("rules.syntax.loading.MAX_TREE_BYTES", len(SLEEPY_GO) + 10)
    result = run_cli("scan", work_tree.root / "pkg/box", "--no-cache")
    assert (result.exit_code, "without the rest of its module" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("absent.go", "not a folder or a Go file"),
        ("go.mod", "not a folder or a Go file"),
        ("a_test.go", "`tests: true`"),
    ],
)
def test_a_file_that_would_not_be_read_is_not_called_clean(work_tree, name, complaint):
    work_tree.commit({"go.mod": "module m\n", "a_test.go": SLEEPY_GO})
    result = run_cli("scan", work_tree.root / name)
    assert (result.exit_code, complaint in result.stderr) == (2, True)
