// Package watched has faults for go-deadlock to report.
package watched

import deadlock "github.com/sasha-s/go-deadlock"

type Yard struct {
	mu     deadlock.Mutex
	crane  Crane
	trucks int
}

type Crane struct {
	mu    deadlock.RWMutex
	lifts int
}

func (y *Yard) Enter() {
	y.mu.Lock()

	// These lines shift the one that go-deadlock prints.
	defer y.mu.Unlock()
	y.trucks++
}

func (y *Yard) Swap() {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.trucks--
	y.Enter()
}

func (y *Yard) Unload() {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.crane.mu.Lock()
	defer y.crane.mu.Unlock()
	y.crane.lifts++
}

func (y *Yard) Service() {
	y.crane.mu.Lock()
	defer y.crane.mu.Unlock()
	y.Enter()
}

func (y *Yard) Await(signal chan int) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.trucks += <-signal
}

func (y *Yard) Leave() {
	y.mu.Lock()
	if y.trucks == 0 {
		return
	}
	y.trucks--
	y.mu.Unlock()
}
