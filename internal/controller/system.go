package controller

import (
	"context"
	"io"
	"os"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// The audit log is rotated at auditMegabytes, and auditBackups old ones are kept.
const (
	auditMegabytes = 50
	auditBackups   = 20
)

// System is what a controller reaches beyond its state files. Tests replace it.
type System interface {
	Connect(context.Context, slurm.Options) (*slurm.Cluster, error)
	// Log is where the controller's own log goes.
	Log() io.Writer
	OpenAuditLog(path string) io.WriteCloser
}

type realSystem struct{}

func (realSystem) Connect(ctx context.Context, options slurm.Options) (*slurm.Cluster, error) {
	return slurm.Connect(ctx, options)
}

func (realSystem) Log() io.Writer { return os.Stderr }

func (realSystem) OpenAuditLog(path string) io.WriteCloser {
	return &lumberjack.Logger{Filename: path, MaxSize: auditMegabytes, MaxBackups: auditBackups, Compress: true}
}
