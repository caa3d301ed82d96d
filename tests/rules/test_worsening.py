"""Which changes make older code worse, and so draw a comment on a shape that is mostly meant."""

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
}}

func (c *Call) Ring() {{ c.mu.Lock(); defer c.mu.Unlock(); c.rings++ }}
func (c *Call) Rings() int {{ c.mu.Lock(); defer c.mu.Unlock(); return c.rings }}
func (c *Call) log(int) {{}}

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


def test_a_stray_read_of_a_field_does_not_hide_the_read_of_the_map_in_it():
    source = STRAY.format(package="main").replace("c.log(c.rings)", "c.log(c.by[0])")
    source = source.replace("rings int", "rings int\n\tby map[int]int")
    source += "func (c *Call) Put() { c.mu.Lock(); c.by[0]++; c.mu.Unlock() }\n"
    source += "func (c *Call) Clear() { c.mu.Lock(); c.by = nil; c.mu.Unlock() }\n"
    [finding] = review(*sides(source)).findings
    assert (finding.severity, finding.reasons[-1].code) == ("warning", "no-witness")
