package owner

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

func TestDescribe(t *testing.T) {
	now := time.Date(2030, 1, 31, 18, 0, 0, 0, time.Local)
	job := func(state string, lease jobrecord.Lease, report jobrecord.Report) scontrol.Job {
		lease.Job, lease.Run, report.Job, report.Run = "7", 2, "7", 2
		admin, _ := jobrecord.Write("", lease)
		extra, _ := jobrecord.Write("", report)
		return scontrol.Job{Label: "7", State: state, Run: 2, Nodes: "v1", GPUs: "v1=gpu:v100:1", AdminComment: admin, Extra: extra}
	}
	for name, c := range map[string]struct {
		job  scontrol.Job
		want string
	}{
		"waiting": {
			job("PENDING", jobrecord.Lease{Parked: now.Unix() + 780, Reason: "others\x1b have had less", Expected: now.Unix() + 720},
				jobrecord.Report{Phase: jobrecord.Saved, Steps: 450, TotalSteps: 1000, RunSteps: 90, RunSeconds: 20, GPUType: "p100", Barred: []string{"k80"}}),
			`is waiting: others? have had less
  Expected:  to start at about Jan 31 18:12, in 12m0s
  Progress:  step 450 of 1000 (45%), 4.5 steps/s on p100
  Restarts:  2
  Barred:    k80, where the program failed`,
		},
		"resized": {
			job("RUNNING", jobrecord.Lease{GPUs: 4, AskedGPUs: 2}, jobrecord.Report{Phase: jobrecord.Running, Movable: true, GPUs: 4, Sizes: []int{1, 2, 4}}),
			`is running on v1 (v100).
  GPUs:      4 now; asked for 2; can run on 1,2,4
  Restarts:  2
  Movable:   yes`,
		},
		"on its way": {
			job("RUNNING", jobrecord.Lease{}, jobrecord.Report{Phase: jobrecord.Running, Movable: true, Steps: 400, TotalSteps: 1000, RunSteps: 10, RunSeconds: 20}),
			`is running on v1 (v100).
  Expected:  to end at about Jan 31 18:20, in 20m0s at this speed
  Progress:  step 400 of 1000 (40%), 0.5 steps/s
  Restarts:  2
  Movable:   yes`,
		},
		"put off for a full disk": {
			scontrol.Job{
				Label: "7", State: "PENDING", Reason: "JobHeldAdmin", Held: true, Run: 1, Submitted: now.Add(-time.Minute),
				AdminComment: `gavel:v1:{"job":"7","run":1,"held":true,"why":"it is waiting for its turn"}`,
				Extra:        `gavel:v1:{"job":"7","phase":"saved","not_before":8000000000,"note":"/scratch is full"}`,
			},
			"is waiting: /scratch is full\n  Expected:  to start at about Jan 31 18:59, in 59m0s\n  Restarts:  1",
		},
		"stuck in place": {
			job("RUNNING", jobrecord.Lease{}, jobrecord.Report{Phase: jobrecord.Running, Note: "no handler"}),
			"is running on v1 (v100).\n  Restarts:  2\n  Movable:   no: no handler",
		},
		"waiting for Slurm, with no lease": {
			scontrol.Job{Label: "7", State: "PENDING", Reason: "Resources", Started: now.Add(time.Hour)},
			"is waiting. Slurm's reason: Resources\n  Expected:  to start at about Jan 31 19:00, in 1h0m0s",
		},
		"running with no lease": {
			scontrol.Job{Label: "7", State: "RUNNING", Nodes: "k1", GPUs: "k1=gpu:k80:1", Extra: `gavel:v1:{"job":"7","phase":"running","movable":true}`},
			"is running on k1 (k80).\n  Movable:   yes",
		},
		"pre-empted since its lease": {
			scontrol.Job{Label: "7", State: "PENDING", Reason: "Priority", Run: 1, AdminComment: `gavel:v1:{"job":"7","run":0,"why":"it is being moved"}`},
			"is waiting. Slurm's reason: Priority\n  Restarts:  1",
		},
		"in the epilog of a move": {
			scontrol.Job{Label: "7", State: "COMPLETING", Run: 1, Extra: `gavel:v1:{"job":"7","phase":"saved"}`},
			"has saved a checkpoint, and is giving up its GPUs.\n  Restarts:  1",
		},
		"held by an administrator": {
			scontrol.Job{Label: "7", State: "PENDING", Reason: "JobHeldAdmin", Held: true, Started: now.Add(time.Hour)},
			"is held by an administrator.",
		},
		"paused, but released with no wrapper to hold it again": {
			scontrol.Job{Label: "7", State: "PENDING", Reason: "Priority", Extra: `gavel:v1:{"phase":"submitted","paused":true}`},
			"is waiting. Slurm's reason: Priority",
		},
	} {
		if diff := cmp.Diff(c.want, describe(c.job, now)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestWhyAJobWaits(t *testing.T) {
	now := time.Unix(1000, 0)
	const (
		told    = `"job":"7","why":"its turn","expected":1600`
		gavels  = "is waiting: its turn, in 10m0s"
		unknown = "is waiting: Gavel has yet to plan its turn"
	)
	for name, c := range map[string]struct{ label, reason, lease, want string }{
		"parked":                        {"7", "BeginTime", told + `,"parked":1660`, gavels},
		"parked, with no forecast":      {"7", "BeginTime", `"job":"7","why":"later","parked":4294967295`, "is waiting: later"},
		"parked by job_submit.lua":      {"7", "BeginTime", `"parked":1660`, unknown},
		"parked, and held by root":      {"7", "JobHeldAdmin", told + `,"parked":1660`, "is held by an administrator."},
		"parked, and held by its owner": {"7", "JobHeldUser", told + `,"parked":1660`, "is held by its owner. To let it run: scontrol release 7"},
		"held by Slurm":                 {"7", "launch_failed_requeued_held", told + `,"parked":1660`, "is held. Slurm's reason: launch_failed_requeued_held"},
		"parked until a time now past":  {"7", "Resources", told + `,"parked":900`, "is waiting. Slurm's reason: Resources, in 1h0m0s"},
		"released, and at a limit":      {"7", "QOSMaxGRESPerUser", told + `,"parked":4294967295`, "is waiting. Slurm's reason: QOSMaxGRESPerUser, in 1h0m0s"},
		"standing by":                   {"7", "Priority", told + `,"standby":true`, "is waiting: it stands by in Slurm's own queue. Slurm's reason: Priority, in 1h0m0s"},
		"held by an older controller":   {"7", "JobHeldAdmin", told + `,"held":true`, gavels},
		"with its owner's begin time":   {"7", "BeginTime", `"job":"7"`, "is waiting. Slurm's reason: BeginTime, in 1h0m0s"},
		"just stopped":                  {"7", "BeginTime", `"job":"7","run":-1,"stop_until":1100`, unknown},
		"the rest of an array":          {"7_4-9%2", "BeginTime", told + `,"parked":1660`, gavels},
		"a task with its array's lease": {"7_3", "BeginTime", told + `,"parked":1660`, unknown},
	} {
		job := scontrol.Job{
			Label: c.label, State: "PENDING", Reason: c.reason, Held: strings.Contains(strings.ToLower(c.reason), "held"),
			Started: now.Add(time.Hour), AdminComment: "gavel:v1:{" + c.lease + "}",
		}
		if job.Eligible = now.Add(-time.Second); c.reason == "BeginTime" {
			job.Eligible = time.Unix(1660, 0)
		}
		if strings.Contains(name, "no forecast") {
			job.Eligible = time.Time{}
		}
		w := waitOf(job, jobrecord.Report{}, now)
		if w.start.After(now) {
			w.sentence += ", in " + w.start.Sub(now).String()
		}
		if w.sentence != c.want {
			t.Errorf("%s: got %q, want %q", name, w.sentence, c.want)
		}
	}
}

func TestSbatchArgs(t *testing.T) {
	for own, deadline := range map[string]jobspec.Deadline{
		"--deadline=1h --model=m":                   {After: time.Hour},
		"--model=m --deadline=1970-01-01T01:00:00Z": {At: time.Unix(3600, 0)},
	} {
		spec := &jobspec.Spec{
			Restartable: true, Model: "m", Deadline: deadline,
			Own: []string{"--restartable=true", "--deadline=1h", "--model=m"}, Slurm: []string{"-G", "1"}, Command: []string{"echo", "$x"},
		}
		got, err := sbatchArgs(spec, "/bin/gavel-srun")
		want := []string{
			"sbatch", "--open-mode=append", "--requeue", "--job-name=m", "-G", "1",
			"--wrap=exec /bin/gavel-srun --restartable=true " + own + " -- echo '$x'",
		}
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	}
}
