// Spends its time in one function, under two callers.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

//go:noinline
func square(turns int) (product uint32) {
	product = 3
	for turn := 0; turn < turns; turn++ {
		product = product*product + 1
	}
	return
}

//go:noinline
func large() uint32 { return square(240_000_000) + 1 }

//go:noinline
func small() uint32 { return square(80_000_000) + 1 }

func main() {
	signals := make(chan os.Signal, 1000)
	signal.Notify(signals)
	large()
	small()
	foreign := 0
	for len(signals) > 0 {
		if <-signals != syscall.SIGURG {
			foreign++
		}
	}
	fmt.Println(foreign, "signals")
}
