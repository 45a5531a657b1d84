package estimator

import (
	"fmt"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A sharer is a job that may share a GPU, with all that is known of it.
type sharer struct {
	job   *cluster.Job
	view  *view
	row   *row
	group *group
}

func (e *Estimator) sharer(job *cluster.Job) (sharer, bool) {
	v, r := e.rowOf(job)
	s := sharer{job, v, r, e.groupOf(job, r)}
	return s, s.group != nil && len(r.facts) > 0
}

// alone returns the speed that the job's rates on a type are fractions of; 0
// if it is only a guess, since nobody could then tell a good pair from a poor one.
func (e *Estimator) alone(s sharer, gpuType string) float64 {
	speed := e.speed(s.job, s.view, s.row, gpuType)
	if speed.Source == fromSimilar && s.group.level(gpuType) == nil {
		return 0
	}
	return speed.Packed
}

// PairClass names the jobs that get the same answers from Pair. It is "" for a
// job that may not share a GPU, or whose speed alone is not known.
func (e *Estimator) PairClass(job *cluster.Job) string {
	s, ok := e.sharer(job)
	if !ok {
		return ""
	}
	class := fmt.Appendf(nil, "%q %q %q", s.view.scope, s.group.leader.User, s.group.leader.Model)
	for _, gpuType := range e.trials.types {
		class = fmt.Appendf(class, " %.6g", e.alone(s, gpuType))
	}
	return string(class)
}

// Pair returns the steps per second of a and of b while they share one GPU. It
// returns zeros if they do not fit together, or would do no better than by taking turns.
func (e *Estimator) Pair(a, b *cluster.Job, gpuType string) [2]float64 {
	x, okX := e.sharer(a)
	y, okY := e.sharer(b)
	if !okX || !okY {
		return [2]float64{}
	}
	rateX := e.sharing(x.view).rate(x.group, y.group, gpuType)
	rateY := e.sharing(y.view).rate(y.group, x.group, gpuType)
	speeds := [2]float64{rateX * e.alone(x, gpuType), rateY * e.alone(y, gpuType)}
	if rateX+rateY < minRateSum || speeds[0] == 0 || speeds[1] == 0 {
		return [2]float64{}
	}
	return speeds
}

// rateSum returns 0 for two jobs that should not share a GPU.
func (e *Estimator) rateSum(a, b *cluster.Job, gpuType string) float64 {
	speeds := e.Pair(a, b, gpuType)
	if speeds[0] == 0 {
		return 0
	}
	return speeds[0]/e.Speed(a, gpuType).Packed + speeds[1]/e.Speed(b, gpuType).Packed
}

// WorthKeeping reports whether two jobs that share a GPU should go on doing so.
// A pair that falls well short of what it was chosen for must compete afresh.
func (e *Estimator) WorthKeeping(a, b *cluster.Job, gpuType string) bool {
	sum := e.rateSum(a, b, gpuType)
	if t := e.tracks[a.ID]; t != nil && t.stint.partnerID == b.ID && sum < t.stint.promise-maxShortfall {
		return false
	}
	return sum > 0
}

// splitPoorPairs finds the running pairs that do worse than taking turns although
// their groups do better, and sets their kinds apart. It reports whether it found any.
func (o *observation) splitPoorPairs() (found bool) {
	for i := range o.snapshot.Jobs {
		a := &o.snapshot.Jobs[i]
		if a.Placement.Partner < a.ID {
			continue
		}
		b, gpuType := o.job(a.Placement.Partner), a.Placement.GPUType
		if b == nil {
			continue
		}
		rateA, okA := o.ownRate(a, b, gpuType)
		rateB, okB := o.ownRate(b, a, gpuType)
		if !okA || !okB || o.Pair(a, b, gpuType) == [2]float64{} {
			continue
		}
		// Noisy reports must fall further short.
		if rateA+rateB < 1-(o.view(a.User).width-minWidth)/2 {
			for _, job := range []*cluster.Job{a, b} {
				o.kindOf(job).Apart, o.news[job.User], found = true, true, true
			}
		}
	}
	return found
}

// ownRate returns the rate that was measured for these very kinds.
func (e *Estimator) ownRate(job, partner *cluster.Job, gpuType string) (float64, bool) {
	c := e.store.find(keyOf(job)).find(setting{GPUType: gpuType, Partner: keyOf(partner)})
	if c == nil {
		return 0, false
	}
	_, r := e.rowOf(job)
	return r.rate(c)
}
