package program

import (
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/wrapper/control"
)

func TestRelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := control.Dir(t.TempDir())
		lead, follower := relay{dir: dir, leads: true}, relay{}
		expect := func(what string, want ...syscall.Signal) {
			t.Helper()
			if got := follower.receive(dir.Read()); !slices.Equal(got, want) {
				t.Errorf("%s: got %v, want %v", what, got, want)
			}
		}
		if lead.send(syscall.SIGTERM) {
			t.Error("a signal was sent with no follower to take it")
		}
		if err := dir.Set(control.Follower("0")); err != nil {
			t.Fatal(err)
		}

		lead.send(syscall.SIGUSR2)
		lead.send(syscall.SIGUSR2)
		lead.send(syscall.SIGUSR1)
		expect("for the batch script alone", syscall.SIGUSR2, syscall.SIGUSR2, syscall.SIGUSR1)
		expect("at the next look")
		if !follower.isEcho(syscall.SIGUSR1, direct) {
			t.Error("Slurm's own signal counts again after the lead's")
		}

		follower.isEcho(syscall.SIGTERM, direct)
		lead.send(syscall.SIGTERM)
		expect("after Slurm's own")

		follower.isEcho(syscall.SIGUSR1, direct)
		time.Sleep(echoTime)
		lead.send(syscall.SIGUSR1)
		expect("long after Slurm's own", syscall.SIGUSR1)
	})
}
