package estimator

import (
	"cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Key names a job type: the jobs of one user, model and size. Jobs of one type
// are taken to be equally fast.
type Key struct {
	// User is empty in an Entry that holds for everyone.
	User  string `json:"user"`
	Model string `json:"model"`
	GPUs  int    `json:"gpus"`
	// AskedGPUs is set for jobs that were resized to GPUs. Each keeps the global batch of the size
	// that it asked for, so its steps are not those of a job that asked for GPUs.
	AskedGPUs int `json:"asked,omitempty"`
}

// Compare orders keys by user, model and size.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.User, other.User), cmp.Compare(k.Model, other.Model), cmp.Compare(k.GPUs, other.GPUs), cmp.Compare(k.AskedGPUs, other.AskedGPUs))
}

func keyOf(job *cluster.Job) Key { return keyAt(job, job.Request.GPUs) }

// keyAt returns the key of the job at some size.
func keyAt(job *cluster.Job, gpus int) Key {
	key := Key{User: job.User, Model: job.Profile.Model, GPUs: gpus}
	if asked := askedGPUs(job); asked != gpus {
		key.AskedGPUs = asked
	}
	return key
}

// askedGPUs is the size that the job's owner asked for.
func askedGPUs(job *cluster.Job) int { return cmp.Or(job.AskedGPUs, job.Request.GPUs) }

// forAnyone returns the key of the site's entries for the same model and size.
func (k Key) forAnyone() Key { return Key{Model: k.Model, GPUs: k.GPUs, AskedGPUs: k.AskedGPUs} }

// Entry is one known speed.
type Entry struct {
	Key
	GPUType string
	// Spread is set for a run on more nodes than the job needs.
	Spread bool
	// Partner is the model, of the same user and size, that it is paired with; "" if it runs alone.
	Partner string
	// Speed is in steps per second of the whole job; 0 if it cannot run so.
	Speed float64
}
