import json
import re

import pytest

import rules
from tests.diagnosis.recorded import diagnosed, dump, parties


def prefixed(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True))


def in_a_container_log(text):
    rows = ({"log": line, "stream": "stderr"} for line in text.splitlines(keepends=True))
    return "\n".join(map(json.dumps, rows))


AS_PEOPLE_HAVE_IT = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "timestamps": prefixed("2026-03-01T10:00:00.123Z stderr F "),
    "journal": prefixed("Mar 01 10:00:00 node-3 depot[412]: "),
    "quoted in a mail": prefixed("> "),
    "tabs as spaces": lambda text: text.replace("\t", "    "),
    "indentation lost": lambda text: text.replace("\n\t", "\n"),
    "colours": lambda text: prefixed("\x1b[31m")(text.replace("\n", "\x1b[0m\n")),
    "in a ticket": lambda text: f"It hangs (again):\n{{noformat}}\n{text}{{noformat}}\nThanks",
    "a container's log": in_a_container_log,
    "one field of a log": lambda text: json.dumps({"level": "error", "stack": text}),
    "built on Windows": lambda text: text.replace("/home/ci/work", "C:/Users/Build Agent/src"),
    "from the module cache": lambda text: text.replace(
        "/home/ci/work/depot", "/go/pkg/mod/example.com/depot@v1.2.0"
    ),
}


@pytest.mark.parametrize("name", ["cycle-sigquit", "export-debug1", "races", "go-deadlock-order"])
@pytest.mark.parametrize("form", AS_PEOPLE_HAVE_IT)
def test_a_dump_reads_the_same_however_it_was_kept(form, name):
    def told(text):
        return [(each.message, parties(each)) for each in diagnosed(text).problems]

    assert told(AS_PEOPLE_HAVE_IT[form](dump(name))) == told(dump(name)) != []


def test_several_reports_are_read_and_a_repeated_one_is_told_once():
    diagnosis = diagnosed("\n".join(map(dump, ("cycle", "export", "cycle"))))
    assert [(each.kind, len(each.reports)) for each in diagnosis.problems] == [
        ("deadlock", 2),
        ("holder", 1),
    ]


def test_a_dump_that_is_cut_short_says_so_and_still_shows_its_cycle():
    text = dump("cycle")
    diagnosis = diagnosed(text[: text.index("goroutine 18") + 90])
    assert diagnosis.problems[0].cycle == (6, 7)
    assert any("cut short" in note for note in diagnosis.notes)


def test_a_crowd_of_like_goroutines_is_one_party():
    text = dump("cycle")
    waiter = re.search(r"goroutine 17 (.*?\n)\n", text, re.DOTALL)[1]
    crowd = "".join(f"\ngoroutine {number} {waiter}" for number in range(100, 2100))
    [problem] = diagnosed(text + crowd).problems
    assert [len(each.alike) + 1 for each in problem.waiters] == [2005]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "It is empty"),
        ("goroutine 1 [running]:\nand no stack\n", "It has no goroutine dump"),
        ("goroutine profile: total 1\n9999999 @ 0x1\n#\t0x1\tmain.f+0x1\t/a.go:1\n", "more than"),
        ("goroutine 1 [running]:\nother.example/x.F()\n\t/x/x.go:3 +0x1\n", "`other.example/x`"),
    ],
)
def test_a_text_that_cannot_be_diagnosed_gets_the_cause(text, cause):
    with pytest.raises(rules.BadDump, match=cause):
        diagnosed(text)
