package sandbox

import (
	"cmp"
	"os"
	"testing"
	"time"
)

// Release is a release of Slurm.
type Release string

// The releases that a sandbox can run.
const (
	Slurm2411 Release = "24.11"
	Slurm2605 Release = "26.05"
)

// suites names the Debian suite that has each release.
var suites = map[Release]string{Slurm2411: "trixie", Slurm2605: "forky"}

// shortScript is the time that a prolog or an epilog takes under Production.
const shortScript = 300 * time.Millisecond

// Production returns o with cgroups, a prolog and an epilog, and on 26.05 unless
// it names a release.
func (o Options) Production() Options {
	o.Release = cmp.Or(o.Release, Slurm2605)
	o.Cgroups = true
	o.Prolog, o.Epilog = cmp.Or(o.Prolog, shortScript), cmp.Or(o.Epilog, shortScript)
	return o
}

func (o Options) withDefaults() Options {
	if os.Getenv("GAVEL_SANDBOX_PRODUCTION") != "" {
		return o.Production()
	}
	o.Release = cmp.Or(o.Release, Slurm2411)
	return o
}

// OnBothReleases runs test in a parallel subtest for each release, with a sandbox
// of its own.
func OnBothReleases(t *testing.T, options Options, test func(*testing.T, *Sandbox)) {
	t.Helper()
	for _, release := range []Release{Slurm2411, Slurm2605} {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			options := options
			options.Release = release
			test(t, Start(t, options))
		})
	}
}

// Release returns the release that the sandbox runs.
func (s *Sandbox) Release() Release { return s.options.Release }
