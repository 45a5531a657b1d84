package rounds

import (
	"math"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// An Advisor knows how jobs behave.
type Advisor interface {
	// Traits is asked when a job arrives or changes, with the types that it fits on.
	Traits(job *cluster.Job, gpuTypes []string) Traits
	// WorthSharing reports whether two jobs that share a GPU should go on doing so.
	WorthSharing(a, b *cluster.Job, gpuType string) bool
}

// Traits are what is assumed of one job.
type Traits struct {
	// Speeds has an entry for each type that was asked about, in that order.
	Speeds []Speed
	// RestartCost is the GPU time lost to one stop and start.
	RestartCost time.Duration
	// Spare lists the types whose idle GPUs the job may take beyond its share, best first.
	Spare []string
	// Trial names a type on which the job should get one run, to be measured there.
	Trial string
}

// Speed is the steps per second of one whole job on one GPU type.
type Speed struct {
	// Packed holds on the fewest nodes that the request allows; 0 if the job
	// cannot run on the type. Spread holds on more nodes; 0 if it is not known.
	Packed, Spread float64
	// Relative is set if the figures only compare types.
	Relative bool
}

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
	// LeftOut says why the job should get no share; empty if it should get one.
	LeftOut string
}

// A job is all that is remembered of one job.
type job struct {
	// Job points into the present snapshot.
	*cluster.Job
	id cluster.JobID
	// submitted is in Unix seconds.
	submitted int64
	// arrived is set during the first snapshot that shows the job.
	arrived bool
	// order is the job's place in the snapshot numbered observed.
	order, observed int

	standing Standing
	// misfit says why it can run nowhere; empty if it can.
	misfit string
	// options are indexed by GPU type.
	options []option
	spare   []int
	// trial is the type that the job should try; -1 if there is none.
	trial int
	shape *shape
	// group is nil if it is in none.
	group *group

	// seat is where the job should be, and leaving is where it still is
	// after it was told to stop, or began to by itself. Either may be nil.
	seat, leaving *seat
	// served is the seconds that it has held GPUs, and watched the seconds
	// that option.received is counted over. Only the second fades.
	served, watched float64
	// margin is the lead that it takes to stop the job, and stride the unit of
	// its scores: about the length of a turn. Both are in seconds.
	margin, stride float64
	// unserved is the seconds of its shares that have passed since it last held GPUs.
	unserved float64
	// allotted is set once shares were given with the job in view.
	allotted bool
	// passedOver counts the round ends at which it led a queue and found no room.
	// It is overtaken once there was room meanwhile that only others could use.
	passedOver int
	overtaken  bool

	turn     turn
	expected time.Time
	seen     sighting
}

// A sighting is what a snapshot last showed of a job, to notice changes by.
type sighting struct {
	status
	request     cluster.Request
	profile     cluster.Profile
	lastMovable time.Time
	// failures counts the starts that failed in a row. It rests until restEnds.
	failures int
	restEnds time.Time
}

type status struct {
	state   cluster.State
	movable bool
	run     int
}

// An option is a job's prospects on one GPU type.
type option struct {
	// best is the speed that the job can get; 0 if it cannot run here.
	best float64
	// accounts are for the time alone and the time in a pair.
	accounts [2]account
	// received is a fading sum of the seconds run here.
	received float64
	speed    Speed
	// barred is set if the job fits here but is known not to run.
	barred, tried bool
}

const (
	alone = iota
	paired
)

// advise works out where the job fits and how fast it runs there.
func (p *Planner) advise(j *job) {
	j.shape.findHomes(p.board, &p.types)
	j.growOptions(len(p.types.names))
	var names []string
	j.standing.GPUs = 0
	for t, h := range j.shape.homes {
		if h.nodes > 0 {
			names = append(names, p.types.names[t])
			if j.standing.GPUs == 0 || h.footprint < j.standing.GPUs {
				j.standing.GPUs = h.footprint
			}
		}
	}
	traits := p.advisor.Traits(j.Job, names)
	j.standing.Throughputs = make(map[string]float64, len(names))
	j.standing.Fits, j.standing.Fastest = names, 0
	j.standing.Relative, j.standing.RestartCost = false, max(traits.RestartCost, 0)
	for t, name := range p.types.names {
		o := &j.options[t]
		o.best, o.barred = 0, false
		if i := slices.Index(names, name); i >= 0 {
			o.speed = traits.Speeds[i]
			o.best = j.speedAt(t, j.shape.homes[t].reach)
			o.barred = o.best == 0
		}
		if o.best > 0 {
			j.standing.Throughputs[name] = o.best
			j.standing.Fastest = max(j.standing.Fastest, o.best)
			j.standing.Relative = j.standing.Relative || o.speed.Relative
		}
	}
	j.spare, j.trial = j.spare[:0], p.types.index(traits.Trial)
	for _, name := range traits.Spare {
		if t := p.types.index(name); t >= 0 && j.options[t].best > 0 {
			j.spare = append(j.spare, t)
		}
	}
}

func (j *job) growOptions(types int) {
	if missing := types - len(j.options); missing > 0 {
		j.options = append(j.options, make([]option, missing)...)
	}
}

func usable(x float64) bool { return x > 0 && !math.IsInf(x, 1) }

// minRun returns how long a run of the job lasts at least, if a round is not the limit.
func (p *Planner) minRun(j *job) time.Duration {
	if p.options.Mechanism == Paper {
		return 0
	}
	paysOff := min(j.standing.RestartCost.Seconds()/p.options.MaxRestartShare, forever.Seconds())
	return max(p.options.MinRun, time.Duration(paysOff*float64(time.Second)))
}

// forever is longer than any job, and safe to add to a time.
const forever = 100 * 365 * 24 * time.Hour

// mayStop reports whether the job can be stopped once it has had its minimum
// run. Near its time limit, another run would hardly pay for its restart.
func (p *Planner) mayStop(j *job) bool {
	return j.Movable && (j.TimeLeft <= 0 || j.TimeLeft > max(p.options.Round, p.minRun(j)))
}

// idle reports whether the job could be given GPUs, if it had no seat.
func (j *job) idle() bool {
	return j.leaving == nil && j.standing.LeftOut == ""
}
