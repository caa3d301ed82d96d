"""The cache changes how long an analysis takes, and nothing else."""

import random
import re

import pytest

import rules
from rules.changes import revision
from rules.ir import units
from rules.ir.packing import pack, unpack
from rules.syntax import loading
from tests.rules.harness import Tree, drawn, each_but_mostly_slow, review, scan, sides
from tests.rules.samples import HEAD, SLEEPY, method
from tests.rules.test_properties import CHANGES, each_source, join, split


class Memory(dict):
    put = dict.__setitem__

    def __bool__(self):
        return True


def bound(sources, cache=None):
    tree = Tree(sources)
    [files] = loading.Loader(cache, None).load(tree, include_tests=False)
    return units.Units(cache, None).of_one(revision.Revision(tree, files, rules.Options()).unbound)


@each_source
def test_a_warm_cache_gives_the_same_report_without_writing(source):
    cache, expected = Memory(), scan(source)
    rules.scan(Tree(source), rules.Options(mending=rules.Mending(lambda _: ())), cache=cache)
    assert len(cache) == 4
    assert rules.scan(Tree(source), cache=cache) == expected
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


@pytest.mark.parametrize("path", ["caf\udce9.go", "caf\udce9/a.go"], ids=["file", "folder"])
def test_a_path_need_not_be_utf8(path):
    base = {"a.go": SLEEPY, path: SLEEPY + method("b.mu.Lock()", "b.Set(1)", "b.mu.Unlock()")}
    head, cache = base | {"b.go": "package app"}, Memory()
    assert path in [finding.path for finding in rules.scan(Tree(base), cache=cache).findings]
    assert rules.review(Tree(base), Tree(head), cache=cache).findings == ()
    fixed = rules.review(Tree(head), Tree({"a.go": SLEEPY}), cache=cache).fixed
    assert {finding.path for finding in fixed} == {path}


@pytest.mark.parametrize(
    "huge", ["(1<<32)*(1<<32)", "-(1<<63)-1", "(1<<63)/-1*2", "9<<63", "1e308", "1e400"]
)
def test_a_huge_constant_can_be_cached(huge):
    uses = f"use(make(chan int, {huge}), {huge})", f"for i := 0; i <= {huge}; i++ {{ use() }}"
    source = SLEEPY + method(*uses)
    assert drawn(rules.scan(Tree(source), cache=Memory())) == ["blocking-under-lock"]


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


WRAPPING = """package app
import "sync"
type server struct { mu, other sync.Mutex }
func (s *server) enter() { s.mu.Lock() }
"""


@pytest.mark.parametrize(
    ("old", "new"), [("s.mu.", "s.other."), ("Lock()", "Lock(); use()"), ("sync.Mutex", "file")]
)
def test_a_file_is_bound_again_when_a_lock_wrapper_elsewhere_changes(old, new):
    caller = {"a.go": "package app\nfunc run(s *server) { s.enter() }"}
    cache, edited = Memory(), caller | {"b.go": WRAPPING.replace(old, new)}
    before = pack(bound(caller | {"b.go": WRAPPING}, cache)[:1])
    assert before != pack(bound(edited, cache)[:1]) == pack(bound(edited)[:1])


def test_a_file_is_bound_again_when_a_generic_function_returns_its_other_argument():
    generic = WRAPPING + "func pick[A, B any](a A, b B) A { panic(0) }"
    caller = {"a.go": "package app\nfunc run(s *server, n []int) { pick(s, n).mu.Lock() }"}
    cache, edited = Memory(), caller | {"b.go": generic.replace(") A {", ") B {")}
    before = pack(bound(caller | {"b.go": generic}, cache)[:1])
    assert before != pack(bound(edited, cache)[:1]) == pack(bound(edited)[:1])


def test_an_unrelated_declaration_keeps_a_file_cached():
    cache = Memory()
    bound({"a.go": USER, "b.go": UNNAMED}, cache)
    cached = [key for key in cache if Tree(USER).files["a.go"] in key]
    grown = UNNAMED.replace("all pairs", "all pairs; more int") + "func (w *wire) Extra() {}"
    bound({"a.go": USER, "b.go": grown}, cache)
    assert [key for key in cache if Tree(USER).files["a.go"] in key] == cached != []


LAYERS = {
    "go.mod": "module example.com/app",
    "low/low.go": "package low\ntype Link struct{ n int }\nfunc (l *Link) Close() {}",
    "mid/mid.go": 'package mid\nimport "example.com/app/low"\ntype Pool struct{ Link *low.Link }',
    "top/top.go": """package top
import "example.com/app/mid"
func run(pool *mid.Pool) { pool.Link.Send() }""",
    "cmd/cmd.go": 'package main\nimport _ "example.com/app/top"\ntype Link struct{ n int }',
}


@pytest.mark.parametrize(("path", "is_seen"), [("low/low.go", True), ("cmd/cmd.go", False)])
def test_a_new_method_rebinds_only_the_packages_that_can_meet_it(path, is_seen):
    cache, grown = Memory(), LAYERS | {path: LAYERS[path] + "\nfunc (l *Link) Send() {}"}
    bound(LAYERS, cache)
    assert [pack([u]) for u in bound(grown, cache)] == [pack([u]) for u in bound(grown)]
    entries = [key for key in cache if Tree(LAYERS).files["top/top.go"] in key]
    assert len(entries) == (3 if is_seen else 2)  # It is lowered once.


@each_but_mostly_slow("change", CHANGES)
def test_a_recalled_base_gives_the_same_review(change):
    """Each tree is first a head, whose faults depend on its base, and then a base."""
    base, head = sides(change.read_text())
    cache = Memory()
    for old, new in [(base, head), (head, base), (base, head), (head, head + "\n")]:
        assert rules.review(Tree(old), Tree(new), cache=cache) == review(old, new)


@pytest.mark.slow
@each_source
def test_a_history_is_reviewed_alike_with_and_without_the_cache(source):
    head, declarations = split(source)
    chance, cache, base = random.Random(11), Memory(), source
    for _ in range(6):
        kept = [text for text in declarations if text.startswith("type") or chance.random() < 0.8]
        rows = join(head, kept).split("\n")
        new = "\n".join(row for row in rows if "ock()" not in row or chance.random() < 0.9)
        assert rules.review(Tree(base), Tree(new), cache=cache) == review(base, new)
        base = new


def test_a_recalled_base_is_not_analysed_again(monkeypatch):
    cache, analysed = Memory(), []
    rules.review(Tree(HEAD), Tree(SLEEPY), cache=cache)
    real = revision.Analysis
    monkeypatch.setattr(revision, "Analysis", lambda *args: analysed.append(args) or real(*args))
    bumped = {"go.mod": "module example.com/app\nrequire example.org/kit v1.2.0\n", "a.go": SLEEPY}
    grown = bumped | {"a.go": SLEEPY + method("b.mu.Lock()", "b.Set(1)", "b.mu.Unlock()")}
    assert drawn(rules.review(Tree(bumped), Tree(grown), cache=cache)) == ["double-lock"]
    assert len(analysed) == 1


@pytest.mark.parametrize(
    "earlier", [{"disabled": frozenset({"blocking-under-lock"})}, {"min_wait_seconds": 3600}]
)
def test_a_base_is_not_recalled_under_other_options(earlier):
    cache = Memory()
    rules.scan(Tree(SLEEPY), rules.Options(**earlier), cache=cache)
    report = rules.review(Tree(SLEEPY), Tree(HEAD), cache=cache)
    assert [finding.rule for finding in report.fixed] == ["blocking-under-lock"]


def test_a_switch_is_bound_again_when_its_type_gets_another_constant():
    user = "package app\nfunc run(t tide) { switch t { case ebb, flood: use() } }"
    constants = "package app\ntype tide int\nconst ( ebb tide = iota; flood )\n"
    cache, edited = Memory(), {"a.go": user, "b.go": constants + "const slack tide = 2"}
    before = pack(bound({"a.go": user, "b.go": constants}, cache)[:1])
    assert before != pack(bound(edited, cache)[:1]) == pack(bound(edited)[:1])


@pytest.mark.parametrize(("old", "new"), [("== shut", "!= shut"), ("shut = 1", "shut = 2")])
def test_a_caller_is_bound_again_when_the_condition_that_it_asks_for_changes(old, new):
    files = {
        "door.go": "package app\ntype Door struct{ state int }\n",
        "states.go": "package app\nconst shut = 1\n",
        "asks.go": "package app\nfunc (d *Door) isShut() bool { return d.state == shut }\n",
        "knock.go": "package app\nfunc Knock(d *Door) { if d.isShut() { println() } }\n",
    }
    changed, cache = {path: source.replace(old, new) for path, source in files.items()}, Memory()

    def caller(sources, cache=None):
        return pack([unit for unit in bound(sources, cache) if unit.source.path == "knock.go"])

    assert caller(files, cache) != caller(changed) == caller(changed, cache)
