package jobcache

import (
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

const (
	// briefRun is the length below which a tick between two runs leaves a GPU idle for over 3% of the time.
	briefRun = 30 * time.Second
	// A kind of job is brief while leastBriefRuns of its runs have been so within
	// briefMemory, and briefPerLong for each that is now running for longer.
	briefMemory                  = time.Minute
	leastBriefRuns, briefPerLong = 8, 4
)

// A kind is the tasks of an array, or else a user's jobs with one name and one request.
type kind struct {
	array            int64
	user, name       string
	gpus, minutesAsk int64
}

func kindOf(r *record.Job) kind {
	if array := r.Raw.ArrayJobID.Int(); array != 0 {
		return kind{array: array}
	}
	return kind{user: r.Raw.UserName, name: r.Raw.Name, gpus: int64(r.Demand.GPUs), minutesAsk: r.Asked.TimeLimit}
}

// briefRuns has the times at which such runs have lately ended.
type briefRuns map[kind][]time.Time

// Brief reports whether jobs like this one have been ending within seconds of their starts.
func (j *Job) Brief() bool { return j.brief }

// isLong holds sooner for a job under the wrapper, which could be moved after a round.
func isLong(r *record.Job, now time.Time, round time.Duration) bool {
	age := now.Sub(r.Raw.StartTime.Time())
	return age >= briefRun || r.Report.Phase != "" && age >= round
}

// update takes in the jobs that have just ended, and marks those that are brief.
func (b briefRuns) update(jobs, ended []*Job, now time.Time, round time.Duration) {
	for _, j := range ended {
		if r := j.Record; r != nil && r.InScope && !r.Pending() && r.Run() == 0 && !isLong(r, now, round) {
			b[kindOf(r)] = append(b[kindOf(r)], now)
		}
	}
	if len(b) == 0 {
		return
	}
	for k, ends := range b {
		if b[k] = slices.DeleteFunc(ends, func(at time.Time) bool { return now.Sub(at) > briefMemory }); len(b[k]) == 0 {
			delete(b, k)
		}
	}
	long := map[kind]int{}
	for _, j := range jobs {
		if j.Live() && j.Record.Running() && isLong(j.Record, now, round) {
			long[kindOf(j.Record)]++
		}
	}
	for _, j := range jobs {
		if r := j.Record; r != nil {
			k := kindOf(r)
			j.brief = len(b[k]) >= max(leastBriefRuns, briefPerLong*long[k]) && r.Run() == 0 && r.Raw.BatchFlag && (r.Pending() || !isLong(r, now, round))
		}
	}
}
