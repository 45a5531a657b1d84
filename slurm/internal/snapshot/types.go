package snapshot

import (
	"fmt"
	"slices"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

// wishedTypes narrows a request's types by the wrapper's wishes, but never to
// none: whyTooSmall speaks for a job that no type has the memory for.
func (rs *Rules) wishedTypes(j *jobcache.Job, fit site.Fit) []string {
	profile := j.Profile()
	types := rs.site.LargeEnough(fit.Types, profile.MinGPUMemory)
	if profile.SameType && slices.Contains(types, profile.GPUType) {
		// A type on which the wrapper would not start the program does not bind the job.
		if speed, declared := rs.site.Respell(profile.Throughputs)[profile.GPUType]; !declared || speed > 0 {
			return []string{profile.GPUType}
		}
	}
	if len(profile.Barred) > 0 {
		if open := slices.DeleteFunc(slices.Clone(types), func(t string) bool { return slices.Contains(profile.Barred, t) }); len(open) > 0 {
			types = open
		}
	}
	if len(types) == 0 || len(types) == len(fit.Types) {
		return fit.Request.Types
	}
	return types
}

// whyTooSmall says why a job could not be started anywhere for want of GPU memory; "" if it could.
func (rs *Rules) whyTooSmall(j *jobcache.Job, now time.Time) string {
	profile := j.Profile()
	if profile.MinGPUMemory == 0 {
		return ""
	}
	var types []string
	switch {
	case profile.SameType && profile.GPUType != "" && !j.Record.Pending():
		types = []string{profile.GPUType}
	case rs.cooperative:
		types = rs.Range(j.Record, now).Fit(j.Demand()).Types
	default:
		types = rs.site.Fit(j.Demand()).Types
	}
	if len(types) == 0 || len(rs.site.LargeEnough(types, profile.MinGPUMemory)) > 0 {
		return ""
	}
	return fmt.Sprintf("no GPU type that it may use is known to have the %.4gG of its --min-gpu-memory", profile.MinGPUMemory/(1<<30))
}
