package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/policy/internal/knapsack"
)

// Each job gets one type at one of its sizes, or nothing, so that the sum of the jobs' worths is
// greatest. Time is not divided, since each division means restarts; boosts and allowances make jobs take turns.
func init() {
	register("elastic", definition{needs: Needs{Accounts: true, Fair: true, Sizes: true}, assign: assignSizes})
}

// restartHorizon is the seconds within which a restart must pay for itself.
const restartHorizon = 1800

func assignSizes(ctx context.Context, m *model) (Allocation, error) {
	parts := m.jobParts()
	k := knapsack.Problem{Jobs: make([]knapsack.Job, len(m.jobs))}
	for _, gpus := range m.capacity {
		k.Capacity = append(k.Capacity, int(gpus))
	}
	cells := 0
	for i := range m.jobs {
		cells += len(m.types) + len(m.jobs[i].sizeSpeeds)
	}
	options := make([]knapsack.Option, 0, cells)
	for i := range m.jobs {
		j, first := &m.jobs[i], len(options)
		options = m.appendOptions(options, j)
		k.Jobs[i] = m.valued(j, options[first:], parts[i]*float64(len(m.jobs)))
	}
	chosen, err := knapsack.Solve(ctx, k)
	if err != nil {
		return Allocation{}, fmt.Errorf("solving elastic: %w", err)
	}

	a := Allocation{Entries: make([]Entry, 0, len(m.jobs)), Slices: make([]float64, len(m.jobs))}
	whole := make([]map[string]float64, len(m.types))
	for t, name := range m.types {
		whole[t] = map[string]float64{name: 1}
	}
	ids := make([]string, len(m.jobs))
	for i, c := range chosen {
		ids[i], a.Slices[i] = m.jobs[i].ID, m.timeOnSlice(&m.jobs[i], parts[i])
		if c != knapsack.None {
			o := k.Jobs[i].Options[c]
			a.Entries = append(a.Entries, Entry{Jobs: ids[i : i+1 : i+1], Shares: whole[o.Type], GPUs: o.GPUs})
			a.Objective += o.Worth
		}
	}
	return a, nil
}

// jobParts returns each job's part of the cluster: its account's, divided by the weights of that account's jobs.
func (m *model) jobParts() []float64 {
	ofAccount, weights := m.ownParts(), make([]float64, len(m.accounts))
	for i := range m.jobs {
		weights[m.jobs[i].account] += m.jobs[i].weight
	}
	parts := make([]float64, len(m.jobs))
	for i := range m.jobs {
		j := &m.jobs[i]
		parts[i] = max(ofAccount[j.account]*j.weight/weights[j.account], smallest)
	}
	return parts
}

// sizes yields the job's numbers of GPUs, each with its speeds by type. Its own comes first.
func (j *job) sizes(yield func(gpus int, speeds []float64) bool) {
	more, types := yield(j.gpus, j.speed), len(j.speed)
	for s := 0; more && s < len(j.Sizes); s++ {
		more = yield(j.Sizes[s].GPUs, j.sizeSpeeds[s*types:][:types])
	}
}

// appendOptions adds those of a job, with their speeds in place of their worths.
func (m *model) appendOptions(options []knapsack.Option, j *job) []knapsack.Option {
	for gpus, speeds := range j.sizes {
		for t, speed := range m.asSeen(speeds) {
			if speed > 0 {
				options = append(options, knapsack.Option{Type: t, GPUs: gpus, Worth: speed})
			}
		}
	}
	return options
}

// valued turns the speeds of a job's options into worths. The weight is under the root
// too, so that jobs which scale alike get GPUs in proportion to it, not to its square.
func (m *model) valued(j *job, options []knapsack.Option, weight float64) knapsack.Job {
	fewest := slices.MinFunc(options, func(a, b knapsack.Option) int { return a.GPUs - b.GPUs }).GPUs
	var onOneGPU float64
	for _, o := range options {
		if o.GPUs == fewest {
			onOneGPU += o.Worth * m.capacity[o.Type] / m.total / float64(fewest)
		}
	}
	valued, boost := knapsack.Job{Options: options, Present: knapsack.None}, cmp.Or(j.Boost, 1)
	weight *= 1 + j.AllowanceSeconds/restartHorizon
	for c := range options {
		o, useful := &options[c], restartHorizon/(restartHorizon+j.RestartSeconds)
		if p := j.Present; p != nil && p.GPUs == o.GPUs && p.GPUType == m.types[o.Type] {
			valued.Present, valued.Kept, useful = c, p.Kept, 1
		}
		o.Worth = boost * math.Sqrt(weight*useful*o.Worth/onOneGPU)
	}
	return valued
}

// timeOnSlice returns the fraction of time that a part of each type would run the job, at the first size that fits.
func (m *model) timeOnSlice(j *job, part float64) float64 {
	for gpus, speeds := range j.sizes {
		var usable float64
		for t, speed := range speeds {
			if speed > 0 {
				usable += m.capacity[t]
			}
		}
		if usable > 0 {
			return min(part*usable/float64(gpus), 1)
		}
	}
	return 0
}

// readSizes checks what only elastic reads of a job, and reports whether any of its other sizes fits the cluster.
func (m *model) readSizes(j *job) (fits bool, err error) {
	switch {
	case len(j.Sizes) > maxSizes:
		return false, fmt.Errorf("it has %d sizes; the limit is %d", len(j.Sizes), maxSizes)
	case !validNumber(j.RestartSeconds):
		return false, numberError("restart_seconds", j.RestartSeconds)
	case !validNumber(j.Boost):
		return false, numberError("boost", j.Boost)
	case !validNumber(j.AllowanceSeconds):
		return false, numberError("allowance_seconds", j.AllowanceSeconds)
	case j.Present != nil && (j.Present.GPUType == "" || j.Present.GPUs < 1):
		return false, errors.New("present must give a type, and at least 1 for gpus")
	}
	j.sizeSpeeds = make([]float64, len(j.Sizes)*len(m.types))
	for s, size := range j.Sizes {
		if size.GPUs < 1 {
			return false, fmt.Errorf("sizes[%d]: gpus is %d; it must be at least 1", s, size.GPUs)
		}
		if size.GPUs == j.gpus || slices.ContainsFunc(j.Sizes[:s], func(other Size) bool { return other.GPUs == size.GPUs }) {
			return false, fmt.Errorf("sizes[%d]: the job already has speeds for gpus %d", s, size.GPUs)
		}
		equal, err := m.readSize(size, j.sizeSpeeds[s*len(m.types):])
		if err != nil {
			return false, fmt.Errorf("sizes[%d]: %w", s, err)
		}
		fits = fits || equal > 0
	}
	return fits, nil
}
