package accounting

import (
	"cmp"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A job's saving is the GPU time that its steps would have taken where it first ran, less the
// GPU time that it has held. A requeue that is not Gavel's begins that count anew.

// A baseline is the run that a job would have stayed in.
type baseline struct {
	GPUType string  `json:"type"`
	GPUs    float64 `json:"gpus"`
	// Speed is in steps per second; 0 if it was not measured.
	Speed float64 `json:"speed,omitempty"`
}

// An openRun is one that has not ended, with what its figures follow from.
type openRun struct {
	Run
	// Progress is the run's latest report, and FirstStep the job's count before the run.
	Progress  cluster.Progress `json:"progress"`
	FirstStep float64          `json:"first_step,omitempty"`
	LastStep  float64          `json:"last_step,omitempty"`
	// Assumed is the speed that other runs have measured here, and RestartSeconds what a restart is taken to cost.
	Assumed        float64 `json:"assumed,omitempty"`
	RestartSeconds float64 `json:"restart_s,omitempty"`
	// Slack is the fraction of its time that the job would save on its fastest type.
	Slack float64 `json:"slack,omitempty"`
	// A dry run would have moved it at WouldMove, to save the fraction WouldSave of its time.
	WouldMove time.Time `json:"would_move,omitzero"`
	WouldSave float64   `json:"would_save,omitempty"`
}

// speed is in steps per second; 0 if it has not been measured.
func (r *openRun) speed() float64 {
	if p := r.Progress; p.RunSteps > 0 && p.RunSeconds > 0 {
		return p.RunSteps / p.RunSeconds
	}
	return r.Assumed
}

// reported is the seconds from the run's launch to the last step that it has told of.
func (r *openRun) reported() float64 { return r.Progress.StartSeconds + r.Progress.RunSeconds }

// figures returns the Run as it stands. Stopped says that Gavel has stopped it, so that its last report is final.
// Otherwise it may have trained on since that report, for up to unreported.
func (r *openRun) figures(base *baseline, stopped bool, unreported time.Duration) Run {
	run := r.Run
	held := run.seconds()
	if !run.Movable {
		run.Forgone = run.GPUs * held * r.Slack
	}
	if !r.WouldMove.IsZero() {
		run.Forecast = run.GPUs * (run.To.Sub(r.WouldMove).Seconds()*r.WouldSave - r.RestartSeconds)
	}
	stopCost := 0.0
	if stopped && r.Progress.RunSeconds > 0 {
		stopCost = max(held-r.reported(), 0)
	} else if stopped {
		stopCost = r.Progress.SaveSeconds
	}
	switch {
	case !run.Moved || base == nil:
		run.Saved = -run.GPUs * stopCost
	case base.GPUType == run.GPUType && base.GPUs == run.GPUs:
		run.Saved = -run.GPUs * (r.Progress.StartSeconds + stopCost)
	case base.Speed == 0 || r.speed() == 0:
		run.Saved, run.Unmeasured = -run.GPUs*(r.Progress.StartSeconds+stopCost), true
	case stopped:
		run.Saved = base.GPUs*(r.steps()-r.FirstStep)/base.Speed - run.GPUs*held
	default:
		// What a batch script does after its training, it would have done without Gavel too.
		known := min(cmp.Or(r.reported(), r.RestartSeconds), held)
		more := min(held-known, unreported.Seconds())
		if r.LastStep > 0 {
			more = max(min(more, (r.LastStep-r.steps())/r.speed()), 0)
		}
		run.Saved = base.GPUs*(r.steps()-r.FirstStep+more*r.speed())/base.Speed - run.GPUs*(known+more)
	}
	return run
}

// steps is the job's count as last reported.
func (r *openRun) steps() float64 { return max(r.Progress.Steps, r.FirstStep) }
