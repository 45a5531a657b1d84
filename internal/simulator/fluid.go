package simulator

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

// fluid is the ideal that rounds approach: every job gets its shares exactly,
// at every instant, and never restarts.
type fluid struct {
	solver  policy.Solver
	problem policy.Problem
	pairs   bool
	// positions holds the places among the jobs that were posed, by the ids in the problem.
	positions map[string]int
	// noUsers is set if jobs belong to their accounts directly.
	noUsers bool
}

func newFluid(s *Simulation, p Policy) *fluid {
	f := &fluid{pairs: p.Pairs, noUsers: s.hasAccountPolicy(p), problem: policy.Problem{Policy: p.Name, Agnostic: p.Agnostic, GPUs: map[string]int{}, Prices: s.config.Prices}}
	for t, gpuType := range s.machines.types {
		f.problem.GPUs[gpuType] = s.machines.counts[t]
	}
	for _, a := range s.accounts() {
		f.problem.Accounts = append(f.problem.Accounts, policy.Account{Name: a.Name, Parent: a.Parent, Weight: a.Shares, Policy: s.config.AccountPolicy})
	}
	return f
}

func (f *fluid) schedule(ctx context.Context, e *engine) (time.Duration, error) {
	if len(e.active) == 0 {
		return never, nil
	}
	allocation, err := f.solve(ctx, e, e.active)
	if err != nil {
		return never, err
	}
	paces := make([]pace, len(e.active))
	for _, entry := range allocation.Entries {
		first, last := f.positions[entry.Jobs[0]], f.positions[entry.Jobs[len(entry.Jobs)-1]]
		a, b := e.active[first], e.active[last]
		for t, gpuType := range e.machines.types {
			share, price := entry.Shares[gpuType], e.machines.prices[t]
			if a == b {
				sized := a.at(entry.GPUs)
				paces[first].add(share, sized.speeds[t], float64(sized.GPUs), price)
				continue
			}
			speeds := e.pairSpeeds(a, b, t)
			paces[first].add(share, speeds[0], 0.5, price)
			paces[last].add(share, speeds[1], 0.5, price)
		}
	}
	for i, j := range e.active {
		e.setPace(j, paces[i])
	}
	return never, nil
}

// add counts a share of time on one type.
func (p *pace) add(share, speed, gpus, hourlyPrice float64) {
	p.steps += share * speed
	p.gpus += share * gpus
	p.cost += share * gpus * hourlyPrice / time.Hour.Seconds()
}

func (f *fluid) solve(ctx context.Context, e *engine, jobs []*job) (policy.Allocation, error) {
	f.pose(e, jobs)
	return f.solver.Solve(ctx, f.problem)
}

func (f *fluid) pose(e *engine, jobs []*job) {
	f.problem.Jobs, f.problem.Pairs = f.problem.Jobs[:0], f.problem.Pairs[:0]
	f.positions = make(map[string]int, len(jobs))
	sharers := map[throughput.Key]bool{}
	for i, j := range jobs {
		account, parent := j.leaf()
		if f.noUsers {
			account = parent
		}
		posed := policy.Job{
			ID:             strconv.Itoa(int(j.id)),
			GPUs:           j.GPUs,
			Weight:         j.Weight,
			Throughputs:    usableSpeeds(e, j.task),
			Account:        account,
			RemainingSteps: max(j.Steps-j.doneAt(e.now), 1e-9*j.Steps),
			DoneSteps:      j.doneAt(e.now),
			ElapsedSeconds: (e.now - j.Arrival).Seconds(),
		}
		for s := range j.sizes {
			if size := &j.sizes[s]; size.GPUs != j.GPUs {
				posed.Sizes = append(posed.Sizes, policy.Size{GPUs: size.GPUs, Throughputs: usableSpeeds(e, size)})
			}
		}
		f.positions[posed.ID] = i
		if f.noUsers {
			posed.Slice = j.Weight
		}
		if j.Deadline > 0 {
			posed.DeadlineSeconds = max(0, j.Arrival+j.Deadline-e.now).Seconds()
		}
		if f.pairs && j.GPUs == 1 && !j.Fixed {
			posed.Model = pairClass(j.key)
			sharers[j.key] = true
		}
		f.problem.Jobs = append(f.problem.Jobs, posed)
	}
	keys := slices.SortedFunc(maps.Keys(sharers), throughput.Key.Compare)
	for i, a := range keys {
		for _, b := range keys[i:] {
			if speeds, ok := e.config.Throughputs.Pairs[[2]throughput.Key{a, b}]; ok {
				f.problem.Pairs = append(f.problem.Pairs, policy.Pair{Models: []string{pairClass(a), pairClass(b)}, Throughputs: speeds})
			}
		}
	}
}

func pairClass(key throughput.Key) string { return key.User + "/" + key.Model }

// usableSpeeds leaves out the types that the job did not ask for or is too large for.
func usableSpeeds(e *engine, j *task) map[string]float64 {
	if !slices.Contains(j.speeds, 0) {
		return j.declared
	}
	speeds := map[string]float64{}
	for t, gpuType := range e.machines.types {
		speeds[gpuType] = j.speeds[t]
	}
	return speeds
}
