package controller

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/controller/status"
	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm"
)

// completeOldState finds what release 0.1.0 kept out of its state file. The round's end is in its
// status. The leases, which its stop has erased, are in its audit log as it last wrote them.
func (c *controller) completeOldState() []slurm.Past {
	last, err := status.Read(c.config.StateDir)
	if err != nil {
		return nil
	}
	c.scheduler.ResumeRound(last.Round.Number, last.Round.Ends)
	pasts, err := auditedPasts(c.config.StateDir, last.Jobs)
	if err != nil {
		c.log.Warn().Err(err).Msg("some jobs that the last release had moved may start their age and their time limit afresh")
	}
	return pasts
}

// auditedPasts goes back through the parts of the audit log until it has a lease of each job that has restarted.
func auditedPasts(dir string, jobs []status.Job) (pasts []slurm.Past, err error) {
	users := map[string]string{}
	for i := range jobs {
		if jobs[i].Restarts > 0 {
			users[jobs[i].ID] = jobs[i].User
		}
	}
	// The rotated parts have their time in their names, and sort before the present one.
	parts, err := filepath.Glob(filepath.Join(dir, strings.Replace(auditFile, ".", "*.", 1)+"*"))
	for _, part := range slices.Backward(parts) {
		if len(users) == 0 {
			break
		}
		leases, readErr := lastLeases(part)
		err = errors.Join(err, readErr)
		for _, job := range slices.Sorted(maps.Keys(users)) {
			if l, ok := leases[job]; ok {
				pasts = append(pasts, slurm.Past{
					Job: job, User: users[job], Run: l.Run, Submitted: time.Unix(l.Submitted, 0), Used: time.Duration(l.UsedSeconds) * time.Second,
				})
				delete(users, job)
			}
		}
	}
	return pasts, err
}

// lastLeases returns the last that Slurm accepted for each job in one part of the audit log.
func lastLeases(path string) (map[string]jobrecord.Lease, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return nil, err
		}
	}
	leases, lines := map[string]jobrecord.Lease{}, bufio.NewScanner(text)
	lines.Buffer(nil, auditMegabytes<<20)
	for lines.Scan() {
		var request struct {
			Body   string
			Status int
		}
		var update struct {
			AdminComment string `json:"admin_comment"`
		}
		if !bytes.Contains(lines.Bytes(), []byte("admin_comment")) || json.Unmarshal(lines.Bytes(), &request) != nil ||
			request.Status != http.StatusOK || json.Unmarshal([]byte(request.Body), &update) != nil {
			continue
		}
		if l, err := jobrecord.Read[jobrecord.Lease](update.AdminComment); err == nil && l.Submitted != 0 {
			leases[l.Job] = l
		}
	}
	return leases, lines.Err()
}
