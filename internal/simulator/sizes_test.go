package simulator

import (
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/throughput"
)

// linear returns a cluster on which the model "m" does a step a second for each GPU.
func linear(gpus int) Config {
	config := Config{GPUs: map[string]int{"v100": gpus}, Mechanism: "credit", Round: 6 * time.Minute}
	for _, size := range []int{1, 2, 4} {
		config.Throughputs.SetAlone(throughput.Key{Model: "m", GPUs: size}, "v100", float64(size))
	}
	return config
}

func TestOnlyElasticResizes(t *testing.T) {
	// No speed is known at 8, and the first round is at the size asked for.
	trace := jobs(t, "gpus,sizes", "m,0,14400,1,1 2 4 8")
	for name, want := range map[string]time.Duration{
		"elastic": 6*time.Minute + (4*time.Hour-6*time.Minute)/4, "elastic-fluid": time.Hour,
		"las": 4 * time.Hour, "fluid": 4 * time.Hour, "cooperative": 4 * time.Hour, "slurm": 4 * time.Hour, "gandiva": 4 * time.Hour, "allox": 4 * time.Hour,
	} {
		if got := simulate(t, trace, linear(8), name); got.Jobs[0].JCT() != want || got.GPUHours != 4 {
			t.Errorf("%s: the job takes %v and %v GPU hours, want %v and 4", name, got.Jobs[0].JCT(), got.GPUHours, want)
		}
	}
	if _, err := try(t.Context(), trace, linear(8), "elastic-pairs"); err == nil || !strings.Contains(err.Error(), "leave out --pairs") {
		t.Errorf("with pairs the error is %v", err)
	}
}

func TestAShrunkJobUsesItsTimeLimitMoreSlowly(t *testing.T) {
	s, err := New(t.Context(), jobs(t, "gpus,sizes,time_limit_seconds", "m,0,14400,2,1 2 4,36000"), linear(4))
	if err != nil {
		t.Fatal(err)
	}
	for gpus, want := range map[int][2]time.Duration{1: {19 * time.Hour, 9*time.Hour + 30*time.Minute}, 2: {9 * time.Hour, 9 * time.Hour}, 4: {9 * time.Hour, 9 * time.Hour}} {
		e := s.newEngine(func() {})
		j := e.job(1)
		e.start(j, e.pool.find(j.at(gpus), 0))
		e.now = time.Hour
		running := j.timeLeft(e.now)
		if e.stop(j); [2]time.Duration{running, j.timeLeft(e.now)} != want {
			t.Errorf("after an hour on %d GPUs it has %v left, and %v once it waits; want %v", gpus, running, j.timeLeft(e.now), want)
		}
	}
}
