// Package stock is full of lock faults, each of which cmd/depot can provoke.
package stock

import (
	"sync"
	"time"
)

// Pause gives the other goroutines time to get to where a fault needs them.
func Pause() { time.Sleep(30 * time.Millisecond) }

type Ledger struct {
	mu    sync.Mutex
	shelf *Shelf
	total int
}

type Shelf struct {
	mu     sync.Mutex
	ledger *Ledger
	items  int
}

func NewLedger() (*Ledger, *Shelf) {
	l := &Ledger{}
	l.shelf = &Shelf{ledger: l}
	return l, l.shelf
}

func (l *Ledger) Audit() {
	l.mu.Lock()
	defer l.mu.Unlock()
	Pause()
	l.total = l.shelf.Count()
}

func (l *Ledger) Record(n int) {
	l.mu.Lock()
	l.total += n
	l.mu.Unlock()
}

func (s *Shelf) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.items
}

func (s *Shelf) Restock(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items += n
	Pause()
	s.ledger.Record(n)
}

func (l *Ledger) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.Record(0)
	l.total = 0
}

func (l *Ledger) Withdraw(n int) bool {
	l.mu.Lock()
	if n > l.total {
		return false
	}
	l.total -= n
	l.mu.Unlock()
	return true
}
