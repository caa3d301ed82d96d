from tests.diagnosis.recorded import DEPOT, HERE
from tests.support import run_cli


def test_a_diagnosis_links_the_issues_of_its_finding(jira, work_tree, monkeypatch):
    jira.add("SHIP-9", "The audit hangs")
    for name, value in jira.environment().items():
        monkeypatch.setenv(name, value)
    config = "jira: {pinned: [{issue: SHIP-9, rules: [lock-order]}]}"
    work_tree.commit(DEPOT | {".github/locksight.yml": config})
    for output_format in ("text", "markdown", "json"):
        options = "--repo", work_tree.root, "--format", output_format
        told = run_cli("diagnose", HERE / "dumps/cycle.txt", *options).stdout
        assert f"{jira.url}/browse/SHIP-9" in told
