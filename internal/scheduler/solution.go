package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/policy"
	"github.com/gavel-slurm/gavel-slurm/rounds"
)

// A solution is the policy's allocation, in the terms of the rounds.
type solution struct {
	shares []rounds.Share
	slices []rounds.Slice
	// solved holds the jobs that the policy considered, by problem.
	solved [][]policy.Job
	// missedDeadlines names the jobs whose deadlines it did not admit.
	missedDeadlines []string
	// refusals has a warning for each job that the policy could not take.
	refusals []string
}

func (s *solution) covered() map[cluster.JobID]bool {
	covered := map[cluster.JobID]bool{}
	for _, jobs := range s.solved {
		for i := range jobs {
			covered[parseID(jobs[i].ID)] = true
		}
	}
	return covered
}

// parseID reads an id that policyJob wrote.
func parseID(text string) cluster.JobID {
	id, _ := strconv.ParseUint(text, 10, 32)
	return cluster.JobID(id)
}

// add solves one problem, without the jobs that the policy refuses.
func (s *solution) add(ctx context.Context, solve solveFunc, problem policy.Problem) error {
	for len(problem.Jobs) > 0 {
		allocation, err := solve(ctx, problem)
		if err == nil {
			s.solved, s.missedDeadlines = append(s.solved, problem.Jobs), append(s.missedDeadlines, allocation.MissedDeadlines...)
			s.addShares(allocation.Entries)
			for i, fraction := range allocation.Slices {
				s.slices = append(s.slices, rounds.Slice{Job: parseID(problem.Jobs[i].ID), Fraction: fraction})
			}
			return nil
		}
		var refused policy.JobErrors
		if !errors.As(err, &refused) {
			return err
		}
		bad := map[string]bool{}
		for _, job := range refused {
			bad[job.ID] = true
			s.refusals = append(s.refusals, fmt.Sprintf("job %s gets an equal share, as the policy cannot take it: %s", job.ID, job.Reason))
		}
		rest := slices.DeleteFunc(slices.Clone(problem.Jobs), func(job policy.Job) bool { return bad[job.ID] })
		if len(rest) == len(problem.Jobs) {
			return err
		}
		problem.Jobs = rest
	}
	return nil
}

// leastShare is the smallest share that is more than the solver's rounding.
const leastShare = 1e-9

func (s *solution) addShares(entries []policy.Entry) {
	s.shares = slices.Grow(s.shares, 2*len(entries))
	for _, entry := range entries {
		share := rounds.Share{Job: parseID(entry.Jobs[0]), GPUs: entry.GPUs}
		if len(entry.Jobs) > 1 {
			share.Partner = parseID(entry.Jobs[1])
		}
		for share.GPUType, share.Fraction = range entry.Shares {
			if share.Fraction > leastShare {
				s.shares = append(s.shares, share)
			}
		}
	}
}
