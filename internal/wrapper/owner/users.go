package owner

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir"
	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol"
)

// mention matches what could be a job's directory within a path, or at its end.
var mention = regexp.MustCompile(`/(\d+(?:\.old-\d+)?)\b`)

// users finds out which queued jobs use a job directory. It asks Slurm only for what that takes.
type users struct {
	slurm   scontrol.Client
	cluster string
	queue   []scontrol.Queued
	// labels has the label of each queued job, under both its names.
	labels map[string]string
	// mentioned has, by a directory's name, a queued job that names it. It is nil until needed.
	mentioned map[string]string
	// scripts has the batch scripts by job or array, and outlasts a new reading of the queue.
	scripts map[string]string
}

func newUsers(slurm scontrol.Client) *users {
	return &users{slurm: slurm, scripts: map[string]string{}}
}

func (u *users) readQueue() (err error) {
	if u.queue, err = u.slurm.Queue(); err != nil {
		return err
	}
	u.labels, u.mentioned = map[string]string{}, nil
	for _, job := range u.queue {
		u.labels[job.ID], u.labels[job.Label] = job.Label, job.Label
	}
	return nil
}

func (u *users) isQueued(id string) bool { return u.labels[id] != "" }

// isOtherCluster takes a directory that names no cluster to be of this one.
func (u *users) isOtherCluster(name string) (other bool, err error) {
	if name != "" && u.cluster == "" {
		u.cluster, err = u.slurm.Cluster()
	}
	return name != "" && !strings.EqualFold(name, u.cluster), err
}

// of returns a queued job that uses another's directory; "" if there is none.
func (u *users) of(dir jobdir.Found) (label string, err error) {
	ids, err := dir.UsedBy()
	if err != nil {
		return "", err
	}
	if at := slices.IndexFunc(ids, u.isQueued); at >= 0 {
		return u.labels[ids[at]], nil
	}
	if u.mentioned == nil {
		err = u.readMentions()
	}
	return u.mentioned[dir.Name], err
}

func (u *users) readMentions() error {
	u.mentioned = map[string]string{}
	searched := map[string]bool{}
	for _, job := range u.queue {
		text := job.Paths
		if job.Batch && !searched[job.Array] {
			script, err := u.script(job)
			if err != nil {
				return fmt.Errorf("cannot tell which directories job %s uses: %w", job.Label, err)
			}
			text, searched[job.Array] = text+"\n"+script, true
		}
		for _, found := range mention.FindAllStringSubmatch(text, -1) {
			u.mentioned[found[1]] = job.Label
		}
	}
	return nil
}

func (u *users) script(job scontrol.Queued) (script string, err error) {
	script, known := u.scripts[job.Array]
	if !known {
		if script, err = u.slurm.BatchScript(scontrol.Job{ID: job.ID}); err == nil && script == "" {
			err = errors.New("its batch script cannot be read") // scontrol may fail with the status 0
		}
		u.scripts[job.Array] = script
	}
	return script, err
}
