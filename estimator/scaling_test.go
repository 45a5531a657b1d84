package estimator

import (
	"math"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// submitSized adds a job that asks for one GPU and can run on up to 16.
func (l *lab) submitSized(model string) *cluster.Job {
	job := l.submit("ann", model)
	for gpus := 1; gpus <= 16; gpus *= 2 {
		job.Sizes = append(job.Sizes, cluster.Request{GPUs: gpus})
	}
	return job
}

// at returns the job as it is at another size.
func at(job *cluster.Job, gpus int) *cluster.Job {
	resized := *job
	resized.Request.GPUs, resized.AskedGPUs = gpus, askedGPUs(job)
	return &resized
}

// runAt has the job report once at some size, and leaves it waiting at the size that it asked for.
func (l *lab) runAt(job *cluster.Job, gpuType string, gpus int, speed float64) {
	*job = *at(job, gpus)
	l.start(gpuType, job)
	l.pass()
	advance(job, speed)
	job.Progress.GPUs = gpus
	// The last report of a run is often seen only after the requeue.
	stop(job)
	job.Request.GPUs, job.AskedGPUs = job.AskedGPUs, 0
	l.pass()
}

func TestSpeedsAtUntriedSizes(t *testing.T) {
	l := newLab(t, Options{})
	job := l.submitSized("m")
	if one, four := l.Speed(job, "v100"), l.Speed(at(job, 4), "v100"); !four.Relative || math.Abs(four.Packed/one.Packed-math.Pow(4, 0.8)) > 1e-9 {
		t.Errorf("with nothing known the speeds are %+v and %+v", one, four)
	}
	l.runAt(job, "v100", 1, 10)
	l.runAt(job, "k80", 1, 2)
	l.expect(at(job, 2), "v100", 17.4, fromSimilar)

	l.runAt(job, "v100", 4, 20)
	l.expect(job, "v100", 10, fromMeasurement)
	l.expect(at(job, 4), "v100", 20, fromMeasurement)
	l.expect(at(job, 2), "v100", 10*math.Sqrt2, fromSimilar)
	l.expect(at(job, 8), "v100", 20*math.Sqrt2, fromSimilar)
	l.expect(at(job, 4), "k80", 4, fromSimilar)

	saved, err := l.Save()
	if err != nil {
		t.Fatal(err)
	}
	l = newLab(t, Options{})
	if err := l.Restore(saved); err != nil {
		t.Fatal(err)
	}
	l.expect(at(l.submitSized("m"), 8), "v100", 20*math.Sqrt2, fromSimilar)
}

func TestDeclaredSpeedsAreForTheSizeAskedFor(t *testing.T) {
	l := newLab(t, Options{})
	job := l.submitSized("m")
	job.Request.GPUs, job.Profile.Throughputs = 2, map[string]float64{"v100": 10, "k80": 0}
	l.expect(job, "v100", 10, fromOwner)
	l.expect(at(job, 1), "v100", 5.74, fromSimilar)
	l.expect(at(job, 4), "k80", 0, fromOwner)
	job.Sizes = nil
	l.expect(at(job, 4), "v100", 17.4, fromSimilar)
}

func TestAResizedJobTellsNothingOfOneThatAskedForThatSize(t *testing.T) {
	l := newLab(t, Options{})
	resized, large := l.submitSized("m"), l.submitSized("m")
	large.Request.GPUs = 4
	l.runAt(resized, "v100", 4, 30)
	l.runAt(large, "v100", 4, 9)
	l.expect(at(resized, 4), "v100", 30, fromMeasurement)
	l.expect(large, "v100", 9, fromMeasurement)
}

func TestAJobGrowsByDoubling(t *testing.T) {
	l := newLab(t, Options{})
	job := l.submitSized("m")
	for gpus := 1; gpus <= 8; gpus *= 2 {
		if l.runAt(job, "v100", gpus, float64(gpus)); l.Largest(job) != 2*gpus {
			t.Errorf("after a run on %d GPUs it may have %d", gpus, l.Largest(job))
		}
	}
	gap := l.submitSized("other")
	gap.Sizes = []cluster.Request{{GPUs: 1}, {GPUs: 8}, {GPUs: 16}}
	if got, rigid := l.Largest(gap), l.Largest(l.submit("ann", "m")); got != 8 || rigid != 0 {
		t.Errorf("a job whose next size is 8 may have %d, and a rigid one %d", got, rigid)
	}
}

func TestASpeedIsBookedAtTheSizeOfItsRun(t *testing.T) {
	for name, seen := range map[string]bool{"a run that was seen, whatever its report says": true, "one that was not": false} {
		l := newLab(t, Options{})
		job := l.submitSized("m")
		*job = *at(job, 4)
		l.start("v100", job)
		if seen {
			l.pass()
		}
		if advance(job, 20); !seen {
			job.Progress.GPUs = 4
		}
		l.time = l.time.Add(labRound)
		*job = *at(job, 2)
		l.start("v100", job)
		l.pass()
		if got := l.Measured(); len(got) != 1 || got[0].GPUs != 4 || got[0].Speed != 20 {
			t.Errorf("%s: it has measured %+v", name, got)
		}
	}
}

func TestOnlyALongJobHopesForMoreThanAGuess(t *testing.T) {
	l := newLab(t, Options{})
	job := l.submitSized("m")
	l.runAt(job, "v100", 1, 10)
	l.runAt(job, "v100", 2, 8)
	job.Profile.Steps = 1e7
	if long := l.Speed(at(job, 4), "v100"); long.Packed > 10 || math.Abs(long.Packed*(1+long.Upside)-10*math.Pow(4, 0.8)) > 1e-6 {
		t.Errorf("a long job is taken for %+v on 4 GPUs", long)
	}
	if measured := l.Speed(at(job, 2), "v100"); measured.Upside != 0 {
		t.Errorf("it is taken for %+v where it has run", measured)
	}
	job.Profile.Steps = job.Progress.Steps + 6000
	if short := l.Speed(at(job, 4), "v100"); short.Upside > 0.05 {
		t.Errorf("a job with ten minutes left is taken for %+v", short)
	}
}
