import gzip
import json

import pytest
from click.testing import CliRunner

import rules
from bot.cli import locksight
from tests.diagnosis.recorded import DEPOT, dump


@pytest.fixture
def diagnose(work_tree):
    work_tree.commit(DEPOT)

    def run(content, *options):
        args = ["diagnose", "-", "--repo", str(work_tree.root), *options]
        return CliRunner().invoke(locksight, args, input=content, catch_exceptions=False)

    return run


def test_the_text_shows_each_partys_code_and_the_finding(diagnose):
    result = diagnose(dump("cycle"))
    assert result.exit_code == 1
    assert result.stdout.startswith("Deadlock: goroutines 6 and 7 wait for each other")
    assert "      31 | l.mu.Lock()  // takes Ledger.mu\n" in result.stdout
    assert "    > 44 | s.mu.Lock()  // wants Shelf.mu\n" in result.stdout
    assert "stock/ledger.go:34: error[lock-order]" in result.stdout


def test_json_has_the_blocked_goroutines_the_cycle_and_the_findings(diagnose):
    document = json.loads(diagnose(dump("cycle"), "--format", "json").stdout)
    assert document["cycle"] == [6, 7]
    assert [finding["rule"] for finding in document["findings"]] == ["lock-order"]
    [first] = [each for each in document["blocked"] if each["goroutine"] == 6]
    place = {"function": "Shelf.Count", "path": "stock/ledger.go", "line": 44}
    assert first == first | place | {"wants": "Shelf.mu", "holds": ["Ledger.mu"]}


def test_markdown_keeps_code_in_fences(diagnose):
    text = diagnose(dump("export"), "--format", "markdown").stdout
    assert text.startswith("### 3 goroutines are stuck behind goroutine 6")
    assert "> 39 | out <- cents  // waits to send on out\n```" in text


def test_a_dump_without_a_problem_exits_with_0(diagnose):
    result = diagnose(dump("idle"))
    assert result.exit_code == 0
    assert result.stdout.startswith("No goroutine waits for one of this tree's locks.")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_dump_that_windows_saved_reads_the_same(diagnose, encoding):
    saved = dump("cycle").replace("\n", "\r\n").encode(encoding)
    assert diagnose(saved).stdout == diagnose(dump("cycle")).stdout


def test_source_that_has_moved_on_asks_for_the_revision(diagnose, work_tree):
    expected = diagnose(dump("cycle")).stdout
    work_tree.write({"stock/ledger.go": "// A licence.\n\n\n" + DEPOT["stock/ledger.go"]})
    result = diagnose(dump("cycle"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "does not match the dump" in result.stderr and "--rev" in result.stderr
    assert diagnose(dump("cycle"), "--rev", "HEAD").stdout == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"all is well\n", "no goroutine dump"), (gzip.compress(b"x"), "compressed")],
    ids=["text", "gzip"],
)
def test_what_is_no_dump_exits_with_2(diagnose, content, cause):
    result = diagnose(content)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_dump_past_the_limit_is_refused(diagnose, monkeypatch):
    monkeypatch.setattr(rules, "MAX_DUMP_BYTES", 2**20)
    result = diagnose(dump("cycle") + " " * 2**20)
    assert result.exit_code == 2
    assert "larger than 1 MiB" in result.stderr
