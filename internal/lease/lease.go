package lease

// Lease is the controller's record in a job's admin_comment, which only
// administrators can write. Times are Unix seconds.
type Lease struct {
	// Job and Run name the task ("12" or "12_3") and the restart count that
	// the record is about. Array tasks inherit their array's text, and the
	// text outlives a requeue.
	Job string `json:"job"`
	Run int    `json:"run"`
	// GPUType is the type that the run was placed on.
	GPUType string `json:"type,omitempty"`
	// Shared is set if the run was placed on a GPU beside another job.
	Shared bool `json:"shared,omitempty"`
	// StopUntil orders the run to checkpoint and requeue itself. The order
	// lapses at that time, so nobody stops for a controller that is gone.
	StopUntil int64 `json:"stop_until,omitempty"`
	// RoundSeconds is the length of a round, which paces the wrapper's reports.
	RoundSeconds float64 `json:"round,omitempty"`
	// Reason and Expected tell the owner why the job waits, and until about when.
	Reason   string `json:"why,omitempty"`
	Expected int64  `json:"expected,omitempty"`
}
