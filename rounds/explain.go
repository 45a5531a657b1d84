package rounds

import (
	"slices"
	"strconv"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// An explainer writes the jobs' claims down as decisions, each with a reason. A
// reason names no figure that drifts, since each change of it costs a write to Slurm.
type explainer struct {
	decisions []cluster.Decision
	// These are indexed by GPU type: the reason for the jobs that have it, and
	// the score that it last took to get it.
	turns   []string
	cutoffs []float64
}

// explain replaces the decisions. Capped says whether the site has a cap on fixed jobs.
func (e *explainer) explain(in bidders, m mechanism, out outcome, capped bool, keptFree map[string]string) {
	for _, name := range in.nodes.Types()[len(e.turns):] {
		e.turns, e.cutoffs = append(e.turns, "it has its turn on "+name), append(e.cutoffs, 0)
	}
	for gpuType, score := range out.cutoffs {
		e.cutoffs[gpuType] = score
	}
	f := forecaster{clock: in.clock, mechanism: m, outcome: out, cutoffs: e.cutoffs}
	f.backlog = backlog{jobs: in.jobs, gpus: in.nodes.GPUs()}
	f.fixedBacklog = backlog{jobs: in.jobs, gpus: in.nodes.GPUs(), fixedOnly: true}
	f.reviseLine()
	e.decisions = slices.Grow(e.decisions[:0], len(in.jobs))[:len(in.jobs)]
	for i, j := range in.jobs {
		d := cluster.Decision{Job: j.id}
		switch {
		case j.claim != nil:
			d.Placement, d.Reason, j.expected = plannedPlacement(j), "it has its turn", time.Time{}
			if j.claim.known() {
				d.Reason = e.turns[j.claim.offer.gpuType]
			}
			if j.sizing.resizable {
				d.Reason += atSize(j.claim.offer.gpus)
			}
			if len(j.claim.victims) > 0 {
				d.Preempts, d.Reason = j.claim.victims, d.Reason+", once Slurm has pre-empted the jobs there"
			}
		case j.leaving != nil && j.seen.GiveWay != "":
			d.Reason = j.seen.GiveWay
		case j.status.state == cluster.Stopping && (j.leaving == nil || j.leaving.revoked.IsZero()):
			d.Reason = "it is stopping"
		case j.leaving.firstOn(keptFree) != "":
			d.Reason = "its node is " + keptFree[j.leaving.firstOn(keptFree)]
		case j.crowdedOut() && j.standing.LeftOut == j.misfit:
			d.Reason = "jobs that Gavel does not manage hold the GPUs, CPUs or memory that it needs"
		case j.cycle.standsBy != nil && (j.status.brief || j.status.hasTasks):
			d.Reason = "it is next, and Slurm starts it as soon as GPUs are free"
		case j.standing.LeftOut != "":
			d.Reason = j.standing.LeftOut
		default:
			f.revise(j)
			d.Reason, d.Expected = whyWaiting(j, out, capped), j.expected
		}
		if kept := j.cycle.standsBy; kept != nil {
			d.StandBy, d.Kept = true, *kept
		}
		e.decisions[i] = d
	}
}

// list replaces the decisions by some that have no reasons.
func (e *explainer) list(jobs []*job) []cluster.Decision {
	e.decisions = e.decisions[:0]
	for _, j := range jobs {
		d := cluster.Decision{Job: j.id}
		if j.claim != nil {
			d.Placement = plannedPlacement(j)
		}
		e.decisions = append(e.decisions, d)
	}
	return e.decisions
}

func atSize(gpus int) string {
	if gpus == 1 {
		return ", with 1 GPU"
	}
	return ", with " + strconv.Itoa(gpus) + " GPUs"
}

// plannedPlacement returns the job's claim as a plan gives it.
func plannedPlacement(j *job) cluster.Placement {
	p := j.claim.placement
	if partner := j.claim.partner(j); partner != nil {
		p.Partner = partner.id
	} else if j.claim.taken { // a partner that is leaving or gone is no reason to restart
		p.Partner = j.seen.Placement.Partner
	}
	return p
}

func whyWaiting(j *job, out outcome, capped bool) string {
	behind := func(kind lineKind) bool {
		for _, spare := range j.spare {
			for range out.lines.regionsAhead(kind, j, spare.gpuType, (*job).placed, nil) {
				return true
			}
		}
		return false
	}
	switch {
	case out.reserved.of(j) != nil:
		return "GPUs are being kept for it until all that it needs is free at once"
	case behind(byTier):
		return "it waits behind jobs of a higher partition tier"
	case behind(byPriority) || j.rivalsAhead > 0 && j.region(out.gate.nodes).Meets(out.gate.closedTo(j)):
		return "it waits behind jobs that Slurm ranks higher"
	case j.standing.Fixed && capped:
		return "it cannot be stopped, and waits for its turn on the GPUs that the site allows such jobs"
	case j.interactive():
		return "it gets the next free GPUs"
	case j.allotted && !hasShare(j):
		return "the policy puts other jobs first"
	}
	return "it is waiting for its turn"
}

func hasShare(j *job) bool {
	for i := range j.options {
		if j.options[i].share() > 0 {
			return true
		}
	}
	return false
}

// explainMoves is explain for cooperative mode.
func (e *explainer) explainMoves(jobs []*job) {
	e.decisions = e.decisions[:0]
	for _, j := range jobs {
		e.decisions = append(e.decisions, explainMove(j))
	}
}

func explainMove(j *job) cluster.Decision {
	d := cluster.Decision{Job: j.id}
	c := j.claim
	if c != nil {
		d.Placement = plannedPlacement(j)
	}
	switch {
	case c == nil && j.status.state == cluster.Stopping:
		d.Reason = "it is stopping"
	case c == nil && j.status.state == cluster.Blocked:
		d.Reason = j.standing.LeftOut
	case c == nil:
		d.Reason = "its move has found no GPUs, so it is first for the next that suit it"
	case !c.taken && j.leaving != nil && j.leaving.known() && j.option(c.offer).best > j.option(j.leaving.offer).best:
		d.Reason = "it moves to " + c.placement.GPUType + ", where it runs faster"
	case !c.taken && j.leaving != nil && j.leaving.offer.gpuType != c.offer.gpuType:
		d.Reason = "it moves to " + c.placement.GPUType + ", since other jobs gain more from its GPUs"
	case !c.taken:
		d.Reason = "it starts again on " + c.placement.GPUType
	case j.standing.Fixed || !c.known():
		d.Reason = "it stays where Slurm has started it"
	case j.option(c.offer).best < j.standing.Fastest:
		d.Reason = "it stays on " + c.placement.GPUType + " until a move to faster GPUs pays and delays no waiting job"
	default:
		d.Reason = "it stays on " + c.placement.GPUType + ", since no GPU type that it may use is known to be faster"
	}
	return d
}
