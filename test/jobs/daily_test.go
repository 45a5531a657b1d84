package jobs

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestDailyLife(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "k1"}})
	s.StartController(shortRounds + "gpu_types: {V100: {memory: 16G}, k80: {memory: 48G}}")
	subtests(t, s, map[string]func(*testing.T, *sandbox.Sandbox){
		"a job is kept off a faster type that is too small": keptOffSmallTypes,
		"a job's own requeue starts its limit again":        ownRequeueStartsAfresh,
		"an owner lists the jobs, and cleans up after them": listedAndCleaned,
	})
}

func keptOffSmallTypes(t *testing.T, s *sandbox.Sandbox) {
	// The dependency keeps Slurm from starting a job before the controller has seen it.
	first := s.Sbatch("alice", "--hold", "--wrap", "true")
	large := training("large", "--gpus=1 --dependency=afterany:"+first)
	large.Wrapper = "--min-gpu-memory 40G"
	huge := large
	huge.Wrapper = "--min-gpu-memory 1T"
	id, never := s.Submit(large), s.Submit(huge)
	for _, id := range []string{id, never} {
		s.AwaitJob(id, "it to be parked", sandbox.Job.Parked)
	}
	s.Run("alice", "scancel "+first)
	awaitSteps(s, id, "k80")
	if lease, err := jobrecord.Read[jobrecord.Lease](s.Job(id).AdminComment); lease.GPUMemory != 48<<30 {
		t.Errorf("the lease is %+v, %v", lease, err)
	}
	s.Await("the reason in --status", func() bool {
		return strings.Contains(s.Run("alice", `gavel-srun --status "$1"`, never), "the 1024G of its --min-gpu-memory")
	})
	staysBlocked(t, s, never)
	finish(t, s, "large", id)
	ranOnce(t, s, id)
}

// The lease is edited so that half of the limit has been used without waiting for that,
// and the reports stand for those of a wrapper.
func ownRequeueStartsAfresh(t *testing.T, s *sandbox.Sandbox) {
	first := s.Sbatch("alice", "--hold", "--wrap", "true")
	id := s.Sbatch("alice", "--gpus=1", "--time=60", "--requeue", "--dependency=afterany:"+first, "--wrap", "sleep 999")
	s.AwaitJob(id, "it to be parked", sandbox.Job.Parked)
	s.Run("alice", "scancel "+first)
	for run, c := range []struct {
		report  jobrecord.Report
		minutes int
	}{
		{jobrecord.Report{Phase: jobrecord.Saved, Movable: true}, 30},
		{jobrecord.Report{Phase: jobrecord.Saved, Movable: true, Afresh: true}, 60},
	} {
		awaitRun(s, id, run)
		lease, _ := jobrecord.Read[jobrecord.Lease](s.Job(id).AdminComment)
		lease.UsedSeconds, c.report.Job, c.report.Run = 1800, id, run
		admin, _ := jobrecord.Write("", lease)
		extra, _ := jobrecord.Write("", c.report)
		s.Run("root", `scontrol update "JobId=$1" "AdminComment=$2" "Extra=$3"; scontrol requeue "$1"`, id, admin, extra)

		var record struct {
			Limit struct{ Number int } `json:"time_limit"`
		}
		if err := json.Unmarshal(awaitRun(s, id, run+1).Raw, &record); err != nil || record.Limit.Number != c.minutes {
			t.Errorf("after %s its limit is %d minutes, want %d; %v", extra, record.Limit.Number, c.minutes, err)
		}
	}
	s.Run("alice", `scancel "$1"`, id)
}

func awaitRun(s *sandbox.Sandbox, id string, run int) sandbox.Job {
	return s.AwaitJob(id, "its next run", func(j sandbox.Job) bool { return j.State == "RUNNING" && j.Restarts == run })
}

func listedAndCleaned(t *testing.T, s *sandbox.Sandbox) {
	const user = "bob"
	var done [2]string
	for i := range done {
		done[i] = s.Sbatch(user, "--wrap", `gavel-srun sh -c 'echo w >"$GAVEL_CHECKPOINT_DIR/ckpt-1"; exit 1'`)
	}
	job := training("daily", "--gpus=1")
	job.User, job.Steps = user, 100_000
	running := s.Submit(job)
	array := s.Sbatch(user, "--hold", "--array=0-2", "--job-name=two\nlines", "--wrap", "ls gavel-checkpoints/"+done[1])
	for _, id := range done {
		s.AwaitState(id, "FAILED")
	}

	matches := func(text string, patterns ...string) bool {
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
				return false
			}
		}
		return true
	}
	var list string
	defer func() { t.Log("the last list:\n" + list) }()
	s.Await("both jobs in the list", func() bool {
		list = s.Run(user, "SQUEUE_STATES=failed gavel-srun --status")
		return matches(list, `^`+running+` +steep +running +\w+ +\d+/100000 \(0%\) +[\d.]+ +end .* yes`, `^`+array+`_\[0-2\] +two\?lines +held `)
	})

	if said := s.Run(user, "gavel-srun --clean </dev/null"); !matches(said, `/`+done[0]+` .*unfinished`, `/`+done[1]+`: job `+array+`_0 uses it`, "Nothing was removed") {
		t.Errorf("--clean said:\n%s", said)
	}
	if left := s.Run(user, "echo y | gavel-srun --clean >&2; ls -v gavel-checkpoints"); !matches(left, `\A`+done[1]+`\n`+running+`\z`) {
		t.Errorf("these are left: %q", left)
	}
	slurm := scontrol.Client{Run: func(_ context.Context, name string, args ...string) (string, error) {
		return s.Try(user, `"$@"`, append([]string{name}, args...)...)
	}}
	if types, err := slurm.GPUTypes(); !slices.Equal(types, []string{"k80", "v100"}) {
		t.Errorf("the GPU types are %q, %v", types, err)
	}
	if err := slurm.Cancel(scontrol.Job{Label: array + "_0-2"}); err != nil {
		t.Error(err)
	}
	finish(t, s, "daily", running)
	s.Run(user, "gavel-srun --clean --yes; test ! -e gavel-checkpoints")
}
