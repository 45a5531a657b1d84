// Command scale measures what the controller costs Slurm and its own host with a
// long queue, on a real Slurm.
package main

import (
	"flag"
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

const (
	round  = 10 * time.Second
	rounds = 6
	// rate is the controller's limit on requests a second, which is also its default.
	rate = 200
	// released marks the request that lets a job start.
	released = "lift its begin time"
)

var model = sandbox.Model{Name: "queued", V100: 10, P100: 5, K80: 2.5}

type result struct {
	jobs int
	// startUp runs from the controller's start until it has settled.
	startUp         time.Duration
	startUpRequests int
	// These are by round, once it has settled.
	reads, writes, starts, cpuSeconds float64
	// peakRate is the most requests a second, over any ten seconds.
	peakRate             float64
	fullLists            int
	controllerMB, restMB float64
	newJob               time.Duration
}

func main() {
	sizes := flag.String("jobs", "0,1000,10000", "lengths of the queue")
	flag.Parse()
	sandbox.Main(func(t sandbox.T) {
		var results []result
		for size := range strings.SplitSeq(*sizes, ",") {
			jobs, err := strconv.Atoi(size)
			if err != nil {
				t.Fatalf("-jobs: %v", err)
			}
			t.Logf("Measuring with %d queued jobs ...", jobs)
			results = append(results, measure(t, jobs))
		}
		report(results)
	})
}

func measure(t sandbox.T, jobs int) result {
	// With job_submit.lua, the time to a new job's start is the controller's.
	s := sandbox.Start(t, sandbox.Options{JobSubmit: sandbox.GavelJobSubmit(t), Conf: []string{"MaxJobCount=" + strconv.Itoa(jobs+1000)}})
	fillQueue(s, jobs)

	r, began := result{jobs: jobs}, time.Now()
	controller := s.StartController(fmt.Sprintf("round: %v\nslurm: {requests_per_second: %d}", round, rate))
	s.AwaitFor(time.Hour, "the controller to park the queue", func() bool {
		time.Sleep(time.Second + time.Duration(jobs)*time.Millisecond/2) // squeue is dear with this many jobs
		return s.Run("root", "squeue -h -t pending -o %r | grep -cvx BeginTime || true") == "0"
	})
	settled := time.Now()
	r.startUp = settled.Sub(began)

	// The clock counts the rounds, since the status of a long queue is written seldom.
	time.Sleep(round)
	from, cpu := time.Now(), cpuSeconds(s, controller.PID)
	time.Sleep(rounds * round)
	to := time.Now()
	r.cpuSeconds = (cpuSeconds(s, controller.PID) - cpu) / rounds

	newcomers := startNewJobs(s)
	audit := s.Audit()
	for _, n := range newcomers {
		t.Logf("  new job %s: read after %.1f s, released after %.1f s, started after %.1f s",
			n.id, n.until(audit, ""), n.until(audit, released), n.wait.Seconds())
		r.newJob = max(r.newJob, n.wait)
	}
	r.count(audit, settled, from, to)
	r.controllerMB = peakMB(s, controller.PID)
	r.restMB = peakMB(s, s.Run("root", "pgrep -ox slurmrestd"))

	// The next measurement should have the machine to itself.
	controller.Kill()
	s.Run("root", "daemon kill slurmctld; pkill -x trainer || true")
	return r
}

// submitMany goes through slurmrestd, since one sbatch for each job would take minutes.
// curl repeats its request for each number in the URL's fragment.
const submitMany = `
export "$(scontrol token)"
job=$(jq -n --arg command "$2" '{job: {script: "#!/bin/sh\n\($command)\n", tres_per_job: "gres/gpu:1", excluded_nodes: ["v2"],
	current_working_directory: env.HOME, environment: ["PATH=\(env.PATH)", "HOME=\(env.HOME)"]}}')
curl -sS --fail --fail-early --parallel --parallel-max 8 -H "X-SLURM-USER-TOKEN: $SLURM_JWT" --json "$job" \
	"http://127.0.0.1:6820/slurm/v0.0.42/job/submit#[1-$1]" >/dev/null`

// fillQueue submits single jobs that keep off v2, which thus stays idle for the new job.
func fillQueue(s *sandbox.Sandbox, jobs int) {
	if jobs > 0 {
		s.Run("alice", submitMany, strconv.Itoa(jobs), sandbox.Training{Model: model}.Command())
	}
}

// newcomer is a job submitted behind the queue. Its wait ends with its program's start.
type newcomer struct {
	id        string
	submitted time.Time
	wait      time.Duration
}

// startNewJobs runs three jobs on the idle node, one after the other.
func startNewJobs(s *sandbox.Sandbox) (jobs [3]newcomer) {
	for i := range jobs {
		submitted := time.Now()
		id := s.Submit(sandbox.Training{User: "bob", Model: model, GPUs: 4, Steps: 10, Sbatch: "--nodelist v2"})
		s.AwaitState(id, "COMPLETED")
		jobs[i] = newcomer{id, submitted, s.Journal(id)[0].Start.Sub(submitted)}
	}
	return jobs
}

// until returns the seconds to the first request about the job that has a text in its body.
func (n newcomer) until(audit []sandbox.Request, text string) float64 {
	for _, request := range audit {
		if request.Job == n.id && strings.Contains(request.Reason, text) {
			return request.Time.Sub(n.submitted).Seconds()
		}
	}
	return math.NaN()
}

func (r *result) count(audit []sandbox.Request, settled, from, to time.Time) {
	slices.SortFunc(audit, func(a, b sandbox.Request) int { return a.Time.Compare(b.Time) })
	oldest := 0
	for i, request := range audit {
		for request.Time.Sub(audit[oldest].Time) >= 10*time.Second {
			oldest++
		}
		r.peakRate = max(r.peakRate, float64(i-oldest+1)/10)
		if path, _, _ := strings.Cut(request.Path, "?"); request.Method == http.MethodGet && strings.HasSuffix(strings.TrimSuffix(path, "/"), "/jobs") {
			r.fullLists++
		}
		switch {
		case request.Time.Before(settled):
			r.startUpRequests++
		case request.Time.Before(from) || request.Time.After(to):
		case !request.Write:
			r.reads += 1.0 / rounds
		case strings.Contains(request.Reason, released):
			r.starts += 1.0 / rounds
			fallthrough
		default:
			r.writes += 1.0 / rounds
		}
	}
}

func number(s *sandbox.Sandbox, script string) float64 {
	n, _ := strconv.ParseFloat(s.Run("root", script), 64) // awk has printed a number
	return n
}

func cpuSeconds(s *sandbox.Sandbox, pid string) float64 {
	return number(s, `awk -v hz="$(getconf CLK_TCK)" '{ print ($14 + $15 + $16 + $17) / hz }' /proc/`+pid+"/stat")
}

func peakMB(s *sandbox.Sandbox, pid string) float64 {
	return number(s, `awk '/^VmHWM/ { print $2 * 1024 / 1e6 }' /proc/`+pid+"/status")
}

func report(results []result) {
	fmt.Printf("\nRounds of %v on 24 fake GPUs; figures by round are means of %d rounds.\n\n", round, rounds)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', tabwriter.AlignRight)
	row := func(name, format string, value func(result) any) {
		fmt.Fprintf(w, "%-52s\t", name)
		for _, r := range results {
			fmt.Fprintf(w, format+"\t", value(r))
		}
		fmt.Fprintln(w)
	}
	row("Queued jobs", "%d", func(r result) any { return r.jobs })
	row("Start-up, s", "%.0f", func(r result) any { return r.startUp.Seconds() })
	row("Requests in start-up", "%d", func(r result) any { return r.startUpRequests })
	row("Reads a round", "%.0f", func(r result) any { return r.reads })
	row("Writes a round", "%.0f", func(r result) any { return r.writes })
	row("Jobs started a round", "%.1f", func(r result) any { return r.starts })
	row("Controller's CPU seconds a round", "%.2f", func(r result) any { return r.cpuSeconds })
	row(fmt.Sprintf("Most requests a second, over 10 s (limit %d)", rate), "%.0f", func(r result) any { return r.peakRate })
	row("Reads of the full job list", "%d", func(r result) any { return r.fullLists })
	row("Controller's peak memory, MB", "%.0f", func(r result) any { return r.controllerMB })
	row("slurmrestd's peak memory, MB", "%.0f", func(r result) any { return r.restMB })
	row("From sbatch to a start on idle GPUs, s (worst of 3)", "%.1f", func(r result) any { return r.newJob.Seconds() })
	w.Flush()
}
