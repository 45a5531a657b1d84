package record

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

// Site is what the meaning of a job depends on.
type Site interface {
	ManagesPartition(name string) bool
	InPilot(user, account string) bool
	Settings() rest.Settings
	// JobDefaults is a partition's, such as "DefCpuPerGPU=4".
	JobDefaults(partition string) string
}

// Decode reads a job. It returns nil for one that is out of scope and bears no
// lease. What has not changed since the reading before, if any, is not parsed again.
func Decode(raw rest.Job, before *Job, site Site) *Job {
	j := &Job{Raw: raw, Label: labelOf(&raw), State: StateOf(raw.JobState), Leaf: LeafName(raw.Account, raw.UserName)}
	if before != nil && before.Raw.AdminComment == raw.AdminComment {
		j.Lease, j.Leased, j.LeaseErr = before.Lease, before.Leased, before.LeaseErr
	} else {
		j.Lease, j.Leased, j.LeaseErr = readLease(raw.AdminComment)
	}
	j.Asked = WithoutPin(Shown(&raw), j.Lease)

	partitions := strings.Split(raw.Partition, ",")
	if j.Pending() {
		partitions = strings.Split(j.Asked.Partition, ",")
	}
	j.InScope = slices.ContainsFunc(partitions, site.ManagesPartition) && wantsGPUs(&raw, j.Asked) && site.InPilot(raw.UserName, raw.Account)
	if !j.InScope && !j.Leased && j.LeaseErr == nil {
		return nil
	}
	if before != nil && before.Raw.Extra == raw.Extra && before.Raw.Comment == raw.Comment && before.Label == j.Label && before.Run() == j.Run() {
		j.Report, j.ReportErr = before.Report, before.ReportErr
	} else {
		j.Report, j.ReportErr = readReport(j)
	}
	if before != nil && maps.Equal(j.Report.Throughputs, before.Report.Throughputs) {
		// The scheduler notices changes by identity.
		j.Report.Throughputs = before.Report.Throughputs
	}
	var demandErr error
	j.Demand, demandErr = decodeDemand(&raw, j.Asked, site.Settings(), site.JobDefaults(partitions[0]))
	j.Unsupported = unsupported(j, demandErr, site)
	return j
}

// LeafName names a user's vertex in the fair-share tree.
func LeafName(account, user string) string { return account + "/" + user }

func readLease(adminComment string) (l jobrecord.Lease, found bool, err error) {
	if l, err = jobrecord.Read[jobrecord.Lease](adminComment); errors.Is(err, jobrecord.ErrAbsent) {
		return l, false, nil
	}
	return l, err == nil, err
}

// readReport ignores a report about another job, such as the one that an array
// task inherits.
func readReport(j *Job) (jobrecord.Report, error) {
	report, err := jobrecord.Read[jobrecord.Report](j.Raw.Extra)
	if errors.Is(err, jobrecord.ErrAbsent) {
		report, err = jobrecord.Read[jobrecord.Report](j.Raw.Comment)
	}
	switch {
	case errors.Is(err, jobrecord.ErrAbsent):
		return jobrecord.Report{}, nil
	case err != nil, report.Phase != jobrecord.Submitted && (report.Job != j.Label || report.Run > j.Run()):
		return jobrecord.Report{}, err
	}
	return report, nil
}

// unsupported gives its reason in words for the job's owner.
func unsupported(j *Job, demandErr error, site Site) string {
	switch {
	case j.LeaseErr != nil:
		return "its AdminComment cannot be read: " + j.LeaseErr.Error()
	case j.Raw.HetJobID.Int() != 0:
		return "it is part of a heterogeneous job"
	case demandErr != nil:
		return demandErr.Error()
	case j.Unsplit() && site.Settings() == nil:
		return "job arrays need scontrol, which the controller lacks"
	case strings.Contains(j.Raw.Dependency, "aftercorr"):
		return "its tasks depend on those of another array, one by one"
	}
	return ""
}
