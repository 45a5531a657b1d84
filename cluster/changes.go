package cluster

import "time"

// Changes stand in for a Snapshot where little has happened since the last one,
// or since the last Changes: jobs have come and gone, and the last plan has been
// enacted. No request or node has changed, and no job has reported a speed.
type Changes struct {
	Time time.Time
	// Arrived is oldest first.
	Arrived, Ended []JobID
	// Job returns an unfinished job as it is now. That stays valid until the next Snapshot.
	Job func(JobID) *Job
}
