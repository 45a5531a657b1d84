package chaos

import (
	"fmt"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// submit adds a job of 6 to 15 seconds on a V100; one in ten has no wrapper.
func (r *run) submit() {
	model := models[r.random.IntN(len(models))]
	r.add(sandbox.Training{
		User:    r.anyUser(),
		Model:   model,
		GPUs:    []int{1, 1, 2, 2, 4}[r.random.IntN(5)],
		Steps:   int(model.V100) * (6 + r.random.IntN(10)),
		Plain:   r.random.IntN(10) == 0,
		Sbatch:  "-p " + r.partitions,
		Trainer: fmt.Sprintf("--save %dms --checkpoint-every 50", r.random.IntN(1000)),
	})
}

// submitOutside adds short jobs that Gavel does not manage: one of a higher tier, which wants
// the next free GPUs, and enough of a lower one that some are always in the queue.
func (r *run) submitOutside() {
	waiting := len(strings.Fields(r.s.Run("root", "squeue -h -t pending -p scavenger -o %i")))
	for _, partition := range []string{"debug", "scavenger", "scavenger"}[:max(1, 3-waiting)] {
		r.outside = append(r.outside, r.add(sandbox.Training{
			User: r.anyUser(), Model: models[1], GPUs: 1 + r.random.IntN(2), Steps: 20 + r.random.IntN(20), Plain: true, Sbatch: "-p " + partition,
		}))
	}
}

func (r *run) anyUser() string { return []string{"alice", "bob"}[r.random.IntN(2)] }

func (r *run) add(job sandbox.Training) string {
	if *elastic {
		job.Wrapper, job.Trainer = "--sizes 1,2,4", job.Trainer+" --scaling 0.8"
	}
	job.Sbatch += " --export=ALL,GAVEL_CHECKPOINT_ROOT=" + checkpointDisk
	id := r.s.Submit(job)
	r.ids, r.jobs[id] = append(r.ids, id), job
	return id
}

// keepBusy sees to it that jobs take turns, by rivals that last until they are told to end.
// Their turns grow long, so a short job of a high QOS comes too: one of them stops for it, and soon starts again.
func (r *run) keepBusy() {
	// No turns are taken on nodes for which a higher tier waits, so rivals that keep it waiting must end.
	higherTierWaits := func() bool {
		return r.s.Run("root", "squeue -h -t pending -p debug -o %r | grep -v BeginTime || true") != ""
	}
	inTheWay := higherTierWaits()
	if inTheWay {
		r.endRivals()
		r.rivals++
		r.s.Await("the jobs of the higher tier to start", func() bool { return !higherTierWaits() })
	}
	if inTheWay || r.s.Run("root", "squeue -h -t pending -p "+r.partitions) == "" {
		for range len(r.nodes) + 1 {
			r.add(sandbox.Training{Model: models[0], GPUs: 4, Sbatch: "-p " + r.partitions, Trainer: fmt.Sprint("--until /tmp/rivals", r.rivals)})
		}
	}
	r.add(sandbox.Training{Model: models[1], GPUs: 4, Steps: 20, Sbatch: "-q high -p " + r.partitions})
}

// misplaceRivals has Slurm start two jobs that gain by a swap, since cooperative mode
// moves no job otherwise. The pair before them ends.
func (r *run) misplaceRivals() {
	r.endRivals()
	r.rivals++
	const setState = `for p in v100 p100 k80; do [ $p = "$1" ] || scontrol update partition=$p state=$2 2>/dev/null || true; done`
	for i, partition := range []string{"v100", "k80"} {
		r.s.Run("root", setState, partition, "down")
		r.s.AwaitState(r.add(sandbox.Training{
			Model: models[1-i], GPUs: 1, Sbatch: "-q high -p " + r.partitions, Trainer: fmt.Sprint("--until /tmp/rivals", r.rivals),
		}), "RUNNING")
		r.s.Run("root", setState, partition, "up")
	}
}

func (r *run) endRivals() { r.s.WriteFile("root", fmt.Sprint("/tmp/rivals", r.rivals), "") }
