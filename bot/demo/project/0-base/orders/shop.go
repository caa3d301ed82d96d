package orders

import "sync"

// Shop holds the orders that are under way.
type Shop struct {
	mu     sync.Mutex
	orders map[string]*Order
}

func NewShop() *Shop {
	return &Shop{orders: map[string]*Order{}}
}

func (s *Shop) Add(order *Order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orders[order.id] = order
}

func (s *Shop) Withdraw(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if order, ok := s.orders[id]; ok {
		order.Cancel()
		delete(s.orders, id)
	}
}
