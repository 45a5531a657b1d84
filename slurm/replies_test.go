package slurm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// A captured reply is a line of testdata/replies-RELEASE.jsonl, which TestCapture writes.
type captured struct {
	Name   string `json:"name"`
	Path   string `json:"path"`
	Status int    `json:"status"`
	// Text is a reply that is not JSON.
	JSON json.RawMessage `json:"json,omitempty"`
	Text string          `json:"text,omitempty"`
}

// ourMeanings gives what a reply says, or the kind of its error. A name that
// begins with a release is of that one only.
var ourMeanings = map[string]any{
	"job-gres":       "asks 1, has [{v1 1 }] of v100",
	"job-typed":      "asks 2p100, has [{k2 2 }] of p100",
	"job-per-node":   "asks 2, has [{v1 1 } {v2 1 }] of v100",
	"job-per-task":   "asks 2, has [{p1 2 }] of p100",
	"job-per-socket": "asks 1, has [{p1 1 }] of p100",
	"job-exclusive":  "asks 1 and whole nodes, has [] of ",
	"job-array":      "asks 1, has [] of ",
	"job-two-types":  "it asks for several GPU types at once",
	"job-het":        "it is part of a heterogeneous job",
	"job-no-gpus":    "no GPUs",
	"job-completed":  "finished",

	"node-mixed": "open, 2 of 4", "node-shard": "open, 2 of 4", "node-two-types": "open, 2 of 4",
	"node-drain": "drain, 0 of 4", "node-down": "down, 0 of 4", "26.05/node-external": "external, 0 of 4",

	"ping":         "UP",
	"states":       "1 COMPLETED, 2 RUNNING",
	"partitions":   "all read",
	"reservations": "repair on 2 nodes for 1h0m0s",
	"shares":       "research 60, vision 2, alice 3",
	"user":         "Administrator",

	"job-unknown": rest.ErrNoJob, "jwt-invalid": ErrToken, "jwt-missing": ErrToken, "not-found": ErrConfig,
}

func TestOurReplies(t *testing.T) {
	for _, release := range []string{"24.11", "26.05"} {
		replies := map[string]captured{}
		for line := range bytes.Lines(readFile(t, "testdata/replies-"+release+".jsonl")) {
			var reply captured
			if err := json.Unmarshal(line, &reply); err != nil {
				t.Fatal(err)
			}
			replies[reply.Name] = reply
		}
		for name, want := range ourMeanings {
			if name = strings.TrimPrefix(name, release+"/"); strings.Contains(name, "/") {
				continue
			}
			t.Run(release+"/"+name, func(t *testing.T) {
				reply, ok := replies[name]
				if !ok {
					t.Fatal("it has not been captured")
				}
				got, err := meaning(t, name, reply.Status, append(reply.JSON, reply.Text...))
				if kind, _ := want.(error); !errors.Is(err, kind) || err == nil && got != want {
					t.Errorf("%q, %v; want %v", got, err, want)
				}
			})
		}
	}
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
func meaning(t *testing.T, name string, status int, body []byte) (string, error) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = w.Write(body)
	}))
	defer server.Close()
	client, err := newClient(Options{URL: server.URL, Token: "s3cret", RequestsPerSecond: 1e6})
	if err != nil {
		t.Fatal(err)
	}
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
		return map[bool]string{true: "UP"}[server.Pings[0].Up()], nil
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
	case name == "states":
		states, err := client.JobStates(ctx, rest.Why{}, nil)
		var rows []string
		for _, row := range states {
			rows = append(rows, row.JobID+" "+strings.Join(row.State, ","))
		}
		return strings.Join(rows, ", "), err
	case name == "user":
		return client.AdminLevel(ctx, "gavel")
	case name == "shares":
		shares, err := client.Shares(ctx)
		return describeBranch(shares, "vision"), err
	default:
		_, err := client.Shares(ctx)
		return "no error", err
	}
}

func describeJob(raw rest.Job) string {
	s := site.New(site.Scope{Partitions: []string{raw.Partition}}, rest.Settings{})
	var nodes []*site.Node
	for _, name := range record.SortedHosts(raw.Nodes) {
		nodes = append(nodes, &site.Node{Name: name, GPUs: gpus{"h100": 4, "h200": 4, "v100": 4, "p100": 4}})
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
		whole := map[bool]string{true: " and whole nodes"}[j.Demand.Exclusive]
		return fmt.Sprintf("asks %d%s%s, has %v of %s", j.Demand.GPUs, j.Demand.GPUType, whole, p.Slots, p.GPUType)
	}
}

// describeBranch gives the shares of an account's parent, of itself and of its users.
func describeBranch(shares []rest.Share, account string) string {
	var parent string
	if at := slices.IndexFunc(shares, func(s rest.Share) bool { return s.Name == account }); at >= 0 {
		parent = shares[at].Parent
	}
	var rows []string
	for _, s := range shares {
		if s.Name == parent || s.Name == account || s.Parent == account && s.Type.Has("USER") {
			rows = append(rows, fmt.Sprint(s.Name, " ", s.Shares.Int()))
		}
	}
	return strings.Join(rows, ", ")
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
