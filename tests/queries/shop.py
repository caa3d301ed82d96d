"""A small program with something of everything that can be asked about."""

SHOP = """package shop

import (
	"sync"
	"time"

	"example.com/mailer"
)

type Shop struct {
	mu     sync.RWMutex // the shop's lock
	orders map[int]*Order // the orders
	name   string // the name
	visits int
	hook   func()
	once   sync.Once
	idle   sync.Mutex
}

type Order struct {
	mu     sync.Mutex
	shop   *Shop
	parent *Order
	total  int
}

func New(name string) *Shop {
	s := &Shop{name: name}
	s.orders = map[int]*Order{} // still private
	go s.sweep()
	return s
}

func (s *Shop) Add(id int, o *Order) {
	s.mu.Lock() // add locks
	defer s.mu.Unlock()
	s.orders[id] = o // guarded write
	s.once.Do(func() {})
	o.charge() // charges
}

func (s *Shop) Count() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.count()
}

func (s *Shop) count() int {
	return len(s.orders) // held by callers
}

// drop must be called with s.mu held.
func (s *Shop) drop(id int) {
	delete(s.orders, id) // held by contract
}

func (s *Shop) Peek(id int) bool {
	return s.orders[id] != nil // bare read
}

func (s *Shop) Name() string {
	s.visits++ // no guard
	return s.name // never written
}

func (s *Shop) sweep() {
	for {
		s.mu.Lock() // sweep locks
		time.Sleep(30 * time.Second) // sleeps
		for _, o := range s.orders {
			o.charge()
		}
		s.hook() // unresolved
		mailer.Send() // foreign
		// a comment
		s.mu.Unlock() // sweep unlocks
		time.Sleep(time.Second) // after the unlock
	}
}

func (s *Shop) Maybe(careful bool) {
	if careful {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	local := 1 // on some paths
	_ = local
	go func() {
		mailer.Send() // in a goroutine
	}()
}

func (o *Order) charge() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.total++ // two locks
}

func (o *Order) Cancel() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.shop.Count() // the wrong way round
}

func (o *Order) Roll() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.parent.charge()
}

func Draft() *Order {
	o := &Order{}
	o.mu.Lock()
	time.Sleep(time.Minute) // nobody else has it
	o.mu.Unlock()
	return o
} // the end
"""


def line_of(remark, source=SHOP):
    [line] = [n for n, text in enumerate(source.split("\n"), 1) if text.endswith(f"// {remark}")]
    return line
