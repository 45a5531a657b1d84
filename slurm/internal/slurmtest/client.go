package slurmtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Client stands in for a *rest.Client, at a small part of its cost.
type Client struct{ slurm *Slurm }

// Client returns a way to the Slurm that bypasses HTTP.
func (s *Slurm) Client() Client { return Client{s} }

// Settings returns what `scontrol show config` would.
func (s *Slurm) Settings() rest.Settings {
	settings := rest.Settings{"SchedulerParameters": fmt.Sprint("requeue_delay=", s.RequeueDelay)}
	maps.Copy(settings, s.Conf)
	if s.PreemptsByTier {
		settings["PreemptType"] = "preempt/partition_prio"
	}
	return settings
}

func (s *Slurm) request(do func(keep func() bool) error) error {
	if s.Requests++; s.Fault != nil {
		return s.Fault(do)
	}
	return do(func() bool { return true })
}

// answer is a request that reads.
func answer[T any](s *Slurm, read func() T) (T, error) {
	var value T
	if err := s.request(func(func() bool) error { value = read(); return nil }); err != nil {
		return *new(T), err
	}
	return value, nil
}

// write is a request that changes a job.
func (s *Slurm) write(why rest.Why, do func(j *Job, keep func() bool) error) error {
	id, _ := strconv.Atoi(why.Job)
	j := s.Jobs[id-1]
	s.Writes = append(s.Writes, why.Job+" "+why.Reason)
	if why.Reason == "" || wants(&j.Owner).Count == 0 || !strings.Contains(j.Partition, "gpu") && j.AdminComment == "" {
		s.t.Errorf("job %d is none of Gavel's business, or no reason is given: %q", id, why.Reason)
	}
	if s.Cooperative && !j.StartTime.Set {
		s.t.Errorf("job %d is written to before it has started: %q", id, why.Reason)
	}
	return s.request(func(keep func() bool) error {
		if j.Ended() {
			return fmt.Errorf("%w: job has already finished", rest.ErrRefused)
		}
		return do(j, keep)
	})
}

// JobStates lists the given jobs, or all jobs if none is given.
func (c Client) JobStates(_ context.Context, _ rest.Why, ids []string) ([]rest.JobState, error) {
	s := c.slurm
	if len(ids) == 0 {
		s.FullListings++
	}
	return answer(s, func() (states []rest.JobState) {
		wanted := make(map[string]bool, len(ids))
		for _, id := range ids {
			wanted[id] = true
		}
		for _, j := range s.Jobs {
			if id := strconv.FormatInt(j.JobID, 10); !s.Blank && (len(ids) == 0 || wanted[id]) {
				states = append(states, rest.JobState{JobID: id, State: j.JobState})
			}
		}
		return states
	})
}

// Job reads one record.
func (c Client) Job(_ context.Context, _ rest.Why, id int64) (rest.Job, error) {
	return answer(c.slurm, func() rest.Job { return c.slurm.Jobs[id-1].Job })
}

// ArrayRecord fails, since there are no arrays.
func (Client) ArrayRecord(context.Context, rest.Why, int64, string) (rest.Job, error) {
	return rest.Job{}, rest.ErrNoJob
}

// Nodes lists all nodes.
func (c Client) Nodes(context.Context) ([]rest.Node, error) {
	return answer(c.slurm, func() (nodes []rest.Node) {
		for _, n := range c.slurm.Nodes {
			nodes = append(nodes, c.slurm.showNode(n))
		}
		return nodes
	})
}

// Partitions lists all partitions.
func (c Client) Partitions(context.Context) ([]rest.Partition, error) {
	return answer(c.slurm, func() []rest.Partition {
		partitions := []rest.Partition{{Name: "gpu"}, {Name: "other"}}
		partitions[0].Priority.Tier, partitions[1].Priority.Tier = 1, 10
		return partitions
	})
}

// Reservations lists the reservations.
func (c Client) Reservations(context.Context) ([]rest.Reservation, error) {
	return answer(c.slurm, func() []rest.Reservation { return slices.Clone(c.slurm.Reservations) })
}

// Shares lists the associations of the fair-share tree.
func (c Client) Shares(context.Context) ([]rest.Share, error) {
	return answer(c.slurm, func() []rest.Share { return c.slurm.Shares })
}

// QOS lists the qualities of service.
func (c Client) QOS(context.Context) ([]rest.QOS, error) {
	return answer(c.slurm, func() []rest.QOS { return c.slurm.QOS })
}

// Settings reads slurmctld's settings.
func (c Client) Settings(context.Context) (rest.Settings, error) {
	return answer(c.slurm, c.slurm.Settings)
}

// Show prints the settings, batch scripts and what is in Shown.
func (c Client) Show(_ context.Context, _ rest.Why, args ...string) (string, error) {
	return answer(c.slurm, func() (text string) {
		switch args[1] {
		case "config":
			for name, value := range c.slurm.Settings() {
				text += name + " = " + value + "\n"
			}
		case "batch_script":
			id, _ := strconv.Atoi(args[2])
			text = c.slurm.Jobs[id-1].Script
		case "show":
			text = c.slurm.Shown[args[2]]
		}
		return text
	})
}

// SendSIGCONT is only noted, since the wrappers read their leases every second.
func (c Client) SendSIGCONT(_ context.Context, why rest.Why, steps bool) error {
	return c.slurm.write(why, func(j *Job, _ func() bool) error {
		j.StepsSignalled = j.StepsSignalled || steps
		return nil
	})
}

// Command runs `scontrol uhold` or `scontrol requeue incomplete`, or changes a reservation.
func (c Client) Command(_ context.Context, why rest.Why, args ...string) error {
	if changesReservation(args) {
		return c.slurm.request(func(func() bool) error { return c.slurm.changeReservation(args) })
	}
	return c.slurm.write(why, func(j *Job, _ func() bool) error {
		switch {
		case args[0] == "uhold":
			j.Hold("JobHeldUser")
		case args[0] != "requeue" || args[1] != "incomplete" || j.Is("RUNNING") && j.Phase != jobrecord.Saved:
			c.slurm.t.Errorf("scontrol %v loses work", args)
		case j.Is("RUNNING"):
			j.End("PENDING")
		}
		return nil
	})
}

// Update changes one record, field by field.
func (c Client) Update(_ context.Context, why rest.Why, _ int64, u rest.JobUpdate) error {
	s := c.slurm
	return s.write(why, func(j *Job, keep func() bool) error {
		if u.ExcludedNodes != nil && j.ExcludedNodes == "" && !j.Is("PENDING") {
			return fmt.Errorf("%w: job is no longer pending", rest.ErrRefused) // Slurm looks no further.
		}
		s.checkUpdate(j, u)
		var errs []error
		whilePending := func(set bool) bool {
			if set && !j.Is("PENDING") {
				errs = append(errs, fmt.Errorf("%w: job is no longer pending", rest.ErrRefused))
			}
			return set && j.Is("PENDING") && keep()
		}
		if whilePending(u.RequiredNodes != nil) {
			j.RequiredNodes = (*u.RequiredNodes)[0]
		}
		if whilePending(u.TRESPerJob != nil) {
			j.TRESPerJob = *u.TRESPerJob
		}
		if whilePending(u.TRESPerNode != nil) {
			j.TRESPerNode = *u.TRESPerNode
		}
		for _, count := range []struct {
			field *rest.Number
			value *int64
		}{{&j.CPUs, u.MinimumCPUs}, {&j.MinimumCPUsPerNode, u.MinimumCPUsPerNode}, {&j.CPUsPerTask, u.CPUsPerTask}, {&j.MaxNodes, u.MaximumNodes}} {
			if whilePending(count.value != nil) {
				*count.field = rest.N(*count.value)
			}
		}
		if whilePending(u.MemoryPerNode != nil) {
			j.MemoryPerNode = *u.MemoryPerNode
		}
		// Slurm takes the comment before the begin time, and stops at an error.
		commented := u.AdminComment != nil && keep()
		if commented {
			j.AdminComment = *u.AdminComment
		}
		if whilePending(u.BeginTime != nil && (commented || u.AdminComment == nil)) {
			j.EligibleTime = rest.N(max(u.BeginTime.Int(), s.Clock.Unix()))
		}
		if whilePending(u.Partition != nil) {
			j.Partition = *u.Partition
		}
		if u.Reservation != nil && *u.Reservation != "" && s.reservation(*u.Reservation) < 0 {
			errs = append(errs, fmt.Errorf("%w: requested reservation is invalid", rest.ErrRefused))
		} else if u.Reservation != nil && keep() {
			j.ResvName = *u.Reservation
		}
		if u.Nice != nil && keep() {
			j.Nice = *u.Nice
		}
		if u.TimeLimit != nil && keep() {
			j.TimeLimit = *u.TimeLimit
		}
		if u.Hold != nil && keep() {
			if j.Release(); *u.Hold {
				j.Hold("JobHeldAdmin")
			}
		}
		return errors.Join(errs...)
	})
}

// checkUpdate fails the test on what the real Slurm would accept, to the job's harm.
func (s *Slurm) checkUpdate(j *Job, u rest.JobUpdate) {
	if s.Cooperative && u.Hold != nil && *u.Hold {
		s.t.Errorf("job %d is held in cooperative mode", j.JobID)
	}
	fenced := j.Held() || j.EligibleTime.Int() > s.Clock.Unix()+10
	if u.RequiredNodes != nil && (j.Is("RUNNING") || j.Is("PENDING") && !fenced && u.ExcludedNodes == nil) {
		s.t.Errorf("job %d gets a node list while it may run, which would shrink it", j.JobID)
	}
	if u.ExcludedNodes != nil && j.ExcludedNodes != "" {
		s.t.Errorf("job %d loses its owner's list of excluded nodes", j.JobID)
	}
	if u.Hold != nil && *u.Hold && j.Is("RUNNING") && s.RequeueDelay > 0 && s.Fault == nil {
		s.t.Errorf("job %d is held while it runs, which takes the run out of the usage reports", j.JobID)
	}
	if u.TimeLimit != nil && u.TimeLimit.Int() < 1 {
		s.t.Errorf("job %d gets a time limit that ends it", j.JobID)
	}
}
