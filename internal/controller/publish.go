package controller

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
	"github.com/gavel-slurm/gavel-slurm/policy"
)

const (
	// A long queue makes the status costly to write, so it gets at most
	// 1/statusCostRatio of the time, but is never older than maxStatusAge.
	statusCostRatio = 50
	maxStatusAge    = 30 * time.Second
	// recentRounds is how far "status --report" looks back: a day of 6-minute rounds.
	recentRounds = 240
)

// A publisher writes the files that people and other commands read. A failed
// write is only logged, since it is no reason to stop scheduling.
type publisher struct {
	dir          string // empty if there is nowhere to write
	events       *eventLog
	recent       status.Recent
	nextStatusAt time.Time
}

func newPublisher(dir string, events *eventLog) *publisher {
	// A missing or damaged file only means that the report starts afresh.
	recent, err := status.ReadRecent(dir)
	if err != nil {
		recent = status.Recent{}
	}
	return &publisher{dir: dir, events: events, recent: recent}
}

func (p *publisher) observe(snapshot cluster.Snapshot) { p.recent.Observe(snapshot) }

func (p *publisher) forget(before time.Time) { p.recent.Forget(before) }

func (p *publisher) statusDue(now time.Time) bool { return !now.Before(p.nextStatusAt) }

// writeStatus takes s.Time as the start of the work, so building s counts towards its cost.
func (p *publisher) writeStatus(s status.Status) {
	p.writeJSON(status.StatusFile, s)
	if !s.Seen.IsZero() {
		p.writeJSON(status.RecentFile, p.recent)
	}
	p.nextStatusAt = s.Time.Add(min(max(idleTick, statusCostRatio*time.Since(s.Time)), maxStatusAge))
}

// writeProblem keeps the last problem that had jobs.
func (p *publisher) writeProblem(problem policy.Problem) {
	if len(problem.Jobs) > 0 {
		p.writeJSON(status.ProblemFile, problem)
	}
}

func (p *publisher) writeEstimates(estimates throughput.Table) {
	var text bytes.Buffer
	err := throughput.Write(&text, estimates)
	p.write(status.EstimatesFile, text.Bytes(), err)
}

func (p *publisher) writeJSON(name string, content any) {
	data, err := json.Marshal(content)
	p.write(name, data, err)
}

// write also takes the error from encoding data, so that both are logged alike.
func (p *publisher) write(name string, data []byte, err error) {
	if err == nil && p.dir != "" {
		err = status.Publish(p.dir, name, data)
	}
	if err != nil {
		p.events.warn("cannot write " + name + "; scheduling goes on: " + cause(err))
	}
}
