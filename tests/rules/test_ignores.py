import pytest

from tests.rules.harness import drawn, review
from tests.rules.samples import HEAD, SLEEPY, locked

each_marker = pytest.mark.parametrize(
    "marker",
    [
        "//locksight:ignore",
        "//locksight:ignore blocking-under-lock",
        "//locksight:ignore lock-removed,blocking-under-lock",
        "//nolint:locksight",
        "// +lockblockingignore",
    ],
)


@each_marker
def test_a_new_marker_needs_a_reason(marker):
    report = review(HEAD, HEAD + locked(f"time.Sleep(time.Minute) {marker}"))
    assert drawn(report) == ["suppression"]
    assert "neither a reason nor a ticket" in report.findings[0].message


@each_marker
@pytest.mark.parametrize("lines", [["{} // SHIP-12"], ["// SHIP-12: drains on purpose", "{}"]])
def test_what_a_marker_silences_is_still_listed(marker, lines):
    above = [line.format(marker) for line in lines]
    report = review(HEAD, HEAD + locked(*above, "time.Sleep(time.Minute)"))
    [hidden] = report.suppressed
    assert (report.findings, hidden.finding.rule) == ((), "blocking-under-lock")
    assert hidden.by.added and "SHIP-12" in hidden.by.reason


def test_a_marker_in_a_string_is_none():
    head = HEAD + locked('time.Sleep(time.Minute); println("//locksight:ignore a reason")')
    assert drawn(review(HEAD, head)) == ["blocking-under-lock"]


def test_the_marker_of_a_disabled_rule_is_not_called_idle():
    head = HEAD + locked("b.Set(1) //locksight:ignore double-lock a reason")
    assert drawn(review(HEAD, head, disabled=frozenset({"double-lock"}))) == []


def test_options_silence_or_regrade_a_finding():
    assert drawn(review(HEAD, SLEEPY, reports_on=lambda path: path != "a.go")) == []
    assert drawn(review(HEAD, SLEEPY, min_wait_seconds=61)) == []
    [finding] = review(HEAD, SLEEPY, severities={"blocking-under-lock": "error"}).findings
    assert finding.severity == "error"


@pytest.mark.parametrize("marker", ["// +checklocksignore", "// +lockblockingignore"])
def test_another_tools_marker_that_hides_no_comment_needs_no_reason(marker):
    assert review(HEAD, HEAD + locked(f"println() {marker}")).findings == ()
