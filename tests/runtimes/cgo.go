// Built with split.go, this makes the C linker lay out the program, with C code ahead of Go's.
package main

// static int from_c(void) { return 1; }
import "C"

func init() {
	sink = uint32(C.from_c())
}
