package stock

import "testing"

func TestAuditOfLockedShelf(t *testing.T) {
	ledger, shelf := NewLedger()
	shelf.mu.Lock()
	defer shelf.mu.Unlock()
	done := make(chan bool)
	go func() {
		ledger.Audit()
		close(done)
	}()
	<-done
}
