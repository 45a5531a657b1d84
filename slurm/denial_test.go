package slurm

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

// denying answers "access denied" to the updates of the jobs up to an id.
type denying struct {
	slurmtest.Client
	upTo    int64
	denials int
}

func (d *denying) Update(ctx context.Context, why rest.Why, id int64, u rest.JobUpdate) error {
	if id <= d.upTo {
		d.denials++
		return ErrRights
	}
	return d.Client.Update(ctx, why, id, u)
}

func TestDeniedJobDoesNotStopTheRelease(t *testing.T) {
	d := newDouble(t)
	for range 5 {
		d.Submit()
	}
	d.follow(d.connect(), 2, nil)
	client := &denying{Client: d.Client(), upTo: 1}
	released, err := newCluster(d.options, client, d.Settings(), d).ReleaseAll(t.Context())
	if len(released.Freed) != 4 || !errors.Is(err, ErrRights) || !strings.HasPrefix(err.Error(), "job 1: ") || client.denials != 1 {
		t.Errorf("freed %d of the 4 others, after %d denials: %v", len(released.Freed), client.denials, err)
	}
	for _, j := range d.Jobs[1:] {
		d.CheckAsSubmitted(j)
	}
}

func TestKnownJobsAreReleasedFirst(t *testing.T) {
	d := newDouble(t)
	d.NoSqueue = true // so that the others have to be read
	for range 100 {
		d.Submit(func(j *slurmtest.Job) { j.Partition, j.TRESPerJob, j.Dependency = "other", "", "afterok:1" })
	}
	c, held := d.connect(), d.Submit()
	d.follow(c, 2, nil)
	d.Requests = 0
	d.Fault = func(do func(func() bool) error) error {
		if d.Requests > 10 {
			return ErrToken
		}
		return do(func() bool { return true })
	}
	if _, err := c.ReleaseAll(t.Context()); !errors.Is(err, ErrToken) {
		t.Errorf("ReleaseAll: %v", err)
	}
	d.CheckAsSubmitted(held)
}

func TestDenialsInEnact(t *testing.T) {
	enact := func(t *testing.T, denied int64) (*double, *denying) {
		d := newDouble(t)
		for range 100 {
			d.Submit()
		}
		client := &denying{Client: d.Client(), upTo: denied}
		c := newCluster(d.options, client, d.Settings(), d)
		if _, err := c.Enact(t.Context(), planOf(d.snapshot(c), nil)); !errors.Is(err, ErrRights) {
			t.Errorf("Enact: %v", err)
		}
		return d, client
	}
	t.Run("a few do not keep the other jobs from their steps", func(t *testing.T) {
		if d, _ := enact(t, 3); slices.ContainsFunc(d.Jobs[3:], func(j *slurmtest.Job) bool { return !j.Parked() }) {
			t.Error("a job is not parked")
		}
	})
	t.Run("a token without rights is not tried on the whole queue", func(t *testing.T) {
		if _, client := enact(t, 100); client.denials > 16 {
			t.Errorf("%d denials", client.denials)
		}
	})
}
