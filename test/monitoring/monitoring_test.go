// Package monitoring tests the alert rules and the dashboard with a real Prometheus, and the report against what trainers did.
package monitoring

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// programs returns the folder that has prometheus and promtool.
func programs(t *testing.T) string {
	t.Helper()
	setup := exec.CommandContext(t.Context(), "./setup.sh")
	var log bytes.Buffer
	setup.Stderr = &log
	folder, err := setup.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 3 && os.Getenv("CI") != "true" {
		t.Skip("fetching Prometheus needs apt")
	}
	if err != nil {
		t.Fatalf("setup.sh: %v\n%s", err, &log)
	}
	return strings.TrimSpace(string(folder))
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(sandbox.Path(name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEachAlertFiresWhenItShould(t *testing.T) {
	t.Parallel()
	if out, err := exec.CommandContext(t.Context(), programs(t)+"/promtool", "test", "rules", "testdata/alerts_test.yaml").CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
	cases := read(t, "test/monitoring/testdata/alerts_test.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "etc/monitoring/alerts.yaml"), -1) {
		if !strings.Contains(cases, `labels: 'ALERTS{alertname="`+alert[1]+`"`) {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

// dashboardQueries returns them as Grafana would send them.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, "etc/monitoring/dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panels: ", err)
	}
	variables := strings.NewReplacer("$__rate_interval", "1m", "$__range", "1d")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	return queries
}

// ask returns the numbers with which the sandbox's Prometheus answers a query.
func ask(s *sandbox.Sandbox, query string) []string {
	out, _ := s.Try("alice", `curl -sfG --data-urlencode "query=$1" http://127.0.0.1:9090/api/v1/query | jq -r '.data.result[].value[1] | select(. != "NaN")'`, query)
	return strings.Fields(out)
}

func TestPrometheusSeesWhatTheControllerDoes(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{
		Nodes:  []string{"v1"},
		Mounts: map[string]string{"/opt/prometheus": programs(t)},
		Files: map[string]string{
			"/etc/alerts.yaml": read(t, "etc/monitoring/alerts.yaml"),
			"/etc/prometheus.yaml": `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [/etc/alerts.yaml]
scrape_configs: [{job_name: gavel, static_configs: [{targets: ["127.0.0.1:9847"]}]}]`,
		},
	})
	controller := s.StartController("round: 2s\nrestart_cost: 100ms")
	s.Spawn("alice", "/opt/prometheus/prometheus", "--config.file=/etc/prometheus.yaml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:9090")
	await := func(query string) {
		t.Helper()
		s.Await("an answer to "+query, func() bool { return len(ask(s, query)) > 0 })
	}
	await("gavel_wait_seconds_count == 0")

	model := sandbox.Model{Name: "net", V100: 10, P100: 5, K80: 2}
	s.Submit(sandbox.Training{User: "alice", Model: model, GPUs: 4})
	s.Submit(sandbox.Training{User: "bob", Model: model, GPUs: 4})
	for _, query := range []string{"gavel_oldest_waiting_job_seconds > 0", "gavel_wait_seconds_count == 2", "gavel_moves_total > 0", "gavel_saved_gpu_seconds < 0"} {
		await(query)
	}
	for _, query := range dashboardQueries(t) {
		await(query)
	}
	for _, name := range regexp.MustCompile(`gavel_\w+`).FindAllString(read(t, "etc/monitoring/alerts.yaml"), -1) {
		if name != "gavel_slurm_request_seconds" { // a histogram, which only a description names
			await(name)
		}
	}
	if out, err := s.Try("alice", `curl -s http://127.0.0.1:9847/metrics | grep -E '^(# \w+ )?gavel_' | /opt/prometheus/promtool check metrics`); err != nil {
		t.Errorf("promtool check metrics: %v\n%s", err, out)
	}

	// The first job leaves GPUs idle, and the second too few CPUs.
	s.Run("root", "scancel -u alice; scancel -u bob")
	for range 2 {
		s.Submit(sandbox.Training{Model: model, GPUs: 1, Plain: true, Sbatch: "-c 16"})
	}
	await(`gavel_idle_gpus_beside_waiting_jobs{type="v100"} == 3`)
	const pending = `ALERTS{alertname="%s", alertstate="pending"}`
	await(fmt.Sprintf(pending, "GavelIdleGPUsBesideWaitingJobs"))
	controller.Kill()
	await(fmt.Sprintf(pending, "GavelControllerDown"))
}
