package wrapper

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
)

func oddArguments(c cluster) {
	words := []string{"two words", `"double"`, "it's", "$HOME", "`id`", "a\nb", "dos\r\nline", "", "#x", "~", "*", `\`, "--", "--signal", "\n#SBATCH --hold"}
	id := c.track(c.Run("alice", `gavel-srun --parsable --gpus 1 --signal USR1 --deadline 2h -t 9 -- \
		python3 -c 'import json, sys; json.dump(sys.argv[1:], open("arguments", "w"))' "$@"`, words...))
	job := c.AwaitState(id, "COMPLETED")

	var got []string
	if err := json.Unmarshal([]byte(c.ReadFile("/home/alice/arguments")), &got); err != nil {
		c.t.Fatal(err)
	}
	c.equal("arguments", words, got)
	c.equal("GPUs", "gres/gpu:1", job.TresPerJob)
	c.contains(c.Run("alice", `scontrol show job "$1"`, id), "Deadline=N/A")
	if report := c.report(id); report.Deadline == 0 || report.Phase != jobrecord.Exited {
		c.t.Errorf("the last report is %+v; want a deadline, and the phase exited", report)
	}
}

func exitStatus(c cluster) {
	id := c.submit(`gavel-srun --signal USR1 sh -c 'echo to stdout; echo to stderr >&2; exit 42'`)
	c.AwaitState(id, "FAILED")
	c.Await("the status in sacct", func() bool { return c.Run("alice", `sacct -XnP -j "$1" -o State,ExitCode`, id) == "FAILED|42:0" })
	c.contains(c.Output(id), "to stdout\nto stderr")
}

func wrongOptions(c cluster) {
	for option, complaint := range map[string]string{
		"--signal=B:USR1@60": "sbatch's form",
		"--sig=USR1":         "did you mean --signal",
		"--throughputs=v100": "steps per second",
		"--no-such-option":   "unrecognized option",
	} {
		output, err := c.Try("bob", `gavel-srun --gpus=1 "$1" -- true`, option)
		if err == nil {
			c.t.Errorf("%s was accepted", option)
		}
		c.contains(output, complaint)
	}
	c.equal("bob's jobs", "", c.Run("bob", "squeue --me --noheader --states=all"))
}

// None of Slurm's options may be taken for a misspelling of ours.
func sbatchOptions(c cluster) {
	names := regexp.MustCompile(`--[a-z-]+`).FindAllString(c.Run("alice", "sbatch --help; srun --help"), -1)
	if len(names) < 100 {
		c.t.Fatalf("only %d options were found", len(names))
	}
	ours := regexp.MustCompile(`--(signal|deadline|help|version)\b`)
	c.Run("alice", "gavel-srun --check "+ours.ReplaceAllString(strings.Join(names, " "), "")+" -- true")
}

func textInExtra(c cluster) {
	for _, text := range []string{"a=b c", strings.Repeat("x", 1000)} {
		id := c.submit("gavel-srun --restartable true", "--extra="+text)
		job := c.AwaitState(id, "COMPLETED")
		c.equal("the owner's text", text, jobrecord.Strip(job.Extra))
		c.equal("the phase", jobrecord.Exited, c.report(id).Phase)
	}
}

func interactive(c cluster) {
	for _, launch := range []string{"srun", "salloc"} {
		c.equal(launch, "typed on k80", c.Run("alice", `echo typed | "$1" --gres=gpu:k80:1 gavel-srun --signal USR1 sh -c 'echo "$(cat) on $GAVEL_GPU_TYPE"'`, launch))
	}
}
