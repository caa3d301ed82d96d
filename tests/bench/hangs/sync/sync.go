// Package sync stands in for the standard one, and knows who really holds each lock.
package sync

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

type (
	Cond      = sync.Cond
	Locker    = sync.Locker
	Map       = sync.Map
	Pool      = sync.Pool
	WaitGroup = sync.WaitGroup
)

var NewCond = sync.NewCond

type Use struct {
	Goroutine int `json:"goroutine"`
	Line      int `json:"line"`
	lock      any
	since     time.Time
}

var (
	books   sync.Mutex
	waiting = map[int]Use{}
	holding = map[any][]Use{}
)

func here(lock any) Use {
	use := Use{lock: lock, since: time.Now()}
	header := make([]byte, 32)
	fmt.Sscanf(string(header[:runtime.Stack(header, false)]), "goroutine %d", &use.Goroutine)
	_, _, use.Line, _ = runtime.Caller(3)
	return use
}

func ask(lock any) Use {
	use := here(lock)
	books.Lock()
	defer books.Unlock()
	waiting[use.Goroutine] = use
	return use
}

func get(use Use) {
	books.Lock()
	defer books.Unlock()
	delete(waiting, use.Goroutine)
	holding[use.lock] = append(holding[use.lock], use)
}

func release(lock any) {
	me := here(lock).Goroutine
	books.Lock()
	defer books.Unlock()
	holds, position := holding[lock], 0
	for n, hold := range holds {
		if hold.Goroutine == me {
			position = n
		}
	}
	holding[lock] = slices.Delete(holds, position, min(position+1, len(holds)))
}

// Stuck gives the holders that each goroutine has been waiting for since longer than age.
func Stuck(age time.Duration) map[int][]Use {
	books.Lock()
	defer books.Unlock()
	stuck := map[int][]Use{}
	for goroutine, use := range waiting {
		if time.Since(use.since) >= age {
			stuck[goroutine] = slices.Clone(holding[use.lock])
		}
	}
	return stuck
}

type Mutex struct{ real sync.Mutex }

func (m *Mutex) Lock()   { use := ask(m); m.real.Lock(); get(use) }
func (m *Mutex) Unlock() { release(m); m.real.Unlock() }

type RWMutex struct{ real sync.RWMutex }

func (m *RWMutex) Lock()           { use := ask(m); m.real.Lock(); get(use) }
func (m *RWMutex) Unlock()         { release(m); m.real.Unlock() }
func (m *RWMutex) RLock()          { use := ask(m); m.real.RLock(); get(use) }
func (m *RWMutex) RUnlock()        { release(m); m.real.RUnlock() }
func (m *RWMutex) RLocker() Locker { return (*reader)(m) }

type reader RWMutex

func (r *reader) Lock()   { use := ask((*RWMutex)(r)); r.real.RLock(); get(use) }
func (r *reader) Unlock() { (*RWMutex)(r).RUnlock() }

type Once struct{ real sync.Once }

func (o *Once) Do(work func()) {
	use := ask(o)
	o.real.Do(func() {
		get(use)
		defer release(o)
		work()
	})
	books.Lock()
	defer books.Unlock()
	delete(waiting, use.Goroutine)
}
