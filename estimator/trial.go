package estimator

import (
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// maxTrials is how often a job is run on a type that yields no measurement.
	maxTrials = 2
	// misplacement is the part of an error in a job's speeds that is lost by
	// giving it the wrong GPUs, when there are not enough of the best.
	misplacement = 0.4
)

// trials is what choosing a trial needs to know of the cluster.
type trials struct {
	// gpus counts devices by type, and demand those that jobs want.
	gpus   map[string]int
	demand int
	// types lists the keys of gpus in order.
	types []string
	// scouts holds the one job of each kind that is to measure a type.
	scouts map[mission]cluster.JobID
}

type mission struct {
	key     Key
	gpuType string
}

func newTrials(snapshot cluster.Snapshot) trials {
	t := trials{gpus: map[string]int{}, scouts: map[mission]cluster.JobID{}}
	for _, node := range snapshot.Nodes {
		for gpuType, n := range node.GPUs {
			t.gpus[gpuType] += n
		}
	}
	t.types = slices.Sorted(maps.Keys(t.gpus))
	for i := range snapshot.Jobs {
		job := &snapshot.Jobs[i]
		if job.State != cluster.Blocked {
			t.demand += job.Request.GPUs
		}
		if job.Movable && !job.Placement.IsZero() && job.Placement.Partner == 0 {
			t.scouts[mission{keyOf(job), job.Placement.GPUType}] = job.ID
		}
	}
	return t
}

// Trial returns the one of the given types on which the job should get a short
// run, to be measured there; "" if on none the likely gain pays for the restarts.
func (e *Estimator) Trial(job *cluster.Job, gpuTypes []string) string {
	k, t := e.store.find(keyOf(job)), e.tracks[job.ID]
	if k == nil || k.Seconds == 0 || t == nil || !job.Movable {
		return "" // It has yet to show that it reports its progress.
	}
	v, r := e.rowOf(job)
	var best fact
	var untried []fact
	for _, gpuType := range gpuTypes {
		if e.speed(job, v, r, gpuType).Packed == 0 {
			continue
		}
		f := v.lookUp(r, setting{GPUType: gpuType})
		if f.source == fromSimilar && e.recognized(job, gpuType) {
			continue
		}
		scout, taken := e.trials.scouts[mission{k.Key, gpuType}]
		if f.doubt == 0 || k.find(setting{GPUType: gpuType, Spread: true}) != nil {
			if f.speed > best.speed {
				best = f
			}
		} else if (!taken || scout == job.ID) && t.runsOn[gpuType] < maxTrials {
			untried = append(untried, f)
		}
	}
	choice, most := "", 0.0
	for _, f := range untried {
		gain := e.trialGain(job, k, f, best)
		if gain > 0 && f.GPUType == job.Placement.GPUType && job.Placement.Partner == 0 {
			return f.GPUType // It is there already.
		}
		if gain > most {
			choice, most = f.GPUType, gain
		}
	}
	if choice != "" {
		e.trials.scouts[mission{k.Key, choice}] = job.ID
	}
	return choice
}

// trialGain returns the seconds that are likely saved, less those spent, by
// measuring a doubtful speed. Best is the job's highest sure one.
func (e *Estimator) trialGain(job *cluster.Job, k *kind, doubtful, best fact) float64 {
	if best.speed == 0 {
		return 0
	}
	// Without a step count, a kind is taken to run as long again as it has.
	left := k.Seconds
	if job.Profile.Steps > 0 {
		left = max(job.Profile.Steps-job.Progress.Steps, 0) / best.speed
	}
	if job.TimeLeft > 0 {
		left = min(left, job.TimeLeft.Seconds())
	}
	cost := 2 * e.RestartCost(job).Seconds() // there and back
	if e.trials.demand > e.trials.gpus[best.GPUType] {
		// Someone must run on the slower types, and it matters who.
		return misplacement*doubtful.doubt*left - cost
	}
	// The job can have its best type, so only a faster one is a gain. This is
	// the expected excess of a normal variable over zero.
	lead := math.Log(doubtful.speed / best.speed)
	z := lead / doubtful.doubt
	excess := lead*distuv.UnitNormal.CDF(z) + doubtful.doubt*distuv.UnitNormal.Prob(z)
	return min(excess, 1)*left - cost - e.options.Round.Seconds()*max(0, -math.Expm1(lead))
}
