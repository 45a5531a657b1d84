// Package byhand plays the controller's part in a move, so that a test decides
// when a job stops and where it goes on. Jobs must ask for GPUs with --gres.
package byhand

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// Controller acts on the jobs of a sandbox as their administrator.
type Controller struct {
	t sandbox.T
	s *sandbox.Sandbox
}

// New returns a controller that reports to t.
func New(t sandbox.T, s *sandbox.Sandbox) Controller {
	return Controller{t: t, s: s.For(t)}
}

// AwaitMovable waits until the wrapper of the job's current run says that it can be moved.
func (c Controller) AwaitMovable(id string) sandbox.Job {
	c.t.Helper()
	return c.s.AwaitJob(id, "a report that it is movable", func(job sandbox.Job) bool {
		report, err := jobrecord.Read[jobrecord.Report](job.Extra + job.Comment)
		return err == nil && job.State == "RUNNING" && report.Run == job.Restarts &&
			report.Phase == jobrecord.Running && report.Movable
	})
}

// Order writes an order to stop into a running job's lease, and sends SIGCONT.
func (c Controller) Order(id string) {
	c.t.Helper()
	job := c.s.Job(id)
	c.writeLease(id, jobrecord.Lease{Run: job.Restarts, GPUType: job.GPUType(), StopUntil: time.Now().Add(10 * time.Minute).Unix()})
	c.s.Run("gavel", `for flag in FULL_JOB FULL_STEPS_ONLY; do
		rest DELETE "/slurm/v0.0.42/job/$1?signal=SIGCONT&flags=$flag"
	done`, strconv.Itoa(job.ID))
}

// Place waits until the job is pending, and starts it with gpus GPUs of a type on each of nodes.
func (c Controller) Place(id, gpuType string, gpus int, nodes ...string) sandbox.Job {
	c.t.Helper()
	job := c.s.AwaitState(id, "PENDING")
	c.writeLease(id, jobrecord.Lease{Run: job.Restarts, GPUType: gpuType})
	// Slurm fails a job that starts on the same node in the second of its requeue.
	c.s.Run("gavel", `scontrol update job="$1" TresPerNode="$2" ReqNodeList="$3"
		scontrol update job="$1" StartTime=now+1`, id, fmt.Sprintf("gres/gpu:%s:%d", gpuType, gpus), strings.Join(nodes, ","))
	if job.Held && job.Restarts == 0 { // submitted with --hold, so that the test chooses its first place
		c.s.Run("gavel", `scontrol release "$1"`, id)
	}
	return c.s.AwaitJob(id, "its next run", func(now sandbox.Job) bool {
		return !strings.HasPrefix(now.State, "PENDING") || now.Restarts > job.Restarts // a run can be over at once
	})
}

// Move takes a job with one GPU on each node, once it is movable, to other nodes.
func (c Controller) Move(id, gpuType string, nodes ...string) {
	c.t.Helper()
	c.AwaitMovable(id)
	c.Order(id)
	c.Place(id, gpuType, 1, nodes...)
}

func (c Controller) writeLease(id string, record jobrecord.Lease) {
	c.t.Helper()
	record.Job = id
	text, err := jobrecord.Write("", record)
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	c.s.Run("gavel", `scontrol update job="$1" AdminComment="$2"`, id, text)
}
