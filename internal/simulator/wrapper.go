package simulator

import (
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// wrapper stands in for gavel-srun, which measures a job as it runs.
type wrapper struct {
	// progress is the last report. It describes the run before until the new one makes a step.
	progress cluster.Progress
	// at is the end of the last measurement, and steps the true count then.
	at    time.Duration
	steps float64
}

// reports says whether jobs report their speeds. If not, the scheduler is told the true ones.
func (c *Config) reports() bool { return c.Estimate || c.Noise != 0 }

func (w *wrapper) begin(j *job) { w.at, w.steps = j.ready, j.done }

// poll measures a running job, at most twice a round.
func (w *wrapper) poll(e *engine, j *job) {
	if e.now-w.at >= e.config.Round/2 {
		w.measure(e, j)
	}
}

// measure adds the steps since the last measurement, with noise, to the report.
func (w *wrapper) measure(e *engine, j *job) {
	if e.now <= w.at || !e.config.reports() {
		return
	}
	if run := j.runs - 1; w.progress.Run != run || w.progress.GPUType == "" {
		w.progress = cluster.Progress{Run: run, GPUType: j.placement.GPUType, StartSeconds: (j.ready - j.started).Seconds()}
		if gpus := j.placement.GPUs(); gpus != j.GPUs {
			w.progress.GPUs = gpus
		}
	}
	steps := j.doneAt(e.now)
	w.progress.RunSteps += (steps - w.steps) * max(0, 1+e.config.Noise*e.random.NormFloat64())
	w.progress.RunSeconds += (e.now - w.at).Seconds()
	w.at, w.steps = e.now, steps
}
