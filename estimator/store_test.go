package estimator

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/google/go-cmp/cmp"
)

func TestEstimatesSurviveARestart(t *testing.T) {
	l := newLab(t, Options{Pairs: true})
	a, b := l.visit(l.submit("ada", "a"), 1, 5, 10), l.visit(l.submit("ada", "b"), 0, 0, 100)
	l.share(a, b, 9, 70)
	want := l.Measured()
	saved, err := l.Save()
	if err != nil {
		t.Fatal(err)
	}
	l.Estimator = New(l.options)
	if err := l.Restore(saved); err != nil {
		t.Fatal(err)
	}
	l.pass() // The reports of the shared run must not now pass for speeds alone.
	l.expect(a, "v100", 10, "measured")
	l.expectPair(a, b, [2]float64{9, 70})
	if diff := cmp.Diff(want, l.Measured()); diff != "" {
		t.Error(diff)
	}
}

// The sample must never be written anew: it is what release 0.1.0 saved, with every key in use.
func TestReleasedEstimatesOpenWhole(t *testing.T) {
	sample, err := os.ReadFile("testdata/saved-0.1.0.json")
	if err != nil {
		t.Fatal(err)
	}
	l := newLab(t, Options{Pairs: true})
	if err := l.Restore(sample); err != nil {
		t.Fatal(err)
	}
	a, b, failed, separate := l.submit("ada", "a"), l.submit("ada", "b"), l.submit("ada", "c"), l.submit("ada", "odd")
	wide := l.submit("bob", "wide")
	wide.Request.GPUs = 2
	l.pass()
	l.expect(a, "p100", 5, "measured")
	l.expectPair(a, b, [2]float64{9, 70})
	l.expectPair(a, failed, [2]float64{})
	l.expectPair(separate, b, [2]float64{})
	if got, want := l.Speed(wide, "v100"), (Speed{Packed: 30.5, Spread: 18, Source: "measured"}); got != want {
		t.Errorf("the wide job has %+v, want %+v", got, want)
	}
	if got := l.RestartCost(wide); got != 45*time.Second {
		t.Errorf("its restart costs %v", got)
	}
	if again, err := l.Save(); err != nil || string(again) != string(sample) {
		t.Errorf("saved again: %v\n%s", err, cmp.Diff(string(sample), string(again)))
	}
}

func TestRestoreRefusesDamage(t *testing.T) {
	tests := map[string]struct{ saved, want string }{
		"cut short":          {`{"version":1,"kin`, "reading saved estimates"},
		"a later version":    {`{"version":2}`, "of version 2"},
		"a missing job type": {`{"version":1,"kinds":[null]}`, "estimate 1 is damaged"},
		"a bad speed":        {`{"version":1,"kinds":[{"speeds":[{"type":"k80","speed":-1}]}]}`, "estimate 1 is damaged"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, Options{})
			job := l.visit(l.submit("ada", "a"), 3)
			if err := l.Restore([]byte(tt.saved)); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want %s", err, tt.want)
			}
			l.expect(job, "k80", 3, "measured")
		})
	}
}

func TestAFloodOfNamesIsBoundedAndCrowdsNobodyOut(t *testing.T) {
	l := newLab(t, Options{})
	honest := l.visit(l.submit("ada", "bert"), 3)
	const batch = 4096
	for wave := range 2 * maxJobTypes / batch {
		l.jobs = nil
		for i := range batch {
			job := l.submit("eve", fmt.Sprint(wave, "-", i))
			job.ID = cluster.JobID(wave*batch + i + 2)
			l.start("k80", job)
			advance(job, 1)
		}
		l.pass()
	}
	if jobTypes, tracks := len(l.Measured()), len(l.tracks); jobTypes > maxJobTypes || tracks > 2*batch {
		t.Errorf("%d job types and %d jobs are remembered", jobTypes, tracks)
	}
	l.expect(honest, "k80", 3, "measured")
	l.expect(l.jobs[0], "k80", 1, "measured")
}

func TestPartnersAreBounded(t *testing.T) {
	l := newLab(t, Options{Pairs: true})
	job := l.visit(l.submit("ada", "a"), 0, 0, 10)
	for i := range 2 * maxPartners {
		l.share(job, l.submit("bob", fmt.Sprint(i)), 8, 8)
	}
	if got := len(l.measured.find(keyOf(job)).Measurements); got != 1+maxPartners {
		t.Errorf("%d speeds are remembered", got)
	}
	l.expect(job, "v100", 10, "measured")
}

// BenchmarkUpdate times the worst update: every job is of its own job type, has
// reported a new speed, and is asked about again. Its metric is the time for
// 10,000 jobs over that for 1,000.
func BenchmarkUpdate(b *testing.B) {
	for name, jobsPerUser := range map[string]int{"one user": 1e6, "20 jobs each": 20} {
		b.Run(name, func(b *testing.B) {
			updates := []func() time.Duration{updater(b, 1000, jobsPerUser), updater(b, 10000, jobsPerUser)}
			var took [2]time.Duration
			for b.Loop() {
				for i, update := range updates {
					took[i] += update()
				}
			}
			b.ReportMetric(took[1].Seconds()*1000/float64(b.N), "ms/10k-jobs")
			b.ReportMetric(took[1].Seconds()/took[0].Seconds(), "x/10x-jobs")
		})
	}
}

func updater(b *testing.B, jobs, jobsPerUser int) func() time.Duration {
	l, random := newLab(b, Options{}), rand.New(rand.NewPCG(1, 2))
	for i := range jobs {
		l.submit(fmt.Sprint(i/jobsPerUser), fmt.Sprint(i))
	}
	for run := range 2 {
		for i, job := range l.jobs {
			l.start(gpuTypes[(i+run)%3], job)
			advance(job, 1+99*random.Float64())
		}
		l.pass()
	}
	return func() time.Duration {
		for _, job := range l.jobs {
			advance(job, 1+99*random.Float64())
		}
		l.time = l.time.Add(labRound / 2)
		snapshot, began := l.snapshot(), time.Now()
		if changed, _ := l.Observe(snapshot); !changed {
			b.Fatal("nothing changed")
		}
		for _, job := range l.jobs {
			for _, gpuType := range gpuTypes {
				l.Speed(job, gpuType)
			}
			l.Trial(job, gpuTypes)
		}
		return time.Since(began)
	}
}
