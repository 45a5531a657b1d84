// Package slurm is all that knows Slurm: it reads a Snapshot and enacts a Plan.
package slurm

import (
	"context"
	"errors"
	"time"

	"github.com/gavel-slurm/gavel-slurm/cluster"
)

// Cluster is a connection to Slurm. It is for one goroutine at a time.
type Cluster struct{}

// Connect checks the URL, the token, its rights and the partitions. It changes no job.
func Connect(context.Context, Options) (*Cluster, error) { return nil, errors.ErrUnsupported }

// Snapshot reads the cluster.
func (c *Cluster) Snapshot(context.Context) (cluster.Snapshot, error) {
	return cluster.Snapshot{}, errors.ErrUnsupported
}

// Enact takes the steps towards a plan that are possible now.
func (c *Cluster) Enact(context.Context, cluster.Plan) (busy bool, err error) {
	return false, errors.ErrUnsupported
}

// LeftAlone lists the GPU jobs of the managed partitions that are left to Slurm.
func (c *Cluster) LeftAlone() []Listed { return nil }

// ReleaseAll gives every job back to Slurm.
func (c *Cluster) ReleaseAll(context.Context) (Released, error) {
	return Released{}, errors.ErrUnsupported
}

// LastHeard returns the newest heartbeat.
func (c *Cluster) LastHeard(context.Context) (Heartbeat, error) {
	return Heartbeat{}, errors.ErrUnsupported
}

// SetRound changes Options.Round.
func (c *Cluster) SetRound(time.Duration) {}
