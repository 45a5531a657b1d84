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

// A solveInput is what the policy is given. It refers to nothing that changes,
// so it can be solved beside the rounds.
type solveInput struct {
	at time.Time
	// now divides the GPUs that fixed jobs do not hold. The jobs that those
	// are too few for compete in next, for the first GPUs that fixed jobs will
	// free. That way they too earn their place in the queue by the policy.
	now, next policy.Problem
	groups    []rounds.Group
	// tiers is set if the jobs of now differ in tier, and tierOf then has each job's.
	tiers  []rounds.TierCapacity
	tierOf []int
}

// buildProblem puts a queue in the policy's terms, and warns of options that do not fit it.
func buildProblem(q *queue, options *Options, needs policy.Needs, pairs *pairTable) (in solveInput, warnings []string) {
	in.at, in.tiers = q.snapshot.Time, q.capacity.Tiers
	in.now = policy.Problem{Policy: options.Policy, Agnostic: options.Agnostic, GPUs: q.capacity.GPUs}
	in.next = policy.Problem{Policy: options.Policy, Agnostic: options.Agnostic, GPUs: map[string]int{}}
	in.now.Jobs = make([]policy.Job, 0, len(q.snapshot.Jobs))

	weights, warnings := weigh(q, options, needs)
	candidates := newPairCandidates(q, options, pairs)
	for i := range q.snapshot.Jobs {
		job, standing := &q.snapshot.Jobs[i], q.standing(i)
		if !takesShare(&standing) {
			continue
		}
		entry := policyJob(job, &standing, in.at)
		entry.Weight, entry.Account = weights.of(job)
		if weights.inFTFAccount(job) {
			entry.Slice = entry.Weight
		}
		if left := job.Profile.Deadline.Sub(in.at); needs.Deadlines && left > 0 {
			entry.DeadlineSeconds = deadlineSeconds(left, options.Round, entry.RemainingSteps, &standing)
		}
		var usable bool
		if needs.Sizes {
			entry, usable = withChoice(entry, job, &standing, q.choice(i), q.capacity)
		} else if speeds := usableSpeeds(&standing, q.capacity); len(speeds) > 0 {
			entry.Throughputs, entry.Model, usable = speeds, candidates.add(job, &standing), true
		}
		if usable {
			in.now.Jobs = append(in.now.Jobs, entry)
			if in.tiers != nil {
				in.tierOf = append(in.tierOf, standing.Tier)
			}
			continue
		}
		in.next.Jobs = append(in.next.Jobs, entry)
		for gpuType := range entry.Throughputs {
			in.next.GPUs[gpuType] = max(in.next.GPUs[gpuType], entry.GPUs)
		}
	}
	in.now.Pairs = candidates.pairs(q.capacity.GPUs)
	in.now.Accounts = weights.accounts()
	if in.next.Accounts = in.now.Accounts; !needs.Sizes { // Only credit is kept by groups.
		in.groups = weights.groups()
	}
	if needs.Prices {
		var unpricedNow, unpricedNext []string
		in.now.Prices, unpricedNow = pricesOf(in.now.GPUs, options)
		in.next.Prices, unpricedNext = pricesOf(in.next.GPUs, options)
		warnings = slices.Concat(warnings, unpricedNow, unpricedNext)
	}
	return in, slices.Compact(warnings)
}

// usableSpeeds leaves out the types of which fixed jobs leave the job too few.
func usableSpeeds(standing *rounds.Standing, capacity rounds.Capacity) map[string]float64 {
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

func policyJob(job *cluster.Job, standing *rounds.Standing, now time.Time) policy.Job {
	out := policy.Job{ID: strconv.FormatUint(uint64(job.ID), 10), GPUs: standing.GPUs, Throughputs: standing.Throughputs}
	var elapsed time.Duration
	if !job.Submitted.IsZero() {
		elapsed = max(now.Sub(job.Submitted), 0)
	}
	out.ElapsedSeconds = elapsed.Seconds()

	steps := job.Profile.Steps
	switch {
	case steps > 0 && steps < maxSteps && !standing.Relative:
		out.RemainingSteps = steps
		if done := job.Progress.Steps; done > 0 {
			out.RemainingSteps, out.DoneSteps = max(steps-done, min(steps, 1)), min(done, steps)
		}
	case job.TimeLeft > 0:
		out.RemainingSteps = job.TimeLeft.Seconds() * standing.Fastest
	default:
		out.RemainingSteps = max(elapsed, unknownLength).Seconds() * standing.Fastest
	}
	return out
}

// maxSteps is the most steps that are believed: beyond it, they cannot be counted one by one.
const maxSteps = 1 << 53

// deadlineSeconds returns the time that the policy aims at. Shares are met only
// to within a round and some restarts, so that is earlier than the deadline by
// as much, as far as the job's speed allows.
func deadlineSeconds(left, round time.Duration, steps float64, standing *rounds.Standing) float64 {
	early := left - min(left/5, round+2*standing.RestartCost)
	atFullSpeed := steps / standing.Fastest * (1 + 1e-6)
	return min(max(early.Seconds(), atFullSpeed), left.Seconds())
}

func pricesOf(gpus map[string]int, options *Options) (prices map[string]float64, warnings []string) {
	prices = make(map[string]float64, len(gpus))
	for _, gpuType := range slices.Sorted(maps.Keys(gpus)) {
		prices[gpuType] = options.price(gpuType)
		if _, ok := options.Prices[gpuType]; !ok {
			warnings = append(warnings, fmt.Sprintf("GPU type %q has no price, so it is given the highest of the others", gpuType))
		}
	}
	return prices, warnings
}
