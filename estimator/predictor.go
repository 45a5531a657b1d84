package estimator

import (
	"cmp"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// A predictor answers from the measurements and the site's table. It changes
// neither, and holds only caches, for each user who is asked about.
type predictor struct {
	options        Options
	measured, site store
	scopes         map[string]*scope
	overheads      map[string]siteOverhead
}

// newPredictor takes the GPU types as the cluster spells them.
func newPredictor(options Options, measured store, gpuTypes []string) *predictor {
	return &predictor{
		options: options, measured: measured, site: siteStore(options.Known, gpuTypes),
		scopes: map[string]*scope{}, overheads: map[string]siteOverhead{},
	}
}

// invalidate drops what was derived from the measurements of some users.
func (p *predictor) invalidate(users []string) {
	for _, user := range users {
		delete(p.scopes, p.scopeName(user))
		delete(p.overheads, user)
	}
	for _, s := range p.scopes {
		s.pairs = nil // A partner may be another user's job.
	}
}

func (p *predictor) scopeName(user string) string {
	if p.options.Pool {
		return ""
	}
	return user
}

func (p *predictor) scopeOf(user string) *scope {
	name := p.scopeName(user)
	if p.measured[name] == nil && p.site[name] == nil {
		name = "" // Users of whom nothing is known have the same scope.
	}
	s := p.scopes[name]
	if s == nil {
		s = newScope(name, p.measured, p.site, &p.options)
		p.scopes[name] = s
	}
	return s
}

// classOf returns the class of a job type in its owner's scope.
func (p *predictor) classOf(key Key) *speedClass { return p.scopeOf(key.User).classOf(key) }

func (p *predictor) jobSpeeds(job *cluster.Job) jobSpeeds {
	s := p.scopeOf(job.User)
	return jobSpeeds{
		scope: s, row: s.rowAt(job, job.Request.GPUs), scaling: s.scalingOf(job),
		mayPair: p.options.Pairs && job.Profile.Share && job.Request.GPUs == 1,
	}
}

func (p *predictor) restartCost(job *cluster.Job) time.Duration {
	own, usual := cmp.Or(p.measured.find(keyAt(job, askedGPUs(job))), &jobType{}), p.usualOverhead(job.User)
	seconds := own.StartSeconds + own.SaveSeconds
	if own.StartSeconds == 0 {
		// A job that counts no steps shows no start-up, but its saves are timed all the same.
		seconds = max(p.options.RestartCost.Seconds(), own.SaveSeconds) + cmp.Or(own.PrologSeconds, usual.PrologSeconds)
	}
	return time.Duration((seconds + cmp.Or(own.EpilogSeconds, usual.EpilogSeconds)) * float64(time.Second))
}

// usualOverhead returns the prolog and the epilog that a user's jobs have met last.
// A job learns of the epilog only from a move, and its first move has to pay for one too.
func (p *predictor) usualOverhead(user string) siteOverhead {
	usual, found := p.overheads[user]
	if !found && p.measured[user] != nil {
		for _, j := range p.measured.newestFirst(user) {
			usual = siteOverhead{cmp.Or(usual.PrologSeconds, j.PrologSeconds), cmp.Or(usual.EpilogSeconds, j.EpilogSeconds)}
		}
		p.overheads[user] = usual
	}
	return usual
}
