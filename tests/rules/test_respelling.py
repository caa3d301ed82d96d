"""Saying a fixture's statements in other ways neither hides a fault nor makes one up."""

import random

import pytest

from tests.rules.harness import comments, each_but_mostly_slow, scan
from tests.rules.respelling import RESPELLINGS
from tests.rules.test_invariance import FIXTURES

# The fixtures in which a respelling still changes a verdict.
GAPS = {
    "embed_the_lock_in_a_base": (
        "beyond_the_region",
        "by_way_of_a_closure",
        "double_lock_by_a_longer_way",
        "reentry_through_what_it_was_given",
        "unguarded_access_under_a_remote_lock",
    ),
    "leave_by_a_label": ("lock_leak_never_released",),
    "lock_by_a_pointer": ("lock_named_by_a_variable",),
    "receive_by_hand": ("signals_that_order_nothing",),
}
# Afterwards it would part what other respellings have put on one line.
FIRST = "log_before_every_statement"


def verdicts(source):
    """A note that a review can make a comment counts too."""
    report = scan(source)
    assert report.skipped == ()
    latent = [f for f in report.findings if f.reasons[-1].code == "long-standing"]
    return sorted((f.line, f.rule, f.severity) for f in comments(report) + latent)


@each_but_mostly_slow("path", FIXTURES)
def test_all_respellings_together_change_no_verdict(path):
    source, others = path.read_text(), (name for name in RESPELLINGS if name != FIRST)
    names = [name for name in others if path.stem not in GAPS.get(name, ())]
    random.Random(path.stem).shuffle(names)
    for name in (FIRST, *names):
        source = RESPELLINGS[name](source)
    assert verdicts(source) == verdicts(path.read_text())


@pytest.mark.parametrize("name", RESPELLINGS)
def test_each_respelling_applies_to_some_fixture(name):
    assert any(RESPELLINGS[name](source := path.read_text()) != source for path in FIXTURES)
