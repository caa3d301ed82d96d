"""A comment is as sure as its evidence, and names only parties that can take part."""

import pytest

from tests.rules.harness import comments, drawn, review, scan

PIER = """package app

import (
	"crypto/tls"
	"encoding/json"
	"os"
	"sync"
	"time"
)

type Pier struct {
	mu     sync.Mutex
	Berths int
	boats  []string
	fees   map[string]int
	quit   chan struct{}
}

func (p *Pier) Moor(boat string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.boats = append(p.boats, boat)
	p.Berths--
}
"""
COPIES = {
    "func (p Pier) Stop() { close(p.quit) }": False,
    "func (p *Pier) JSON() { now := *p; json.Marshal(now) }": False,
    "func Named(c *tls.Config) *tls.Config { own := *c; return &own }": False,
    "func (p Pier) Free() int { p.mu.Lock(); defer p.mu.Unlock(); return p.Berths }": True,
    "func (p Pier) Twice(boat string) { p.Moor(boat) }": True,
    "func (p *Pier) Twin() *Pier { twin := *p; return &twin }": True,
}


@pytest.mark.parametrize(("code", "is_used"), COPIES.items())
def test_a_scan_comments_on_a_copy_only_if_its_lock_can_be_used(code, is_used):
    [copy] = [f for f in scan(PIER + code).findings if f.rule == "lock-copy"]
    assert copy.severity == ("warning" if is_used else "note")


def test_a_change_that_makes_an_older_function_copy_draws_a_comment():
    base, head = (PIER + f"func (p {to}) Stop() {{ close(p.quit) }}" for to in ("*Pier", "Pier"))
    assert drawn(review(base, head)) == ["lock-copy"]


@pytest.mark.parametrize(
    ("receiver", "severity"), [("", "error"), ("func Hear(b *Bell) { <-b.Rings }", "note")]
)
def test_a_send_that_has_a_receiver_is_not_shown_to_hold_up_a_shutdown(receiver, severity):
    code = f"""
type Bell struct {{ mu sync.Mutex; Rings chan int; quit chan bool }}
func NewBell() *Bell {{ return &Bell{{Rings: make(chan int), quit: make(chan bool)}} }}
func (b *Bell) Ring() {{
	b.mu.Lock()
	defer b.mu.Unlock()
	select {{
	case b.Rings <- 1:
	case <-b.quit:
	}}
}}
func (b *Bell) Stop() {{ b.mu.Lock(); defer b.mu.Unlock(); close(b.quit) }}
{receiver}
"""
    stalls = [f for f in scan(PIER + code).findings if f.rule == "blocking-under-lock"]
    assert [stall.severity for stall in stalls] == [severity]


def test_a_constructor_is_not_said_to_wait_for_the_lock_of_its_own_object():
    code = """
func NewPier() *Pier { p := &Pier{}; p.mu.Lock(); p.Berths = 9; p.mu.Unlock(); return p }
func (p *Pier) Free() int { p.mu.Lock(); defer p.mu.Unlock(); return p.Berths }
func (p *Pier) Dredge() { p.mu.Lock(); defer p.mu.Unlock(); time.Sleep(time.Minute) }
"""
    [stall] = scan(PIER + code).findings
    assert sorted(waiter.function for waiter in stall.waiters) == ["Pier.Free", "Pier.Moor"]


def test_the_other_party_is_one_that_runs_elsewhere():
    code = """
func (p *Pier) Open(tides chan int) { go p.watch(tides) }
func (p *Pier) watch(tides chan int) { for range tides { p.low(); p.drain() } }
func (p *Pier) low() { p.mu.Lock(); defer p.mu.Unlock(); p.fees["low"]++ }
func (p *Pier) drain() { p.fees["dry"] = 0 }
func (p *Pier) Fee(k string) int { p.mu.Lock(); defer p.mu.Unlock(); return p.fees[k] }
func Inspect(p *Pier, tides chan int) { go p.watch(tides); go p.watch(tides) }
"""
    [race] = comments(scan(PIER + code))
    assert race.detail.startswith("`Pier.Fee` reads it under that lock")


def test_a_missing_key_is_no_test_of_whether_the_map_is_still_there():
    code = """
func (p *Pier) knows(boat string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, ok := p.fees[boat]
	return ok
}
func (p *Pier) Enter(boat string) {
	if p.knows(boat) {
		return
	}
	p.mu.Lock()
	p.fees[boat] = 1
	p.mu.Unlock()
}
func (p *Pier) Close() { p.mu.Lock(); defer p.mu.Unlock(); p.fees = nil }
"""
    assert drawn(scan(PIER + code)) == []


def test_a_slice_for_a_slow_call_is_to_be_copied_first():
    code = """
func save(boats []string) { os.WriteFile("boats", []byte(boats[0]), 0o600) }
func (p *Pier) Add(boat string) {
	p.mu.Lock()
	p.boats = append(p.boats, boat)
	p.mu.Unlock()
	save(p.boats)
}
"""
    [race] = comments(review(PIER, PIER + code))
    assert race.advice == "Copy it under `Pier.mu` first, and make the call with the copy."


def test_no_advice_to_stretch_one_hold_over_a_select():
    code = """
func (p *Pier) Fee(k string) int { p.mu.Lock(); defer p.mu.Unlock(); return p.fees[k] }
func (p *Pier) Set(k string) { p.mu.Lock(); defer p.mu.Unlock(); p.fees[k] = 1 }
func (p *Pier) Serve(due chan string) {
	for {
		select {
		case boat := <-due:
			p.fees[boat] = 2
		case <-p.quit:
			p.fees["all"] = 0
			return
		}
	}
}
"""
    [race] = comments(scan(PIER + code))
    assert race.advice == "Hold `Pier.mu` on lines 32 and 34."


def test_what_only_main_runs_does_not_race_with_itself():
    main = """package main
import "example.com/app"
func main() { p := app.Of(); p.Moor(""); p.Silt() }"""
    code = "var one Pier\nfunc Of() *Pier { return &one }\nfunc (p *Pier) Silt() { p.Berths -= 2 }"
    assert drawn(scan(PIER + code)) == ["unguarded-access"]
    assert drawn(scan({"a.go": PIER + code, "cmd/main.go": main})) == []


def test_a_lock_that_is_kept_from_turn_to_turn_is_neither_missing_nor_gone():
    code = """
type Rack struct { mu [4]sync.Mutex; pegs [4]map[int]int }
func (r *Rack) Clear(keys []int) {
	held := -1
	for _, key := range keys {
		row := key % 4
		if row != held {
			if held >= 0 {
				r.mu[held].Unlock()
			}
			r.mu[row].Lock()
			held = row
		}
		delete(r.pegs[row], key)
	}
	if held >= 0 {
		r.mu[held].Unlock()
	}
}
"""
    report = scan(PIER + code)
    assert drawn(report) == []
    assert not any("is gone" in finding.message for finding in report.findings)
