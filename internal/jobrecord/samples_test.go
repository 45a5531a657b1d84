package jobrecord

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Jobs outlive an upgrade, so the samples must stay readable. Never edit one.
// These two leave keys out, and add one from a later release.
func TestVersion1Samples(t *testing.T) {
	t.Run("report", func(t *testing.T) { readSample(t, "testdata/report-v1.txt", fullReport) })
	t.Run("lease", func(t *testing.T) {
		readSample(t, "testdata/lease-v1.txt", Lease{
			Job: "12_3", Run: 4, GPUType: "v100", Shared: true, StopUntil: 1900000060, RoundSeconds: 360,
			Reason: "others have had less", Expected: 1900000720,
		})
	})
}

func readSample[R Record](t *testing.T, file string, want R) {
	sample, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	rewritten, _ := Write("", want)
	for _, text := range []string{string(sample), rewritten} {
		got, err := Read[R](text)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("Read(%q): %v (-want +got):\n%s", text, err, diff)
		}
	}
}

// Release 0.1.0 wrote these: the first three in a running cluster, and the others from
// records with every field set. Its wrappers may still be running, and read what we write.
func TestSamplesOfRelease010(t *testing.T) {
	const waiting, controller = "it is waiting for its turn", "ctl:/var/lib/gavel"
	checkSample(t, "0.1.0/lease-stop.txt", Lease{
		Job: "1", Run: 1, GPUType: "v100", StopUntil: 1798377044, RoundSeconds: 5, Reason: waiting, Expected: 1798377048,
		Asked:     &Request{PerJob: "gres/gpu:4", MinNodes: 1, MaxNodes: 1, CPUs: 1, CPUsPerNode: 1},
		Pinned:    &Request{PerJob: "gres/gpu:v100:4", Nodes: "v1", MinNodes: 1, MaxNodes: 1, CPUs: 1, CPUsPerNode: 1, Nice: -1000000},
		Submitted: 1798376958, Started: 1798376989, UsedSeconds: 8, Controller: controller, Beat: 1798377014,
	})
	checkSample(t, "0.1.0/report-saved.txt", Report{
		Job: "1", Run: 1, Phase: Saved, Movable: true, GraceSeconds: 120,
		Model: "resnet", Throughputs: map[string]float64{"v100": 40, "p100": 20, "k80": 10},
		GPUType: "v100", Steps: 1317, RunSteps: 970, RunSeconds: 24.252, StartSeconds: 0.317, SaveSeconds: 0.001,
	})
	checkSample(t, "0.1.0/lease-held.txt", Lease{
		Job: "1", Run: 2, RoundSeconds: 5, Reason: waiting, Expected: 1798377048, Held: true,
		Submitted: 1798376958, UsedSeconds: 33, Controller: controller, Beat: 1798377015,
	})
	checkSample(t, "0.1.0/report-every-key.txt", fullReport)
	checkSample(t, "0.1.0/lease-every-key.txt", Lease{
		Job: "12_3", Run: 4, GPUType: "v100", Shared: true, StopUntil: 1900000060, RoundSeconds: 360,
		Reason: "others have had less", Expected: 1900000720, Held: true, Parked: 1900000900,
		Asked: &Request{
			PerJob: "gres/gpu:4", PerNode: "gres/gpu:2", PerSocket: "gres/gpu:1", PerTask: "gres/gpu=1",
			Nodes: "v[1-2]", MinNodes: 1, MaxNodes: 3, CPUs: 8, CPUsPerNode: 4, Nice: 10, TimeLimit: 480, TimeMin: 60,
		},
		Pinned:  &Request{PerNode: "gres/gpu:v100:2", Nodes: "v1,v2", MinNodes: 2, MaxNodes: 2, Nice: -100, TimeLimit: 420},
		Ignored: 1899999000, Submitted: 1899990000, Started: 1899998000, UsedSeconds: 3600,
		Controller: "head:4711", Beat: 1900000030,
	})
}

// Release 0.2.0 wrote these from records that have every field that it added.
func TestSamplesOfRelease020(t *testing.T) {
	slow, fast := Place{GPUType: "k80", Partition: "old", Nodes: "k[1-2]"}, Place{GPUType: "v100", Partition: "new", Nodes: "v1"}
	checkSample(t, "0.2.0/lease-new-keys.txt", Lease{
		Job: "12_3", Run: 4, GPUMemory: 16e9, GPUs: 2, AskedGPUs: 4, Exempt: true, WasParked: 1900000800, Begin: 1900000100, StandBy: true,
		Asked:      &Request{Partition: "old,new", Size: Size{Tasks: 4, ExactTasks: true, TasksPerNode: 2, CPUsPerTask: 3, MemoryMB: 8000}},
		Preempting: 1900000040, Revoked: 1900000050, Given: slow, Since: 1899900000,
		Move: Move{Stage: Underway, From: slow, To: fast, Guard: "a", WideGuard: "b", Until: 1900000300, Nice: 10},
	})
	checkSample(t, "0.2.0/report-new-keys.txt", Report{
		Job: "12_3", Run: 4, Phase: Saved, Batch: true, MinGPUMemory: 12e9, Sizes: []int{1, 2, 4}, Continues: true, GPUs: 2,
		PrologSeconds: 1.5, EpilogSeconds: 2.5, Ended: 1900000020, Skew: -60, NotBefore: 1900000600, Afresh: true, Finished: []string{"9d0f658dae07"},
	})
}

// checkSample checks that a sample reads as want, and that want is written as the sample was.
func checkSample[R Record](t *testing.T, name string, want R) {
	t.Run(name, func(t *testing.T) {
		file := "testdata/" + name
		readSample(t, file, want)
		data, _ := os.ReadFile(file) // readSample has read it
		sample := strings.TrimSpace(string(data))
		if written, err := Write(sample, want); written != sample || err != nil {
			t.Errorf("wrote %s, %v\nwant  %s", written, err, sample)
		}
	})
}
