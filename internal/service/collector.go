package service

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

var tuneOnce sync.Once

// LimitMemory tunes the garbage collector so that garbage does not double the heap. budget covers what a worker holds,
// and a fixed overhead covers the rest of the heap.
func LimitMemory(budget int64) {
	const overhead, least = 32 << 20, 80 << 20
	if os.Getenv("GOGC") == "" {
		tuneOnce.Do(func() { allowGarbage(uint64(budget / 10)) })
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(max(budget+overhead, least))
	}
}

// allowGarbage lets the heap grow by that many bytes, or by a third if that is more, between any two collections. Every
// fetched byte becomes garbage, and a collection costs about the same whatever the size of the rows. So a percentage
// that suits the heap's peak would collect twice as often as needed, which takes 5% of a worker's CPU.
func allowGarbage(bytes uint64) {
	const leastPercent, mostPercent = 33, 200
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*bytes/(live[0].Value.Uint64()+1), leastPercent), mostPercent)))
	// The next collection frees this object. One without pointers could share its memory, and outlive that.
	runtime.AddCleanup(new(*byte), allowGarbage, bytes)
}
