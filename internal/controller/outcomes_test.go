package controller

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
)

func TestAccountsHaveABoundedNumberOfLabels(t *testing.T) {
	var jobs []status.Job
	for i := 1; i <= 100; i++ {
		jobs = append(jobs, status.Job{Account: fmt.Sprint("lab", i, "/ana"), GPUs: i, Place: &status.Place{}})
	}
	shares := sharesByAccount(jobs)
	if len(shares) != maxAccountLabels+1 || shares["lab81"].UsedGPUs != 81 || shares[otherAccounts].UsedGPUs != 80*81/2 {
		t.Errorf("%d labels: %+v", len(shares), shares)
	}
}

func TestTheGroupCanReadEachPartOfTheHistory(t *testing.T) {
	dir := t.TempDir()
	file := realSystem{}.OpenHistory(filepath.Join(dir, "history.jsonl"))
	for range historyMegabytes + 1 {
		if _, err := file.Write(bytes.Repeat([]byte("\n"), 1<<20)); err != nil {
			t.Fatal(err)
		}
	}
	parts, err := os.ReadDir(dir)
	if err != nil || file.Close() != nil || len(parts) != 2 {
		t.Fatal(parts, err)
	}
	for _, part := range parts {
		if info, err := part.Info(); err != nil || info.Mode() != 0o640 {
			t.Errorf("%s: %v, %v", part.Name(), info.Mode(), err)
		}
	}
}
