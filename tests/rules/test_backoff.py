"""Total sleeps of `retry.OnError`, as measured with client-go v0.36.1."""

import pytest

from tests.rules.harness import scan
from tests.rules.samples import HEAD, locked

IMPORTS = '"time"\n"k8s.io/apimachinery/pkg/util/wait"\n"k8s.io/client-go/util/retry"'


def seconds(backoff, more="", **files):
    source = HEAD.replace('"time"', IMPORTS) + f"var pace = {backoff}\n{more}\n"
    source += locked("retry.OnError(pace, nil, func() error { return nil })")
    [finding] = scan({"a.go": source, **{f"{k}.go": v for k, v in files.items()}}).findings
    assert (finding.rule, finding.call) == ("blocking-under-lock", "retry.OnError")
    return finding.wait_seconds


@pytest.mark.parametrize(
    ("steps", "duration", "factor", "cap", "total"),
    [
        (8, 1, 2, 30, 31),
        (30, 1, 2, 30, 31),
        (6, 1, 2, 30, 31),
        (5, 1, 2, 30, 15),
        (8, 1, 2, 32, 63),
        (8, 1, 2, None, 127),
        (30, 1, None, 30, 29),
        (3, 60, None, 30, 120),
        (3, 60, 1, 30, 60),
        (0, 1, 2, None, 0),
    ],
)
def test_a_literal(steps, duration, factor, cap, total):
    fields = f"Steps: {steps}, Duration: {duration} * time.Second"
    fields += f", Factor: {factor}.0" if factor else ""
    fields += f", Cap: {cap} * time.Second" if cap else ""
    assert seconds(f"wait.Backoff{{{fields}}}") == total


@pytest.mark.parametrize(("name", "total"), [("DefaultRetry", 0.044), ("DefaultBackoff", 0.341)])
def test_the_library_defaults(name, total):
    assert seconds(f"retry.{name}") == pytest.approx(total)


def test_a_variable_is_constant_unless_the_product_reassigns_it():
    backoff, change = "wait.Backoff{Steps: 3, Duration: time.Second}", "func f() { pace = other }"
    assert seconds(backoff, a_test=f"package app\n{change}\n") == 2
    assert seconds(backoff, change) is None
    assert seconds(backoff, "func f(n int) { pace.Steps = n }") is None
