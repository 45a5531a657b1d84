package sandbox

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Parked reports whether the job waits for a begin time that is more than half a
// minute off, and is not Slurm's own delay after a requeue.
func (j Job) Parked() bool {
	var times struct {
		Submit   struct{ Number int64 } `json:"submit_time"`
		Eligible struct{ Number int64 } `json:"eligible_time"`
	}
	if err := json.Unmarshal(j.Raw, &times); err != nil || j.State != "PENDING" {
		return false
	}
	begin := times.Eligible.Number
	return begin > j.read.Unix()+30 && (j.Restarts == 0 || strings.Contains(j.AdminComment, fmt.Sprintf(`"parked":%d`, begin)))
}
