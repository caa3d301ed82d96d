import pytest

from rules.checks.wording import duration


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (1e-9, "1 ns"),
        (2.5e-5, "25 µs"),
        (0.001, "1 ms"),
        (0.9996, "1,000 ms"),
        (31, "31 s"),
        (299, "299 s"),
        (450, "7.5 min"),
        (3600 * 24 * 365, "8,760 h"),
    ],
)
def test_a_duration_is_told_without_an_exponent(seconds, text):
    assert duration(seconds) == text
