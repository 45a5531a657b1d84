// Command demo has Gavel schedule real jobs on a real Slurm, and shows what happens.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

const (
	round = 8 * time.Second
	// limit ends a demo that is stuck.
	limit = 10 * time.Minute
)

// The speeds are made up, in the range that the Gavel paper measured.
var models = []sandbox.Model{
	{Name: "resnet", V100: 20, P100: 8, K80: 2},
	{Name: "transformer", V100: 10, P100: 10, K80: 3},
	{Name: "a3c", V100: 8, P100: 7, K80: 5},
}

// job is a job of the demo. It is drawn as its letter.
type job struct {
	sandbox.Training
	id     string
	letter string
}

// workload asks for 36 of the 24 GPUs. Each model has jobs of every size and of
// both users, which need from 40 to 65 seconds of a V100.
func workload() []job {
	var jobs []job
	for i, gpus := range []int{4, 2, 1, 2, 2, 1} {
		for m, model := range models {
			jobs = append(jobs, job{letter: string(rune('A' + len(jobs))), Training: sandbox.Training{
				User:  []string{"alice", "bob"}[(i+m)%2],
				Model: model,
				GPUs:  gpus,
				Steps: int(model.V100) * (40 + 5*((i+2*m)%6)),
			}})
		}
	}
	return jobs
}

func main() {
	sandbox.Main(func(t sandbox.T) {
		fmt.Println("Starting Slurm in a sandbox on this machine ...")
		s := sandbox.Start(t, sandbox.Options{JobSubmit: sandbox.GavelJobSubmit(t)})
		introduce(s)

		jobs := workload()
		for i := range jobs {
			jobs[i].id = s.Submit(jobs[i].Training)
		}
		listJobs(jobs)
		controller := s.StartController(fmt.Sprint("round: ", round))
		heading("Who runs where")
		fmt.Print("One line a round, as Slurm reports it. A letter is a GPU held by that job.\n" +
			"Jobs take turns by GPU time, so the wide ones wait longer.\n\n")
		watch(s, jobs, nil)
		controller.Stop()
		if err := summarize(s, jobs); err != nil {
			t.Fatalf("The demo failed: %v", err)
		}
		fmt.Printf("\nThe timeline of this run is in %s.\n", bold(saveReport(t, s)))
		cooperate(t)
		fmt.Printf("\nNext: %s opens a shell in this cluster, to try sbatch by hand.\n", bold("make sandbox"))
	})
}

// saveReport copies the controller's HTML report out of the sandbox, and returns its path.
func saveReport(t sandbox.T, s *sandbox.Sandbox) string {
	const name = "dist/demo.html"
	s.Slurmctl("status", "--report", "demo.html")
	page, path := s.ReadFile("/home/gavel/demo.html"), sandbox.Path(name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(page), 0o666)); err != nil {
		t.Fatalf("Cannot save the report: %v", err)
	}
	return name
}

func introduce(s *sandbox.Sandbox) {
	heading("The cluster")
	fmt.Printf(`A real, unmodified Slurm %s: six nodes with 8 V100, 10 P100 and 6 K80 GPUs.
The GPUs are fake. Each job's trainer computes nothing: it stands in for a GPU by
pacing itself to the type that it finds itself on. In full mode Gavel shares the
GPUs fairly (policy "las"), in rounds of %.0f seconds; a real site would take minutes.
`, s.Run("root", `sinfo --version | cut -d' ' -f2`), round.Seconds())
}

func listJobs(jobs []job) {
	heading("The jobs")
	gpus := 0
	for _, j := range jobs {
		gpus += j.GPUs
	}
	first := jobs[0]
	fmt.Printf("alice and bob submit %d jobs of 1, 2 and 4 GPUs, %d GPUs in all. Job %s is:\n\n", len(jobs), gpus, first.letter)
	fmt.Printf("  sbatch --gpus=%d --wrap '%s'\n\n", first.GPUs, fold(first.Command()))
	fmt.Println(dim("                 speed-up over a K80"))
	fmt.Println(dim("  model            V100    P100        jobs"))
	for _, model := range models {
		row := fmt.Sprintf("  %-14s %5.1fx  %5.1fx       ", model.Name, model.V100/model.K80, model.P100/model.K80)
		for _, j := range ofModel(jobs, model) {
			row += " " + j.letter
		}
		fmt.Println(colorOf(model, row))
	}
}

func ofModel(jobs []job, model sandbox.Model) []job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return j.Model != model })
}
