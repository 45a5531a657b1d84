package slurm

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

var capture = flag.Bool("capture", false, "write testdata/replies-*.jsonl from the sandbox")

// A recorder collects the replies of one slurmrestd.
type recorder struct {
	t     *testing.T
	url   string
	token string
	lines bytes.Buffer
}

func (r *recorder) get(name, path string) {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.url+path, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	if r.token != "" {
		request.Header.Set("X-SLURM-USER-TOKEN", r.token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || bytes.Contains(body, []byte("eyJ")) { // how every JWT begins
		r.t.Fatalf("%s cannot be read, or holds a token: %v", path, err)
	}
	reply := captured{Name: name, Path: path, Status: response.StatusCode, JSON: body}
	if !json.Valid(body) {
		reply.JSON, reply.Text = nil, string(body)
	}
	if err := json.NewEncoder(&r.lines).Encode(reply); err != nil {
		r.t.Fatal(err)
	}
}

// TestCapture asks for each reply in the API version that Gavel would use.
func TestCapture(t *testing.T) {
	if !*capture {
		t.Skip("it runs only with -capture")
	}
	sandbox.OnBothReleases(t, sandbox.Options{Bare: true}, func(t *testing.T, s *sandbox.Sandbox) {
		version, jobVersion := "v0.0.42", "v0.0.42"
		if s.Release() == sandbox.Slurm2605 {
			version, jobVersion = "v0.0.45", "v0.0.44"
		}
		r := &recorder{t: t, url: s.URL(), token: s.Token("gavel")}
		captureJobs(r, s, "/slurm/"+jobVersion)
		captureSite(r, s, version)
		if err := os.WriteFile("testdata/replies-"+string(s.Release())+".jsonl", r.lines.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	})
}

func captureJobs(r *recorder, s *sandbox.Sandbox, api string) {
	for _, job := range []struct{ name, state, request string }{
		{"completed", "COMPLETED", "--gpus=1 --wrap=true"},
		{"gres", "RUNNING", "-w v1 --gres=gpu:1"},
		{"typed", "RUNNING", "-w k2 --gpus=p100:2"},
		{"per-node", "RUNNING", "-w v1,v2 --gpus-per-node=1"},
		{"per-task", "RUNNING", "-w p1 -N1 -n2 --gpus-per-task=1"},
		{"per-socket", "RUNNING", "-w p1 --sockets-per-node=1 --gpus-per-socket=1"},
		{"no-gpus", "RUNNING", "-w v2 --gres=shard:1"},
		{"exclusive", "PENDING", "-H --gpus=1 --exclusive"},
		{"array", "PENDING", "-H --gpus=1 --array=0-5%2"},
		{"two-types", "PENDING", "-H --gres=gpu:k80:1,gpu:p100:1"},
		{"het", "PENDING", "-H --gpus=1 : --gpus=1"},
	} {
		id := s.Run("alice", `printf '#!/bin/sh\nsleep 600' | sbatch --parsable `+job.request)
		s.AwaitState(id, job.state)
		r.get("job-"+job.name, api+"/job/"+id)
	}
	r.get("job-unknown", api+"/job/999")
}

func captureSite(r *recorder, s *sandbox.Sandbox, version string) {
	api := "/slurm/" + version
	s.Run("root", `scontrol update NodeName=k1 State=DRAIN Reason=fan; scontrol update NodeName=p2 State=DOWN Reason=fan
		scontrol create reservation ReservationName=repair Nodes=v1,v2 Users=root StartTime=now+1day Duration=60 Flags=ignore_jobs`)
	for _, reply := range [][2]string{
		{"ping", "/ping/"}, {"states", "/jobs/state/?job_id=1&job_id=2"},
		{"partitions", "/partitions/"}, {"reservations", "/reservations/"}, {"shares", "/shares"},
		{"node-mixed", "/node/v1"}, {"node-shard", "/node/v2"}, {"node-two-types", "/node/k2"},
		{"node-drain", "/node/k1"}, {"node-down", "/node/p2"},
	} {
		r.get(reply[0], api+reply[1])
	}
	if s.Release() == sandbox.Slurm2605 {
		s.Run("root", `echo 'NodeName=x1 State=EXTERNAL Gres=gpu:k80:4 RealMemory=1000' >>/etc/slurm/slurm.conf
			sed -i 's/Nodes=v1,/&x1,/' /etc/slurm/topology.conf`)
		s.RestartDaemon("slurmctld")
		r.get("node-external", api+"/node/x1")
	}
	r.get("user", "/slurmdb/"+version+"/user/gavel")
	r.get("not-found", "/slurm/v0.0.1/ping/")
	r.token = "a.b.c"
	r.get("jwt-invalid", api+"/job/1")
	r.token = ""
	r.get("jwt-missing", api+"/job/1")
}
