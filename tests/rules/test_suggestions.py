import pytest

from tests.rules.harness import comments, scan
from tests.rules.samples import HEAD, locked, method

MENDS = {
    "wrong mode": (["b.mu.RLock()", "defer b.mu.Unlock()"], "\tdefer b.mu.RUnlock()"),
    "deferred lock": (["b.mu.Lock()", "defer b.mu.Lock()"], "\tdefer b.mu.Unlock()"),
    "early return": (
        ["b.mu.RLock()", "if b.n == 0 {", "\treturn", "}", "b.mu.RUnlock()"],
        "\t\tb.mu.RUnlock()\n\t\treturn",
    ),
    "continue": (
        ["for range 3 {", "b.mu.Lock()", "if b.n == 0 {", "continue", "}", "b.mu.Unlock()", "}"],
        "\tb.mu.Unlock()\n\tcontinue",
    ),
}
NO_MENDS = {
    "a wait": locked("time.Sleep(time.Minute)"),
    "a second acquisition": locked("b.Set(1)"),
    "a return that shares its line": method(
        "b.mu.Lock()", "if b.n == 0 { return }", "b.mu.Unlock()"
    ),
    "a return of guarded state": method(
        "b.mu.Lock()", "if b.n > 0 {", "return b.n", "}", "b.mu.Unlock()", "return 0"
    ).replace("Run()", "Run() int"),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("statements", "text"), MENDS.values(), ids=MENDS)
def test_a_suggestion_mends_its_finding(statements, text, newline):
    rows = (HEAD + method(*statements)).split("\n")
    [finding] = comments(scan(newline.join(rows)))
    assert finding.suggestion.text == text
    rows[finding.suggestion.line - 1] = text
    assert scan(newline.join(rows)).findings == ()


@pytest.mark.parametrize("source", NO_MENDS.values(), ids=NO_MENDS)
def test_nothing_uncertain_is_suggested(source):
    [finding] = comments(scan(HEAD + source))
    assert finding.suggestion is None
