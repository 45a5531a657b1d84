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

// The history is rotated at historyMegabytes. historyBackups old parts are kept, for historyDays at most.
const (
	historyMegabytes = 16
	historyBackups   = 15
	historyDays      = 400
)

// System is what a controller reaches beyond its state files. Tests replace it.
type System interface {
	Connect(context.Context, slurm.Options) (*slurm.Cluster, error)
	// Log is where the controller's own log goes.
	Log() io.Writer
	OpenAuditLog(path string) io.WriteCloser
	OpenHistory(path string) io.WriteCloser
}

type realSystem struct{}

func (realSystem) Connect(ctx context.Context, options slurm.Options) (*slurm.Cluster, error) {
	return slurm.Connect(ctx, options)
}

func (realSystem) Log() io.Writer { return os.Stderr }

func (realSystem) OpenAuditLog(path string) io.WriteCloser {
	return &lumberjack.Logger{Filename: path, MaxSize: auditMegabytes, MaxBackups: auditBackups, Compress: true}
}

func (realSystem) OpenHistory(path string) io.WriteCloser {
	// Each new part gets the mode of the last, and the controller's group is to read them. If this fails, so will the first write.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o640); err == nil {
		_ = file.Close()
	}
	return &lumberjack.Logger{Filename: path, MaxSize: historyMegabytes, MaxBackups: historyBackups, MaxAge: historyDays}
}
