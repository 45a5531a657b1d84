package program

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree"
)

// A death is why a save did not end well: outOfMemory, or the name of a signal. It is "" for none.
// It is also the text of the marker control.Died.
type death string

const outOfMemory death = "memory"

// crashes are the signals by which no program ends that has saved in good order.
var crashes = []syscall.Signal{syscall.SIGKILL, syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGABRT, syscall.SIGILL}

// deathOf reads an exit status, which launchers pass on as a shell does.
func deathOf(status int) death {
	if s := syscall.Signal(status - statusSignal); slices.Contains(crashes, s) {
		return death(unix.SignalName(s))
	}
	return ""
}

func (d death) reason() string {
	switch {
	case d == outOfMemory:
		return "a process was killed for lack of memory during the save"
	case slices.Contains(crashes, unix.SignalNum(string(d))):
		return "the program was ended by " + string(d) + " during the save"
	}
	return "a task died during the save" // its marker is empty, as on a full disk
}

// An autopsy gathers, during one stop, the signs that the save has died.
type autopsy struct {
	// watched are the trainers, and the launchers through which their exit status comes up.
	watched []proctree.Process
	// oomKills has the counts of their cgroups from before the save.
	oomKills map[proctree.OOMCounter]int
	found    death
}

// watch begins an autopsy of processes that are about to save. Their shells are frozen already.
func (s *Stopper) watch(tree proctree.Tree, trainers []proctree.Process) {
	s.autopsy = autopsy{oomKills: map[proctree.OOMCounter]int{}}
	for _, trainer := range trainers {
		counter := s.system.OOMCounter(trainer)
		if kills, known := counter.Read(); known {
			s.autopsy.oomKills[counter] = kills
		}
		s.autopsy.watched = append(s.autopsy.watched, trainer)
		for _, above := range tree.Ancestors(trainer) {
			if above.PID == s.system.Self() || includes(s.frozen, above) {
				break
			}
			s.autopsy.watched = append(s.autopsy.watched, above)
		}
	}
}

// examine looks for signs. It is called all through a save, since a cgroup goes with its
// step, and since one rank may mark the save complete after another has died.
func (s *Stopper) examine() {
	for counter, before := range s.autopsy.oomKills {
		if kills, _ := counter.Read(); kills > before {
			s.autopsy.found = outOfMemory
		}
	}
	if s.autopsy.found != "" {
		return
	}
	crash := deathOf(s.process.status)
	for _, p := range s.autopsy.watched {
		if crash == "" {
			crash = s.crashOf(p)
		}
	}
	if crash == "" {
		return
	}
	// The markers are read last, so that they are no older than the exit.
	// Messengers kill the shells that they froze, and srun then exits as if its tasks had crashed.
	if markers := s.Markers(); !markers.SaveComplete() && (!s.delegated || s.process.messengers == 0 && !markers[control.Cut]) {
		s.autopsy.found = crash
	}
}

// crashOf tells of a process that its parent, such as a frozen shell, has yet to collect.
func (s *Stopper) crashOf(p proctree.Process) death {
	status, _ := s.system.ExitStatus(p)
	return deathOf(status)
}

// Died says why a save cannot be trusted, on this node or another, and is "" if it can. Call it once
// Stopped is true, and before KillRest. It may wait a little for a launcher to pass on a status.
func (s *Stopper) Died() string {
	if found := s.conclude(); found != "" {
		return found.reason()
	}
	if !s.Markers()[control.Died] {
		return ""
	}
	text, _ := os.ReadFile(s.control.Path(control.Died)) // the marker alone says enough
	return death(strings.TrimSpace(string(text))).reason()
}

// conclude ends the autopsy on this node.
func (s *Stopper) conclude() death {
	if s.spec.Restartable && !s.Markers()[control.Saving] {
		return "" // it was not saving, and may be ended at any time
	}
	for end := time.Now().Add(settleTime); ; s.process.Wait(10 * time.Millisecond) {
		over := !slices.ContainsFunc(s.autopsy.watched, s.system.Alive)
		s.process.Reap()
		if s.examine(); over || s.autopsy.found != "" || s.Markers().SaveComplete() || time.Now().After(end) {
			return s.autopsy.found
		}
	}
}

// tellIfDied passes a death on this node to the lead.
func (s *Stopper) tellIfDied() {
	if found := s.conclude(); found != "" {
		if err := os.WriteFile(s.control.Path(control.Died), []byte(found), 0o666); err != nil {
			s.process.log.Printf("warning: %s, and the first task may not learn of it: %v", found.reason(), err)
		}
	}
}
