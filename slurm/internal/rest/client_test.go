package rest

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func says(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// client returns a client for a config with the defaults filled in, and its audit log.
func client(t *testing.T, config Config) (*Client, *[]Call) {
	t.Helper()
	var calls []Call
	config.Timeout, config.Audit = time.Minute, func(call Call) { calls = append(calls, call) }
	if config.Token == "" {
		config.Token = "s3cret"
	}
	if config.RequestsPerSecond == 0 {
		config.RequestsPerSecond = 1e6
	}
	c, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	c.version, c.jobVersion = "v0.0.42", "v0.0.42"
	return c, &calls
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestKindsOfFailure(t *testing.T) {
	failed := func(errno int) string { return fmt.Sprintf(`{"jobs":[],"errors":[{"error_number":%d}]}`, errno) }
	for name, c := range map[string]struct {
		status      int
		body        string
		read, write error
	}{
		"an expired token":         {511, failed(1007), ErrToken, ErrToken},
		"no token":                 {401, "Authentication failure", ErrToken, ErrToken},
		"slurmctld is down":        {502, failed(1800), ErrUnavailable, ErrUnavailable},
		"a proxy's page":           {503, "<html>s3cret</html>", ErrUnavailable, ErrUnavailable},
		"a reply cut short":        {200, `{"jobs":[{"job_id":`, ErrUnavailable, ErrUnavailable},
		"200 with errors":          {200, failed(0), ErrUnavailable, ErrRefused},
		"an unknown job":           {404, failed(2017), ErrNoJob, ErrNoJob},
		"a finished job":           {500, failed(2084), ErrUnavailable, ErrNoJob},
		"too few rights":           {500, failed(2002), ErrRights, ErrRights},
		"a bad request":            {500, failed(2115), ErrUnavailable, ErrRefused},
		"an empty list":            {200, `{"jobs":[]}`, ErrUnavailable, nil},
		"a field that was skipped": {200, `{"jobs":[{"job_id":1}],"warnings":[{"description":"Ignoring unknown field \"x\""}]}`, nil, ErrRefused},
	} {
		t.Run(name, func(t *testing.T) {
			slurm, calls := client(t, Config{URL: serve(t, says(c.status, c.body))})
			_, readErr := slurm.Job(t.Context(), Why{}, 1)
			writeErr := slurm.Update(t.Context(), Why{}, 1, JobUpdate{})
			if !errors.Is(readErr, c.read) || !errors.Is(writeErr, c.write) {
				t.Errorf("read: %v; write: %v", readErr, writeErr)
			}
			if text := fmt.Sprint(readErr, writeErr, *calls); strings.Contains(text, "s3cret") {
				t.Errorf("the token shows in %s", text)
			}
		})
	}
}

func TestRequestsAsSent(t *testing.T) {
	var got []string
	slurm, calls := client(t, Config{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got = append(got, fmt.Sprintf("%s %s %s", r.Method, r.URL, body))
		says(200, "{}")(w, r)
	}) + "/behind/proxy"})
	_, err := slurm.JobStates(t.Context(), Why{}, []string{"5", "6"})
	if err = errors.Join(err,
		slurm.Update(t.Context(), Why{}, 5, JobUpdate{Hold: new(false), TRESPerJob: new(""), RequiredNodes: &Words{""}, BeginTime: new(N(7))}),
		slurm.SendSIGCONT(t.Context(), Why{Job: "6"}, false),
		slurm.SendSIGCONT(t.Context(), Why{Job: "5_1", Reason: "stop"}, true)); err != nil {
		t.Fatal(err)
	}
	if slurm.SendSIGCONT(t.Context(), Why{}, true) == nil {
		t.Error("a signal to no job is sent, which would reach every job")
	}
	if diff := cmp.Diff([]string{
		"GET /behind/proxy/slurm/v0.0.42/jobs/state/?job_id=5&job_id=6 ",
		`POST /behind/proxy/slurm/v0.0.42/job/5 {"begin_time":{"set":true,"infinite":false,"number":7},"hold":false,"required_nodes":[""],"tres_per_job":""}`,
		`DELETE /behind/proxy/slurm/v0.0.42/jobs/ {"flags":["FULL_JOB"],"jobs":["6"],"signal":"SIGCONT"}`,
		`DELETE /behind/proxy/slurm/v0.0.42/jobs/ {"flags":["FULL_JOB"],"jobs":["5_1"],"signal":"SIGCONT"}`,
		`DELETE /behind/proxy/slurm/v0.0.42/jobs/ {"flags":["FULL_STEPS_ONLY"],"jobs":["5_1"],"signal":"SIGCONT"}`,
	}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if last := (*calls)[len(*calls)-1]; len(*calls) != 5 || last.Job != "5_1" || last.Reason != "stop" || !last.Write || last.Status != 200 {
		t.Errorf("audited: %+v", *calls)
	}
}

func TestProbeFindsTheVersionOfEachRelease(t *testing.T) {
	for served, want := range map[string]string{"39 40 41": "v0.0.41", "40 41 42": "v0.0.42", "41 42 43 44": "v0.0.44", "43 44 45 46": "v0.0.45", "38 39": ""} {
		slurm, _ := client(t, Config{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(served, r.URL.Path[len("/slurm/v0.0."):][:2]) {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = io.WriteString(w, "{}")
		})})
		if server, err := slurm.Probe(t.Context()); server.Version != want || errors.Is(err, ErrConfig) != (want == "") {
			t.Errorf("of %s it takes %q: %v", served, server.Version, err)
		}
	}
}

func TestTokenFileIsFollowed(t *testing.T) {
	expired := "x." + base64.RawURLEncoding.EncodeToString([]byte(`{"sun":"gavel","exp":1000}`)) + ".y"
	path := filepath.Join(t.TempDir(), "token")
	slurm, _ := client(t, Config{TokenFile: path, URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-SLURM-USER-TOKEN") != "new" {
			w.WriteHeader(http.StatusNetworkAuthenticationRequired)
		}
		_, _ = io.WriteString(w, "{}")
	})})
	for text, want := range map[string]string{
		expired: "it expired at 1970", "old": "does not accept it", "\n": "is empty", "new\nold": "more than a token",
		"new": "<nil>", "SLURM_JWT=new\r\n": "<nil>", "\ufeffexport SLURM_JWT='new'\n": "<nil>",
	} {
		writeFile(t, path, text)
		if _, err := slurm.JobStates(t.Context(), Why{}, nil); !strings.Contains(fmt.Sprint(err), want) || err != nil && !errors.Is(err, ErrToken) {
			t.Errorf("with %q: %v, want %q", text, err, want)
		}
	}
}

func TestTLSWithASiteCA(t *testing.T) {
	server := httptest.NewUnstartedServer(says(200, "{}"))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := writeFile(t, filepath.Join(t.TempDir(), "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	for file, want := range map[string]error{ca: nil, "": ErrConfig} {
		slurm, _ := client(t, Config{URL: server.URL, CAFile: file})
		if _, err := slurm.Probe(t.Context()); !errors.Is(err, want) {
			t.Errorf("with the CA file %q: %v", file, err)
		}
	}
}

func TestUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", path)
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: says(200, `{"meta":{"slurm":{"cluster":"lab"}}}`)}}
	server.Start()
	defer server.Close()
	slurm, _ := client(t, Config{URL: "unix://" + path})
	if got, err := slurm.Probe(t.Context()); err != nil || got.Cluster != "lab" {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the token went to another server") })
	slurm, _ := client(t, Config{URL: serve(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP)})
	if _, err := slurm.Probe(t.Context()); err == nil {
		t.Error("a redirect passes for an answer")
	}
}

func TestRateLimit(t *testing.T) {
	slurm, calls := client(t, Config{URL: serve(t, says(200, "{}")), RequestsPerSecond: 1e-4})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, first := slurm.Probe(ctx)
	if _, second := slurm.Probe(ctx); first != nil || second == nil || len(*calls) != 1 {
		t.Errorf("%d requests at one in hours: %v, %v", len(*calls), first, second)
	}
}

func TestDryRunSendsNoWrite(t *testing.T) {
	slurm, calls := client(t, Config{DryRun: true, Scontrol: "false", URL: serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Error(r.URL) })})
	why := Why{Job: "1"}
	if err := errors.Join(slurm.Update(t.Context(), why, 1, JobUpdate{}), slurm.SendSIGCONT(t.Context(), why, true), slurm.Command(t.Context(), why, "hold", "1")); err != nil {
		t.Error(err)
	}
	if would := strings.Count(fmt.Sprintf("%+v", *calls), "Would:true"); would != 4 || len(*calls) != 4 {
		t.Errorf("audited: %+v", *calls)
	}
}

func TestScontrolActsAsTheTokensUser(t *testing.T) {
	slurm, _ := client(t, Config{URL: "unix:///unused", Scontrol: "sh"})
	if out, err := slurm.Show(t.Context(), Why{}, "-c", "echo $SLURM_JWT"); out != "s3cret\n" || err != nil {
		t.Errorf("%q, %v", out, err)
	}
	if _, err := slurm.Show(t.Context(), Why{}, "-c", "echo bad $SLURM_JWT >&2; exit 1"); !strings.Contains(fmt.Sprint(err), "bad [token]") {
		t.Error(err)
	}
}

func TestShapesOfOtherReleases(t *testing.T) {
	slurm, _ := client(t, Config{URL: serve(t, says(200, `{
		"jobs": [{"job_id": 1, "job_state": "RUNNING", "cpus": 4, "tasks": null, "job_resources": [[]],
			"memory_per_cpu": {"set": true, "number": 18446744073709551615}}],
		"shares": {"shares": [{"name": "inf", "parent": "a \" Infinity", "fairshare": {"level": inf, "factor": -Infinity}}]}}`))})
	job, err := slurm.Job(t.Context(), Why{}, 1)
	if diff := cmp.Diff(Job{JobID: 1, JobState: Words{"RUNNING"}, CPUs: N(4), MemoryPerCPU: Number{Set: true, Infinite: true}}, job); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	if shares, err := slurm.Shares(t.Context()); err != nil || !cmp.Equal([]Share{{Name: "inf", Parent: `a " Infinity`}}, shares) {
		t.Errorf("%+v, %v", shares, err)
	}
}

func FuzzReply(f *testing.F) {
	f.Add([]byte(`{"jobs":[{"job_state":"a,b","cpus":{"set":true,"number":1}}],"x":[inf,"inf"]}`))
	f.Add([]byte("a.eyJzdW4iOiJ4In0.b"))
	f.Fuzz(func(t *testing.T, body []byte) {
		parseClaims(string(body), "")
		if err := new(reply[Job]).decode(http.StatusOK, false, body); err == nil && !json.Valid(mendInfinities(body)) {
			t.Errorf("%q passes for a reply", body)
		}
		if json.Valid(body) && string(mendInfinities(body)) != string(body) {
			t.Errorf("the valid %q is changed", body)
		}
	})
}
