package wrapper

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/owner"
)

// A scenario runs the real wrapper on a fake clock, against a fake Slurm and fake
// processes, in a real directory. want is all that happens, by the second of its run.
type scenario struct {
	play func(*fakeJob)
	want string
}

func playAll(t *testing.T, scenarios map[string]scenario) {
	t.Parallel()
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s.check(t)
		})
	}
}

func (s scenario) check(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newFakeJob(t)
		s.play(j)
		var want []string
		for line := range strings.Lines(strings.TrimSpace(s.want)) {
			want = append(want, strings.TrimSpace(line))
		}
		j.timeline.mutex.Lock()
		defer j.timeline.mutex.Unlock()
		j.equal("the timeline", want, j.timeline.lines)
	})
}

// timeline collects what the wrapper, Slurm and the program do.
type timeline struct {
	root string

	mutex sync.Mutex
	began time.Time
	muted bool
	lines []string
}

func (l *timeline) add(format string, args ...any) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if !l.muted {
		line := strings.ReplaceAll(fmt.Sprintf(format, args...), l.root, "ROOT")
		l.lines = append(l.lines, fmt.Sprintf("%ds %s", time.Since(l.began)/time.Second, strings.TrimSpace(line)))
	}
}

// Write takes the wrapper's log, less a warning that depends on the machine.
func (l *timeline) Write(line []byte) (int, error) {
	if !strings.Contains(string(line), "on a local file system") {
		l.add("log: %s", line)
	}
	return len(line), nil
}

// fakeJob is one job, whose runs a test starts and whose controller it plays.
type fakeJob struct {
	t        *testing.T
	timeline *timeline
	slurm    *fakeSlurm
	// command is what the wrapper is told to run.
	command []string
	// cgroups is as in fakeNode, for all the job's nodes.
	cgroups bool
}

func newFakeJob(t *testing.T) *fakeJob {
	line := &timeline{root: t.TempDir()}
	slurm := &fakeSlurm{timeline: line, latency: 11 * time.Millisecond, job: fakeRecord{submitted: time.Now()}}
	j := &fakeJob{t: t, timeline: line, slurm: slurm, command: []string{"train"}}
	j.place("v100")
	return j
}

// place begins the job's next run on a GPU type, with a lease for rounds of a minute.
func (j *fakeJob) place(gpuType string) {
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
	j.timeline.began = time.Now()
	j.slurm.edit(func(s *fakeSlurm) {
		s.job.state, s.job.reason, s.job.gpuType, s.job.started, s.lastNews = "RUNNING", "None", gpuType, s.now(), ""
	})
	j.editLease(func(lease *jobrecord.Lease) {
		*lease = jobrecord.Lease{Job: jobID, Run: j.slurm.job.restarts, GPUType: gpuType, RoundSeconds: 60}
	})
}

// at arranges for something to happen at a second of the current run.
func (j *fakeJob) at(second int, action func()) {
	time.AfterFunc(time.Until(j.timeline.began.Add(time.Duration(second)*time.Second)), action)
}

// run runs gavel-srun as the whole batch script, until it returns.
func (j *fakeJob) run(options string, program fakeProgram) {
	j.runOn(newFakeNode(j.timeline, program, ""), options)
}

// runTasks runs "srun gavel-srun", with a task on a node of its own for each program.
func (j *fakeJob) runTasks(options string, programs ...fakeProgram) {
	var tasks sync.WaitGroup
	for rank, program := range programs {
		tasks.Go(func() {
			j.runOn(newFakeNode(j.timeline, program, " "+strconv.Itoa(rank)), options,
				"SLURM_STEP_ID=0", "SLURM_STEP_NUM_TASKS="+strconv.Itoa(len(programs)), "SLURM_PROCID="+strconv.Itoa(rank),
				"SLURMD_NODENAME=n"+strconv.Itoa(rank+1))
		})
		time.Sleep(53 * time.Millisecond) // so that no two things happen at one instant
	}
	tasks.Wait()
}

func (j *fakeJob) runOn(node *fakeNode, options string, env ...string) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	spec := jobspec.Define(flags)
	if err := spec.Parse(flags, append(strings.Fields(options), j.command...)); err != nil {
		j.t.Error(err)
		return
	}
	node.cgroups = j.cgroups
	j.slurm.edit(func(s *fakeSlurm) { s.nodes = append(s.nodes, node) })
	record := j.slurm.record()
	slurmEnv := jobenv.Env{
		"SLURM_JOB_ID=" + jobID, jobenv.CheckpointRoot + "=" + j.timeline.root, fmt.Sprint("SLURM_TASK_PID=", wrapperPID),
		fmt.Sprint("SLURM_RESTART_COUNT=", record.restarts), fmt.Sprint("SLURM_JOB_START_TIME=", record.started.Unix()),
	}
	h := host{env: slurmEnv.With(env...), system: node, slurm: j.slurm.client(), log: log.New(j.timeline, "", 0), stderr: j.stderr()}
	_ = os.WriteFile(h.stderr, nil, 0o666)
	status := runRole(h, spec, jobspec.Ordinary)
	time.Sleep(time.Duration(h.env.Int("SLURM_PROCID")) * time.Millisecond) // Slurm ends all tasks at one instant
	j.timeline.add("wrapper%s exits %d", node.suffix, status)
	if left := node.Processes().Descendants(wrapperPID); len(left) > 0 {
		j.t.Errorf("the wrapper has left %v running", left)
		node.signalAll(syscall.SIGKILL)
	}
}

// quietly leaves what happens in action off the timeline.
func (j *fakeJob) quietly(action func()) {
	j.timeline.muted = true
	action()
	j.timeline.muted = false
}

// move is a run that is stopped after ten seconds, and then placed on a type. It is left off the timeline.
func (j *fakeJob) move(options string, program fakeProgram, gpuType string) {
	j.at(10, j.order)
	j.quietly(func() { j.run(options, program) })
	j.equal("the state after a stop", "PENDING", j.slurm.record().state)
	j.place(gpuType)
}

func (j *fakeJob) editLease(change func(*jobrecord.Lease)) {
	j.slurm.edit(func(s *fakeSlurm) {
		lease, _ := jobrecord.Read[jobrecord.Lease](s.job.adminComment)
		change(&lease)
		s.job.adminComment, _ = jobrecord.Write("", lease)
	})
}

// orderUntil writes an order to stop that lapses at a second of the run.
func (j *fakeJob) orderUntil(second int) {
	j.editLease(func(lease *jobrecord.Lease) { lease.StopUntil = j.slurm.job.started.Unix() + int64(second) })
}

// order orders a stop as the controller does. The order outlasts the test.
func (j *fakeJob) order() {
	j.orderUntil(3600)
	j.sendSIGCONT()
}

func (j *fakeJob) withdraw() {
	j.editLease(func(lease *jobrecord.Lease) { lease.StopUntil = 0 })
	j.sendSIGCONT()
}

func (j *fakeJob) sendSIGCONT() { j.slurm.edit(func(s *fakeSlurm) { s.signal(syscall.SIGCONT) }) }

// set returns an action that changes Slurm.
func (j *fakeJob) set(change func(*fakeSlurm)) func() { return func() { j.slurm.edit(change) } }

// failWith returns an action after which every request meets err; nil brings Slurm back.
func (j *fakeJob) failWith(err error) func() { return j.set(func(s *fakeSlurm) { s.fault = err }) }

// endAs returns an action by which Slurm ends the job in a state.
func (j *fakeJob) endAs(state string) func() { return j.set(func(s *fakeSlurm) { s.end(state) }) }

func (j *fakeJob) preempt() { j.slurm.edit(func(s *fakeSlurm) { s.requeue("BeginTime") }) }

// signalWrapper returns an action that signals the wrapper alone.
func (j *fakeJob) signalWrapper(signal syscall.Signal) func() {
	return j.set(func(s *fakeSlurm) { s.nodes[len(s.nodes)-1].notify(signal) })
}

// pause and resume are the owner's gavel-srun --pause and --resume.
func (j *fakeJob) pause() {
	if err := owner.Pause(j.slurm.client(), &strings.Builder{}, jobID); err != nil {
		j.timeline.add("--pause fails: %v", err)
	}
}

func (j *fakeJob) resume() {
	if err := owner.Resume(j.slurm.client(), &strings.Builder{}, jobID); err != nil {
		j.timeline.add("--resume fails: %v", err)
	}
}

func (j *fakeJob) report() jobrecord.Report {
	report, err := jobrecord.Read[jobrecord.Report](j.slurm.record().extra)
	if err != nil {
		j.t.Error(err)
	}
	return report
}

func (j *fakeJob) stderr() string { return filepath.Join(j.timeline.root, "stderr") }

// path returns a path in the job's directory.
func (j *fakeJob) path(name string) string { return filepath.Join(j.timeline.root, jobID, name) }

// checkpoints and state return what the job's first call has stored.
func (j *fakeJob) checkpoints() []string { return list(j.path("call-1/checkpoint")) }

func (j *fakeJob) state() jobdir.State { return j.stateOf("call-1") }

func (j *fakeJob) stateOf(call string) (state jobdir.State) {
	data, err := os.ReadFile(j.path(call + "/state.json"))
	if err := errors.Join(err, json.Unmarshal(data, &state)); err != nil {
		j.t.Error(err)
	}
	return state
}

func (j *fakeJob) equal(what string, want, got any) {
	j.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		j.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
