package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/estimator"
)

// Explanation holds the reasons behind one plan.
type Explanation struct {
	// Round counts from 1.
	Round     int
	RoundEnds time.Time
	// Jobs has one entry for each job of the last snapshot, in the same order.
	Jobs []JobExplanation
	// Accounts has those that the policy divides the GPUs by, if it does.
	Accounts map[string]Weighing
	Solve    SolveStats
	// Warnings are the faults that hold now, in the options or the jobs.
	Warnings []string
}

// JobExplanation is what the scheduler assumes of one job, and what it owes it.
type JobExplanation struct {
	Job    cluster.JobID
	Weight float64
	// Weighing is zero unless the job takes a share under a fair policy.
	Weighing Weighing
	// AheadCount counts the waiting jobs, outside ones too, that go before it. Ahead has the first few.
	AheadCount int
	Ahead      []cluster.JobID
	// Target is the share of time that the policy gives the job, by GPU type,
	// alone or in a pair. Received is the share that it had in recent rounds.
	Target, Received map[string]float64
	// TargetGPUs is the size that a policy which resizes has chosen; 0 for that of the request.
	TargetGPUs int
	// Speeds has an entry for each type that the job fits on, and SizeSpeeds the same for each of its Sizes, if it is resized.
	Speeds      map[string]Speed
	SizeSpeeds  []SizeSpeeds
	RestartCost time.Duration
	// MissedDeadline is set if the policy could not admit the job's deadline.
	MissedDeadline bool
	// LeftOut says why the job takes no share; empty if it takes one.
	LeftOut string
}

// SizeSpeeds is what is assumed of one job at one size, by GPU type.
type SizeSpeeds struct {
	GPUs   int
	Speeds map[string]Speed
}

// A Weighing holds the factors whose product is the weight of a job or an account.
type Weighing struct {
	// Base is the user's weight in the options, or the account's shares.
	Base       float64
	Usage, QOS float64
	// Fixed is the part that the owner's running fixed jobs have not used up.
	Fixed float64
}

// weighing works back from a weight that the policy was given.
func weighing(weight, base, usage, qos float64) Weighing {
	return Weighing{Base: base, Usage: usage, QOS: qos, Fixed: weight / (base * usage * qos)}
}

// Speed is what is assumed of one job on one GPU type.
type Speed = estimator.Speed

// SolveStats counts the solves, and describes the last that ended.
type SolveStats struct {
	// Count is the number of solves so far, and Failures those that failed or were late.
	Count, Failures int
	// At is the time of the snapshot that was solved.
	At   time.Time
	Took time.Duration
	// Err is empty if it succeeded.
	Err string
}

// Explain gives the reasons behind the last plan.
func (s *Scheduler) Explain() Explanation {
	explained := Explanation{Solve: s.solves, Warnings: slices.Concat(s.warnings.standing[:]...)}
	explained.Round, explained.RoundEnds = s.planner.Round()
	explained.Accounts = s.weighAccounts()
	weights := map[cluster.JobID]float64{}
	for _, job := range slices.Concat(s.input.now.Jobs, s.input.next.Jobs) {
		weights[parseID(job.ID)] = cmp.Or(job.Slice, job.Weight)
	}
	late := map[cluster.JobID]bool{}
	for _, id := range s.solution.missedDeadlines {
		late[parseID(id)] = true
	}
	chosen := map[cluster.JobID]int{}
	for _, share := range s.solution.shares {
		if share.GPUs > 0 {
			chosen[share.Job] = share.GPUs
		}
	}
	for i := range s.snapshot.Jobs {
		job, standing := &s.snapshot.Jobs[i], s.planner.Standing(i)
		passed := !job.Profile.Deadline.IsZero() && !job.Profile.Deadline.After(s.snapshot.Time)
		o := JobExplanation{
			Job:            job.ID,
			Weight:         cmp.Or(weights[job.ID], s.options.userWeight(job.User)),
			Speeds:         make(map[string]Speed, len(standing.Fits)),
			RestartCost:    standing.RestartCost,
			MissedDeadline: late[job.ID] || passed && s.needs.Deadlines,
			LeftOut:        standing.LeftOut,
		}
		if weight, solved := weights[job.ID]; solved {
			o.Weighing = s.weighJob(job, weight)
		}
		if s.options.Mode != cluster.Cooperative {
			o.AheadCount, o.Ahead = s.planner.Ahead(i)
		}
		o.Target, o.Received = s.planner.Service(i)
		for _, gpuType := range standing.Fits {
			o.Speeds[gpuType] = s.estimator.Speed(job, gpuType)
		}
		if s.needs.Sizes && len(job.Sizes) > 0 {
			o.TargetGPUs, o.SizeSpeeds = chosen[job.ID], s.speedsBySize(job, s.planner.Fits(i))
		}
		explained.Jobs = append(explained.Jobs, o)
	}
	return explained
}

// speedsBySize takes the types that the job fits on at each size.
func (s *Scheduler) speedsBySize(job *cluster.Job, fits map[int][]string) (sizes []SizeSpeeds) {
	resized := *job
	resized.AskedGPUs = cmp.Or(job.AskedGPUs, job.Request.GPUs)
	for _, resized.Request = range job.Sizes {
		size := SizeSpeeds{GPUs: resized.Request.GPUs, Speeds: map[string]Speed{}}
		for _, gpuType := range fits[size.GPUs] {
			size.Speeds[gpuType] = s.estimator.Speed(&resized, gpuType)
		}
		sizes = append(sizes, size)
	}
	return sizes
}

func (s *Scheduler) weighJob(job *cluster.Job, weight float64) Weighing {
	base := s.options.userWeight(job.User)
	usage, qos := s.factors.ofJob(job.ID)
	switch {
	case !s.needs.Fair, s.needs.Slices && s.factors == nil:
		return Weighing{}
	case s.needs.Slices:
		base = 1
	case s.needs.Accounts:
		usage = 1 // it is in the weights of the accounts
	}
	return weighing(weight, base, usage, qos)
}

func (s *Scheduler) weighAccounts() map[string]Weighing {
	if len(s.input.now.Accounts) == 0 {
		return nil
	}
	shares := make(map[string]float64, len(s.tree.accounts))
	for _, a := range s.tree.accounts {
		shares[a.Name] = a.Shares
	}
	maps.Copy(shares, s.options.AccountWeights)
	weighed := make(map[string]Weighing, len(s.input.now.Accounts))
	for _, a := range s.input.now.Accounts {
		if base, inTree := shares[a.Name]; inTree {
			usage, qos := s.factors.ofAccount(a.Name)
			weighed[a.Name] = weighing(a.Weight, usableWeight(base), usage, qos)
		}
	}
	return weighed
}
