package clustertest

import (
	"syscall"
	"time"
)

// CPUTime returns what the process has used so far. Unlike the clock, it lets
// a benchmark be run on a busy machine.
func CPUTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
