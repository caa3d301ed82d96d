"""Moving code into helpers neither hides a fault of a fixture nor makes one up."""

from collections import Counter
from functools import cache

import pytest

from tests.rules import restructuring
from tests.rules.harness import as_if_new, comments, scan
from tests.rules.test_invariance import FIXTURES

REWRITES = (
    "forward_every_method",
    "extract_critical_sections",
    "wrap_lock_calls",
    "return_the_unlock",
    "extract_conditions",
)
# The rule that still loses a finding, by rewrite and fixture.
GAPS = {
    "extract_critical_sections": {
        "annotation_names_one_lock": "unguarded-access",
        "blocking_under_lock": "blocking-under-lock",
        "double_lock_by_a_longer_way": "double-lock",
        "guarded_escape_through_a_reused_variable": "guarded-escape",
        "guarded_escape_to_a_goroutine": "guarded-escape",
        "lock_contract": "lock-contract",
        "lock_contract_noted": "lock-contract",
        "lock_contract_prose": "lock-contract",
        "stale_check": "stale-check",
        "stale_check_before_a_shutdown": "stale-check",
        "stale_check_dropped": "stale-check",
        "unguarded_access_under_a_rival_lock": "unguarded-access",
    },
}
# The notes that still become comments.
PROMOTED = {
    "extract_critical_sections": [("states_won_by_a_helper", "unguarded-access")],
    "extract_conditions": [("states_won_by_a_helper", "unguarded-access")],
}


@cache
def drawn(source):
    report = as_if_new(scan(source))
    assert report.skipped == ()
    return Counter((finding.rule, finding.severity) for finding in comments(report))


@pytest.mark.slow
@pytest.mark.parametrize("rewrite", REWRITES)
def test_the_same_comments_are_drawn(rewrite):
    lost, gained, rewritten = [], [], 0
    for path in FIXTURES:
        source = path.read_text()
        if (new := getattr(restructuring, rewrite)(source)) != source:
            rewritten += 1
            lost += ((path.stem, rule) for rule, _ in drawn(source) - drawn(new))
            gained += ((path.stem, rule) for rule, _ in drawn(new) - drawn(source))
    assert rewritten > len(FIXTURES) / 4
    assert (lost, gained) == (list(GAPS.get(rewrite, {}).items()), PROMOTED.get(rewrite, []))
