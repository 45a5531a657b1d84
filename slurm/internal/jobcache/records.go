package jobcache

import (
	"iter"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// Records yields the latest reading of each job in scope.
func (c *Cache) Records() iter.Seq[*record.Job] {
	return func(yield func(*record.Job) bool) {
		for _, j := range c.jobs {
			if j.Live() && j.Record.InScope && !yield(j.Record) {
				return
			}
		}
	}
}
