// Package courier talks to the company that carries the parcels.
package courier

import (
	"fmt"
	"net/http"
	"strings"
)

type Client struct {
	URL string
}

// Reserve claims room in a van that passes the address.
func (c *Client) Reserve(address string) error {
	return c.post("/reservations", address)
}

// Book has the order collected.
func (c *Client) Book(orderID string) error {
	return c.post("/bookings", orderID)
}

func (c *Client) post(path, body string) error {
	reply, err := http.Post(c.URL+path, "text/plain", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusCreated {
		return fmt.Errorf("courier answered %s", reply.Status)
	}
	return nil
}
