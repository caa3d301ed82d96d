package stock

import (
	"sync"
	"time"
)

type Dock struct {
	mu      sync.Mutex
	crates  chan int
	shipped int
	open    sync.Once
}

func NewDock() *Dock { return &Dock{crates: make(chan int)} }

func (d *Dock) Load(crate int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.crates <- crate
}

func (d *Dock) Ship() {
	for {
		d.count()
		<-d.crates
	}
}

func (d *Dock) count() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.shipped++
}

func (d *Dock) Shipped() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.shipped
}

func (d *Dock) Inspect() {
	d.mu.Lock()
	defer d.mu.Unlock()
	time.Sleep(time.Hour)
}

func (d *Dock) Open() {
	d.open.Do(func() {
		d.Open()
	})
}

type Gate struct {
	mu      sync.Mutex
	changed *sync.Cond
	isOpen  bool
}

func NewGate() *Gate {
	g := &Gate{}
	g.changed = sync.NewCond(&g.mu)
	return g
}

func (g *Gate) Pass() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for !g.isOpen {
		g.changed.Wait()
	}
}

func (g *Gate) Jam(until chan bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isOpen = <-until
}
