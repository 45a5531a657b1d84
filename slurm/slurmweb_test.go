package slurm

import (
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// replies holds what Slurm 24.05, 24.11 and 25.11 answered in the tests of
// rackslab/Slurm-web. It is not part of this project.
const replies = "../../shared/slurmrestd-replies"

// meanings gives what a reply says; "24.11/" marks where that release's differs.
var meanings = map[string]string{
	"job-gpus-completed":   "finished",
	"job-gpus-gres":        "asks 4, has [{gpu1 4 }] of h100",
	"job-gpus-multi-nodes": "asks 8, has [{gpu1 4 } {gpu2 4 }] of h100",
	"job-gpus-multi-types": "asks 1h100, has [{gpu1 1 }] of h100",
	"job-gpus-pending":     "asks 4, has [] of ",
	"job-gpus-per-node":    "asks 2, has [{gpu1 1 } {gpu2 1 }] of h100",
	"job-gpus-per-socket":  "asks 4, has [{gpu1 2 }] of h100",
	"job-gpus-per-task":    "asks 4, has [{gpu1 4 }] of h100",
	"job-gpus-running":     "asks 4, has [{gpu1 4 }] of h100",
	"job-gpus-type":        "asks 1h100, has [{gpu1 1 }] of h100",
	"job-completed":        "finished", "job-failed": "finished", "job-timeout": "finished",
	"job-pending": "no GPUs", "job-running": "no GPUs",

	"24.11/job-gpus-gres":        "asks 6, has [{ia1 2 } {ia1 4 h200}] of h100",
	"24.11/job-gpus-multi-nodes": "asks 12, has [{ia1 2 } {ia1 4 h200} {ia2 2 } {ia2 4 h200}] of h100",
	"24.11/job-gpus-multi-types": "it asks for several GPU types at once",
	"24.11/job-gpus-pending":     "asks 6, has [] of ",
	"24.11/job-gpus-per-node":    "asks 2, has [{ia1 1 } {ia2 1 }] of h100",
	"24.11/job-gpus-per-socket":  "asks 4, has [{ia1 2 }] of h100",
	"24.11/job-gpus-per-task":    "asks 4, has [{ia1 2 } {ia1 2 h200}] of h100",
	"24.11/job-gpus-running":     "asks 6, has [{ia1 2 } {ia1 4 h200}] of h100",
	"24.11/job-gpus-type":        "asks 1h100, has [{ia1 1 }] of h100",
	"25.11/job-gpus-running":     "asks 4, has [{gpu2 4 }] of h100",

	"node-allocated": "open, 0 of 0", "node-idle": "open, 0 of 0", "node-mixed": "open, 0 of 0", "node-without-gpu": "open, 0 of 0",
	"node-down": "down, 0 of 0", "node-drain": "drain, 0 of 0", "node-draining": "drain, 0 of 0",
	"node-planned": "open, 0 of 4", "25.11/node-idle": "open, 0 of 4",
	"node-with-gpus-idle": "open, 0 of 4", "node-with-gpus-mixed": "open, 1 of 4", "node-with-gpus-allocated": "open, 4 of 4",
	"node-with-gpus-model-idle": "open, 0 of 4", "node-with-gpus-model-mixed": "open, 1 of 4", "node-with-gpus-model-allocated": "open, 4 of 4",
	"24.11/node-idle": "open, 0 of 6", "24.11/node-planned": "open, 0 of 6",
	"24.11/node-with-gpus-model-idle": "open, 0 of 6", "24.11/node-with-gpus-model-allocated": "open, 6 of 6",

	"ping": "UP", "reservations": "", "24.05/reservations": "training on 512 nodes for 24h0m0s",
	"nodes": "all read", "jobs": "all read", "partitions": "all read",
	// Gavel does not ask for these.
	"qos": "no error", "slurmdb-associations": "no error",
}

var failures = map[string]error{
	"job-archived": rest.ErrNoJob, "job-gpus-archived": rest.ErrNoJob, "job-unfound": rest.ErrNoJob,
	"jwt-expired-token": ErrToken, "jwt-invalid-token": ErrToken, "jwt-invalid-headers": ErrToken, "jwt-missing-headers": ErrToken,
	"24.05/jwt-invalid-token": ErrUnavailable, // It says "Unspecified error".
	"node-unfound":            ErrUnavailable, "not-found": ErrConfig,
}

func TestSlurmWebsReplies(t *testing.T) {
	files, _ := filepath.Glob(replies + "/*/slurm*")
	if len(files) == 0 {
		t.Skipf("%s is absent", replies)
	}
	for _, file := range files {
		release, base := filepath.Base(filepath.Dir(file))[:5], strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
		name := strings.TrimPrefix(base, "slurm-")
		t.Run(release+"/"+name, func(t *testing.T) {
			var statuses map[string]struct{ Status int }
			if err := json.Unmarshal(readFile(t, filepath.Join(filepath.Dir(file), "status.json")), &statuses); err != nil {
				t.Fatal(err)
			}
			got, err := meaning(t, name, max(statuses[base].Status, http.StatusOK), readFile(t, file))
			if want := lookUp(meanings, release, name); !errors.Is(err, lookUp(failures, release, name)) || err == nil && got != want {
				t.Errorf("%q, %v; want %q", got, err, want)
			}
		})
	}
}

func lookUp[T any](table map[string]T, release, name string) T {
	if value, ok := table[release+"/"+name]; ok {
		return value
	}
	return table[name]
}
