package stock

import "sync"

type Prices struct {
	name   string
	mu     sync.RWMutex
	cents  map[string]int
	hits   int
	margin int
}

func NewPrices() *Prices { return &Prices{cents: map[string]int{}} }

func (p *Prices) Of(item string) int {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.cents[item]
}

func (p *Prices) Quote(item string) int {
	p.mu.RLock()
	defer p.mu.RUnlock()
	Pause()
	return p.Of(item) + p.margin
}

func (p *Prices) Set(item string, cents int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cents[item] = cents
	p.hits = 0
}

func (p *Prices) Export(out chan<- int) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, cents := range p.cents {
		out <- cents
	}
}

func (p *Prices) SetMargin(cents int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.margin = cents
}

func (p *Prices) Margin() int {
	return p.margin
}

func (p *Prices) Hit() {
	p.mu.RLock()
	defer p.mu.RUnlock()
	p.hits++
}

func (p *Prices) Rename(name string) {
	p.name = name
}
