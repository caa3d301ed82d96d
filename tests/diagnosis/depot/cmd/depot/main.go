// Usage: depot FAULT [ENDING]. Without an ending, the runtime finds the deadlock.
package main

import (
	"os"
	"runtime/pprof"
	"syscall"
	"time"

	"example.com/depot/stock"
)

type crate struct {
	label  string
	weight int
}

var faults = map[string]func(){
	"cycle": func() {
		ledger, shelf := stock.NewLedger()
		go ledger.Audit()
		go shelf.Restock(1)
		stock.Pause()
		for range 5 {
			go ledger.Record(1)
		}
	},
	"deferred": func() {
		ledger, _ := stock.NewLedger()
		go ledger.Reset()
	},
	"leak": func() {
		ledger, _ := stock.NewLedger()
		ledger.Withdraw(1)
		go ledger.Record(1)
	},
	"reader":    reader,
	"export":    export,
	"channel":   channel,
	"docks":     docks,
	"gate":      gate,
	"generic":   generic,
	"iterator":  iterator,
	"accounts":  accounts,
	"once":      func() { go stock.NewDock().Open() },
	"idle":      func() { go stock.NewGate().Pass() },
	"races":     races,
	"map-write": mapWrite,
}

func reader() {
	prices := stock.NewPrices()
	go prices.Quote("tea")
	time.Sleep(10 * time.Millisecond)
	go prices.Set("tea", 3)
}

func export() {
	prices := stock.NewPrices()
	prices.Set("tea", 3)
	go prices.Export(make(chan int))
	stock.Pause()
	go prices.Set("tea", 4)
	stock.Pause()
	go prices.Of("tea")
	go prices.Of("rice")
}

func channel() {
	dock := stock.NewDock()
	go dock.Load(1)
	stock.Pause()
	go dock.Ship()
}

func docks() {
	north, south := stock.NewDock(), stock.NewDock()
	go north.Inspect()
	go south.Load(1)
	stock.Pause()
	go north.Shipped()
}

func gate() {
	gate := stock.NewGate()
	go gate.Pass()
	stock.Pause()
	go gate.Jam(make(chan bool))
	stock.Pause()
	go gate.Pass()
}

func generic() {
	bin := &stock.Bin[crate]{}
	bin.Put(crate{"tea", 1})
	bin.Put(crate{"rice", 2})
	go bin.Sort(func(x, y crate) bool {
		bin.Put(x)
		return x.weight < y.weight
	})
}

func iterator() {
	bin := &stock.Bin[int]{}
	bin.Put(1)
	go func() {
		for n := range bin.All() {
			bin.Put(n)
		}
	}()
}

func accounts() {
	a, b := &stock.Account{}, &stock.Account{}
	go a.Pay(b, 1)
	go b.Pay(a, 2)
}

func races() {
	prices, bin := stock.NewPrices(), &stock.Bin[crate]{}
	for _, pair := range [][2]func(){
		{func() { prices.SetMargin(1) }, func() { println(prices.Margin()) }},
		{prices.Hit, prices.Hit},
		{func() { prices.Rename("a") }, func() { prices.Rename("b") }},
		{func() { bin.Put(crate{}) }, func() { println(bin.Peek()) }},
	} {
		go pair[0]()
		go pair[1]()
		stock.Pause()
	}
	os.Exit(0)
}

func mapWrite() {
	seen := map[int]bool{}
	for range 2 {
		go func() {
			for n := 0; ; n++ {
				seen[n%64] = true
			}
		}()
	}
}

func main() {
	faults[os.Args[1]]()
	if len(os.Args) == 2 {
		select {}
	}
	time.Sleep(300 * time.Millisecond)
	switch os.Args[2] {
	case "sigquit":
		syscall.Kill(os.Getpid(), syscall.SIGQUIT)
		time.Sleep(time.Minute)
	case "debug1":
		pprof.Lookup("goroutine").WriteTo(os.Stdout, 1)
	case "debug2":
		pprof.Lookup("goroutine").WriteTo(os.Stdout, 2)
	}
}
