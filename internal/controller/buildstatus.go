package controller

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/scheduler"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// buildStatus describes a snapshot and what was decided from it. The caller
// fills in Time, Controller and the length of the round.
func buildStatus(snapshot cluster.Snapshot, plan cluster.Plan, explained scheduler.Explanation, leftToSlurm []slurm.Listed) status.Status {
	s := status.Status{
		Version:     status.Version,
		Seen:        snapshot.Time,
		Round:       status.Round{Number: explained.Round, Ends: explained.RoundEnds, SolveSeconds: explained.Solve.Took.Seconds()},
		GPUs:        countGPUs(snapshot, plan.KeptFree),
		Jobs:        make([]status.Job, len(snapshot.Jobs)),
		LeftToSlurm: make([]status.LeftJob, len(leftToSlurm)),
		Warnings:    append([]string{}, explained.Warnings...),
	}
	labels := make(map[cluster.JobID]string, len(snapshot.Jobs))
	for i := range snapshot.Outside {
		labels[snapshot.Outside[i].ID] = snapshot.Outside[i].Label
	}
	for _, job := range snapshot.Jobs {
		labels[job.ID] = job.Label
	}
	for i, job := range snapshot.Jobs {
		s.Jobs[i] = describeJob(job, plan.Decisions[i], explained.Jobs[i], labels)
		s.Jobs[i].UnknownTypes = unknownTypes(job.Profile.Throughputs, s.GPUs)
	}
	for i, job := range leftToSlurm {
		s.LeftToSlurm[i] = status.LeftJob{ID: job.Label, Name: job.Name, User: job.User, Reason: job.Reason}
	}
	s.Accounts = sumAccounts(snapshot.Accounts, explained.Accounts, s.Jobs)
	return s
}

// unknownTypes lists the names among declared speeds that are no GPU type's.
func unknownTypes(declared map[string]float64, gpus []status.GPUType) (names []string) {
	for name := range declared {
		if !slices.ContainsFunc(gpus, func(g status.GPUType) bool { return strings.EqualFold(g.Type, name) }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// waitingInSlurm lists the outside jobs that do not run.
func waitingInSlurm(snapshot cluster.Snapshot) (ids []string) {
	for i := range snapshot.Outside {
		if job := &snapshot.Outside[i]; job.State != cluster.Running {
			ids = append(ids, job.Label)
		}
	}
	return ids
}

// outsideWaiting lists the outside jobs that wait, but for those that the status has elsewhere.
func outsideWaiting(snapshot cluster.Snapshot) (listed []status.OutsideJob) {
	managed := make(map[cluster.JobID]bool, len(snapshot.Jobs))
	for i := range snapshot.Jobs {
		managed[snapshot.Jobs[i].ID] = true
	}
	var waiting []*cluster.OutsideJob
	for i := range snapshot.Outside {
		if job := &snapshot.Outside[i]; job.State != cluster.Running && job.LeftToSlurm == "" && !managed[job.ID] {
			waiting = append(waiting, job)
		}
	}
	slices.SortStableFunc(waiting, func(a, b *cluster.OutsideJob) int { return cmp.Or(cmp.Compare(a.State, b.State), a.Compare(b.Rank)) })
	for _, job := range waiting {
		o := status.OutsideJob{ID: job.Label, User: job.User, Partition: job.Partition, Rank: rank(job.Rank), State: job.State.String()}
		for _, need := range job.Needs {
			for _, gpus := range need.GPUs {
				o.GPUs += gpus
			}
		}
		listed = append(listed, o)
	}
	return listed
}

func rank(r cluster.Rank) status.Rank { return status.Rank{Tier: r.Tier, Priority: r.Priority} }

func describeJob(job cluster.Job, decision cluster.Decision, explained scheduler.JobExplanation, labels map[cluster.JobID]string) status.Job {
	j := status.Job{
		ID: job.Label, Name: job.Name, User: job.User, Account: job.Account, Model: job.Profile.Model,
		GPUs: job.Request.GPUs, State: job.State.String(), Reason: cmp.Or(explained.LeftOut, decision.Reason),
		Movable: job.Movable, Place: place(&job, job.Placement, labels), Planned: place(&job, decision.Placement, labels),
		GivenType: job.GivenType, Expected: decision.Expected, Weight: explained.Weight, Target: explained.Target, Received: explained.Received,
		StandsBy: decision.StandBy, QOS: job.QOS, Rank: rank(job.Rank), Weighing: status.Weighing(explained.Weighing),
		Speeds: speeds(explained.Speeds), AskedGPUs: job.AskedGPUs, TargetGPUs: explained.TargetGPUs,
		Restarts: job.Run, RestartSeconds: explained.RestartCost.Seconds(),
		Steps: job.Progress.Steps, TotalSteps: job.Profile.Steps,
		Deadline: job.Profile.Deadline, MissedDeadline: explained.MissedDeadline,
	}
	j.AheadCount = explained.AheadCount
	for _, id := range explained.Ahead {
		j.Ahead = append(j.Ahead, labels[id])
	}
	if job.State == cluster.Blocked {
		j.Reason = job.Reason
	} else if !job.Movable {
		j.WhyFixed = job.Reason
	}
	if job.State == cluster.Running {
		j.Started = job.Started
	}
	for _, size := range explained.SizeSpeeds {
		j.Sizes = append(j.Sizes, status.Size{GPUs: size.GPUs, Speeds: speeds(size.Speeds)})
	}
	return j
}

func speeds(assumed map[string]scheduler.Speed) map[string]status.Speed {
	shown := make(map[string]status.Speed, len(assumed))
	for gpuType, speed := range assumed {
		shown[gpuType] = status.Speed{StepsPerSecond: speed.Packed, Source: speed.Source, Relative: speed.Relative}
	}
	return shown
}

func place(job *cluster.Job, p cluster.Placement, labels map[cluster.JobID]string) *status.Place {
	if p.IsZero() {
		return nil
	}
	place := &status.Place{GPUType: p.GPUType, Partner: labels[p.Partner]}
	for _, slot := range p.Slots {
		place.Nodes = append(place.Nodes, slot.Node)
	}
	if place.Nodes = slices.Compact(place.Nodes); len(job.Sizes) > 0 || job.AskedGPUs != 0 {
		place.GPUs = p.GPUs()
	}
	return place
}

// countGPUs counts as closed the idle GPUs of nodes that are unavailable, or
// that are being cleared for an outside job.
func countGPUs(snapshot cluster.Snapshot, keptFree map[string]string) []status.GPUType {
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
	byType := map[string]status.GPUType{}
	for _, node := range snapshot.Nodes {
		for gpuType, total := range node.GPUs {
			count, used := byType[gpuType], int(math.Ceil(busy[devices{node.Name, gpuType}]))
			count.Type, count.Total, count.Used = gpuType, count.Total+total, count.Used+used
			count.Outside += node.OutsideGPUs[gpuType]
			if _, cleared := keptFree[node.Name]; cleared || node.Closed != "" {
				count.Closed += max(0, total-used)
			}
			byType[gpuType] = count
		}
	}
	counts := slices.AppendSeq([]status.GPUType{}, maps.Values(byType))
	slices.SortFunc(counts, func(a, b status.GPUType) int { return cmp.Compare(a.Type, b.Type) })
	return counts
}

// sumAccounts returns the vertices that have jobs beneath them, each before its children.
func sumAccounts(tree []cluster.Account, weighings map[string]scheduler.Weighing, jobs []status.Job) []status.Account {
	byName := make(map[string]*status.Account, len(tree))
	children := map[string][]*status.Account{}
	for _, vertex := range tree {
		account := &status.Account{Name: vertex.Name, Parent: vertex.Parent, Shares: vertex.Shares, Weighing: status.Weighing(weighings[vertex.Name])}
		byName[vertex.Name] = account
		children[vertex.Parent] = append(children[vertex.Parent], account)
	}
	for _, job := range jobs {
		for a, depth := byName[job.Account], 0; a != nil && depth < len(tree); a, depth = byName[a.Parent], depth+1 {
			a.Jobs++
			a.TargetGPUs += float64(cmp.Or(job.TargetGPUs, job.GPUs)) * job.Target.Total()
			a.ReceivedGPUs += float64(job.GPUs) * job.Received.Total()
			if job.Place != nil {
				a.UsedGPUs += job.GPUs
			}
		}
	}
	busy := []status.Account{}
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
