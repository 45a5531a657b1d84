package wrapper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

const jobID = "7"

var errAway = errors.New("scontrol: slurm_load_jobs error: Unable to contact slurm controller (connect failure)")

// fakeSlurm answers scontrol and scancel about one job, in their own formats.
type fakeSlurm struct {
	timeline *timeline

	mutex sync.Mutex
	job   fakeRecord
	nodes []*fakeNode
	// latency is how long a request takes. If there is a fault, every request meets it.
	latency time.Duration
	fault   error
	// refusals and noOps are how many of the next requeues fail, or succeed with no effect.
	refusals, noOps int
	reads, writes   int
	lastNews        string
	// nodeLoads counts the reads of all nodes, which privateNodes denies.
	nodeLoads    int
	privateNodes bool
	// script is the batch script; by default one with a loop.
	script string
	// steps has a line for each step that an srun has made.
	steps string
	// skew is how far slurmctld's clock is ahead of the node's.
	skew       time.Duration
	clockReads int
}

// fakeRecord is the job, as slurmctld holds it.
type fakeRecord struct {
	state, reason, gpuType string
	restarts               int
	preempted, suspended   time.Time
	// anothers makes the test an administrator, and not the owner.
	anothers               bool
	interactive, noRequeue bool
	submitted, started     time.Time
	limit                  time.Duration
	adminComment, extra    string
	// moreGPUs are on a second node.
	moreGPUs string
	// size is the number of GPUs of gpuType; 1 by default.
	size int
}

// edit changes Slurm behind the wrapper's back.
func (s *fakeSlurm) edit(change func(*fakeSlurm)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change(s)
}

func (s *fakeSlurm) record() fakeRecord {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.job
}

func (s *fakeSlurm) client() scontrol.Client { return scontrol.New(s.serve) }

func (s *fakeSlurm) serve(ctx context.Context, name string, args ...string) (string, error) {
	s.mutex.Lock()
	latency := s.latency
	s.mutex.Unlock()
	select {
	case <-time.After(latency):
	case <-ctx.Done():
		return "", errors.New(name + ": signal: killed")
	}

	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.fault != nil {
		return "", s.fault
	}
	request := name + " " + strings.Join(args, " ")
	if extra, found := strings.CutPrefix(request, "scontrol update JobId=7 Extra="); found {
		return "", s.storeReport(extra)
	}
	switch request {
	case "scontrol show job 7":
		s.reads++
		return s.job.show(false), nil
	case "scontrol --details show job 7":
		if s.nodeLoads++; s.privateNodes {
			return s.job.show(true), errors.New("scontrol: slurm_load_nodes error: Access/permission denied")
		}
		return s.job.show(true), nil
	case "scontrol --verbose --oneliner show reservation":
		s.clockReads++
		return fmt.Sprintf("last_update_time=%d, records=0\nNo reservations in the system\n", s.now().Unix()), nil
	case "scontrol --oneliner show step 7":
		return "StepId=7.batch State=RUNNING Name=batch\nStepId=7.extern State=RUNNING Name=extern\n" + s.steps, nil
	case "scontrol write batch_script 7 -":
		return cmp.Or(s.script, "while true; do gavel-srun train; done"), nil
	case "scancel --full --signal=CONT 7", "scancel --signal=CONT 7":
		s.signal(syscall.SIGCONT)
		return "", nil
	}
	s.timeline.add("%s", request)
	switch {
	case request == "scontrol requeue incomplete 7":
		return "", s.askedToRequeue("BeginTime")
	case request == "scontrol requeuehold incomplete 7":
		return "", s.askedToRequeue("JobHeldUser")
	case request == "scontrol release 7":
		s.job.reason = "None"
	case request == "scontrol hold 7":
		s.job.reason = "JobHeldAdmin"
	case strings.HasPrefix(request, "scontrol update JobId=7 TimeLimit="), strings.HasPrefix(request, "scontrol update JobId=7 EndTime="):
	default:
		return "", errors.New("the fake does not know this request")
	}
	return "", nil
}

func (s *fakeSlurm) now() time.Time { return time.Now().Add(s.skew) }

func (r fakeRecord) show(details bool) string {
	flag := map[bool]int{true: 1}
	limit := "UNLIMITED"
	if r.limit > 0 {
		limit = time.Time{}.Add(r.limit).Format(time.TimeOnly)
	}
	lines := []string{
		"JobId=7 JobName=train",
		fmt.Sprintf("UserId=alice(%d)", os.Getuid()+flag[r.anothers]),
		fmt.Sprintf("Priority=%d", flag[!strings.HasPrefix(r.reason, "JobHeld")]),
		fmt.Sprintf("JobState=%s Reason=%s Dependency=(null)", r.state, r.reason),
		fmt.Sprintf("Requeue=%d Restarts=%d BatchFlag=%d", flag[!r.noRequeue], r.restarts, flag[!r.interactive]),
		"RunTime=00:00:01 TimeLimit=" + limit,
		fmt.Sprintf("SubmitTime=%d", r.submitted.Unix()),
		fmt.Sprintf("StartTime=%d EndTime=%d", r.started.Unix(), r.started.Add(r.limit).Unix()),
		"PreemptEligibleTime=1 PreemptTime=" + stamp(r.preempted),
		"SuspendTime=" + stamp(r.suspended) + " SecsPreSuspend=0",
		"NodeList=n1",
		fmt.Sprintf("AllocTRES=cpu=1,gres/gpu=%d,gres/gpu:%s=%d", max(1, r.size)+flag[r.moreGPUs != ""], r.gpuType, max(1, r.size)),
	}
	if details {
		lines = append(lines, "  Nodes=n1 GRES=gpu:"+r.gpuType+":1(IDX:0)", "  Nodes=n2 GRES="+r.moreGPUs)
	}
	return strings.Join(append(lines,
		"SubmitLine=sbatch train.sh Extra=1 AdminComment=2",
		"WorkDir=/home/alice",
		"AdminComment="+r.adminComment+" ",
		"Extra="+r.extra+" ",
		"StdErr=/home/alice/slurm-7.out\n",
	), "\n   ")
}

func stamp(at time.Time) string {
	if at.IsZero() {
		return "None"
	}
	return fmt.Sprint(at.Unix())
}

// storeReport puts a report on the timeline only if it has news beyond the counts.
func (s *fakeSlurm) storeReport(extra string) error {
	s.job.extra = extra
	s.writes++
	report, err := jobrecord.Read[jobrecord.Report](extra)
	news := string(report.Phase)
	if report.Phase == jobrecord.Running && !report.Movable {
		news += ", fixed"
	}
	if report.Paused {
		news += ", paused"
	}
	if report.Note != "" {
		news += " (" + report.Note + ")"
	}
	if news != s.lastNews {
		s.timeline.add("report: %s", news)
	}
	s.lastNews = news
	return err
}

func (s *fakeSlurm) askedToRequeue(reason string) error {
	switch {
	case s.refusals > 0 || s.job.state != "RUNNING":
		s.refusals--
		return errors.New("scontrol: Requested operation is presently disabled for job 7")
	case s.noOps > 0:
		s.noOps--
	default:
		s.requeue(reason)
	}
	return nil
}

// The methods below need the mutex, as in edit.

func (s *fakeSlurm) requeue(reason string) {
	s.job.restarts++
	s.job.reason, s.job.submitted = reason, s.now()
	s.end("PENDING")
}

// end ends the run as Slurm does, with a CONT and then a TERM for every process.
func (s *fakeSlurm) end(state string) {
	s.job.state = state
	s.signal(syscall.SIGCONT)
	s.signal(syscall.SIGTERM)
}

func (s *fakeSlurm) signal(signal syscall.Signal) {
	for _, node := range s.nodes {
		node.signalAll(signal)
	}
}
