package rounds

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// A job is all that is remembered of one job.
type job struct {
	// seen points into the present snapshot.
	seen *cluster.Job
	id   cluster.JobID
	// arrived is set during the first snapshot that shows the job.
	arrived bool
	// allotted is set once shares were given with the job in view.
	allotted bool
	// submitted is in Unix seconds.
	submitted int64
	// order is the job's position in the snapshot numbered observed.
	order, observed int

	// shape is the request as Slurm shows it.
	shape *placement.Shape
	// options has one for each type at the size of shape, and then likewise for each of sizing.others.
	options []option
	sizing  sizing
	// spare lists the offers that it may take beyond its shares, best first.
	spare []offer
	// misfit says why it can run nowhere; empty if it can.
	misfit string
	minRun minRun
	weight float64
	// group is nil if it is in none.
	group *group

	// Steps that follow the ranking visit jobs in no order, and what they read stands together for that.
	standing Standing
	cycle    jobCycle
	// claim is where the job should be, and leaving is where it still is
	// after it was told to stop, or began to by itself. Either may be nil.
	claim, leaving *claim

	absence  absence
	service  service
	lag      lag
	misses   misses
	backfill backfillWait
	// expected is the last forecast of its next start.
	expected time.Time

	// These are from the snapshot before, to notice changes by.
	status      status
	profile     profile
	lastMovable time.Time
	// rank is that of the snapshot, and rivalsAhead counts the rivals that have a better one.
	rank        cluster.Rank
	rivalsAhead int

	// reach holds the pools that it could be given now, once it has been asked for.
	reach    *placement.Region
	prospect prospect
}

// An offer is some number of GPUs of one type. It is the unit in which a job
// has a speed, a share and credit, bids, and holds a claim.
type offer struct{ gpuType, gpus int }

// An option is a job's prospects with one offer.
type option struct {
	offer offer
	shape *placement.Shape
	// best is the speed that the job can get; 0 if it cannot run here.
	best     float64
	balances [modes]balance
	// received is a fading sum of the seconds run here.
	received float64
	speed    Speed
	// barred is set if the job fits here but is known not to run, and spare if job.spare may list the offer.
	barred, spare bool
	// ruledOut is set if the job may not be given this size now, and refused while the policy is not to choose the offer.
	ruledOut, refused bool
	// trial is set while the job should run here to be measured, and tried once it has been given the GPUs.
	trial, tried bool
	listed       listing
}

// A mode says whether a job has its GPUs to itself.
type mode int

const (
	alone mode = iota
	paired
	modes
)

// option returns the job's prospects with an offer of a known type. Any count that is none of
// its other sizes stands for the one that it asks for, so its credit outlasts an edit of that count.
func (j *job) option(o offer) *option {
	for s, shape := range j.sizing.others {
		if shape.GPUs() == o.gpus {
			return &j.options[(s+1)*j.sizing.types+o.gpuType]
		}
	}
	return &j.options[o.gpuType]
}

// asked returns the offer of a type at the count that the job asks for.
func (j *job) asked(gpuType int) offer { return offer{gpuType, j.shape.GPUs()} }

func (o *option) bestFit() placement.Fit { return o.shape.BestFit(o.offer.gpuType) }

// share returns the fraction of time that the job should run here, alone or in a pair.
func (o *option) share() float64 { return o.balances[alone].share + o.balances[paired].share }

// region returns the pools that the job could be given now.
func (j *job) region(nodes *placement.Map) *placement.Region {
	if j.reach == nil {
		var types []int
		var smallest *placement.Shape
		for i := range j.options {
			if o := &j.options[i]; o.spare {
				if types = append(types, o.offer.gpuType); smallest == nil || o.offer.gpus < smallest.GPUs() {
					smallest = o.shape
				}
			}
		}
		slices.Sort(types)
		j.reach = nodes.RegionOf(cmp.Or(smallest, j.shape), slices.Compact(types))
	}
	return j.reach
}

// mayStop reports whether the job can be stopped once it has had its minimum
// run. Near its time limit, another run would hardly pay for its restart.
func (j *job) mayStop(round time.Duration) bool {
	return j.seen.Movable && (j.seen.TimeLeft <= 0 || j.seen.TimeLeft > max(round, j.minRun.fromStart))
}

// eligible reports whether the job could be given GPUs, if it had no claim.
func (j *job) eligible() bool {
	return j.leaving == nil && j.standing.LeftOut == "" && !j.status.givesWay
}

func (j *job) chosen() bool { return j.cycle.chosen }

func (j *job) interactive() bool { return j.status.interactive }

// placed reports whether the job has a claim in the plan that is being made.
func (j *job) placed() bool { return j.claim != nil && j.claim.place.Occupied() }

// runsAloneOn reports whether the job's claim is for that option, and for it alone.
func (j *job) runsAloneOn(o *option) bool {
	return j.claim != nil && j.claim.known() && j.option(j.claim.offer) == o && j.claim.mode() == alone
}

// wanted reports whether the policy, or someone at a terminal, still wants the job to run.
func (j *job) wanted() bool {
	return j.interactive() || j.lag.slice > 0 || slices.ContainsFunc(j.options, func(o option) bool { return o.balances[alone].share > 0 })
}

// dropClaim takes the job out of its claim, and reports whether it had one. A partner stays.
func (j *job) dropClaim() bool {
	had := j.claim.drop(j)
	j.claim = nil
	return had
}

// dropLeaving does the same for the claim that the job is leaving.
func (j *job) dropLeaving() bool {
	had := j.leaving.drop(j)
	j.leaving = nil
	return had
}

// secondsLeft guesses how long the job has yet to run, from its steps or else its time limit.
func (j *job) secondsLeft() float64 {
	if j.seen.TimeLeft > 0 {
		return min(j.secondsOfSteps(), j.seen.TimeLeft.Seconds())
	}
	return j.secondsOfSteps()
}

// secondsOfSteps returns how long the job's remaining steps take where it is,
// or else on its best offer. It is infinite if the steps or the speed are unknown.
func (j *job) secondsOfSteps() float64 {
	steps := j.profile.steps - j.seen.Progress.Steps
	if !(steps > 0) || j.standing.Relative || len(j.spare) == 0 {
		return math.Inf(1)
	}
	on := j.spare[0]
	if j.claim != nil && j.claim.known() {
		on = j.claim.offer
	}
	return steps / j.option(on).best
}

// released reports whether Slurm has been let start the job on its claim.
func (j *job) released() bool {
	return j.leaving == nil && (j.seen.State == cluster.Starting || j.seen.State == cluster.Running)
}
