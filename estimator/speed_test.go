package estimator

import (
	"fmt"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

func siteEntries(model string, speeds ...float64) []Entry {
	var entries []Entry
	for i, speed := range speeds {
		entries = append(entries, Entry{Key: Key{Model: model, GPUs: 1}, GPUType: gpuTypes[i], Speed: speed})
	}
	return entries
}

func TestSpeedOnK80(t *testing.T) {
	type speeds = map[string]float64
	factors := speeds{"v100": 4, "k80": 0.5}
	tests := map[string]struct {
		options  Options
		declared speeds
		measured []float64
		want     float64
		source   string
	}{
		"nothing known":               {want: 1, source: "site default"},
		"the site's factor":           {options: Options{SpeedFactors: factors}, want: 0.5, source: "site default"},
		"factors scale a measurement": {options: Options{SpeedFactors: factors}, measured: []float64{0, 0, 80}, want: 10, source: "estimated"},
		"declared":                    {declared: speeds{"k80": 7}, want: 7, source: "declared"},
		"declared for another type":   {declared: speeds{"v100": 7}, want: 7, source: "estimated"},
		"measured beats declared":     {declared: speeds{"k80": 7}, measured: []float64{3}, want: 3, source: "measured"},
		"an error scales the rest":    {declared: speeds{"k80": 10, "v100": 40}, measured: []float64{0, 0, 4}, want: 1, source: "declared"},
		"a claimed ratio is bounded":  {declared: speeds{"k80": 1e-5, "v100": 500}, want: 5, source: "declared"},
		"a declared 0 always bars":    {declared: speeds{"k80": 0}, measured: []float64{3}, source: "declared"},
		"the site beats declared":     {options: Options{Known: siteEntries("bert", 2)}, declared: speeds{"k80": 7}, want: 2, source: "site file"},
		"measured beats the site":     {options: Options{Known: siteEntries("bert", 2)}, measured: []float64{3}, want: 3, source: "measured"},
		"in any letter case":          {options: Options{Known: []Entry{{Key: Key{Model: "bert", GPUs: 1}, GPUType: "K80", Speed: 2}}}, want: 2, source: "site file"},
		"the site's 0 bars":           {options: Options{Known: siteEntries("bert", 0)}, source: "site file"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, tt.options)
			job := l.submit("ada", "bert")
			job.Profile.Throughputs = tt.declared
			l.pass()
			l.expect(l.visit(job, tt.measured...), "k80", tt.want, tt.source)
			if relative := l.Speed(job, "k80").Relative; relative != (tt.source == "site default") {
				t.Errorf("Relative is %v", relative)
			}
		})
	}
}

func TestANewJobTakesAfterItsNearestReference(t *testing.T) {
	l := newLab(t, Options{})
	for i := range 5 {
		l.visit(l.submit("ada", fmt.Sprint("steep", i)), 1, 6, 10)
		l.visit(l.submit("ada", fmt.Sprint("flat", i)), 50, 80, 100)
	}
	for v100, want := range map[float64]float64{10.2: 1.02, 98: 49} {
		job := l.visit(l.submit("ada", fmt.Sprint(v100)), 0, 0, v100)
		if got := l.Speed(job, "k80").Packed; !within(got, want, 1.1) {
			t.Errorf("with %v on a V100: got %v on a K80, want %v", v100, got, want)
		}
	}
}

func TestUsersAreKeptApartUnlessPooled(t *testing.T) {
	for _, pool := range []bool{false, true} {
		l := newLab(t, Options{Pool: pool})
		l.visit(l.submit("bob", "bert"), 1, 5, 50)
		same, other := l.submit("ada", "bert"), l.visit(l.submit("ada", "gan"), 0, 0, 50)
		l.expect(l.submit("bob", "bert"), "v100", 50, "measured")
		if pool {
			l.expect(same, "v100", 50, "pooled")
			if got := l.Speed(other, "p100").Packed; !within(got, 5, 1.15) {
				t.Errorf("got %v, want about 5", got)
			}
		} else {
			l.expect(same, "v100", 1, "site default")
			l.expect(other, "p100", 50, "estimated")
		}
	}
}

func TestATrialIsBookedForOneJobOfAType(t *testing.T) {
	l := newLab(t, Options{})
	a, b := l.submit("ada", "bert"), l.submit("ada", "bert")
	a.Profile.Steps, b.Profile.Steps = 1e5, 1e5
	l.visit(a, 0, 0, 10)
	l.visit(b, 0, 0, 10)
	offered := []string{"k80", "v100"}
	for _, job := range []*cluster.Job{b, a} {
		if got := l.trials.choose(l.predictor, job, l.tracks[job.ID], offered); got != "k80" {
			t.Errorf("before any booking, job %s would be tried on %q", job.Label, got)
		}
	}
	if got := [3]string{l.Trial(a, offered), l.Trial(b, offered), l.Trial(a, offered)}; got != [3]string{"k80", "", "k80"} {
		t.Errorf("the trials of jobs 1, 2 and 1 are %q", got)
	}
}

func TestTrial(t *testing.T) {
	tests := map[string]struct {
		// The job has been measured on a V100, at 10 steps per second.
		prepare     func(*lab, *cluster.Job)
		competitors int
		want        string
	}{
		"a long job with competitors":         {func(*lab, *cluster.Job) {}, 2, "k80"},
		"not when the best type is free":      {func(*lab, *cluster.Job) {}, 0, ""},
		"unless another might be faster":      {func(l *lab, _ *cluster.Job) { l.options.SpeedFactors["k80"] = 20 }, 0, "k80"},
		"not near its end":                    {func(_ *lab, j *cluster.Job) { j.Profile.Steps = 3000 }, 2, ""},
		"not if it cannot be stopped":         {func(_ *lab, j *cluster.Job) { j.Movable = false }, 2, ""},
		"not on a barred type":                {func(_ *lab, j *cluster.Job) { j.Profile.Throughputs = map[string]float64{"k80": 0} }, 2, ""},
		"not once it is measured":             {func(l *lab, j *cluster.Job) { l.visit(j, 1) }, 2, ""},
		"not if its claim has held":           {func(_ *lab, j *cluster.Job) { j.Profile.Throughputs = map[string]float64{"k80": 1, "v100": 10} }, 2, ""},
		"but if its claim was false":          {func(_ *lab, j *cluster.Job) { j.Profile.Throughputs = map[string]float64{"k80": 1, "v100": 90} }, 2, "k80"},
		"not while its twin is on trial":      {func(l *lab, _ *cluster.Job) { l.start("k80", l.submit("ada", "bert")) }, 2, ""},
		"not after two runs without a report": {func(l *lab, j *cluster.Job) { l.start("k80", j); l.pass(); l.start("k80", j); l.pass() }, 2, ""},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, Options{SpeedFactors: map[string]float64{"v100": 20}})
			job := l.submit("ada", "bert")
			job.Profile.Steps = 1e5
			for range tt.competitors {
				l.submit("bob", "")
			}
			tt.prepare(l, job)
			l.visit(job, 0, 0, 10)
			if got := l.Trial(job, []string{"k80", "v100"}); got != tt.want {
				t.Errorf("got %q, want %q", got, tt.want)
			}
		})
	}
}
