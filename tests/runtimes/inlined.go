// inlined ROUNDS: 75% in heavy and 25% in light, which are inlined into outer.
package main

import (
	"os"
	"strconv"
)

var sink uint32

func heavy(x uint32, turns int) uint32 {
	for i := 0; i < 3*turns; i++ {
		x = x*x + 1
	}
	return x
}

func light(x uint32, turns int) uint32 {
	for i := 0; i < turns; i++ {
		x = x*x + 3
	}
	return x
}

//go:noinline
func outer(x uint32, turns int) uint32 {
	return light(heavy(x, turns), turns)
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	for round := 0; round < rounds; round++ {
		sink = outer(sink, 500000+round*618%1000*500)
	}
}
