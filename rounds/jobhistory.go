package rounds

import (
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/rounds/internal/placement"
)

// jobHistory is one job's part of the stored history. Lengths of time are in seconds.
type jobHistory struct {
	ID cluster.JobID `json:"id"`
	// Submitted tells the job from a later one that has the same id.
	Submitted int64 `json:"submitted"`
	// At is set if the job's figures are older than the history's.
	At       time.Time `json:"at,omitzero"`
	Served   float64   `json:"served,omitempty"`
	Watched  float64   `json:"watched,omitempty"`
	Unserved float64   `json:"unserved,omitempty"`
	Slice    float64   `json:"slice,omitempty"`
	Lag      float64   `json:"lag,omitempty"`
	LagLevel int       `json:"lag_level,omitempty"`
	// Excess is the lead that has been cut from Lag since the job last waited.
	Excess float64 `json:"excess,omitempty"`
	// Types is for the size that was asked for, and Sizes for any other, by its GPUs.
	Types map[string]typeHistory         `json:"types,omitempty"`
	Sizes map[int]map[string]typeHistory `json:"sizes,omitempty"`

	// Granted is when that Run was given its GPUs.
	Granted  time.Time       `json:"granted,omitzero"`
	Run      int             `json:"run,omitempty"`
	HandOver handOverHistory `json:"hand_over,omitzero"`
	// LastMovable is set while a new run has yet to report, so that it does not count as fixed meanwhile.
	LastMovable time.Time `json:"last_movable,omitzero"`
	// Reserved is the offer of its backfill reservation, if it has one.
	Reserved offerHistory `json:"reserved,omitzero"`
	// These are of its misses, its backfillWait and its refusals.
	Misses       int       `json:"misses,omitempty"`
	RetryAt      time.Time `json:"retry_at,omitzero"`
	PassedOver   int       `json:"passed_over,omitempty"`
	Overtaken    bool      `json:"overtaken,omitempty"`
	Refusals     int       `json:"refusals,omitempty"`
	RefusedUntil int       `json:"refused_until,omitempty"`
}

type typeHistory struct {
	Credit     float64 `json:"credit,omitempty"`
	PairCredit float64 `json:"pair_credit,omitempty"`
	Share      float64 `json:"share,omitempty"`
	PairShare  float64 `json:"pair_share,omitempty"`
	Received   float64 `json:"received,omitempty"`
	Tried      bool    `json:"tried,omitempty"`
	Refused    bool    `json:"refused,omitempty"`
}

func (j *job) history(types placement.Types) jobHistory {
	saved := jobHistory{
		ID: j.id, Submitted: j.submitted, Served: j.service.served, Watched: j.service.watched, Unserved: j.service.unserved,
		Slice: j.lag.slice, Lag: j.lag.seconds, LagLevel: j.lag.level, Excess: j.lag.excess, Types: map[string]typeHistory{},
		Misses: j.misses.count, RetryAt: j.misses.retryAt, PassedOver: j.backfill.passedOver, Overtaken: j.backfill.overtaken,
		Refusals: j.sizing.refusals.count, RefusedUntil: j.sizing.refusals.until,
	}
	if saved.Run = j.status.run; j.claim != nil && j.leaving == nil {
		saved.Granted = j.claim.granted
	}
	if !j.standing.Fixed && (!j.status.movable || j.status.state != cluster.Running && j.claim != nil) {
		saved.LastMovable = j.lastMovable
	}
	for i := range j.options {
		o := &j.options[i]
		a, p := &o.balances[alone], &o.balances[paired]
		th, name := typeHistory{a.credit, p.credit, a.share, p.share, o.received, o.tried, o.refused}, types[o.offer.gpuType]
		switch gpus := o.offer.gpus; {
		case th == typeHistory{}:
		case len(j.sizing.others) == 0 || j.seen == nil || gpus == askedGPUs(j.seen):
			saved.Types[name] = th
		case saved.Sizes == nil:
			saved.Sizes = map[int]map[string]typeHistory{gpus: {name: th}}
		case saved.Sizes[gpus] == nil:
			saved.Sizes[gpus] = map[string]typeHistory{name: th}
		default:
			saved.Sizes[gpus][name] = th
		}
	}
	return saved
}

// restore takes up the history of a job that has just arrived, and has its options and claims.
func (j *job) restore(saved *jobHistory, types placement.Types) {
	j.service = service{served: max(saved.Served, 0), watched: max(saved.Watched, 0), unserved: max(saved.Unserved, 0)}
	j.lag.slice, j.lag.seconds, j.lag.level = min(max(saved.Slice, 0), 1), saved.Lag, min(max(saved.LagLevel, 0), highestLevel)
	j.lag.excess = max(saved.Excess, 0)
	j.sizing.refusals = refusals{until: saved.RefusedUntil, count: max(saved.Refusals, 0)}
	if !j.started() {
		j.misses = misses{count: max(saved.Misses, 0), retryAt: saved.RetryAt}
		j.backfill = backfillWait{passedOver: saved.PassedOver, overtaken: saved.Overtaken}
	}
	if c := j.claim; c != nil && saved.Run == j.seen.Run && !saved.Granted.IsZero() && saved.Granted.Before(c.granted) {
		c.granted = saved.Granted
	}
	j.restoreSize(askedGPUs(j.seen), saved.Types, types)
	for _, gpus := range slices.Sorted(maps.Keys(saved.Sizes)) {
		j.restoreSize(gpus, saved.Sizes[gpus], types)
	}
}

// restoreSize adds to the options, since one stands for all the sizes that the job no longer has.
func (j *job) restoreSize(gpus int, saved map[string]typeHistory, types placement.Types) {
	add := func(b *balance, credit, share float64) {
		b.credit, b.share = min(max(b.credit+credit, -forever.Seconds()), forever.Seconds()), min(max(b.share+share, 0), 1)
	}
	for t, name := range types {
		o, th := j.option(offer{t, gpus}), saved[name]
		add(&o.balances[alone], th.Credit, th.Share)
		add(&o.balances[paired], th.PairCredit, th.PairShare)
		o.received = min(max(o.received+th.Received, 0), j.service.watched)
		o.tried, o.refused = o.tried || th.Tried, o.refused || th.Refused
	}
}

// catchUp books the time since a restored job was last seen. It has waited until its present run, if any, began.
func (a *accrual) catchUp(j *job, since time.Time, resizes bool) {
	if since.IsZero() {
		return
	}
	// Beyond that, no job remembers what it received.
	gap := min(max(a.clock.now.Sub(since).Seconds(), 0), recentRounds*a.round)
	book := func(seconds float64, held *claim) {
		if part := newAccrual(a.clock, a.mechanism, seconds); seconds > 0 {
			if part.add(j, held); resizes {
				part.addLag(j, held)
			}
		}
	}
	ran := 0.0
	switch {
	case j.seen.State == cluster.Starting:
		ran = min(gap, a.clock.patience().Seconds())
	case j.held() != nil:
		ran = min(max(a.clock.now.Sub(j.seen.Started).Seconds(), 0), gap)
	}
	a.size(j)
	book(gap-ran, nil)
	book(ran, j.held())
}
