package estimator

import (
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

const (
	// maxTrials is how often a job is run on a GPU type that yields no measurement.
	maxTrials = 2
	// misplacement is the part of an error in a job's speeds that is lost by
	// giving it the wrong GPUs, when there are not enough of the best.
	misplacement = 0.4
)

// trials chooses where jobs should run to be measured, and books each such run
// for one job, which makes it for all of its job type.
type trials struct {
	// gpus counts devices by type, and demand those that jobs want.
	gpus   map[string]int
	demand int
	// mig holds the MIG types, and whole counts the other devices.
	mig   map[string]bool
	whole int
	// gpuTypes lists the keys of gpus in order.
	gpuTypes  []string
	trialJobs map[trialKey]cluster.JobID
}

type trialKey struct {
	key     Key
	gpuType string
}

func newTrials(snapshot cluster.Snapshot) trials {
	t := trials{gpus: map[string]int{}, mig: map[string]bool{}, trialJobs: map[trialKey]cluster.JobID{}}
	for _, node := range snapshot.Nodes {
		for gpuType, n := range node.GPUs {
			t.gpus[gpuType] += n
		}
	}
	t.gpuTypes = slices.Sorted(maps.Keys(t.gpus))
	for gpuType, n := range t.gpus {
		if t.mig[gpuType] = partOfGPU(gpuType) < 1; !t.mig[gpuType] {
			t.whole += n
		}
	}
	for i := range snapshot.Jobs {
		job := &snapshot.Jobs[i]
		if job.State != cluster.Blocked {
			t.demand += job.Request.GPUs
		}
		if job.Movable && !job.Placement.IsZero() && job.Placement.Partner == 0 {
			t.book(job, job.Placement.GPUType)
		}
	}
	return t
}

func (t *trials) book(job *cluster.Job, gpuType string) {
	t.trialJobs[trialKey{keyOf(job), gpuType}] = job.ID
}

func (t *trials) bookedForAnother(job *cluster.Job, gpuType string) bool {
	id, booked := t.trialJobs[trialKey{keyOf(job), gpuType}]
	return booked && id != job.ID
}

func runsAloneOn(job *cluster.Job, gpuType string) bool {
	return job.Placement.GPUType == gpuType && job.Placement.Partner == 0
}

// choose returns the GPU type on which a trial gains most; "" if none gains.
func (t *trials) choose(p *predictor, job *cluster.Job, history *track, gpuTypes []string) string {
	measured := p.measured.find(keyOf(job))
	if measured == nil || measured.Seconds == 0 || history == nil || !job.Movable {
		return "" // It has yet to show that it reports its progress.
	}
	speeds := p.jobSpeeds(job)
	var best estimate
	var untried []estimate
	for _, gpuType := range gpuTypes {
		if speeds.on(gpuType).Packed == 0 {
			continue
		}
		e := speeds.packed(gpuType)
		switch {
		case e.source == fromSimilar && speeds.knownFromClass(gpuType):
		case e.logStdDev == 0 || measured.find(setting{GPUType: gpuType, Spread: true}) != nil:
			if e.speed > best.speed {
				best = e
			}
		case t.mig[gpuType] && t.demand <= t.whole: // Nobody needs to run there.
		case !t.bookedForAnother(job, gpuType) && history.runsOn[gpuType] < maxTrials:
			untried = append(untried, e)
		}
	}
	if best.speed == 0 {
		return ""
	}
	choice, most := "", 0.0
	for _, e := range untried {
		gain := t.gain(p, job, secondsLeft(job, measured, best.speed), e, best)
		if gain > 0 && runsAloneOn(job, e.setting.GPUType) {
			return e.setting.GPUType // It is there already.
		}
		if gain > most {
			choice, most = e.setting.GPUType, gain
		}
	}
	return choice
}

// secondsLeft takes a job without a step count to run as long again as its job type has.
func secondsLeft(job *cluster.Job, measured *jobType, speed float64) float64 {
	left := measured.Seconds
	if job.Profile.Steps > 0 {
		left = max(job.Profile.Steps-job.Progress.Steps, 0) / speed
	}
	if job.TimeLeft > 0 {
		left = min(left, job.TimeLeft.Seconds())
	}
	return left
}

// gain returns the seconds that are likely saved, less those spent, by
// measuring an uncertain speed. Best is the job's highest certain one.
func (t *trials) gain(p *predictor, job *cluster.Job, left float64, uncertain, best estimate) float64 {
	cost := 2 * p.restartCost(job).Seconds() // there and back
	if t.demand > t.gpus[best.setting.GPUType] {
		// Someone must run on the slower types, and it matters who.
		return misplacement*uncertain.logStdDev*left - cost
	}
	// The job can have its best type, so only a faster one is a gain. This is
	// the expected excess of a normal variable over zero.
	lead := math.Log(uncertain.speed / best.speed)
	z := lead / uncertain.logStdDev
	excess := lead*distuv.UnitNormal.CDF(z) + uncertain.logStdDev*distuv.UnitNormal.Prob(z)
	return min(excess, 1)*left - cost - p.options.Round.Seconds()*max(0, -math.Expm1(lead))
}
