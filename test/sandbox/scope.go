package sandbox

import (
	"slices"
	"sync"
)

// A Scope lets a sandbox end before the program does, since only so many may be up at once.
type Scope struct {
	T
	cleanups []func()
}

// Cleanup has f called at End, or else when the program ends.
func (s *Scope) Cleanup(f func()) {
	f = sync.OnceFunc(f)
	s.T.Cleanup(f)
	s.cleanups = append(s.cleanups, f)
}

// End stops the sandboxes that were started in it.
func (s *Scope) End() {
	for _, f := range slices.Backward(s.cleanups) {
		f()
	}
}
