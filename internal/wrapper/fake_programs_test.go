package wrapper

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
)

// never is a span that outlasts every test, or a step that none reaches.
const never = 1 << 50

// trainer takes one step a second from its newest checkpoint. When it has had its
// signal it saves at the end of the step, and exits.
type trainer struct {
	// steps is 100 by default, signal SIGUSR1, and save three seconds.
	steps  int
	signal syscall.Signal
	save   time.Duration
	// status is what it exits with after a save, and failAt the step at which it exits with 1.
	status, failAt int
	// handlerAt is the step at which it begins to catch the signal.
	handlerAt int
	// windUp is the time from its last step to its exit.
	windUp time.Duration
	// A trainer that forgets always starts from 0, and a silent one writes no step count.
	forgets, silent bool
	// ignores makes it catch the signal and train on.
	ignores bool
	// lightning makes it write a checkpoint to the working directory as well.
	lightning bool
	// requeues makes it run "scontrol requeue" after its save, and wait to be killed.
	requeues bool
}

func (trainer) name() string { return "trainer" }

func (c trainer) run(p *fakeProcess) int {
	step := p.load(c.forgets)
	for last := cmp.Or(c.steps, 100); step < last; {
		if step >= c.handlerAt {
			p.catch(cmp.Or(c.signal, syscall.SIGUSR1))
		}
		p.work(time.Second)
		if step++; step == c.failAt {
			p.say("fails")
			return 1
		}
		if !c.silent {
			p.count(step)
		}
		if p.wasSignalled() && step < last && !c.ignores {
			p.save(step, cmp.Or(c.save, 3*time.Second))
			if c.lightning {
				p.write(fmt.Sprintf("hpc_ckpt_%d.ckpt", step), "weights")
			}
			if c.requeues {
				p.mark(control.Requeue) // as the wrapper's scontrol does
				p.work(never)
			}
			return c.status
		}
	}
	p.work(c.windUp)
	p.say("finishes")
	return 0
}

// iterator is a trainer that uses the markers, as GavelIterator does.
type iterator struct {
	// stepTime is a second by default. There are 100 seconds of work.
	stepTime time.Duration
	// saveFails makes it call its save off, and stay.
	saveFails bool
	// unasked is a step at which it saves by itself.
	unasked int
}

func (iterator) name() string { return "iterator" }

func (c iterator) run(p *fakeProcess) int {
	step, stepTime := p.load(false), cmp.Or(c.stepTime, time.Second)
	p.mark(control.Ready)
	for step < int(100*time.Second/stepTime) {
		p.work(stepTime)
		step++
		p.count(step)
		if markers := p.control().Read(); step != c.unasked && (!markers[control.Stop] || !markers[control.Ready]) {
			continue
		}
		p.mark(control.Saving)
		if !c.saveFails {
			p.save(step, 3*time.Second)
			p.mark(control.Saved)
			return 0
		}
		p.work(3 * time.Second)
		p.say("calls the save off")
		p.control().Remove(control.Ready, control.Saving)
	}
	p.say("finishes")
	return 0
}

// script is a shell script that runs a program and then goes on.
type script struct{ first fakeProgram }

func (script) name() string { return "sh" }

func (s script) run(p *fakeProcess) int {
	p.runChild(s.first)
	p.say("runs its next line")
	return 0
}

// load is a program's start-up. Its length keeps the steps off the whole seconds, at which tests act.
func (p *fakeProcess) load(forgets bool) (step int) {
	p.work(333 * time.Millisecond)
	if found := jobdir.Checkpoints(p.env.Get(jobenv.CheckpointDir)); len(found) > 0 && !forgets {
		step, _ = strconv.Atoi(strings.TrimPrefix(filepath.Base(found[len(found)-1]), "ckpt-"))
	}
	p.say("starts from step %d on %s, restart %s", step, p.env.Get(jobenv.GPUType), p.env.Get(jobenv.RestartCount))
	return step
}

func (p *fakeProcess) save(step int, span time.Duration) {
	dir := p.env.Get(jobenv.CheckpointDir)
	draft := filepath.Join(dir, ".tmp-"+p.name)
	p.write(draft, "weights")
	p.work(span)
	p.check(os.Rename(draft, filepath.Join(dir, fmt.Sprintf("ckpt-%d", step))))
	p.say("has saved step %d", step)
}

func (p *fakeProcess) count(step int) { p.write(p.env.Get(jobenv.ProgressFile), strconv.Itoa(step)) }

func (p *fakeProcess) control() control.Dir { return control.Dir(p.env.Get(jobenv.ControlDir)) }

func (p *fakeProcess) mark(marker control.Marker) { p.check(p.control().Set(marker)) }

// write dates the file by the fake clock.
func (p *fakeProcess) write(file, text string) {
	p.check(os.WriteFile(file, []byte(text), 0o666))
	p.check(os.Chtimes(file, time.Now(), time.Now()))
}

func (p *fakeProcess) check(err error) {
	if err != nil {
		p.say("meets an error: %v", err)
	}
}
