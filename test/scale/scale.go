// Package scale sets up the long queues and large clusters of the tests here, and of the benchmark in test/bench/scale.
package scale

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// submitMany goes through slurmrestd, since one sbatch for each job would take minutes.
// curl repeats its request for each number in the URL's fragment.
const submitMany = `
export "$(scontrol token lifespan=3600)"
job=$(jq -n --arg command "$2" --argjson more "$3" '{job: ({script: "#!/bin/sh\n\($command)\n", standard_output: "/dev/null",
	current_working_directory: env.HOME, environment: ["PATH=\(env.PATH)", "HOME=\(env.HOME)"]} + $more)}')
curl -sS --fail --fail-early --parallel --parallel-max 8 -H "X-SLURM-USER-TOKEN: $SLURM_JWT" --json "$job" \
	"http://127.0.0.1:6820/slurm/v0.0.42/job/submit#[1-$1]" >/dev/null`

// Submit adds single jobs, with further fields of slurmrestd's as a JSON object.
func Submit(s *sandbox.Sandbox, user string, jobs int, command, fields string) {
	s.Run(user, submitMany, strconv.Itoa(jobs), command, fields)
}

// CPUPartition is a line for slurm.conf. The partition is down, so its jobs stay queued.
const CPUPartition = "PartitionName=cpu Nodes=ALL State=DOWN"

// SubmitCPUJobs adds jobs to that partition.
func SubmitCPUJobs(s *sandbox.Sandbox, jobs int) {
	Submit(s, "bob", jobs, "true", `{"partition": "cpu"}`)
}

// Cloud gives the partition "gpu" that many powered-down nodes of 8 GPUs, half of them V100 and half
// K80. They never come up, so a job that has been started on one stays CONFIGURING.
func Cloud(nodes int) sandbox.Options {
	var conf, gres []string
	for _, gpuType := range []string{"k80", "v100"} {
		names := fmt.Sprintf("NodeName=%s-[1-%d]", gpuType, nodes/2)
		conf = append(conf, names+" State=CLOUD Gres=gpu:"+gpuType+":8")
		gres = append(gres, names+" Name=gpu Type="+gpuType+" File=/dev/fakegpu[0-7]")
	}
	return sandbox.Options{
		Nodes: []string{"k1"},
		Conf: append(conf, "PartitionName=gpu", fmt.Sprintf("PartitionName=gpu Nodes=k80-[1-%d],v100-[1-%[1]d] Default=YES", nodes/2),
			"TopologyPlugin=topology/default", "ResumeProgram=/bin/true", "SuspendProgram=/bin/true", "SuspendTime=3600", "ResumeTimeout=3600",
			"ResumeRate=0", "MaxArraySize=10001"),
		Files: map[string]string{"/etc/slurm/gres.conf": "AutoDetect=off\nNodeName=k1 Name=gpu Type=k80 File=/dev/fakegpu[0-3]\n" + strings.Join(gres, "\n") + "\n"},
	}
}

// Started counts the jobs that Slurm has started. It costs far less than squeue.
func Started(s *sandbox.Sandbox) int {
	n, _ := strconv.Atoi(s.Run("root", `sdiag | awk '/^Jobs started/ { print $3 }'`)) // awk has printed a number
	return n
}
