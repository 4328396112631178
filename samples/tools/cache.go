// Keeps 8 blocks of 65,536 bytes, all from main.fill, and prints its heap profile as text.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
)

var blocks [8][]byte

func fill(index int) { blocks[index] = make([]byte, 65536) }

func main() {
	runtime.MemProfileRate = 1
	for index := range blocks {
		fill(index)
	}
	runtime.GC()
	pprof.Lookup("heap").WriteTo(os.Stdout, 1)
	runtime.KeepAlive(&blocks)
}
