package orders

// ship hands a paid order to the courier, in the background.
func (o *Order) ship() {
	go func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.state != Paid {
			return
		}

		if err := o.courier.Reserve(o.address); err != nil {
			o.state = Failed
			return
		}
		if err := o.courier.Book(o.id); err != nil {
			o.state = Failed
			return
		}
		o.state = Shipped
	}()
}
