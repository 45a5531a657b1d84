package sandbox

import (
	"fmt"
	"time"
)

// clockDir has two files for each daemon of Options.Clocks: its skew, and the variables that make a program go by it.
const clockDir = "/etc/faketime/"

// UseSlurmctldsClock is a line of shell, after which programs other than Go's show slurmctld's time.
const UseSlurmctldsClock = "[ ! -e " + clockDir + "slurmctld.env ] || . " + clockDir + "slurmctld.env\n"

// As when a real clock is stepped, the monotonic clock goes on. libfaketime reads the skew once a second.
const faketime = `export LD_PRELOAD='/usr/$LIB/faketime/libfaketimeMT.so.1' FAKETIME_TIMESTAMP_FILE=%s
export FAKETIME_CACHE_DURATION=1 FAKETIME_DONT_FAKE_MONOTONIC=1 FAKETIME_DISABLE_SHM=1 NO_FAKE_STAT=1
`

// clocks changes files for Options.Clocks.
func (o Options) clocks(files map[string]string) {
	for daemon, skew := range o.Clocks {
		files[clockDir+daemon], files[clockDir+daemon+".env"] = skewText(skew), fmt.Sprintf(faketime, clockDir+daemon)
	}
}

func skewText(skew time.Duration) string { return fmt.Sprintf("%+d\n", skew/time.Second) }

// Skew returns how far a daemon's clock is ahead of the machine's.
func (s *Sandbox) Skew(daemon string) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.options.Clocks[daemon] + s.steps[daemon]
}

// Now returns slurmctld's time.
func (s *Sandbox) Now() time.Time { return time.Now().Add(s.Skew("slurmctld")).Round(0) }

// StepClock moves the clock of a daemon of Options.Clocks by whole seconds. That takes effect within two seconds.
func (s *Sandbox) StepClock(daemon string, by time.Duration) {
	s.t.Helper()
	if _, own := s.options.Clocks[daemon]; !own {
		s.t.Fatalf("%s has no clock of its own; name it in Options.Clocks", daemon)
	}
	s.WriteFile("root", clockDir+daemon, skewText(s.Skew(daemon)+by))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps[daemon] += by
}
