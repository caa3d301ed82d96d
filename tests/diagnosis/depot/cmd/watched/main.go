// Usage: watched FAULT.
package main

import (
	"os"
	"time"

	"example.com/depot/watched"
	deadlock "github.com/sasha-s/go-deadlock"
)

func main() {
	deadlock.Opts.DeadlockTimeout = 200 * time.Millisecond
	yard := &watched.Yard{}
	switch os.Args[1] {
	case "recursive":
		yard.Swap()
	case "order":
		yard.Unload()
		yard.Service()
	case "timeout":
		go yard.Await(make(chan int))
	case "gone":
		go yard.Leave()
	}
	time.Sleep(50 * time.Millisecond)
	yard.Enter()
}
