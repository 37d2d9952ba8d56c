// Writes its own CPU and heap profiles, "cpu" and "heap", into the directory that it is given.
package main

import (
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
)

var kept [][]byte
var sum int

func inlined(n int) []byte {
	for i := 0; i < n; i++ {
		sum += i * sum
	}
	return make([]byte, 1<<20)
}

//go:noinline
func work() {
	for i := 0; i < 20; i++ {
		kept = append(kept, inlined(10_000_000))
	}
}

func create(name string) *os.File {
	file, err := os.Create(filepath.Join(os.Args[1], name))
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	pprof.StartCPUProfile(create("cpu"))
	work()
	pprof.StopCPUProfile()
	runtime.GC()
	pprof.WriteHeapProfile(create("heap"))
}
