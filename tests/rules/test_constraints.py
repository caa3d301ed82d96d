import pytest

from rules.syntax.constraints import systems_built_for


@pytest.mark.parametrize(
    ("one", "other", "are_built_together"),
    [
        (("a_linux.go", ""), ("b_windows.go", ""), False),
        (("a_linux_arm64.go", ""), ("b.go", "!linux"), False),
        (("a.go", "unix"), ("b.go", "windows || plan9"), False),
        (("a.go", "unix && !linux"), ("b_darwin.go", ""), True),
        (("a_android.go", ""), ("b.go", "linux"), True),
        (("a_windows.go", ""), ("b.go", "!fips"), True),
        (("a_windows.go", ""), ("b.go", "linux || fips"), True),
        (("a_windows.go", ""), ("linux.go", ""), True),
        (("a_windows_stats.go", "linux"), ("b_js_linux.go", ""), True),
    ],
)
def test_files_are_apart_only_if_no_system_builds_both(one, other, are_built_together):
    assert bool(systems_built_for(*one) & systems_built_for(*other)) == are_built_together
