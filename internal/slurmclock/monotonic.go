package slurmclock

import (
	"time"
	"unsafe"
)

// origin has a monotonic reading, which time.Now lacks under testing/synctest.
var origin = time.Now()

// timeFields mirrors time.Time, whose ext is the monotonic reading if it has one.
type timeFields struct {
	_   uint64
	ext int64
	_   *time.Location
}

// This does not compile if the sizes differ.
var _ [unsafe.Sizeof(time.Time{})]byte = [unsafe.Sizeof(timeFields{})]byte{}

// withMonotonic returns date with the monotonic reading of instant. Package time moves both
// readings together and has no way to set one. The alternative is a second clock, and a choice
// between the two, at every use of a time. If the result is not as meant, it returns the plain date.
func withMonotonic(date, instant time.Time) time.Time {
	t, elapsed := origin.Add(date.Sub(origin)), instant.Sub(origin)
	(*timeFields)(unsafe.Pointer(&t)).ext += int64(elapsed - t.Sub(origin))
	if t.Sub(origin) != elapsed || !t.Round(0).Equal(date) {
		return date
	}
	return t
}
