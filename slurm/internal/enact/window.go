package enact

import (
	"context"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

func timeDue(*record.Job, time.Time) bool { return false }

func (w *writer) keepTime(context.Context, *jobcache.Job) error { return nil }
