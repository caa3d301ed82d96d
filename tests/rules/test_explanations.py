"""What each rule says of itself is true, and the manual repeats it."""

import re

import pytest

from rules import RULES
from tests.rules import reference
from tests.rules.harness import drawn, review, scan

PRELUDE = """package app

import (
	"maps"
	"net/http"
	"sync"
)

type Item struct{}

type Queue struct{ mu sync.Mutex }

type Job struct {
	mu    sync.Mutex
	queue *Queue
}

type Store struct {
	mu     sync.RWMutex
	ready  *sync.Cond
	closed bool
	count  int
	url    string
	reply  *http.Response
	items  map[string]bool
	byKey  map[string]*Item
}

func NewStore() *Store {
	s := &Store{}
	s.ready = sync.NewCond(&s.mu)
	return s
}

func (s *Store) Put(key, url string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	s.url, s.reply = url, nil
	s.items[key] = true
	s.ready.Broadcast()
}
"""
BASES = {
    "lock-removed": """func (s *Store) Sync() {
	s.mu.Lock()
	url := s.url
	reply, _ := http.Get(url)
	s.reply = reply
	s.mu.Unlock()
}"""
}


def functions(source):
    found = re.finditer(r"^(?://.*\n)*func \(.*?\) (\w+).*(?:\{\n(?:\t.*\n)*)?\}", source, re.M)
    return {match[1]: match[0] for match in found}


def added(rule, source):
    return drawn(review(PRELUDE + BASES.get(rule.id, ""), PRELUDE + source))


@pytest.mark.parametrize("name", sorted(RULES))
def test_the_bad_example_draws_its_rule(name):
    rule = RULES[name]
    assert added(rule, rule.bad) == [rule.id]


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_the_good_example_is_clean(rule):
    mended = "\n\n".join((functions(rule.bad) | functions(rule.good)).values())
    assert rule.good in mended
    assert added(rule, mended) == []
    assert drawn(scan(PRELUDE + mended)) == []


def test_the_manual_is_current():
    assert reference.PAGE.read_text() == reference.render(), "run python -m tests.rules.reference"
