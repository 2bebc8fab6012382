// split TURNS [PROFILE]: 75% of the work is under heavy and 25% under light, each half in the
// function itself and half in leaf, which has no frame. The main goroutine does half of the rounds,
// and others the rest. PROFILE receives the runtime's own CPU profile.
package main

import (
	"os"
	"runtime/pprof"
	"strconv"
)

var sink uint32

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

func main() {
	total, err := strconv.Atoi(os.Args[1])
	if err != nil {
		panic(err)
	}
	rounds := 20
	if len(os.Args) > 2 {
		// That profile has 100 samples a second, and each change of function can misplace one.
		rounds = 2
		file, err := os.Create(os.Args[2])
		if err != nil {
			panic(err)
		}
		if err := pprof.StartCPUProfile(file); err != nil {
			panic(err)
		}
		defer pprof.StopCPUProfile()
	}
	turns, done := total/rounds/8, make(chan bool)
	for round := 0; round < rounds; round += 2 {
		outer(round, turns)
		go worker(round+1, turns, done)
		<-done
	}
}
