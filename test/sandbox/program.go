package sandbox

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

// Main lets a program use sandboxes as a test does. It calls run, cleans up,
// also after a failure or Ctrl-C, and exits.
func Main(run func(T)) {
	p := &program{}
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupt
		p.exit(130)
	}()
	run(p)
	p.exit(0)
}

type program struct {
	mu       sync.Mutex
	cleanups []func()
	failed   atomic.Bool
	exiting  atomic.Bool
}

func (p *program) Helper()      {}
func (p *program) Failed() bool { return p.failed.Load() }

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}

func (p *program) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (p *program) Fatalf(format string, args ...any) {
	if !p.exiting.Load() { // or else the failure comes from our own clean-up
		p.failed.Store(true)
		p.Logf(format, args...)
	}
	p.exit(1)
}

func (p *program) Skipf(format string, args ...any) { p.Fatalf(format, args...) }

// exit does not return. Of several callers the first cleans up, and the rest wait.
func (p *program) exit(status int) {
	if p.exiting.Swap(true) {
		select {}
	}
	p.mu.Lock()
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
	os.Exit(status)
}
