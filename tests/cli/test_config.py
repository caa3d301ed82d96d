import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from bot.config import CONFIG_PATH, Config, ConfigError, load_config
from bot.config.parsing import json_schema
from tests.support import CLEAN_GO, SLEEPY_GO, finding, run_cli

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = re.findall(r"```yaml\n(.*?)```", (DOCS / "configuration.md").read_text(), re.DOTALL)[0]


def test_the_shipped_schema_is_current_and_fits_the_manuals_example():
    shipped = json.loads((DOCS / "locksight.schema.json").read_text())
    assert shipped == json_schema(), "Run: python -m bot.config > docs/locksight.schema.json"
    jsonschema.validate(yaml.safe_load(EXAMPLE), shipped)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"rules": {"lock-cpy": "off"}}, shipped)


def test_the_example_reaches_the_analysis():
    config = load_config(EXAMPLE.encode())
    options = config.options()
    assert (options.disabled, options.severities) == ({"lock-copy"}, {"lock-order": "error"})
    paths = ("pkg/a.go", "pkg/x/mocks/a.go", "tools/a.go")
    assert [options.reports_on(path) for path in paths] == [True, False, False]
    (pin,) = config.jira.pinned
    assert [pin.applies_to(finding(path=f"pkg/{p}/a.go")) for p in ("cache", "x")] == [True, False]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    saved = EXAMPLE.replace("\n", "\r\n").encode(encoding)
    assert load_config(saved) == load_config(EXAMPLE.encode())


@pytest.mark.parametrize("content", [b"", b"# Later\n", b"---\nrules:\npaths:\n  exclude: ~\n"])
def test_nothing_means_the_defaults(content):
    assert load_config(content) == Config()


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        ("paths:\n  exlude: [a]", 2, "`paths.exlude` is not a setting. Did you mean `exclude`?"),
        ("rules:\n  lock-cpy: off", 2, "Did you mean `lock-copy`?"),
        ("\nfail_on: warnings", 2, "Did you mean `warning`?"),
        ("fail_on:", 1, "must be one of never, error, warning."),
        ("max_comments: many", 1, "`max_comments` must be a whole number"),
        ("min_wait_seconds: nan", 1, "must be a number"),
        ("tests: true\ntests: false", 2, "already set on line 1"),
        ("rules:\n\tlock-copy: off", 2, "a tab"),
        ("paths:\n  exclude:\n    - **/mocks", 3, "needs quotes"),
        ("paths:\n  include:\n    - a\n    - ./pkg/...", 4, "a .gitignore pattern"),
        ("blocking_calls: [Call]", 1, "like `example.com/rpc.Client.Call`"),
        ("jira:\n  url: https://j.example", 2, "`jira.url` is not a setting"),
        ("a: &a [*a]", 1, "nested too deeply"),
        ('a: "\\UFFFFFFFF"', 1, "an escape names no character"),
        pytest.param(f"a: &a {'x' * 9000}\nb: [{'*a,' * 99}]", 1, "aliases", id="long aliases"),
        ("- tests", 1, "The file must be lines of `key: value`"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, line, problem):
    with pytest.raises(ConfigError, match=f"^{CONFIG_PATH}:{line}: .*{re.escape(problem)}"):
        load_config(text.encode())


def test_review_takes_the_bases_file_and_scan_the_trees(work_tree):
    work_tree.commit({"box.go": CLEAN_GO})
    work_tree.write({"box.go": SLEEPY_GO, CONFIG_PATH: "rules: {blocking-under-lock: off}"})
    root, own = work_tree.root, work_tree.root / CONFIG_PATH
    reviewed = run_cli("review", "--repo", root)
    assert (reviewed.exit_code, "--config" in reviewed.stderr) == (1, True)
    assert run_cli("review", "--repo", root, "--config", own).exit_code == 0
    assert run_cli("scan", root).exit_code == 0
    assert run_cli("scan", root, "--enable", "blocking-under-lock").exit_code == 1

    work_tree.commit({CONFIG_PATH: "min_wait_seconds: 60"})
    work_tree.write({CONFIG_PATH: "min_wait: 60"})
    assert run_cli("scan", root, "--rev", "HEAD").exit_code == 0
    for broken in (run_cli("scan", root), run_cli("review", "--repo", root)):
        assert (broken.exit_code, "`min_wait_seconds`?" in broken.stderr) == (2, True)
