package accounting

import (
	"encoding/json"
	"slices"
	"time"
)

// Life is the history of a job that has ended.
type Life struct {
	End
	Runs []Run
}

// FindLife looks in a state directory for the last job that ended under an id, as squeue prints it.
func FindLife(dir, id string) (life Life, found bool, err error) {
	quoted, err := json.Marshal(id)
	if err != nil {
		return life, false, err
	}
	var runs []Run
	_, err = readHistory(dir, time.Time{}, `"id":`+string(quoted), func(e entry) {
		switch {
		case e.Run != nil && e.Run.ID == id:
			runs = slices.DeleteFunc(runs, func(r Run) bool { return r.Number == e.Run.Number || !r.Submitted.Equal(e.Run.Submitted) })
			runs = append(runs, *e.Run)
		case e.End != nil && e.End.ID == id:
			runs = slices.DeleteFunc(runs, func(r Run) bool { return !r.Submitted.Equal(e.End.Submitted) })
			life, found = Life{*e.End, slices.Clone(runs)}, true
		}
	})
	return life, found, err
}
