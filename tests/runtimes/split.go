// split TURNS [detours]: 75% of the work is under heavy and 25% under light, each half in the
// function itself and half in leaf, which has no frame. The main goroutine does half of the rounds,
// and others the rest. With `detours`, it collects garbage and recovers from a fault instead.
package main

import (
	"os"
	"runtime"
	"strconv"
)

var sink uint32
var rounds, finish = 20, func() {}

//go:noinline
func leaf(x uint32, turns int) uint32 {
	for i := 0; i < turns; i++ {
		x = x*x + 1
	}
	return x
}

//go:noinline
func heavy(x uint32, turns int) uint32 {
	for i := 0; i < 3*turns; i++ {
		x = x*x + 1
	}
	return leaf(x, 3*turns) + 1
}

//go:noinline
func light(x uint32, turns int) uint32 {
	for i := 0; i < turns; i++ {
		x = x*x + 1
	}
	return leaf(x, turns) + 1
}

//go:noinline
func inner(turns int) {
	sink = light(heavy(sink, turns), turns)
}

// The turns vary, so that no sampling period keeps step.
//
//go:noinline
func outer(round, turns int) {
	inner(turns * (75 + round*31%50) / 100)
}

//go:noinline
func worker(round, turns int, done chan bool) {
	outer(round, turns)
	done <- true
}

// The collector runs on the scheduler's stack.
func collect(turns int) {
	type link struct{ next *link }
	var list *link
	for i := 0; i < turns/1000; i++ {
		list = &link{list}
	}
	for i := 0; i < 4; i++ {
		runtime.GC()
	}
	runtime.KeepAlive(list)
}

//go:noinline
func fault(nowhere *uint32) uint32 {
	return *nowhere
}

// The deferred work runs under a call that the signal handler makes up, in a function with no frame.
//
//go:noinline
func survive(turns int) {
	defer func() {
		recover()
		sink = leaf(sink, turns/4)
	}()
	sink = fault(nil)
}

func main() {
	total, err := strconv.Atoi(os.Args[1])
	if err != nil {
		panic(err)
	}
	defer finish()
	if len(os.Args) > 2 {
		collect(total)
		survive(total)
		return
	}
	turns, done := total/rounds/8, make(chan bool)
	for round := 0; round < rounds; round += 2 {
		outer(round, turns)
		go worker(round+1, turns, done)
		<-done
	}
}
