package slurm

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

// canned serves replies by the last element of their path; one that starts with a status has that status.
func canned(t *testing.T, changes map[string]string) Options {
	replies := map[string]string{
		"ping":         `{"pings":[{"pinged":"UP"}]}`,
		"partitions":   `{"partitions":[{"name":"gpu"},{"name":"cpu"}]}`,
		"gavel":        `{"users":[{"administrator_level":["Administrator"]}]}`,
		"nodes":        `{"nodes":[{"name":"v1","partitions":["gpu"],"gres":"gpu:v100:1","effective_cpus":1}]}`,
		"state":        `{"jobs":[{"job_id":"7","state":["PENDING"]}]}`,
		"7":            `{"jobs":[{"job_id":7,"job_state":["PENDING"],"partition":"gpu","priority":1,"node_count":1,"tres_per_job":"gres/gpu:1"}]}`,
		"reservations": "{}", "shares": "{}",
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, changed := changes[path.Base(r.URL.Path)]
		if !changed {
			reply = replies[path.Base(r.URL.Path)]
		}
		var status int
		if _, err := fmt.Sscan(reply, &status); err == nil {
			w.WriteHeader(status)
			reply = reply[3:]
		}
		if _, _ = io.WriteString(w, reply); r.Method != http.MethodGet {
			t.Errorf("%s %s", r.Method, r.URL)
		}
	}))
	t.Cleanup(server.Close)
	token := "x." + base64.RawURLEncoding.EncodeToString([]byte(`{"sun":"gavel"}`)) + ".y"
	return Options{URL: server.URL, Token: token, Partitions: []string{"gpu"}, Scontrol: "true"}
}

func TestConnectNamesTheCauseAndTheCure(t *testing.T) {
	nowhere := filepath.Join(t.TempDir(), "nothing")
	for name, c := range map[string]struct {
		replies map[string]string
		edit    func(*Options)
		kind    error
		want    string
	}{
		"no scheme":       {nil, func(o *Options) { o.URL = strings.TrimPrefix(o.URL, "http://") }, ErrConfig, "use http://HOST:PORT"},
		"nothing listens": {nil, func(o *Options) { o.URL = "unix://" + nowhere }, ErrUnavailable, "check that it runs"},
		"no TLS there":    {nil, func(o *Options) { o.URL = strings.Replace(o.URL, "http", "https", 1) }, ErrConfig, "use http://"},
		"no CA file":      {nil, func(o *Options) { o.CAFile = nowhere }, ErrConfig, nowhere},
		"no token file":   {nil, func(o *Options) { o.TokenFile = nowhere }, ErrToken, "scontrol token"},
		"no partition":    {nil, func(o *Options) { o.Partitions = []string{"GPU"} }, ErrConfig, `no partition "GPU"; choose among gpu, cpu`},
		"no version":      {map[string]string{"ping": "404"}, nil, ErrConfig, "v0.0.40 to v0.0.45"},
		"a bad token":     {map[string]string{"partitions": `511{"errors":[{"error_number":1007}]}`}, nil, ErrToken, "scontrol token"},
		"slurmctld is down": {map[string]string{"ping": `{"pings":[{"pinged":"DOWN"}]}`, "partitions": `502{"errors":[{"error_number":1800}]}`},
			nil, ErrUnavailable, "scontrol ping"},
		"an operator": {map[string]string{"gavel": `{"users":[{"administrator_level":["Operator"]}]}`},
			nil, ErrRights, "sacctmgr modify user gavel set AdminLevel=Administrator"},
		"no slurmdbd": {map[string]string{"gavel": "404"}, nil, nil, "<nil>"},
		"no scontrol": {nil, func(o *Options) { o.Scontrol = nowhere }, nil, "<nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			options := canned(t, c.replies)
			if c.edit != nil {
				c.edit(&options)
			}
			if _, err := Connect(t.Context(), options); !errors.Is(err, c.kind) || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%v; want %v with %q", err, c.kind, c.want)
			}
		})
	}
}

func TestDryRunShowsEachStepOnce(t *testing.T) {
	options := canned(t, nil)
	var would []string
	options.DryRun, options.Audit = true, func(call Call) {
		if call.Would {
			would = append(would, call.Job+" "+call.Reason)
		}
	}
	c, err := Connect(t.Context(), options)
	for i := 0; i < 3 && err == nil; i++ {
		var snapshot cluster.Snapshot
		if snapshot, err = c.Snapshot(t.Context()); err == nil {
			_, err = c.Enact(t.Context(), planOf(snapshot, places{7: on(&slurmtest.Node{Name: "v1", GPUType: "v100"}, 1)}))
		}
	}
	if diff := cmp.Diff([]string{
		"7 park: it waits for its turn",
		"7 save its request, and lease it v100 on v1", "7 pin it to v100 on v1", "7 lift its begin time: start on v100 on v1",
	}, would); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestUnreadableJobDoesNotStopTheOthers(t *testing.T) {
	c, err := Connect(t.Context(), canned(t, map[string]string{
		"state": `{"jobs":[{"job_id":"6","state":["PENDING"]},{"job_id":"7","state":["PENDING"]}]}`,
		"6":     `{"jobs":[{"job_id":6,"name":[]}]}`,
	}))
	if err != nil {
		t.Fatal(err)
	}
	var snapshot cluster.Snapshot
	for range 3 {
		snapshot, err = c.Snapshot(t.Context())
	}
	if checkJobs(t, snapshot, "waiting"); err != nil {
		t.Error(err)
	}
}
