"""Each case is a source with its mends as a diff. What `// want`s a finding must get no mend."""

import re
from pathlib import Path

import pytest

import rules
from tests.mends.applying import mended, module
from tests.rules.harness import Tree, comments, mismatches, review, scan, sides
from tests.rules.samples import HEAD, locked, method

CASES = sorted(Path(__file__).with_name("cases").glob("*.diff"))
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
GETTER = """package app

%s

type Store struct {
	mu    %s
	items %s
}

func (s *Store) Add() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items[0] = 1
}

func (s *Store) Items() %s {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.items
}

func Show(s *Store) { println(s.Items()) }
"""
BY_LOOP = """	clone := make(map[int]int, len(s.items))
	for k, v := range s.items {
		clone[k] = v
	}
	return clone
"""


def getter(imports='import "sync"', kind="map[int]int"):
    return GETTER % (imports, "sync.Mutex", kind, kind)


@each_case
def test_the_mends_of_a_case(case):
    before, after = sides(case.read_text(encoding="utf-8"))
    assert mended(module(before)) == after
    tree = Tree(module(after))
    assert mismatches(tree, rules.scan(tree)) == []


@each_case
@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(lambda text: f"\ufeff{text.rstrip()}", id="a BOM and no last newline"),
    ],
)
def test_a_file_stays_as_it_was_saved(case, saved):
    before, after = sides(case.read_text(encoding="utf-8"))
    assert mended(module(saved(before))) == saved(after)


@each_case
def test_latin_1_in_every_comment_changes_no_mend(case):
    before, after = (
        re.sub(r"// (?!want|\+)", "// é", f"// é\n{side}").encode("latin-1")
        for side in sides(case.read_text(encoding="utf-8"))
    )
    assert mended(module(before)).encode(errors="surrogateescape") == after


def test_a_short_function_on_a_last_line_without_a_newline_is_mended():
    source = getter().replace("return s.items", "return nil")
    source += "\nfunc (s *Store) Drop() { delete(s.items, 0) }"
    assert mended(module(source)) == mended(module(f"{source}\n")).removesuffix("\n") != source


def test_each_line_keeps_its_own_ending():
    edit = rules.Edit("a.go", 1, ("a", "b"), ("a", "new", "b"))
    assert rules.apply_edits(b"a\r\nb\nc\n", [edit]) == b"a\r\nnew\r\nb\nc\n"
    with pytest.raises(ValueError, match="line 1 is not as it was"):
        rules.apply_edits(b"a\nB\n", [edit])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('import "sync"', 'import (\n\t"maps"\n\t"sync"\n)'),
        ('import "fmt"\nimport "sync"', 'import (\n\t"fmt"\n\t"maps"\n)\nimport "sync"'),
        ('import (\n\t"sync"\n\n\t"a.io/b"\n)', 'import (\n\t"maps"\n\t"sync"\n\n\t"a.io/b"\n)'),
        ('import (\n\t"maps"\n\t"sync"\n)', None),
        ('import (\n\t"sync"\n\n\t"golang.org/x/exp/maps"\n)', None),
    ],
)
def test_a_clone_brings_its_import(before, after):
    expected = getter(after or before).replace("return s.items", "return maps.Clone(s.items)")
    assert mended(module(getter(before))) == expected


@pytest.mark.parametrize(
    ("sources", "imports"),
    [
        pytest.param({"go.mod": "module a\ngo 1.20\n"}, 'import "sync"', id="before Go 1.21"),
        pytest.param({"go.mod": "module a\n"}, 'import "sync"', id="no version"),
        pytest.param({}, 'import (\n\t"a.io/maps"\n\t"sync"\n)', id="another package"),
        pytest.param({"b.go": "package app\nvar maps int\n"}, 'import "sync"', id="a variable"),
    ],
)
def test_a_map_is_copied_by_a_loop_where_maps_is_not_to_be_had(sources, imports):
    source = getter(imports)
    assert mended(module(source) | sources) == source.replace("\treturn s.items\n", BY_LOOP)


def test_a_slice_is_copied_by_append_before_go_1_21():
    source = getter(kind="[]int")
    expected = source.replace("return s.items", "return append(s.items[:0:0], s.items...)")
    assert mended(module(source, go="1.9")) == expected


def test_a_receiver_stays_if_only_a_test_uses_the_value():
    source = sides(CASES[0].with_name("receivers.diff").read_text())[0]
    test = {"a_test.go": "package app\n\nfunc try() { Count{}.Add() }\n"}
    assert mended(module(source) | test) == source


def test_a_mend_of_one_line_is_a_suggestion_too():
    [short] = comments(scan(HEAD + method("b.mu.RLock()", "defer b.mu.Unlock()")))
    assert short.suggestion == rules.Suggestion("a.go", short.line, "\tdefer b.mu.RUnlock()")
    [long] = comments(scan(HEAD + method("b.mu.RLock()", "defer b.mu.RUnlock()", "b.n++")))
    assert (long.mend.title, long.suggestion) == ("Take `b.mu` for writing", None)


def test_a_removed_lock_is_mended_in_a_review():
    [finding] = comments(review(HEAD + locked("b.n++"), HEAD + method("b.n++")))
    after = rules.apply_edits((HEAD + method("b.n++")).encode(), finding.mend.edits)
    assert (finding.rule, after.decode()) == ("lock-removed", HEAD + locked("b.n++"))


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(locked("time.Sleep(time.Minute)").encode(), id="a wait"),
        pytest.param(
            method("b.mu.Lock()", "if b.n == 0 { return }", "b.mu.Unlock()").encode(),
            id="a return that shares its line",
        ),
    ],
)
def test_nothing_uncertain_is_offered(source):
    [finding] = comments(scan({"a.go": HEAD.encode() + source}))
    assert (finding.mend, finding.suggestion) == (None, None)


def test_a_mend_that_gives_back_only_part_of_a_lock_is_withheld():
    lock, unlock, unseen = "b.mu.Lock()", "b.mu.Unlock()", "ledger.Append()"
    pause = "<-time.After(time.Minute)"
    base = HEAD + method(lock, "b.n++", unlock, pause, lock, unseen, unlock)
    [finding] = comments(review(base, HEAD + method("b.n++", pause, unseen)))
    assert finding.mend is None
    base = HEAD + method(lock, "b.n++", unlock, pause, unseen)
    [finding] = comments(review(base, HEAD + method("b.n++", pause, unseen)))
    assert finding.mend is not None
