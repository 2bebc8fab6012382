// Built with split.go, this writes the runtime's own CPU profile to own.pprof.
package main

import (
	"os"
	"runtime/pprof"
)

func init() {
	file, err := os.Create("own.pprof")
	if err == nil {
		err = pprof.StartCPUProfile(file)
	}
	if err != nil {
		panic(err)
	}
	// That profile has 100 samples a second, and each change of function can misplace one.
	rounds, finish = 2, pprof.StopCPUProfile
}
