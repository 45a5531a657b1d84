package controller

import (
	"bytes"
	"encoding/json"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
	"github.com/gavel-slurm/gavel-slurm/internal/version"
)

const (
	// A long queue makes the status costly to write, so it gets at most
	// 1/statusThrift of the time, but is never older than maxStatusAge.
	statusThrift = 50
	maxStatusAge = 30 * time.Second
	// recentRounds is how far "status --report" looks back: a day of 6-minute rounds.
	recentRounds = 240
)

// A publisher writes the files that people and other commands read.
type publisher struct {
	dir    string // empty if there is nowhere to write
	recent status.Recent
	next   time.Time
}

func newPublisher(dir string) *publisher {
	// A missing or damaged file only means that the report starts afresh.
	recent, err := status.ReadRecent(dir)
	if err != nil {
		recent = status.Recent{}
	}
	return &publisher{dir: dir, recent: recent}
}

func (p *publisher) due(now time.Time) bool { return !now.Before(p.next) }

func (c *controller) publishStatus(stopped bool) {
	began := time.Now()
	outlook := c.scheduler.Account()
	s := status.Build(c.snapshot, c.plan, outlook, c.slurm.LeftAlone())
	s.Time, s.Round.Seconds = began, c.config.Round.Seconds()
	s.Controller = status.Controller{
		Name: c.name, Release: version.Number, Policy: c.config.Policy, Mechanism: c.config.Mechanism,
		DryRun: c.DryRun, Stopped: stopped,
	}
	if c.readErr != nil {
		s.Controller.Error = c.readErr.Error()
	}
	c.metrics.observeStatus(s, outlook.Solve)
	c.publishJSON(status.StatusFile, s)
	if !c.snapshot.Time.IsZero() {
		c.publishJSON(status.RecentFile, c.publisher.recent)
	}
	c.publisher.next = began.Add(min(max(idleTick, statusThrift*time.Since(began)), maxStatusAge))
}

// saveRound writes the files that are renewed once a round.
func (c *controller) saveRound() {
	if c.store != nil {
		c.saveHistory()
	}
	c.publisher.recent.Forget(time.Now().Add(-recentRounds * c.config.Round))
	if problem := c.scheduler.Problem(); len(problem.Jobs) > 0 {
		c.publishJSON(status.ProblemFile, problem)
	}
	var estimates bytes.Buffer
	err := throughput.Write(&estimates, c.scheduler.Estimates())
	c.publish(status.EstimatesFile, estimates.Bytes(), err)
}

func (c *controller) publishJSON(name string, content any) {
	data, err := json.Marshal(content)
	c.publish(name, data, err)
}

func (c *controller) publish(name string, data []byte, err error) {
	if err == nil && c.publisher.dir != "" {
		err = status.Publish(c.publisher.dir, name, data)
	}
	if err != nil {
		c.journal.warn("cannot write " + name + "; scheduling goes on: " + cause(err))
	}
}
