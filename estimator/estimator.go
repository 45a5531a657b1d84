// Package estimator learns how fast each job runs on each GPU type, alone and
// beside another job, from the progress that jobs report. It fills the gaps
// from similar jobs. It does no I/O and reads no clock.
package estimator

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Key names a kind of job. Jobs of one kind are taken to be equally fast.
type Key struct {
	// User is empty in an Entry that holds for everyone.
	User  string `json:"user"`
	Model string `json:"model"`
	GPUs  int    `json:"gpus"`
}

func keyOf(job *cluster.Job) Key {
	return Key{User: job.User, Model: job.Profile.Model, GPUs: job.Request.GPUs}
}

// forAnyone returns the key of the site's entries for the same model and size.
func (k Key) forAnyone() Key { return Key{Model: k.Model, GPUs: k.GPUs} }

// Entry is one known speed.
type Entry struct {
	Key
	GPUType string
	// Spread is set for a run on more nodes than the job needs.
	Spread bool
	// Partner is the model, of the same user and size, that shares the GPU; "" if none does.
	Partner string
	// Speed is in steps per second of the whole job; 0 if it cannot run so.
	Speed float64
}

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
	// Pairs is set if jobs may share a GPU.
	Pairs bool
	// Round is the length of a trial run, and sets how fast old measurements fade.
	Round time.Duration
	// RestartCost is assumed for a job until its own has been measured.
	RestartCost time.Duration
}

// Each change that Observe reports costs a solve, so news is gathered first.
const (
	noticesPerRound = 12
	// driftRounds is how long news waits if it only refines what was known.
	driftRounds = 8
)

// Estimator holds what has been learned. Its methods must not be called at the same time.
type Estimator struct {
	options Options
	seeds   store
	store   store
	tracks  map[cluster.JobID]*track
	// noticed is when a change was last reported.
	noticed time.Time
	// news holds the users whose estimates have moved since noticed.
	news map[string]bool
	// urgent is set if some of the news is more than drift.
	urgent bool

	// The rest is derived, and is dropped when a change is reported.
	views  map[string]*view
	trials trials
}

// New returns an estimator that has measured nothing.
func New(options Options) *Estimator {
	e := &Estimator{store: store{}, tracks: map[cluster.JobID]*track{}, news: map[string]bool{}}
	e.SetOptions(options)
	return e
}

// SetOptions changes the options and keeps what has been measured.
func (e *Estimator) SetOptions(options Options) {
	e.options = options
	e.seeds = newSeeds(options.Known, e.trials.types)
	e.views = map[string]*view{}
}

// Observe takes in the progress that jobs have reported since the last
// snapshot. It reports whether estimates have moved enough to decide again. A
// report that cannot be true is ignored, with one warning for each run of a job.
func (e *Estimator) Observe(snapshot cluster.Snapshot) (changed bool, warnings []string) {
	o := observation{Estimator: e, snapshot: snapshot}
	for i := range snapshot.Jobs {
		o.follow(&snapshot.Jobs[i])
	}
	o.forgetFinished()
	if len(e.trials.types) == 0 {
		e.survey(snapshot)
	}
	wait := driftRounds * e.options.Round
	if e.urgent {
		wait = e.options.Round / noticesPerRound
	}
	if len(e.news) == 0 || snapshot.Time.Sub(e.noticed).Abs() < wait {
		return false, o.warnings
	}
	e.noticed, e.urgent = snapshot.Time, false
	e.survey(snapshot)
	e.refresh(e.store.evict(snapshot.Jobs))
	if o.splitPoorPairs() {
		e.refresh(nil)
	}
	return true, o.warnings
}

// survey takes stock of the cluster.
func (e *Estimator) survey(snapshot cluster.Snapshot) {
	before := e.trials.types
	if e.trials = newTrials(snapshot); !slices.Equal(before, e.trials.types) {
		e.SetOptions(e.options)
	}
}

// refresh drops what was derived from the measurements of the users that have
// news, and of some more.
func (e *Estimator) refresh(more []string) {
	for _, user := range more {
		e.news[user] = true
	}
	for user := range e.news {
		delete(e.views, e.scope(user))
	}
	clear(e.news)
	for _, v := range e.views {
		v.sharing = nil // A partner may be another user's job.
	}
}

// RestartCost returns the GPU time that the job loses to one stop and start.
func (e *Estimator) RestartCost(job *cluster.Job) time.Duration {
	k := e.store.find(keyOf(job))
	if k == nil || k.StartSeconds == 0 {
		return e.options.RestartCost
	}
	return time.Duration((k.StartSeconds + k.SaveSeconds) * float64(time.Second))
}
