import pytest

from bot.review.excerpts import code_around
from rules.report import Step
from tests.support import finding

SOURCE = """func (b *Box) Drain() {
	b.mu.Lock()
	if b.done {
		b.mu.Unlock()
		return
	}
	b.wait()
	b.n = 0
	b.mu.Unlock()
	b.log()
}

func (b *Box) Peek() {
	b.lockAll()
	b.wait()
	b.unlockAll()
}""".splitlines()


@pytest.mark.parametrize(
    ("taken", "fault", "locked"),
    [(2, 7, (2, 9)), (14, 15, (14, 15)), (None, 7, None)],
    ids=["to its unlock", "no further than is proven", "no lock"],
)
def test_the_shaded_region(taken, fault, locked):
    found = finding(line=fault, acquired=taken and Step("a.go", taken, "taken"))
    (window,) = code_around(found, {"a.go": SOURCE})
    assert (window["locked"], window["lines"][fault - window["first"]]) == (locked, "\tb.wait()")


def test_a_fault_in_another_file_gets_its_own_excerpt():
    found = finding(path="b.go", line=15, acquired=Step("a.go", 2, "taken"))
    windows = code_around(found, {"a.go": SOURCE, "b.go": SOURCE})
    assert [(each["path"], each["locked"]) for each in windows] == [
        ("a.go", (2, 9)),
        ("b.go", None),
    ]
