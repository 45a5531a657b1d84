package scontrol

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

func TestAReportWithoutAnAnswerStaysOutOfComment(t *testing.T) {
	for text, refused := range map[string]bool{
		"Connection reset by peer":                             false,
		"Zero Bytes were transmitted or received":              false,
		"Unable to contact slurm controller (receive failure)": false,
		"Invalid extra constraints specification":              true,
	} {
		var last string
		client := New(func(_ context.Context, _ string, args ...string) (string, error) {
			last = args[len(args)-1]
			return "", errors.New("scontrol: slurm_update error: " + text)
		})
		err := client.Publish(Job{ID: "7", Label: "7"}, jobrecord.Report{Job: "7"})
		if err == nil || strings.HasPrefix(last, "Comment=") != refused {
			t.Errorf("after %q, the error is %v and the last write %q", text, err, last)
		}
	}
}
