// Package overlap lets the work on several jobs wait for Slurm at the same time.
// Only the requests overlap. All other code runs one task at a time, and so needs no locks.
package overlap

import "sync"

// A Group is for one goroutine at a time, besides the tasks that it starts.
type Group struct {
	width int
	// turn is held by the task that is not waiting for Slurm. It is nil outside Each.
	turn chan struct{}
}

// New returns a Group that has up to width requests under way.
func New(width int) *Group { return &Group{width: width} }

// Each begins a task for each item, in order, until one returns false. It waits for those that it has begun.
func Each[T any](g *Group, items []T, task func(*T) (more bool)) {
	next := 0
	work := func() {
		for next < len(items) {
			if next++; !task(&items[next-1]) {
				next = len(items)
			}
		}
	}
	if g.width <= 1 || len(items) <= 1 || g.turn != nil {
		work()
		return
	}
	g.turn = make(chan struct{}, 1)
	var workers sync.WaitGroup
	for range min(g.width, len(items)) {
		workers.Go(func() {
			g.turn <- struct{}{}
			work()
			<-g.turn
		})
	}
	workers.Wait()
	g.turn = nil
}

// Send makes a request, and lets other tasks run meanwhile. The request must touch nothing that they do.
func (g *Group) Send(request func()) {
	if turn := g.turn; turn != nil {
		<-turn
		defer func() { turn <- struct{}{} }()
	}
	request()
}
