"""Four times the code may take four times the work. Work is counted in calls, never in seconds."""

import cProfile
import os
import pstats

import pytest

from tests.rules.harness import scan
from tests.rules.shapes import SHAPES

SMALL, LARGE = 25, 100
# Each use is weighed against each other one, until enough of them turn out to conflict.
PAIRWISE = {"chain_of_calls", "conditions", "escapes", "flags", "one_long_function"}


def calls_in_a_scan(source):
    profile = cProfile.Profile()
    report = profile.runcall(scan, source)
    assert not report.skipped
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("name", SHAPES)
def test_the_work_of_a_scan_grows_with_the_code(name, monkeypatch):
    monkeypatch.delattr(os, "fork")  # The calls of another process would not be counted.
    scan(SHAPES[name](2))  # Reads the catalog, which is done only once.
    small, large = (calls_in_a_scan(SHAPES[name](n)) for n in (SMALL, LARGE))
    assert large / small < 1.1 * (LARGE / SMALL) ** (2 if name in PAIRWISE else 1)
