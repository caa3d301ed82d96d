// Package orders follows an order from payment to shipping.
package orders

import (
	"sync"

	"example.com/parcel/courier"
)

type State int

const (
	Open State = iota
	Paid
	Shipped
	Failed
	Cancelled
)

type Order struct {
	id      string
	courier *courier.Client

	mu      sync.RWMutex
	address string
	state   State
}

func NewOrder(id, address string, client *courier.Client) *Order {
	return &Order{id: id, courier: client, address: address}
}

func (o *Order) Status() (State, string) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	return o.state, o.address
}

func (o *Order) Redirect(address string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.state == Open {
		o.address = address
	}
}

func (o *Order) Pay() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.state != Open {
		return
	}
	o.state = Paid
	o.ship()
}

func (o *Order) Cancel() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.state != Shipped {
		o.state = Cancelled
	}
}
