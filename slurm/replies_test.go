package slurm

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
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

func TestCapturedReplies(t *testing.T) {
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
			body := readFile(t, file)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(max(statuses[base].Status, http.StatusOK))
				_, _ = w.Write(body)
			}))
			defer server.Close()
			client, err := newClient(Options{URL: server.URL, Token: "s3cret", RequestsPerSecond: 1e6})
			if err != nil {
				t.Fatal(err)
			}
			got, err := meaning(t, client, name, body)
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

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// meaning sends the request that a reply answers, and describes the result.
func meaning(t *testing.T, client *rest.Client, name string, body []byte) (string, error) {
	var lists struct {
		Jobs              []rest.Job
		Nodes, Partitions []struct{ Name string }
	}
	_ = json.Unmarshal(body, &lists)
	allRead := map[bool]string{true: "all read"}
	switch ctx := t.Context(); {
	case name == "ping" || name == "not-found":
		server, err := client.Probe(ctx)
		if err != nil {
			return "", err
		}
		return server.Pings[0].Pinged, nil
	case name == "jobs":
		for _, raw := range lists.Jobs {
			if got := describeJob(raw); strings.HasPrefix(got, "asks") != strings.Contains(raw.TRESPerJob+raw.TRESPerNode+raw.TRESPerTask, "gpu") && got != "finished" {
				return got, nil
			}
		}
		_, err := client.Job(ctx, rest.Why{}, lists.Jobs[0].JobID)
		return "all read", err
	case strings.HasPrefix(name, "j"):
		raw, err := client.Job(ctx, rest.Why{}, append(lists.Jobs, rest.Job{})[0].JobID)
		return describeJob(raw), err
	case strings.HasPrefix(name, "node"):
		nodes, err := client.Nodes(ctx)
		described := []string{""}
		for _, raw := range nodes {
			described = append(described, describeNode(raw))
		}
		if name == "nodes" {
			return allRead[len(nodes) == len(lists.Nodes) && !slices.Contains(described[1:], "")], err
		}
		return strings.Join(described, ""), err
	case name == "partitions":
		partitions, err := client.Partitions(ctx)
		return allRead[len(partitions) == len(lists.Partitions) && partitions[0].Partition.State.Has("UP")], err
	case name == "reservations":
		listed, err := client.Reservations(ctx)
		reservations, decodeErr := site.DecodeReservations(listed, rest.N(1).Time())
		var text string
		for _, r := range reservations {
			text += fmt.Sprintf("%s on %d nodes for %v", r.Name, len(r.Nodes), r.End.Sub(r.Start))
		}
		return text, errors.Join(err, decodeErr)
	default:
		_, err := client.Shares(ctx)
		return "no error", err
	}
}

func describeJob(raw rest.Job) string {
	s := site.New(site.Scope{Partitions: []string{raw.Partition}}, nil)
	var nodes []*site.Node
	for _, name := range record.SortedHosts(raw.Nodes) {
		nodes = append(nodes, &site.Node{Name: name, GPUs: gpus{"h100": 4, "h200": 4}})
	}
	s.SetNodes(nodes)
	switch j := record.Decode(raw, nil, s); {
	case record.StateOf(raw.JobState).Finished():
		return "finished"
	case j == nil:
		return "no GPUs"
	case j.Unsupported != "":
		return j.Unsupported
	default:
		p, _ := s.RunningPlacement(j)
		return fmt.Sprintf("asks %d%s, has %v of %s", j.Demand.GPUs, j.Demand.GPUType, p.Slots, p.GPUType)
	}
}

// describeNode gives the state, and how many of the GPUs are taken; "" after an error.
func describeNode(raw rest.Node) string {
	n, err := site.DecodeNode(raw)
	if err != nil || n.CPUs == 0 || n.MemoryMB == 0 {
		return ""
	}
	state, _, _ := strings.Cut(n.Unavailable, ":")
	if state == "" {
		state = "open"
	}
	taken, total := 0, 0
	for gpuType, count := range n.GPUs {
		taken, total = taken+n.Taken[gpuType], total+count
	}
	return fmt.Sprintf("%s, %d of %d", state, taken, total)
}
