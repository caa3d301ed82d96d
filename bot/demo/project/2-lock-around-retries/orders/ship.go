package orders

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

var patience = wait.Backoff{Steps: 6, Duration: time.Second, Factor: 2}

func always(error) bool { return true }

// ship hands a paid order to the courier, in the background.
func (o *Order) ship() {
	go func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.state != Paid {
			return
		}

		err := retry.OnError(patience, always, func() error {
			return o.courier.Reserve(o.address)
		})
		if err == nil {
			err = retry.OnError(patience, always, func() error {
				return o.courier.Book(o.id)
			})
		}

		if err != nil {
			o.state = Failed
			return
		}
		o.state = Shipped
	}()
}
