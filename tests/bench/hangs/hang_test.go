package hangs

import (
	"encoding/json"
	"os"
	"runtime/pprof"
	"testing"
	"time"

	"example.com/hangs/sync"
)

// kernels is filled by a file that score_diagnose.py writes.
var kernels = map[string]func(*testing.T){}

// TestHang runs a kernel until a lock stays wanted, and then saves a dump and the truth.
func TestHang(t *testing.T) {
	for end := time.Now().Add(3 * time.Second); time.Now().Before(end); {
		done := make(chan bool)
		go func() {
			defer close(done)
			kernels[os.Getenv("KERNEL")](t)
		}()
		select {
		case <-done:
		case <-time.After(2 * time.Second):
		}
		time.Sleep(time.Millisecond)
		for len(sync.Stuck(0)) > 0 && time.Now().Before(end.Add(2*time.Second)) {
			if stuck := sync.Stuck(time.Second); len(stuck) > 0 {
				truth, _ := json.Marshal(stuck)
				dump, _ := os.Create(os.Getenv("OUT") + ".txt")
				pprof.Lookup("goroutine").WriteTo(dump, 2)
				os.WriteFile(os.Getenv("OUT")+".json", truth, 0o644)
				os.Exit(0)
			}
			time.Sleep(2 * time.Millisecond)
		}
	}
}
