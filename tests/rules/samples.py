"""Small Go sources that several test modules share."""

HEAD = """package app

import (
	"sync"
	"time"
)

type Box struct {
	mu sync.RWMutex
	n  int
}

func (b *Box) Set(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.n = n
}
"""
DRAIN = """
func (b *Box) Drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	time.Sleep(time.Minute) // want blocking-under-lock
}
"""
SLEEPY = HEAD + DRAIN


def method(*statements, name="Run"):
    body = "".join(f"\t{statement}\n" for statement in statements)
    return f"\nfunc (b *Box) {name}() {{\n{body}}}\n"


def locked(*statements, name="Run"):
    return method("b.mu.Lock()", "defer b.mu.Unlock()", *statements, name=name)
