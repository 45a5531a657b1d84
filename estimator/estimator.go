// Package estimator learns how fast each job runs on each GPU type, alone and
// in a pair, from the progress that jobs report. It fills the gaps from similar
// jobs. It does no I/O and reads no clock.
//
// Observe turns reports into measurements, which are stored by job type. All
// other answers are derived from those and from the site's table, and are cached
// until Observe reports a change.
package estimator

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Options are a site's choices.
type Options struct {
	// Known speeds are used until a job's own have been measured. Their GPU
	// types may be in any letter case.
	Known []Entry
	// SpeedFactors are the relative speeds of GPU types, assumed where nothing
	// is known; 1 if missing.
	SpeedFactors map[string]float64
	// Pool lets one user's measurements inform another's estimates.
	Pool bool
	// Pairs is set if jobs may run in pairs.
	Pairs bool
	// Round is the length of a trial, and sets how fast old measurements fade.
	Round time.Duration
	// RestartCost is assumed for a job until its own has been measured.
	RestartCost time.Duration
}

// Speed is what is assumed of one job on one GPU type.
type Speed struct {
	// Packed is the steps per second of the whole job on the fewest nodes that
	// its request allows; 0 if it cannot run on the type.
	Packed float64
	// Spread is the same over more nodes than that; 0 if it is not known.
	Spread float64
	// Relative is set if the figures only compare types, and say nothing of
	// how long a step takes.
	Relative bool
	// Upside is the fraction by which a resizable job may prove faster than a guess, as far as it pays to find out.
	Upside float64
	// Source is "measured", "site file", "pooled", "declared", "estimated" or "site default".
	Source string
}

// Estimator holds what has been learned. Its methods must not be called at the same time.
type Estimator struct {
	options  Options
	measured store
	tracks   map[cluster.JobID]*track
	restored restoredTracks
	changes  changes

	// The rest is derived, and is renewed when a change is reported.
	predictor *predictor
	trials    trials
}

// New returns an estimator that has measured nothing.
func New(options Options) *Estimator {
	e := &Estimator{measured: store{}, tracks: map[cluster.JobID]*track{}, changes: changes{users: map[string]bool{}}}
	e.SetOptions(options)
	return e
}

// SetOptions changes the options and keeps what has been measured.
func (e *Estimator) SetOptions(options Options) {
	e.options = options
	e.resetPredictor()
}

func (e *Estimator) resetPredictor() {
	e.predictor = newPredictor(e.options, e.measured, e.trials.gpuTypes)
}

// Observe takes in the progress that jobs have reported since the last
// snapshot. It reports whether estimates have moved enough to decide again. A
// report that cannot be true is ignored, with one warning for each run of a job.
func (e *Estimator) Observe(snapshot cluster.Snapshot) (changed bool, warnings []string) {
	jobs := &jobIndex{all: snapshot.Jobs}
	o := observation{
		options: &e.options, snapshot: snapshot, jobs: jobs,
		predictor: e.predictor, measured: e.measured, changes: &e.changes,
	}
	e.restored.expire(snapshot.Time)
	warnings = o.followAll(e.tracks, &e.restored)
	if len(e.trials.gpuTypes) == 0 {
		e.countCluster(snapshot)
	}
	if !e.changes.due(snapshot.Time, e.options.Round) {
		return false, warnings
	}
	e.countCluster(snapshot)
	e.predictor.invalidate(append(e.changes.take(snapshot.Time), e.measured.evict(snapshot.Jobs)...))
	e.separate(e.predictor.poorlyPaired(jobs), snapshot.Time)
	return true, warnings
}

func (e *Estimator) countCluster(snapshot cluster.Snapshot) {
	before := e.trials.gpuTypes
	if e.trials = newTrials(snapshot); !slices.Equal(before, e.trials.gpuTypes) {
		e.resetPredictor()
	}
}

// separate takes the types of some jobs out of their speed classes, for good.
func (e *Estimator) separate(jobs []*cluster.Job, now time.Time) {
	if len(jobs) == 0 {
		return
	}
	var users []string
	for _, job := range jobs {
		e.measured.touch(keyOf(job), now).Separate = true
		users = append(users, job.User)
	}
	e.predictor.invalidate(users)
}

// Speed returns what to assume of the job on one GPU type, at the size of its Request.
func (e *Estimator) Speed(job *cluster.Job, gpuType string) Speed {
	speeds := e.predictor.jobSpeeds(job)
	speed := speeds.on(gpuType)
	if speeds.scaling != nil && speed.Source == fromSimilar {
		speed.Upside = speeds.scaling.upside(e.predictor, job, gpuType, speed.Packed)
	}
	return speed
}

// Largest returns the most GPUs that the job should be given for now; 0 if it has one size.
// It grows by doubling, since a guess is poor far from the sizes that are known.
func (e *Estimator) Largest(job *cluster.Job) int {
	s := e.predictor.scopeOf(job.User).scalingOf(job)
	if s == nil {
		return 0
	}
	return s.largest(job)
}

// RestartCost returns the GPU time that the job loses to one stop and start.
func (e *Estimator) RestartCost(job *cluster.Job) time.Duration {
	return e.predictor.restartCost(job)
}

// Trial returns the one of the given types on which the job should get a short
// run, to be measured there; "" if on none the likely gain pays for the restarts.
// It books that trial, so other jobs with the same Key are not offered it too.
func (e *Estimator) Trial(job *cluster.Job, gpuTypes []string) string {
	gpuType := e.trials.choose(e.predictor, job, e.tracks[job.ID], gpuTypes)
	if gpuType != "" && !runsAloneOn(job, gpuType) {
		e.trials.book(job, gpuType)
	}
	return gpuType
}

// PairClass names the jobs that get the same answers from Pair. It is "" for a
// job that may not run in a pair, or whose speed alone is not known.
func (e *Estimator) PairClass(job *cluster.Job) string {
	return e.predictor.jobSpeeds(job).pairClass(e.trials.gpuTypes)
}

// Pair returns the steps per second of a and of b while they run on one GPU. It
// returns zeros if they do not fit together, or would do no better than by taking turns.
func (e *Estimator) Pair(a, b *cluster.Job, gpuType string) [2]float64 {
	return e.predictor.pair(a, b, gpuType)
}

// WorthKeeping reports whether two jobs that run on one GPU should go on doing so.
// A pair that falls well short of what it was chosen for must compete afresh.
func (e *Estimator) WorthKeeping(a, b *cluster.Job, gpuType string) bool {
	efficiency := e.predictor.pairEfficiency(a, b, gpuType)
	if t := e.tracks[a.ID]; t != nil && t.current.partnerID == b.ID && efficiency < t.current.expectedEfficiency-maxShortfall {
		return false
	}
	return efficiency > 0
}
