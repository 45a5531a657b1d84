package sandbox

import (
	"github.com/gavel-slurm/gavel-slurm/test/trainer/journal"
)

// Journal returns what the trainer has recorded under a name, by default its job's id.
func (s *Sandbox) Journal(name string) journal.Journal {
	s.t.Helper()
	j, err := journal.Parse(s.ReadFile(journal.Path(name)))
	s.must(err)
	return j
}
