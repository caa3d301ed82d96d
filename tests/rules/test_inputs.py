"""Ordinary input gives the result of clean input; absurd input hides no finding elsewhere."""

import pytest

import rules
from rules.limits import MAX_FILE_BYTES, MAX_FILE_PARTS
from tests.rules.harness import Tree, comments, drawn, mismatches, scan
from tests.rules.samples import DRAIN, HEAD, SLEEPY, locked, method


def after(declaration):
    return f"{HEAD}\n{declaration}\n{DRAIN}"


def two_packages(prefix, folder=""):
    user = f"""package user
import ("time"; "{prefix}/box")
func Drain(b *box.Box) {{
	b.Mu.Lock()
	defer b.Mu.Unlock()
	time.Sleep(time.Minute) // want blocking-under-lock
}}
"""
    box = HEAD.replace("package app", "package box").replace("mu", "Mu")
    return {f"{folder}box/box.go": box, f"{folder}user/user.go": user}


def nap(constraint, statement):
    return f'{constraint}\n\npackage app\nimport "time"\nfunc nap() {{ {statement} }}\n'


ORDINARY = {
    "CRLF": SLEEPY.replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + SLEEPY,
    "Latin-1": after('// caf\xe9 lock\nvar s = "\xe9"').encode("latin-1"),
    "form feed": after("\f\n// a\fb"),
    "Unicode line separator": after('var größe = "a\u2028b"'),
    "no final newline": SLEEPY.rstrip(),
    "final type without newline": SLEEPY + "type last struct{}",
    "unformatted": SLEEPY.replace("\t", "").replace("()\ndefer", " ( ) ;defer"),
    "odd path": {"my dir/größe.go": SLEEPY},
    "empty neighbour": {"a.go": SLEEPY, "b.go": "package app"},
    "cgo": SLEEPY.replace("import (", '// #include <stdio.h>\nimport "C"\nimport ('),
    "import alias": SLEEPY.replace('"sync"', 's "sync"').replace("sync.", "s."),
    "dot import": SLEEPY.replace('"sync"', '. "sync"').replace("sync.", ""),
    "another platform": {"a_windows.go": "//go:build windows\n\n" + SLEEPY},
    "exclusive build tags": {
        "a.go": HEAD + locked("nap() // want blocking-under-lock"),
        "b.go": nap("//go:build !linux", ""),
        "c.go": nap("//go:build linux", "time.Sleep(time.Minute)"),
    },
    "nested module": {"x/go.mod": "module other.org/x\n", **two_packages("other.org/x", "x/")},
    "go.mod as typed": {"go.mod": '// a\r\nmodule "b.org/c" // d\r\n', **two_packages("b.org/c")},
    "replaced module": {
        "go.mod": 'module a.org/b\nreplace (\n\t"old.org/x" v1.0.0 => ./x // fork\n)\n',
        **two_packages("old.org/x", "x/"),
    },
    "new of a value": after("func f() (*int, []int) { return new(1 + 2), *new([]int) }"),
    "one-line group": after("const (a = 1; c = 2)"),
    "generic method": after("func (b *Box) Map[T any](t T) T { return t }"),
    "generic alias": after("type Set[T comparable] = map[T]bool"),
    "range over a function": after("func f(all func(func(int) bool)) { for range all {} }"),
}
BROKEN = {
    "open brace": "func broken() {\n\tif x {",
    "open call": "func broken() {\n\tf(1,\n}",
    "open string": 'func broken() {\n\ts := "a\n}',
    "conflict": "func broken() {\n<<<<<<< ours\n\tf()\n=======\n>>>>>>> theirs\n}",
    "open struct": "type broken struct {\n\ta int,,",
}


def recursive_getter(ways):
    fields = "".join(f"f{n} *Node; " for n in range(ways))
    returns = "".join(f"if k == {n} {{ return up(t, k).f{n} }}\n" for n in range(ways))
    return (
        f"type Node struct {{ {fields}mu sync.Mutex }}\n"
        f"func up(t *Node, k int) *Node {{\n{returns}return t\n}}\n"
        "func f(t *Node) { x := up(t, 1); x.mu.Lock(); x.mu.Unlock() }\n"
    )


def conditional_locks(count):
    fields = "".join(f"m{n} sync.Mutex\n" for n in range(count))
    steps = (f"if c({n}) {{ w.m{n}.Lock(); defer w.m{n}.Unlock() }}\n" for n in range(count))
    return f"type W struct {{\n{fields}}}\nfunc f(w *W, c func(int) bool) {{\n{''.join(steps)}}}"


REFUSED = {
    "huge file": lambda: "// " + "x" * MAX_FILE_BYTES,
    "dense file": lambda: "func f() {" + "g(1);" * MAX_FILE_PARTS + "}",
    "broken all over": lambda: "func f( {\n" * 5000,
    "nested blocks": lambda: "func f() " + "{\n" * 4000 + "}\n" * 4000,
    "conditional locks": lambda: conditional_locks(60),
    "binary": lambda: "".join(map(chr, range(256))) * 4,
}
SURVIVED = {
    "call chain": lambda: "".join(f"func f{n}() {{ f{n + 1}() }}\n" for n in range(5000)),
    "getter that calls itself": lambda: recursive_getter(40),
    "parentheses": lambda: "var x = " + "(" * 4000 + "1" + ")" * 4000,
    "long sum": lambda: "func f() int { return 1" + " + 1" * 12000 + " }",
    "circular types": lambda: "type A B\ntype B A\ntype C struct{ C }\nfunc f(a A, c C) { c.x(a) }",
    "circular constants": lambda: "const a = c\nconst c = a\nfunc f() { time.Sleep(a) }",
    "wild constants": lambda: "func f() { time.Sleep(1 << 99999999999); time.Sleep(1 / 0) }",
    "infinite sleep": lambda: locked("time.Sleep(1e999)"),
    "label declared twice": lambda: locked("again: b.n++", "again: b.n--", "goto again"),
    "label never declared": lambda: locked("if b.n > 0 { goto nowhere }"),
    "stray jumps": lambda: method("goto nowhere", "break", "continue", "fallthrough"),
}


@pytest.mark.parametrize("sources", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_input(sources):
    assert mismatches(Tree(sources), scan(sources)) == []


def test_no_go_mod():
    tree = Tree(two_packages("example.org/some/where"), module=None)
    assert mismatches(tree, rules.scan(tree)) == []


@pytest.mark.parametrize("declaration", BROKEN.values(), ids=BROKEN)
def test_a_broken_declaration_costs_only_itself(declaration):
    source = after(declaration)
    report = scan(source)
    [finding] = report.findings
    assert "// want" in source.split("\n")[finding.line - 1]
    assert {skipped.path for skipped in report.skipped} == {"a.go"}


def test_a_file_in_utf16_is_refused_by_its_encoding():
    [skipped] = scan({"a.go": SLEEPY.encode("utf-16")}).skipped
    assert "UTF-16" in skipped.reason


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_file_with_bare_carriage_returns_is_not_taken_for_one_comment(end):
    [skipped] = scan(f"// Package app naps.\n{SLEEPY}".replace("\n", "\r") + end).skipped
    assert "CR alone" in skipped.reason


@pytest.mark.parametrize("name", REFUSED | SURVIVED)
def test_absurd_input(name):
    absurd = 'package app\nimport ("sync"; "time")\n' + (REFUSED | SURVIVED)[name]()
    report = scan({"a.go": SLEEPY, "b.go": absurd})
    assert [f.function for f in comments(report) if f.path == "a.go"] == ["Box.Drain"]
    if name in REFUSED:
        assert {skipped.path for skipped in report.skipped} == {"b.go"}


def test_a_tree_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("rules.syntax.loading.MAX_TREE_BYTES", len(SLEEPY))
    assert drawn(scan({"a.go": SLEEPY, "vendor/b.go": HEAD})) == ["blocking-under-lock"]
    with pytest.raises(rules.TooLarge, match="Go source"):
        scan({"a.go": SLEEPY, "b/b.go": HEAD})


@pytest.mark.parametrize("path", ["a_test.go", "vendor/x/a.go", "x/testdata/a.go"])
def test_files_that_are_not_reported_on(path):
    assert scan({path: SLEEPY}).findings == ()


def test_generated_files_are_not_reported_on():
    assert scan("// Code generated by a tool. DO NOT EDIT.\n\n" + SLEEPY).findings == ()


def test_test_files_can_be_included():
    sources = {"a_test.go": HEAD + locked("b.Set(0)")}
    assert drawn(scan(sources, include_tests=True)) == ["double-lock"]


def test_an_object_is_still_new_after_a_long_chain_of_constructors():
    chain = "".join(
        f"func new{n}() *Box {{ b := new{n - 1}(); b.n = {n}; return b }}\n" for n in range(1, 12)
    )
    users = locked("b.n++", name="Add") + locked("print(b.n)", name="Show")
    first = "func new0() *Box { return &Box{} }\nfunc New() *Box { return new11() }\n"
    assert scan(HEAD + users + first + chain).findings == ()
