import pytest

from tests.rules.harness import drawn, review, scan, sides
from tests.rules.samples import SLEEPY

STORE = """package store

import "sync"

type Store struct {
	mu    sync.Mutex
	items map[string]int
}

func (s *Store) Put(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items[key]++
}

func (s *Store) Has(key string) bool {
	return s.items[key] > 0
}
"""
SAFE_STORE = STORE.replace("\treturn s.", "\ts.mu.Lock()\n\tdefer s.mu.Unlock()\n\treturn s.")
PEEK = "func Peek(key string, s *Store) bool { return s.items[key] > 0 }\n"
COMMAND = """package main

import "example.com/app/store"

var shared *store.Store

func serve(keys chan string) {
	for key := range keys {
		%s
	}
}

func audit(keys chan string) {
	for key := range keys {
		%s
	}
}

func main() {
	go serve(nil)
	go serve(nil)
	go audit(nil)
	select {}
}
"""
PUT, HAS = "shared.Put(key)", "println(shared.Has(key))"


def program(serves, audits, store=STORE):
    return {"store/store.go": store, "cmd/app/main.go": COMMAND % (serves, audits)}


def told(report):
    [finding] = report.findings
    return finding.severity, [reason.code for reason in finding.reasons]


def test_the_users_of_a_library_are_a_witness():
    assert told(scan({"store/store.go": STORE})) == ("warning", ["guarded-map"])


def test_two_goroutines_of_a_command_are_a_witness():
    assert told(scan(program(PUT, HAS))) == ("warning", ["guarded-map"])


@pytest.mark.parametrize(
    "sources",
    [program(PUT, "println(key)"), program(PUT, "store.Peek(key, shared)", SAFE_STORE + PEEK)],
    ids=["nothing calls it", "it reaches into another object"],
)
def test_without_a_witness_a_scan_gives_a_note(sources):
    assert told(scan(sources)) == ("note", ["guarded-map", "no-witness", "long-standing"])


def test_a_change_that_takes_the_lock_away_needs_no_witness():
    base, head = (program(PUT, "println(key)", store) for store in (SAFE_STORE, STORE))
    assert told(review(base, head)) == ("warning", ["lock-narrowed"])


def test_a_registry_that_only_init_fills_is_safe_to_read():
    registry = """package store
import "sync"
var mu sync.Mutex
var kinds = map[string]int{}
func Register(kind string) { mu.Lock(); defer mu.Unlock(); kinds[kind]++ }
func Knows(kind string) bool { return kinds[kind] > 0 }
"""
    command = COMMAND.replace("var shared *store.Store", 'func init() { store.Register("a") }')

    def scanned(serves):
        main = command % (serves, "println(store.Knows(key))")
        return told(scan({"store/store.go": registry, "cmd/app/main.go": main}))

    assert scanned("println(key)") == ("note", ["guarded-map", "written-by-init"])
    assert scanned("store.Register(key)") == ("warning", ["guarded-map"])


@pytest.mark.parametrize(
    ("outer", "inner", "severity"),
    [("%s", "%s", "error"), ("if b.a { %s }", "%s", "warning"), (*["if b.a { %s }"] * 2, "note")],
)
def test_each_condition_on_the_way_makes_a_reentry_less_certain(outer, inner, severity):
    source = f"""package p
import "sync"
type Box struct {{ mu sync.Mutex; a bool }}
func (b *Box) Open() {{ b.mu.Lock(); defer b.mu.Unlock(); b.lift() }}
func (b *Box) lift() {{ {outer % "b.peek()"} }}
func (b *Box) peek() {{ {inner % "b.mu.Lock(); b.mu.Unlock()"} }}
"""
    assert told(scan(source))[0] == severity


def test_rewriting_a_function_is_no_witness_for_its_new_state():
    empty = "package store\ntype Store struct{}\nfunc (s *Store) Put(key string) {}\n"
    empty += "func (s *Store) Has(key string) bool { return false }\n"
    base, head = (program(PUT, "println(key)", store) for store in (empty, STORE))
    assert told(review(base, head)) == ("note", ["guarded-map", "no-witness", "nothing-worsened"])
    assert told(review(program(PUT, HAS, empty), program(PUT, HAS))) == ("warning", ["guarded-map"])


@pytest.mark.parametrize(
    ("way", "severity", "evidence"),
    [
        ("%s", "error", "plain-cycle"),
        ("if b.off { return }; %s", "warning", "cycle"),
        ("if b.off { %s }", "note", "uncertain-cycle"),
    ],
    ids=["always", "after an early return", "in a branch"],
)
def test_a_cycle_is_as_certain_as_the_way_to_its_second_lock(way, severity, evidence):
    source = f"""package p
import "sync"
type Box struct {{ lid, latch sync.Mutex; off bool }}
func (b *Box) Open() {{ b.lid.Lock(); defer b.lid.Unlock(); b.latch.Lock(); b.latch.Unlock() }}
func (b *Box) Shut() {{ b.latch.Lock(); defer b.latch.Unlock(); b.lower() }}
func (b *Box) lower() {{ {way % "b.lid.Lock(); b.lid.Unlock()"} }}
"""
    findings = scan(source).findings
    assert (findings[0].severity, findings[0].reasons[0].code) == (severity, evidence)


def test_an_error_that_is_never_reassigned_is_known_not_to_be_nil_whatever_its_name():
    source = """package p
import ("errors"; "sync")
var %s = errors.New("shut")
type Gate struct { mu sync.Mutex; shut bool }
func (g *Gate) enter() error { g.mu.Lock(); if g.shut { g.mu.Unlock(); return %s }; return nil }
func (g *Gate) Pass() { if err := g.enter(); err != nil { return }; g.mu.Unlock() }
"""
    for name in ("ErrShut", "shutFailure"):
        assert scan(source % (name, name)).findings == ()


def test_an_error_variable_that_is_never_set_is_no_sentinel():
    source = """package p
import "sync"
var failure error
var mu sync.Mutex
func put(err error) { if err == nil { mu.Lock(); mu.Unlock() } }
func Put() { mu.Lock(); put(failure); mu.Unlock() }
"""
    assert [finding.rule for finding in scan(source).findings] == ["double-lock"]


HOOKS = """package hooks

import "sync"

type List struct {
	mu    sync.Mutex
	names map[string]bool
}

func (l *List) Add(name string) { l.mu.Lock(); defer l.mu.Unlock(); l.names[name] = true }
func (l *List) Has(name string) bool { return l.names[name] }

func With(name string) *List {
	l := &List{names: map[string]bool{}}
	l.Add(name)
	return l
}
"""


@pytest.mark.parametrize(
    ("folder", "rules"), [("hooks", ["unguarded-access"]), ("internal/hooks", [])]
)
def test_an_internal_package_has_no_callers_but_those_in_the_tree(folder, rules):
    assert drawn(scan({f"{folder}/list.go": HOOKS})) == rules


SET_UP = """package store

import "sync"

type Store struct {
	mu          sync.Mutex
	owner, home string
}

func (s *Store) Open(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owner = key + "@"
	s.home = "/" + key
}

func (s *Store) Home() string {
-	s.mu.Lock()
-	defer s.mu.Unlock()
	return s.home
}
"""
HOME = "println(shared.Home())"


def test_a_read_of_what_is_only_set_up_needs_a_witness_when_it_loses_its_lock():
    def reviewed(serves, audits):
        return told(review(*(program(serves, audits, store) for store in sides(SET_UP))))

    assert reviewed("", "") == ("note", ["lock-taken-away", "set-once"])
    assert reviewed("", HOME) == ("warning", ["lock-narrowed"])
    assert reviewed("shared.Open(key); " + HOME, "") == ("warning", ["lock-narrowed"])


def test_what_a_handler_writes_is_not_only_set_up():
    handler = (
        'http.HandleFunc("/", func(http.ResponseWriter, *http.Request) { shared.Open("a"); %s })'
    )
    main = COMMAND.replace("select {}", handler % HOME).replace(
        "import", 'import "net/http"\nimport'
    )
    trees = ({"store/store.go": store, "cmd/main.go": main % ("", "")} for store in sides(SET_UP))
    assert told(review(*trees)) == ("warning", ["lock-narrowed"])


def test_the_package_at_a_modules_root_is_a_library_even_if_a_tool_links_it():
    tool = COMMAND.replace('"example.com/app/store"', 'store "example.com/app"')
    tool %= "", ""
    base, head = ({"store.go": store, "cmd/tool/main.go": tool} for store in sides(SET_UP))
    assert told(review(base, head)) == ("warning", ["lock-narrowed"])


@pytest.mark.parametrize(
    ("folder", "helper", "rules"),
    [
        ("storetest", "t *testing.T", []),
        ("storetest", "", ["blocking-under-lock"]),
        ("store", "t *testing.T", ["blocking-under-lock"]),
    ],
)
def test_a_package_that_is_named_for_tests_and_offers_them_helpers_is_a_double(
    folder, helper, rules
):
    checks = f'package app\nimport "testing"\nfunc Check({helper}) {{}}\n'
    assert drawn(scan({f"{folder}/box.go": SLEEPY, f"{folder}/check.go": checks})) == rules


def test_a_setter_that_a_program_never_calls_does_not_race_with_itself():
    store = SAFE_STORE + "func (s *Store) Reset(key string) { s.items[key] = 0 }\n"
    assert drawn(scan(program(PUT, HAS, store))) == []
    assert drawn(scan(program("shared.Reset(key)", PUT, store))) == ["unguarded-access"]


@pytest.mark.parametrize(("target", "rules"), [("each", []), ("all[0]", ["unguarded-access"])])
def test_goroutines_from_a_loop_are_a_witness_only_if_they_share_the_object(target, rules):
    source = f"""package main
import "sync"
type Job struct {{ mu sync.Mutex; done map[int]bool }}
func (j *Job) finish(n int) {{ j.mu.Lock(); defer j.mu.Unlock(); j.done[n] = true }}
func (j *Job) run() {{
	println(j.done[0])
	j.finish(1)
}}
var all []*Job
func main() {{
	for _, each := range all {{
		go func() {{ {target}.run(); println(each) }}()
	}}
}}
"""
    assert drawn(scan(source)) == rules
