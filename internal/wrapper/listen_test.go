package wrapper

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
)

// says is a program that writes markers, and then is another.
type says struct {
	markers map[control.Marker]string
	then    fakeProgram
}

func (s says) name() string { return s.then.name() }

func (s says) run(p *fakeProcess) int {
	for marker, text := range s.markers {
		p.write(p.control().Path(marker), text)
	}
	return s.then.run(p)
}

// updater is a PyTorch program that reports no steps, and whose optimizer makes two a second.
type updater struct{}

func (updater) name() string { return "updater" }

func (updater) run(p *fakeProcess) int {
	p.catch(syscall.SIGUSR1)
	for updates := 1; updates <= 100 && !p.wasSignalled(); updates++ {
		p.work(499 * time.Millisecond)
		p.write(p.control().Path(control.Updates), strconv.Itoa(updates))
	}
	return 0
}

func TestWhatTheProgramSays(t *testing.T) {
	playAll(t, map[string]scenario{
		"a note and a total reach the report": {func(j *fakeJob) {
			j.quietly(func() {
				j.run("", says{map[control.Marker]string{control.Note: "a move will\x1b lose best", control.Total: "100"}, iterator{}})
			})
			j.equal("the note is printable", false, strings.Contains(j.report().Note, "\x1b"))
			j.equal("the note is there", true, strings.HasSuffix(j.report().Note, "lose best"))
			j.equal("the total", 100.0, j.report().TotalSteps)
		}, ``},

		"one that is not to be moved gets no signal": {func(j *fakeJob) {
			j.at(10, j.order)
			j.run("--framework lightning", says{map[control.Marker]string{control.Fixed: "an unknown version"}, trainer{steps: 20}})
		}, `
			0s report: running
			0s report: running, fixed (an unknown version)
			0s trainer starts from step 0 on v100, restart 0
			20s trainer finishes
			20s report: exited
			20s wrapper exits 0`},

		"an optimizer's steps give a speed": {func(j *fakeJob) {
			j.move("--signal USR1", updater{}, "k80")
			first := j.report().Steps
			j.quietly(func() { j.run("--signal USR1", updater{}) })
			report := j.report()
			j.equal("steps", first+100, report.Steps)
			j.equal("steps in ten seconds", 20, int(10*report.RunSteps/report.RunSeconds))
			j.equal("the note", "", report.Note)
		}, ``},

		"a run that goes back is told of at once": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{}, "k80")
			j.at(2, func() { j.equal("the note", true, strings.Contains(j.report().Note, "went back to step 1")) })
			j.quietly(func() { j.run("--signal USR1", trainer{forgets: true}) })
		}, ``},

		"a program with no handler is not called movable for long": {func(j *fakeJob) {
			j.run("--framework huggingface", trainer{steps: 200})
		}, `
			0s report: running
			0s trainer starts from step 0 on v100, restart 0
			120s log: the job cannot be moved for now: the program has no handler for SIGTERM
			120s report: running, fixed (the program has no handler for SIGTERM)
			200s trainer finishes
			200s report: exited
			200s wrapper exits 0`},
	})
}

func TestPromisesOfAMove(t *testing.T) {
	playAll(t, map[string]scenario{
		"an order waits for a long step": {func(j *fakeJob) {
			j.at(1, func() { j.orderUntil(31); j.sendSIGCONT() })
			j.run("--grace 10m", iterator{stepTime: 44 * time.Second})
		}, `
			0s report: running, fixed (no Lightning, Trainer or GavelIterator is training in it, and no --signal or --restartable was given)
			0s iterator starts from step 0 on v100, restart 0
			0s report: running
			6s report: saving
			44s log: the scheduler wants the GPUs; waiting up to 10m0s for a checkpoint
			47s iterator has saved step 1
			47s log: stopped in 2.5 s
			47s report: saved
			47s scontrol requeue incomplete 7
			47s wrapper exits 143`},

		"a GPU that is too small is never run on": {func(j *fakeJob) {
			j.editLease(func(lease *jobrecord.Lease) { lease.GPUMemory = 16 << 30 })
			j.run("--signal USR1 --min-gpu-memory 40G", trainer{})
		}, `
			0s log: started on v100, but that has less memory than --min-gpu-memory
			0s report: saved (started on v100, but that has less memory than --min-gpu-memory)
			0s scontrol requeue incomplete 7
			0s wrapper exits 143`},

		"nor is a type that is ruled out, however long Slurm takes to say": {func(j *fakeJob) {
			j.slurm.fault = errAway
			j.at(90, j.failWith(nil))
			j.quietly(func() { j.run("--signal USR1 --throughputs V100=0", trainer{}) })
			j.equal("the state and the steps", []any{"PENDING", 0.0}, []any{j.slurm.record().state, j.report().Steps})
		}, ``},

		"in the owner's directory, only the call's own checkpoints are pruned": {func(j *fakeJob) {
			dir := filepath.Join(j.timeline.root, "mine")
			for _, name := range []string{"ckpt-1", "ckpt-2", "ckpt-3", ".tmp-theirs"} {
				path := filepath.Join(dir, name)
				if os.MkdirAll(path, 0o777) != nil || os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)) != nil {
					j.t.Fatal("cannot make", name)
				}
			}
			for range 3 {
				j.move("--signal USR1 --keep 1 --checkpoint-dir "+dir, trainer{}, "v100")
			}
			j.equal("the directory", []string{".tmp-theirs", "ckpt-1", "ckpt-2", "ckpt-3", "ckpt-33"}, list(dir))
		}, ``},

		"the owner's files in the job's directory stay when the wrapper's go": {func(j *fakeJob) {
			j.slurm.script = "gavel-srun train"
			j.at(1, func() { _ = os.WriteFile(j.path("results"), nil, 0o666) })
			j.quietly(func() { j.run("--steps 5", trainer{steps: 5}) })
			j.equal("the directory", []string{"results"}, list(j.path("")))
			j.preempt()
			j.place("k80")
			j.run("--steps 5", trainer{steps: 5})
			j.equal("the directory after a skip", []string{"results"}, list(j.path("")))
		}, `
			0s log: skipping train: it finished in an earlier run of this job
			0s report: exited
			0s wrapper exits 0`},

		"a program that may have left to be requeued runs again": {func(j *fakeJob) {
			j.quietly(func() { j.run("--signal USR1", trainer{steps: 5, silent: true}) })
			j.preempt()
			j.place("k80")
			j.run("--signal USR1", trainer{steps: 5, silent: true})
		}, `
			0s log: restart 1 on k80; checkpoints are in ROOT/7/call-1/checkpoint
			0s log: the program had exited, but perhaps only for the job to be requeued, so it runs again; --steps would tell
			0s report: running
			0s trainer starts from step 0 on k80, restart 1
			5s trainer finishes
			5s report: exited
			5s wrapper exits 0`},

		"a program's own requeue starts its limit afresh, and a move does not": {func(j *fakeJob) {
			j.move("--signal USR1", trainer{requeues: true}, "v100")
			j.equal("afresh after a move", false, j.report().Afresh)
			j.at(10, j.signalWrapper(syscall.SIGUSR1))
			j.quietly(func() { j.run("--signal USR1", trainer{requeues: true}) })
			j.equal("afresh after its own", true, j.report().Afresh)
		}, ``},
	})
}
