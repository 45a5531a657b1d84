package program

import (
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
)

// echoTime is how far apart one signal may reach a task by its two ways.
const echoTime = 5 * time.Second

// way is how a signal has reached a follower.
type way bool

const direct, relayed way = true, false

// A relay takes signals for the batch script from a lead to the followers that it has
// started through srun. srun would kill its tasks at a SIGTERM, and would repeat any
// other signal where Slurm has sent it to the tasks as well.
type relay struct {
	dir control.Dir
	// leads is set in the lead, which sends; followers receive.
	leads bool
	// count is how many signals have been sent or received.
	count int
	// unpaired has the latest arrival of each signal that has not come by the other way too.
	unpaired map[syscall.Signal]arrival
}

type arrival struct {
	way way
	at  time.Time
}

// RelayThrough makes a lead pass signals on to its followers, for the program that was last started.
func (p *Process) RelayThrough(dir control.Dir) { p.relay = relay{dir: dir, leads: true} }

// send reports whether followers will pass the signal on.
func (r *relay) send(s syscall.Signal) bool {
	if !r.leads || !r.dir.Read().HasFollowers() || r.dir.Set(control.Relayed(r.count, s)) != nil {
		return false
	}
	r.count++
	return true
}

// receive returns the signals that the lead has sent since the last call, less the echoes.
func (r *relay) receive(markers control.Markers) (signals []syscall.Signal) {
	for s := markers.Relayed(r.count); s != 0; s = markers.Relayed(r.count) {
		if r.count++; !r.isEcho(s, relayed) {
			signals = append(signals, s)
		}
	}
	return signals
}

// isEcho notes a signal, and reports whether it has just come by the other way.
func (r *relay) isEcho(s syscall.Signal, by way) bool {
	if last := r.unpaired[s]; last.way != by && time.Since(last.at) < echoTime {
		delete(r.unpaired, s)
		return true
	}
	if r.unpaired == nil {
		r.unpaired = map[syscall.Signal]arrival{}
	}
	r.unpaired[s] = arrival{by, time.Now()}
	return false
}

// takeRelayed has a follower pass on what its lead has sent.
func (p *Process) takeRelayed(markers control.Markers) {
	for _, s := range p.relay.receive(markers) {
		p.terminated, p.owed = p.terminated || isFinal(s), append(p.owed, s)
	}
	p.passOnOwed()
}
