// Package wrapper tests gavel-srun on a real Slurm, with the controller's part played by hand.
package wrapper

import (
	_ "embed"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/test/byhand"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

//go:embed testdata/program.py
var awkwardPrograms string

// cluster is one test's view of a sandbox, as the user alice.
type cluster struct {
	*sandbox.Sandbox
	byhand.Controller
	t *testing.T
}

// runAll runs the cases in one sandbox. They mostly wait, so more run at once
// than t.Parallel would allow on a small machine.
func runAll(t *testing.T, options sandbox.Options, cases map[string]func(cluster)) {
	options.Files = map[string]string{"/usr/local/bin/program.py": awkwardPrograms, cutSrunDir + "/srun": cutSrun}
	s := sandbox.Start(t, options)
	var group errgroup.Group
	group.SetLimit(8)
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		group.Go(func() error {
			t.Run(name, func(t *testing.T) { cases[name](cluster{s.For(t), byhand.New(t, s), t}) })
			return nil
		})
	}
	_ = group.Wait()
}

// submit submits a script with one GPU on each node, and cancels it when the test ends.
func (c cluster) submit(script string, options ...string) string {
	c.t.Helper()
	return c.track(c.Sbatch("alice", slices.Concat([]string{"--gres=gpu:1"}, options, []string{"--wrap", script})...))
}

func (c cluster) track(id string) string {
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("job %s wrote:\n%s\nevents: %q", id, c.Output(id), c.events(id))
		}
		_, _ = c.Try("alice", `scancel "$1"`, id)
	})
	return id
}

// awkward submits one of the programs of testdata/program.py.
func (c cluster) awkward(options, program string, sbatch ...string) string {
	c.t.Helper()
	return c.submit("gavel-srun "+options+" python3 /usr/local/bin/program.py "+program+" $SLURM_JOB_ID", sbatch...)
}

// events returns the lines of events-ID.
func (c cluster) events(id string) []string {
	return strings.FieldsFunc(c.ReadFile("/home/alice/events-"+id), func(r rune) bool { return r == '\n' })
}

func (c cluster) awaitEvents(id string, count int) {
	c.t.Helper()
	c.AwaitJob(id, "its next event", func(sandbox.Job) bool { return len(c.events(id)) >= count })
}

func (c cluster) report(id string) jobrecord.Report {
	job := c.Job(id)
	report, _ := jobrecord.Read[jobrecord.Report](job.Extra + job.Comment)
	return report
}

func (c cluster) awaitReport(id, what string, done func(jobrecord.Report) bool) jobrecord.Report {
	c.t.Helper()
	c.AwaitJob(id, what, func(sandbox.Job) bool { return done(c.report(id)) })
	return c.report(id)
}

// awaitSteps waits until the trainer has done steps in the job's current run.
func (c cluster) awaitSteps(id, journal string) {
	c.t.Helper()
	c.AwaitJob(id, "steps in this run", func(job sandbox.Job) bool {
		runs := c.Journal(journal)
		return len(runs) > 0 && runs[len(runs)-1].Restart == job.Restarts && runs[len(runs)-1].To > runs[len(runs)-1].From
	})
}

// finish lets a program end that runs until finish-ID exists, and waits for the job.
func (c cluster) finish(id string) sandbox.Job {
	c.t.Helper()
	c.WriteFile("alice", "finish-"+id, "")
	return c.AwaitState(id, "COMPLETED")
}

// endless is a trainer that runs until finish is called.
const endless = "trainer --until finish-$SLURM_JOB_ID"

func (c cluster) equal(what string, want, got any) {
	c.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		c.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (c cluster) contains(text, part string) {
	c.t.Helper()
	if !strings.Contains(text, part) {
		c.t.Errorf("%q is not in:\n%s", part, text)
	}
}

// exactlyOnce checks a journal's steps, and the GPU types that its runs were on and were told of.
func (c cluster) exactlyOnce(journal string, types ...string) {
	c.t.Helper()
	runs := c.Journal(journal)
	if err := runs.ExactlyOnce(runs.Steps()); err != nil {
		c.t.Error(err)
	}
	var found, told []string
	for _, run := range runs {
		found, told = append(found, run.GPUType), append(told, run.Told)
	}
	c.equal("GPU types", types, found)
	c.equal("GAVEL_GPU_TYPE", types, told)
}

func (c cluster) awaitOutput(id, part string) {
	c.t.Helper()
	c.Await("job "+id+" to print "+part, func() bool { return strings.Contains(c.Output(id), part) })
}
