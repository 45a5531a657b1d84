package jobcache

import (
	"maps"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// readWithin is far longer than it takes to read a queue. A job that has not turned up by then has ended.
const readWithin = time.Hour

// pasts has what an earlier controller knew of jobs, by their labels, until they have leases again.
type pasts map[string]record.Past

// complete gives a new reading, which may be nil, its past.
func (ps pasts) complete(r *record.Job) *record.Job {
	if r == nil || len(ps) == 0 {
		return r
	}
	if p, ok := ps[r.Label]; ok && r.Leased {
		delete(ps, r.Label)
	} else if ok {
		r.Recall(p)
	}
	return r
}

// Recall takes up what Pasts returned. Call it before any job is read.
func (c *Cache) Recall(list []record.Past) {
	c.pasts = make(pasts, len(list))
	for _, p := range list {
		c.pasts[p.Job] = p
	}
}

// Pasts lists those of the jobs that have started, and those recalled for jobs that are yet to be read.
func (c *Cache) Pasts() (list []record.Past) {
	now, unread := c.config.Now(), maps.Clone(c.pasts)
	for _, j := range c.jobs {
		if !j.Live() {
			continue
		}
		delete(unread, j.Record.Label)
		if p, ok := j.Record.Past(now); ok {
			list = append(list, p)
		}
	}
	if now.Sub(c.Since()) < readWithin {
		return slices.AppendSeq(list, maps.Values(unread))
	}
	for label := range unread {
		delete(c.pasts, label)
	}
	return list
}
