"""What is evidence enough for a scan, where no change vouches for a fault."""

import pytest

from tests.rules.harness import drawn, scan

DAM = """package app

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

type Dam struct {
	mu      sync.Mutex
	level   int64
	reports map[string][]byte
}

func (d *Dam) Report(day string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return string(d.reports[day])
}
"""
FAULTY = {
    "a goroutine keeps setting what a bare getter reads": """
func (d *Dam) Level() int64 { return d.level }
func (d *Dam) set(n int64)  { d.mu.Lock(); d.level = n; d.mu.Unlock() }
func (d *Dam) Watch(gauge chan int64) {
	for range 2 {
		go func() {
			for n := range gauge {
				d.set(n)
			}
		}()
	}
}""",
    "the maker's goroutine writes what a getter locks for": """
func (d *Dam) Level() int64 { d.mu.Lock(); defer d.mu.Unlock(); return d.level }
func Build(gauge chan int64) *Dam {
	d := &Dam{}
	go func() {
		for n := range gauge {
			d.level = n
		}
	}()
	return d
}""",
    "a read after the function's own unlock": """
func (d *Dam) Raise() string {
	d.mu.Lock()
	d.level++
	d.mu.Unlock()
	return fmt.Sprint(d.level)
}""",
    "one caller mixes the lock with an atomic": """
func (d *Dam) fill()  { d.mu.Lock(); d.level++; d.mu.Unlock() }
func (d *Dam) drain() { atomic.AddInt64(&d.level, -1) }
func (d *Dam) Cycle() { d.fill(); d.drain() }""",
}
FILE_A_REPORT = """
func (d *Dam) File(day string, reply *http.Response) {
	d.mu.Lock()
	defer d.mu.Unlock()
	%s
	d.reports[day], _ = io.ReadAll(reply.Body)
}"""


@pytest.mark.parametrize("code", FAULTY.values(), ids=FAULTY)
def test_a_race_whose_parties_keep_running_draws_a_comment(code):
    assert drawn(scan(DAM + code)) == ["unguarded-access"]


def test_a_lock_that_covers_only_the_body_is_not_there_to_serialise_the_request():
    assert drawn(scan(DAM + FILE_A_REPORT % "")) == ["blocking-under-lock"]
    assert drawn(scan(DAM + FILE_A_REPORT % "reply, _ = http.Get(day)")) == []
