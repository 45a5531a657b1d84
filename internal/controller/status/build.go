package status

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// Build describes a snapshot and what was decided from it. The caller fills in
// Time, Controller and the length of the round.
func Build(snapshot cluster.Snapshot, plan cluster.Plan, outlook scheduler.Outlook, others []slurm.Listed) Status {
	s := Status{
		Version:     version,
		Seen:        snapshot.Time,
		Round:       Round{Number: outlook.Round, Ends: outlook.RoundEnds, SolveSeconds: outlook.Solve.Took.Seconds()},
		GPUs:        countGPUs(snapshot),
		Jobs:        make([]Job, len(snapshot.Jobs)),
		LeftToSlurm: make([]OtherJob, len(others)),
		Warnings:    append([]string{}, outlook.Warnings...),
	}
	labels := make(map[cluster.JobID]string, len(snapshot.Jobs))
	for _, job := range snapshot.Jobs {
		labels[job.ID] = job.Label
	}
	for i, job := range snapshot.Jobs {
		s.Jobs[i] = describe(job, plan.Decisions[i], outlook.Jobs[i], labels)
	}
	for i, job := range others {
		s.LeftToSlurm[i] = OtherJob{ID: job.Label, Name: job.Name, User: job.User, Reason: job.Reason}
	}
	s.Accounts = sumAccounts(snapshot.Accounts, s.Jobs)
	return s
}

func describe(job cluster.Job, decision cluster.Decision, outlook scheduler.JobOutlook, labels map[cluster.JobID]string) Job {
	j := Job{
		ID: job.Label, Name: job.Name, User: job.User, Account: job.Account, Model: job.Profile.Model,
		GPUs: job.Request.GPUs, State: job.State.String(), Reason: cmp.Or(outlook.LeftOut, decision.Reason),
		Movable: job.Movable, Place: place(job.Placement, labels), Planned: place(decision.Placement, labels),
		Expected: decision.Expected, Weight: outlook.Weight, Target: outlook.Target, Received: outlook.Received,
		Speeds:   make(map[string]Speed, len(outlook.Speeds)),
		Restarts: job.Run, RestartSeconds: outlook.RestartCost.Seconds(),
		Steps: job.Progress.Steps, TotalSteps: job.Profile.Steps,
		Deadline: job.Profile.Deadline, MissedDeadline: outlook.MissedDeadline,
	}
	if job.State == cluster.Blocked {
		j.Reason = job.Reason
	} else if !job.Movable {
		j.WhyFixed = job.Reason
	}
	if job.State == cluster.Running {
		j.Started = job.Started
	}
	for gpuType, speed := range outlook.Speeds {
		j.Speeds[gpuType] = Speed{StepsPerSecond: speed.Packed, Source: speed.Source, Relative: speed.Relative}
	}
	return j
}

func place(p cluster.Placement, labels map[cluster.JobID]string) *Place {
	if p.IsZero() {
		return nil
	}
	place := &Place{GPUType: p.GPUType, Partner: labels[p.Partner]}
	for _, slot := range p.Slots {
		place.Nodes = append(place.Nodes, slot.Node)
	}
	place.Nodes = slices.Compact(place.Nodes)
	return place
}

func countGPUs(snapshot cluster.Snapshot) []GPUType {
	type devices struct{ node, gpuType string }
	busy := map[devices]float64{}
	for _, job := range snapshot.Jobs {
		part := 1.0
		if job.Placement.Partner != 0 {
			part = 0.5
		}
		for _, slot := range job.Placement.Slots {
			busy[devices{slot.Node, cmp.Or(slot.GPUType, job.Placement.GPUType)}] += part * float64(slot.GPUs)
		}
	}
	byType := map[string]GPUType{}
	for _, node := range snapshot.Nodes {
		for gpuType, total := range node.GPUs {
			count, used := byType[gpuType], int(math.Ceil(busy[devices{node.Name, gpuType}]))
			count.Type, count.Total, count.Used = gpuType, count.Total+total, count.Used+used
			if node.Closed != "" {
				count.Closed += max(0, total-used)
			}
			byType[gpuType] = count
		}
	}
	counts := slices.AppendSeq([]GPUType{}, maps.Values(byType))
	slices.SortFunc(counts, func(a, b GPUType) int { return cmp.Compare(a.Type, b.Type) })
	return counts
}

// sumAccounts returns the vertices that have jobs beneath them, each before its children.
func sumAccounts(tree []cluster.Account, jobs []Job) []Account {
	byName := make(map[string]*Account, len(tree))
	children := map[string][]*Account{}
	for _, vertex := range tree {
		account := &Account{Name: vertex.Name, Parent: vertex.Parent, Shares: vertex.Shares}
		byName[vertex.Name] = account
		children[vertex.Parent] = append(children[vertex.Parent], account)
	}
	for _, job := range jobs {
		for a, depth := byName[job.Account], 0; a != nil && depth < len(tree); a, depth = byName[a.Parent], depth+1 {
			a.Jobs++
			a.TargetGPUs += float64(job.GPUs) * total(job.Target)
			a.ReceivedGPUs += float64(job.GPUs) * total(job.Received)
			if job.Place != nil {
				a.UsedGPUs += job.GPUs
			}
		}
	}
	busy := []Account{}
	var visit func(parent string)
	visit = func(parent string) {
		for _, account := range children[parent] {
			if account.Jobs > 0 {
				busy = append(busy, *account)
				visit(account.Name)
			}
		}
	}
	visit("")
	return busy
}

func total(shares map[string]float64) float64 {
	var sum float64
	for _, share := range shares {
		sum += share
	}
	return sum
}
