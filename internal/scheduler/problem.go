package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// A question is what the policy is asked. It shares nothing that changes, so
// it can be solved beside the rounds.
type question struct {
	at time.Time
	// now shares out the GPUs that fixed jobs do not hold. The jobs that those
	// are too few for compete in next, for the first GPUs that fixed jobs will
	// free. That way they too earn their place in the queue by the policy.
	now, next policy.Problem
	groups    []rounds.Group
	// paper asks for the allocation that the paper's scheduler would find.
	paper bool
}

// pose builds the question for the present snapshot.
func (s *Scheduler) pose() question {
	capacity := s.planner.Capacity()
	q := question{at: s.snapshot.Time, paper: s.options.Mechanism == string(rounds.Paper)}
	q.now = policy.Problem{Policy: s.options.Policy, Agnostic: s.options.Agnostic, GPUs: capacity.GPUs}
	q.next = policy.Problem{Policy: s.options.Policy, Agnostic: s.options.Agnostic, GPUs: map[string]int{}}
	q.now.Jobs = make([]policy.Job, 0, len(s.snapshot.Jobs))

	weights, warnings := s.weigh(capacity)
	pairing := s.newPairing()
	for i := range s.snapshot.Jobs {
		standing := s.planner.Standing(i)
		if standing.LeftOut != "" || standing.Holding {
			continue
		}
		job := s.jobOf(&s.snapshot.Jobs[i], &standing)
		job.Weight, job.Account = weights.of(&s.snapshot.Jobs[i])
		usable := usableThroughputs(&standing, capacity)
		if len(usable) > 0 {
			job.Throughputs, job.Model = usable, pairing.add(&s.snapshot.Jobs[i], &standing)
			q.now.Jobs = append(q.now.Jobs, job)
			continue
		}
		q.next.Jobs = append(q.next.Jobs, job)
		for gpuType := range job.Throughputs {
			q.next.GPUs[gpuType] = max(q.next.GPUs[gpuType], job.GPUs)
		}
	}
	q.now.Pairs = s.advisor.pairsOf(pairing.classes, pairing.typesAmong(capacity.GPUs))
	q.now.Accounts = weights.accounts()
	q.next.Accounts, q.groups = q.now.Accounts, weights.groups()
	warnings = slices.Concat(warnings, s.setPrices(&q.now), s.setPrices(&q.next))
	s.warnings.set(ofProblem, slices.Compact(warnings)...)
	return q
}

// usableThroughputs leaves out the types of which fixed jobs leave the job too few.
func usableThroughputs(standing *rounds.Standing, capacity rounds.Capacity) map[string]float64 {
	if standing.Fixed && standing.GPUs > capacity.FixedRoom {
		return nil
	}
	if standing.GPUs <= capacity.Scarcest {
		return standing.Throughputs
	}
	usable := maps.Clone(standing.Throughputs)
	maps.DeleteFunc(usable, func(gpuType string, _ float64) bool { return capacity.GPUs[gpuType] < standing.GPUs })
	return usable
}

// unknownLength is the least that a job with no step count and no time limit is taken to have left.
const unknownLength = 24 * time.Hour

func (s *Scheduler) jobOf(job *cluster.Job, standing *rounds.Standing) policy.Job {
	out := policy.Job{ID: strconv.FormatUint(uint64(job.ID), 10), GPUs: standing.GPUs, Throughputs: standing.Throughputs}
	var elapsed time.Duration
	if !job.Submitted.IsZero() {
		elapsed = max(s.snapshot.Time.Sub(job.Submitted), 0)
	}
	out.ElapsedSeconds = elapsed.Seconds()

	steps := job.Profile.Steps
	switch {
	case steps > 0 && steps < maxSteps && !standing.Relative:
		out.RemainingSteps = steps
		if done := job.Progress.Steps; done > 0 {
			out.RemainingSteps = max(steps-done, min(steps, 1))
		}
	case job.TimeLeft > 0:
		out.RemainingSteps = job.TimeLeft.Seconds() * standing.Fastest
	default:
		out.RemainingSteps = max(elapsed, unknownLength).Seconds() * standing.Fastest
	}

	if left := job.Profile.Deadline.Sub(s.snapshot.Time); s.needs.Deadlines && left > 0 {
		// Shares are met only to within a round and some restarts, so the
		// policy aims that much earlier, as far as the job's speed allows.
		early := left - min(left/5, s.options.Round+2*standing.RestartCost)
		atFullSpeed := out.RemainingSteps / standing.Fastest * (1 + 1e-6)
		out.DeadlineSeconds = min(max(early.Seconds(), atFullSpeed), left.Seconds())
	}
	return out
}

// maxSteps is the most steps that are believed: beyond it, they cannot be counted one by one.
const maxSteps = 1 << 53

func (s *Scheduler) setPrices(problem *policy.Problem) (warnings []string) {
	if !s.needs.Prices {
		return nil
	}
	problem.Prices = make(map[string]float64, len(problem.GPUs))
	for _, gpuType := range slices.Sorted(maps.Keys(problem.GPUs)) {
		problem.Prices[gpuType] = s.options.price(gpuType)
		if _, ok := s.options.Prices[gpuType]; !ok {
			warnings = append(warnings, fmt.Sprintf("GPU type %q has no price, and is taken to cost as much as the dearest", gpuType))
		}
	}
	return warnings
}

// A pairing collects the classes of the jobs that may share a GPU.
type pairing struct {
	speeds *speeds
	// shareable holds the types that some open node has shards of.
	shareable map[string]bool
	classes   []class
	index     map[string]int
}

func (s *Scheduler) newPairing() pairing {
	if !s.options.Pairs {
		return pairing{}
	}
	p := pairing{speeds: s.speeds, shareable: map[string]bool{}, index: map[string]int{}}
	for _, node := range s.snapshot.Nodes {
		for gpuType, shards := range node.Shards {
			if shards >= 2 && node.Closed == "" {
				p.shareable[gpuType] = true
			}
		}
	}
	return p
}

// add returns the job's class, or nothing if it runs alone.
func (p *pairing) add(job *cluster.Job, standing *rounds.Standing) string {
	if len(p.shareable) == 0 || !job.Profile.Share || standing.Fixed || standing.GPUs != 1 || job.Request.Exclusive {
		return ""
	}
	name := p.speeds.pairClass(job)
	if name == "" {
		return ""
	}
	if _, known := p.index[name]; !known {
		p.index[name] = len(p.classes)
		p.classes = append(p.classes, class{name: name, sample: job})
	}
	p.classes[p.index[name]].jobs++
	return name
}

func (p *pairing) typesAmong(gpus map[string]int) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.shareable)), func(gpuType string) bool { return gpus[gpuType] == 0 })
}
