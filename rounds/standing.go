package rounds

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// Standing is what a policy needs to know of one job.
type Standing struct {
	// Fits lists the types that have room for the job in an empty cluster.
	Fits []string
	// Throughputs holds the speed that the job can get on each type that it
	// can use. The map is shared, and never changes.
	Throughputs map[string]float64
	Fastest     float64
	// Relative is set if the throughputs only compare types.
	Relative bool
	// GPUs counts those that the job takes, or keeps from others.
	GPUs        int
	RestartCost time.Duration
	// Fixed jobs are not stopped once they run. Holding is set while one has its GPUs.
	Fixed, Holding bool
	// Tier is that of its partition.
	Tier int
	// LeftOut says why the job should get no share; empty if it should get one.
	LeftOut string
}

// noteEdits takes in the job's request, as a shape, and its profile. It reports whether either is new.
func (j *job) noteEdits(shape *placement.Shape) (edited bool) {
	if shape != j.shape {
		j.shape, edited = shape, true
		if j.claim != nil {
			j.claim.locatedOn = nil
		}
	}
	if given := &j.seen.Profile; !j.profile.equals(given) {
		if given.Model != j.profile.model && !j.arrived { // other work, which is worth new trials
			for i := range j.options {
				j.options[i].tried = false
			}
		}
		j.profile, edited = copyProfile(given), true
	}
	return edited
}

// advise works out the job's options: where it fits, and how fast it runs
// there. It reports whether that is news to the policy. The map must be empty.
func (j *job) advise(nodes *placement.Map, advisor Advisor, m mechanism, agnostic bool) (changed bool) {
	types := nodes.Types()
	j.layOut(nodes)
	before, s, asked := j.standing, &j.standing, j.options[:len(types)]
	var traits Traits
	s.Fits, traits = adviseSize(asked, j.seen, types, advisor)
	s.Throughputs, s.RestartCost = make(map[string]float64, len(s.Fits)), max(traits.RestartCost, 0)
	s.GPUs, s.Fastest, s.Relative = 0, 0, false
	for t, name := range types {
		o := &asked[t]
		if fit := o.bestFit(); fit.Reach.Nodes > 0 && (s.GPUs == 0 || fit.Footprint < s.GPUs) {
			s.GPUs = fit.Footprint
		}
		if o.best > 0 {
			s.Throughputs[name], s.Fastest, s.Relative = o.best, max(s.Fastest, o.best), s.Relative || o.speed.Relative
		}
	}
	j.spare, j.reach = appendSpare(j.spare[:0], asked, types, traits.Spare), nil
	j.adviseSizes(nodes, advisor, traits.Largest, agnostic)
	j.adviseProspect(nodes, advisor, traits.Spare)
	j.minRun, j.weight, j.misfit = m.minRun(s.RestartCost), cmp.Or(traits.Weight, 1), j.whyMisfit()
	return before.GPUs != s.GPUs || !maps.Equal(before.Throughputs, s.Throughputs)
}

// adviseSize fills in a job's options at the size of its request, one for each type. It returns the types that it fits on.
func adviseSize(options []option, seen *cluster.Job, types placement.Types, advisor Advisor) (fits []string, traits Traits) {
	for t, name := range types {
		if options[t].bestFit().Reach.Nodes > 0 {
			fits = append(fits, name)
		}
	}
	traits = advisor.Traits(seen, fits)
	for t, name := range types {
		o := &options[t]
		o.best, o.barred, o.spare, o.ruledOut, o.trial = 0, false, false, false, name == traits.Trial
		if i := slices.Index(fits, name); i >= 0 {
			o.speed = traits.Speeds[i]
			o.best = o.speedAt(o.bestFit().Reach, seen.Profile.GradientBytes)
			o.barred = o.best == 0
		}
	}
	return fits, traits
}

// appendSpare marks those options of one size that are usable and of some types, and adds them to a list in that order.
func appendSpare(spare []offer, options []option, types placement.Types, names []string) []offer {
	for _, name := range names {
		if t := types.Number(name); t >= 0 && options[t].best > 0 {
			spare, options[t].spare = append(spare, options[t].offer), true
		}
	}
	return spare
}

// mayTake reports whether the job can be started on an offer of a known type.
func (j *job) mayTake(of offer) bool { return j.option(of).best > 0 && !j.option(of).ruledOut }

// usableOption returns nil unless the job can run on the type at the count that it asks for.
func (j *job) usableOption(gpuType int) *option {
	if gpuType < 0 || j.option(j.asked(gpuType)).best == 0 {
		return nil
	}
	return j.option(j.asked(gpuType))
}

// whyMisfit says why the job can run nowhere, or nothing if it can.
func (j *job) whyMisfit() string {
	switch fewest, _ := j.shape.Nodes(); {
	case len(j.sizing.offers) > 0, len(j.standing.Throughputs) > 0 && (!j.sizing.lacksRequest || !j.seen.Placement.IsZero()):
		return ""
	case j.sizing.lacksRequest:
		return "it fits nowhere at the sizes that its limits allow now"
	case j.standing.GPUs > 0:
		return "it cannot run on any GPU type that has room for it"
	case j.shape.GPUs() <= 0:
		return "it asks for no GPUs"
	case fewest == 0:
		return fmt.Sprintf("its %d GPUs cannot be split evenly over the nodes that it asks for", j.shape.GPUs())
	}
	return "no available nodes that it may use have the GPUs, CPUs and memory that it asks for"
}

// started reports whether Slurm has given the job GPUs.
func (j *job) started() bool {
	return j.seen.State == cluster.Running || j.seen.State == cluster.Starting || j.seen.State == cluster.Stopping
}

// isFixed allows for a wrapper, which takes a moment to report in each run. The job
// is never stopped meanwhile, but is not yet counted among the fixed ones.
func (j *job) isFixed(now *clock) bool {
	return !j.seen.Movable && (!j.started() || now.now.Sub(j.lastMovable) > now.round)
}

// judge updates whether the job is fixed and whether it takes a share, and reports a change.
func (j *job) judge(now *clock, fixedCap int) (changed bool) {
	seen := j.seen
	if seen.Movable {
		j.lastMovable = now.now
	}
	fixed := j.isFixed(now)
	holding := fixed && j.claim != nil
	leftOut := j.misfit
	switch {
	case seen.State == cluster.Blocked:
		leftOut = cmp.Or(seen.Reason, "Slurm would not start it now")
	case j.misses.count > 0 && now.now.Before(j.misses.retryAt) && !j.started():
		leftOut = "it did not start when its GPUs were free, and will be tried again"
	case leftOut == "" && fixed && j.standing.GPUs > fixedCap:
		leftOut = "it cannot be stopped, and asks for more GPUs than the site allows all such jobs together"
	}
	s := &j.standing
	changed = s.Fixed != fixed || s.Holding != holding || s.LeftOut != leftOut || s.Tier != seen.Rank.Tier
	s.Fixed, s.Holding, s.LeftOut, s.Tier = fixed, holding, leftOut, seen.Rank.Tier
	return changed
}

// usable reports whether a figure from outside is a positive number.
func usable(x float64) bool { return x > 0 && !math.IsInf(x, 1) }
