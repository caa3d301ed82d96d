"""The cache and the second process change how long an analysis takes, and nothing else."""

import os
import random
import re
import signal
from pathlib import Path

import pytest

import rules
from rules.changes import runs
from rules.changes.revision import Revision
from rules.forking import Aside
from rules.go import loading, units
from rules.go.packing import pack, unpack
from tests.rules.harness import Tree, review, scan, sides
from tests.rules.samples import SLEEPY
from tests.rules.test_properties import each_source, join, split


class Memory(dict):
    put = dict.__setitem__

    def __bool__(self):
        return True


def bound(sources, cache=None):
    tree = Tree(sources)
    [files] = loading.Loader(cache, None).load(tree, include_tests=False)
    revision = Revision(tree, files, rules.Options())
    revision.units = units.Units(cache, None).of_one(revision.unbound)
    return revision.units


@each_source
def test_a_warm_cache_gives_the_same_report_without_writing(source):
    cache, expected = Memory(), scan(source)
    assert rules.scan(Tree(source), cache=cache) == expected
    assert len(cache) == 3
    cache.put = lambda key, value: pytest.fail("the entry was not used")
    assert rules.scan(Tree(source), cache=cache) == expected


@each_source
def test_unpacking_loses_nothing(source):
    originals = bound(source)
    copies = unpack(pack(originals), originals[0].source)
    assert pack(copies) == pack(originals)
    for unit, copy in zip(originals, copies, strict=True):
        for body, twin in zip(unit.bodies, copy.bodies, strict=True):
            assert [repr(b.ops) for b in body.blocks] == [repr(b.ops) for b in twin.blocks]


DAMAGE = {
    "empty": lambda entry: b"",
    "cut short": lambda entry: entry[: len(entry) // 2],
    "another shape": lambda entry: b"\x01",
    "invalid text": lambda entry: entry.replace(b"Sleep", b"\xffleep"),
    "other text": lambda entry: entry.replace(b"Sleep", b"Sheep"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_cache_entry_is_rebuilt(damage):
    cache = Memory()
    expected = rules.scan(Tree(SLEEPY), cache=cache)
    whole = dict(cache)
    cache.update({key: damage(entry) for key, entry in whole.items()})
    assert rules.scan(Tree(SLEEPY), cache=cache) == expected
    assert cache == whole


EDITS = [
    (r"sync\.(RW)?Mutex", "sync.WaitGroup"),
    (r"^\t(\w+) +sync\.", r"\tsync."),
    (r"\*(\w+)$", r"\1"),
    (r"map\[\w+\]", "[]"),
    (r"\bint$", "chan int"),
    (r"\) (\w+)\(", ") String("),
    (r"\) (\w+)\(", r") \1Renamed("),
    (r"\) (error|bool|int) \{", ") func() {"),
    (r"struct \{\n", "struct {\n\tfirst func()\n"),
    (r"\d+", "7"),
    (r"(?s).*", ""),
]


@each_source
def test_edits_in_other_files_never_leave_a_stale_entry(source):
    """Each declaration is a file, so an edit changes what cached files mean."""
    head, declarations = split(source)
    chance, cache = random.Random(7), Memory()
    for _ in range(12):
        files = {f"f{n}.go": join(head, [text]) for n, text in enumerate(declarations)}
        assert [pack([u]) for u in bound(files, cache)] == [pack([u]) for u in bound(files)]
        for n in chance.sample(range(len(declarations)), 3):
            fitting = [edit for edit in EDITS if re.search(edit[0], declarations[n], re.M)]
            declarations[n] = re.sub(*chance.choice(fitting), declarations[n], count=1, flags=re.M)


USER = "package app\nfunc run(s *server) { s.conn.Send(); s.all = pairs{{s.conn, nil}} }"
UNNAMED = """package app
import "sync"
type server struct { mu sync.Mutex; conn *link; all pairs }
type link struct { wire }
type wire struct { n int }
type other struct { n int }
func (w *wire) Send() {}
func (o *other) Send() {}
type pairs []pair
type pair struct { a, b *link }
"""


@pytest.mark.parametrize(("old", "new"), [("{ wire }", "{ other }"), ("a, b", "b, a")])
def test_a_file_is_bound_again_when_a_type_that_it_never_names_changes(old, new):
    cache, edited = Memory(), {"a.go": USER, "b.go": UNNAMED.replace(old, new)}
    before = pack(bound({"a.go": USER, "b.go": UNNAMED}, cache)[:1])
    assert before != pack(bound(edited, cache)[:1]) == pack(bound(edited)[:1])


CALLER = """package app
import "example.org/kit"
func run(s *server, mu *kit.Mutex) { s.limits.Check(); mu.Lock() }
"""
CALLED = """package app
import ("sync"; "example.org/kit")
type server struct { mu sync.Mutex; limits limits }
type limits struct { n int }
func (l *limits) Check() {}
type other struct { guard *kit.Mutex }
"""


@pytest.mark.parametrize(("old", "new"), [("l *limits", "l limits"), ("*kit", "kit")])
def test_a_file_is_bound_again_when_a_pointer_elsewhere_becomes_a_value(old, new):
    cache, edited = Memory(), {"a.go": CALLER, "b.go": CALLED.replace(old, new)}
    before = pack(bound({"a.go": CALLER, "b.go": CALLED}, cache)[:1])
    assert before != pack(bound(edited, cache)[:1]) == pack(bound(edited)[:1])


def test_an_unrelated_declaration_keeps_a_file_cached():
    cache = Memory()
    bound({"a.go": USER, "b.go": UNNAMED}, cache)
    cached = [key for key in cache if Tree(USER).files["a.go"] in key]
    grown = UNNAMED.replace("all pairs", "all pairs; more int") + "func (w *wire) Extra() {}"
    bound({"a.go": USER, "b.go": grown}, cache)
    assert [key for key in cache if Tree(USER).files["a.go"] in key] == cached != []


PADDING = {f"p{n}/a.go": SLEEPY + "\n" * n for n in range(4)}
CHANGES = sorted((Path(__file__).parent / "reviews").glob("*.diff"))


@pytest.mark.parametrize("change", CHANGES, ids=lambda path: path.stem)
def test_a_forked_review_equals_one_in_a_single_process(change, monkeypatch):
    base, head = ({"a.go": side, **PADDING} for side in sides(change.read_text()))
    expected = review(base, head), review(head, base)
    monkeypatch.setattr(runs, "_FUNCTIONS_WORTH_A_FORK", 0)
    monkeypatch.setattr(loading, "_BYTES_WORTH_A_FORK", 0)
    monkeypatch.setattr(units, "_BYTES_WORTH_A_FORK", range(10**9))
    for module in (runs, loading, units):
        monkeypatch.setattr(module, "usable_cores", lambda: 3)
    assert (review(base, head), review(head, base)) == expected


def die(subject):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_forked_process_passes_on_its_errors_and_its_death():
    with Aside("text", fork=True) as aside:
        length, number, death = aside.ask(len), aside.ask(int), aside.ask(die)
        with pytest.raises(ValueError, match="text"):
            number()
        assert length() == 4
        with pytest.raises(ChildProcessError, match="killed"):
            death()
