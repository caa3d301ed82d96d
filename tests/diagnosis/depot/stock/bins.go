package stock

import (
	"iter"
	"sort"
	"sync"
)

type Bin[T any] struct {
	mu    sync.Mutex
	items []T
}

func (b *Bin[T]) Put(item T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.items = append(b.items, item)
}

func (b *Bin[T]) Sort(less func(x, y T) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	sort.Slice(b.items, func(i, j int) bool { return less(b.items[i], b.items[j]) })
}

func (b *Bin[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, item := range b.items {
			if !yield(item) {
				return
			}
		}
	}
}

func (b *Bin[T]) Peek() int { return len(b.items) }

type Account struct {
	owner   string
	mu      sync.Mutex
	balance int
}

func locked(mu *sync.Mutex, work func()) {
	mu.Lock()
	defer mu.Unlock()
	work()
}

func (a *Account) Pay(to *Account, n int) {
	locked(&a.mu, func() {
		Pause()
		a.balance -= n
		to.Deposit(n)
	})
}

func (a *Account) Deposit(n int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.balance += n
}
