package policy

import "fmt"

// JobError says why one job cannot be part of a Problem.
type JobError struct {
	ID     string
	Reason string
}

func (e JobError) Error() string {
	return fmt.Sprintf("job %q: %s", e.ID, e.Reason)
}

// JobErrors lists every bad job of a Problem, in the order of its jobs. The
// problem can be solved once they, and the pairs that name them, are taken out.
type JobErrors []JobError

func (e JobErrors) Error() string {
	const shown = 5
	var text string
	for i, bad := range e[:min(len(e), shown)] {
		if i > 0 {
			text += "; "
		}
		text += bad.Error()
	}
	if len(e) > shown {
		text += fmt.Sprintf("; and %d more jobs", len(e)-shown)
	}
	return text
}
