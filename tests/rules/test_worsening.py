"""Which changes make older code worse, and so draw a comment on a shape that is mostly meant."""

from pathlib import Path

import pytest

from tests.rules.harness import review, sides

DEPOT = """package app

import (
	"net/http"
	"sync"
	"time"
)

type Depot struct {
	mu    sync.Mutex
	stock int
	sent  chan int
}

func (d *Depot) Stock() int { d.mu.Lock(); defer d.mu.Unlock(); return d.stock }
func (d *Depot) Add() { d.mu.Lock(); defer d.mu.Unlock(); d.stock++ }
func (d *Depot) Take() { d.mu.Lock(); defer d.mu.Unlock(); d.stock-- }
"""
REQUEST, NAP = 'http.Get("http://localhost")', "time.Sleep({} * time.Second)"
BRIEF_NAP = "time.Sleep(time.Millisecond)"


def depot(old_wait, new_wait, *, is_new_function):
    audit = f"func (d *Depot) Audit() {{ d.mu.Lock(); defer d.mu.Unlock(); {old_wait} }}\n"
    mark = "+" * is_new_function
    return f"""{DEPOT}{audit}
{mark}func (d *Depot) Order(urgent bool) {{
{mark}	d.mu.Lock()
{mark}	defer d.mu.Unlock()
+	if urgent {{
+		{new_wait}
+	}}
{mark}}}
"""


@pytest.mark.parametrize(
    ("old_wait", "new_wait", "is_new_function", "severity"),
    [
        ("", REQUEST, False, "warning"),
        (BRIEF_NAP, REQUEST, False, "warning"),
        (REQUEST, REQUEST, False, "note"),
        ("", REQUEST, True, "note"),
        ("", NAP.format(9), True, "warning"),
        (REQUEST, NAP.format(9), False, "warning"),
        (NAP.format(5), NAP.format(9), False, "warning"),
        (NAP.format(20), NAP.format(9), False, "note"),
    ],
)
def test_a_new_wait_must_slow_its_lock(old_wait, new_wait, is_new_function, severity):
    [finding] = review(*sides(depot(old_wait, new_wait, is_new_function=is_new_function))).findings
    assert (finding.function, finding.severity) == ("Depot.Order", severity)
    assert (finding.reasons[-1].code == "nothing-worsened") == (severity == "note")


STRAY = """package {package}

import "sync"

type Call struct {{
	mu    sync.Mutex
	rings int
	onLog func(int)
}}

func (c *Call) Ring() {{ c.mu.Lock(); defer c.mu.Unlock(); c.rings++ }}
func (c *Call) Rings() int {{ c.mu.Lock(); defer c.mu.Unlock(); return c.rings }}
func (c *Call) log(n int) {{ c.onLog(n) }}

func (c *Call) Answer() {{
	c.log(0)
+	c.log(c.rings)
}}

func main() {{
	c := lookUp()
	c.Ring()
	c.Answer()
}}
"""


@pytest.mark.parametrize(("package", "severity"), [("phone", "warning"), ("main", "note")])
def test_a_stray_use_of_a_kept_guard_needs_a_witness(package, severity):
    [finding] = review(*sides(STRAY.format(package=package))).findings
    assert (finding.severity, finding.reasons[0].code) == (severity, "guarded-before")


def test_a_stray_use_in_a_function_that_the_change_leaves_alone_is_a_note():
    source = STRAY.format(package="phone").replace("\n+\t", "\n\t").replace("Answer", "answer")
    base = source + "func New() *Call { c := &Call{}; c.answer(); return c }\n"
    [finding] = review(base, base + "func (c *Call) Pick() { c.log(1); c.answer() }\n").findings
    assert (finding.function, finding.severity) == ("Call.answer", "note")


@pytest.mark.parametrize(
    ("package", "last_reason"), [("phone", "guarded-before"), ("main", "nothing-worsened")]
)
def test_a_read_of_a_kept_map_is_no_stray_use_but_needs_a_witness(package, last_reason):
    source = STRAY.format(package=package).replace("c.log(c.rings)", "c.log(c.by[0])")
    source = source.replace("rings int", "rings int\n\tby map[int]int")
    source += "func (c *Call) Put() { c.mu.Lock(); c.by[0]++; c.mu.Unlock() }\n"
    source += "func (c *Call) Clear() { c.mu.Lock(); c.by = nil; c.mu.Unlock() }\n"
    [finding] = review(*sides(source)).findings
    assert finding.reasons[-1].code == last_reason


@pytest.mark.parametrize(("getters", "last_reason"), [(1, "weak-habit"), (5, "stray-use")])
def test_a_stray_read_of_a_field_that_is_only_set_needs_a_strong_habit(getters, last_reason):
    source = STRAY.format(package="phone").replace("Ring() {", "Ring(n int) {")
    source = source.replace("c.rings++", "c.rings = n").replace("c.Ring()", "c.Ring(1)")
    for number in range(1, getters):
        source += f"func (c *Call) Log{number}() {{ c.mu.Lock(); c.log(c.rings); c.mu.Unlock() }}\n"
    [finding] = review(*sides(source)).findings
    assert (finding.reasons[-1].code, finding.severity == "note") == (last_reason, getters == 1)


@pytest.mark.parametrize(("handover", "severity"), [("", "note"), ("c.line.Dial();", "warning")])
def test_an_interface_is_a_hook_unless_its_setter_uses_the_old_one(handover, severity):
    source = STRAY.format(package="phone").replace("c.log(c.rings)", "c.line.Dial()")
    source = source.replace("rings int", "rings int\n\tline interface{ Dial() }")
    setter = f"c.mu.Lock(); defer c.mu.Unlock(); {handover}\nc.line = line"
    source += f"func (c *Call) Use(line interface{{ Dial() }}) {{ {setter} }}\n"
    for number in range(5):
        source += f"func (c *Call) End{number}() {{ c.mu.Lock(); c.line.Dial(); c.mu.Unlock() }}\n"
    [finding] = review(*sides(source)).findings
    assert finding.severity == severity


DESK = """package main

import "sync"

type Line struct{ mu sync.Mutex }

type Desk struct {
	mu    sync.Mutex
	lines map[int]*Line
}

func (d *Desk) connect(n int) {
	d.mu.Lock()
	line := d.lines[n]
	d.mu.Unlock()
	if line == nil {
		d.mu.Lock()
		d.lines[n] = &Line{}
		d.mu.Unlock()
	}
}

func (d *Desk) serve(calls chan int) {
	for n := range calls {
		d.connect(n)
	}
}

func (d *Desk) Open(calls chan int) {
	go d.serve(calls)
+	go d.connect(0)
}
"""


def test_a_new_caller_only_exposes_an_old_gap():
    [finding] = review(*sides(DESK)).findings
    assert (finding.rule, finding.reasons[-1].code) == ("stale-check", "exposed")


@pytest.mark.parametrize(("conditions", "severity"), [(1, "warning"), (2, "note")])
def test_a_request_counts_behind_one_condition_at_most(conditions, severity):
    source = depot("", "d.step0()", is_new_function=False)
    for number in range(conditions):
        inner = REQUEST if number == conditions - 1 else f"d.step{number + 1}()"
        source += f"func (d *Depot) step{number}() {{ if d.stock > {number} {{ {inner} }} }}\n"
    [finding] = review(*sides(source)).findings
    assert finding.severity == severity


def test_a_request_that_another_object_makes_is_a_note():
    source = depot("", "Courier{}.Ask()", is_new_function=False)
    source += f"type Courier struct{{}}\nfunc (Courier) Ask() {{ {REQUEST} }}\n"
    [finding] = review(*sides(source)).findings
    assert (finding.severity, finding.reasons[-1].code) == ("note", "others-business")


KITCHEN = """package app

import "sync"

type Kitchen struct {{
	mu     sync.Mutex
	orders chan int
	served int
}}

func New() *Kitchen {{
	k := &Kitchen{{orders: make(chan int, {room})}}
	go k.cook()
	return k
}}

func (k *Kitchen) cook() {{
	for dish := range k.orders {{
		k.mu.Lock()
		k.served += dish
		k.mu.Unlock()
	}}
}}

func (k *Kitchen) Order(dish int) {{
	k.mu.Lock()
	defer k.mu.Unlock()
+	k.orders <- dish
}}
"""


@pytest.mark.parametrize(("room", "last_reason"), [(0, "standoff"), (50, "buffered")])
def test_a_standoff_that_needs_a_full_buffer_is_a_note(room, last_reason):
    [finding] = review(*sides(KITCHEN.format(room=room))).findings
    assert (finding.reasons[-1].code, finding.severity == "note") == (last_reason, room > 0)


@pytest.mark.parametrize(
    ("call", "severity"),
    [
        ("r.own.dismiss()", "warning"),
        ("r.remote.shutAll()", "warning"),
        ("r.remote.shut()", "note"),
    ],
)
def test_a_likely_standoff_is_a_comment_only_if_the_holder_picks_what_it_awaits(call, severity):
    source = (Path(__file__).parent / "fixtures/standoff_beyond_a_third_object.go").read_text()
    base, head = (source.replace("r.remote.shut()", work) for work in ("r.names = 0", call))
    assert [finding.severity for finding in review(base, head).findings] == [severity]
