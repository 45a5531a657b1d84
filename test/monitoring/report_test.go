package monitoring

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/accounting"
	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func summary(t *testing.T, s *sandbox.Sandbox) (summary accounting.Summary) {
	t.Helper()
	if err := json.Unmarshal([]byte(s.Slurmctl("report", "--since", "30d", "--json")), &summary); err != nil {
		t.Fatal(err)
	}
	return summary
}

func TestTheReportedSavingIsWhatTheJournalsGive(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"cooperative", "full"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "k1"}})
			s.StartController("mode: " + mode)
			// While it lasts, the trainers must start on K80s.
			inTheWay := s.Sbatch("bob", "--gpus=v100:4", "--wrap", "exec sleep 3000")
			s.AwaitState(inTheWay, "RUNNING")
			jobs := map[string]sandbox.Training{}
			for _, job := range []sandbox.Training{
				{Model: sandbox.Model{Name: "steep", V100: 20, P100: 10, K80: 4}, GPUs: 2, Steps: 900, Trainer: "--save 1s"},
				{Model: sandbox.Model{Name: "mild", V100: 15, P100: 9, K80: 5}, GPUs: 1, Steps: 600},
			} {
				id := s.Submit(job)
				jobs[id] = job
				s.Await("some steps", func() bool { return s.Journal(id).Steps() > 20 })
			}
			if got := summary(t, s); got.GPUHoursSaved != 0 || got.Moves != 0 || got.GPUHours == 0 {
				t.Errorf("before any move: %+v", got.Totals)
			}
			s.Run("root", "scancel "+inTheWay)

			want, moves := 0.0, 0
			for id, job := range jobs {
				s.AwaitState(id, "COMPLETED")
				runs := s.Journal(id)
				seconds := float64(job.Steps) / job.Model.K80
				for _, run := range runs {
					seconds -= run.End.Sub(run.Start).Seconds()
				}
				want, moves = want+float64(job.GPUs)*seconds/3600, moves+len(runs)-1
				s.Await("the controller to see its end", func() bool { return strings.Contains(s.Slurmctl("explain", id), "has ended") })
			}
			got := summary(t, s)
			t.Logf("saved %.4f GPU hours by the report, and %.4f by the journals", got.GPUHoursSaved, want)
			if math.Abs(got.GPUHoursSaved-want) > 0.1*want || got.Moves != moves || moves < 2 || got.JobsStarted != 3 {
				t.Errorf("the journals have %d moves, and the report %+v", moves, got.Totals)
			}
			for id := range jobs {
				t.Log(s.Slurmctl("explain", id))
			}
			t.Log(s.Slurmctl("report"))
		})
	}
}
