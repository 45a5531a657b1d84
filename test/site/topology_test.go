package site

import (
	"regexp"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

func TestSlurmsTopologyIsARule(t *testing.T) {
	t.Parallel()
	// Each topology has v1 with p1, and v2 with p2.
	across := regexp.MustCompile(`[pv]1,[pv]2|[pv]2,[pv]1|[pv]\[1[-,]2]`)
	for name, c := range map[string]struct {
		release    sandbox.Release
		conf       string
		file, text string
	}{
		"blocks": {
			conf: "TopologyPlugin=topology/block",
			file: "topology.conf", text: "BlockName=b1 Nodes=v1,p1\nBlockName=b2 Nodes=v2,p2\nBlockSizes=2,4\n",
		},
		"trees with no switch in common": {
			conf: "TopologyPlugin=topology/tree",
			file: "topology.conf", text: "SwitchName=s1 Nodes=v1,p1\nSwitchName=s2 Nodes=v2,p2\n",
		},
		"a partition's own": {
			release: sandbox.Slurm2605, conf: "PartitionName=gpu Nodes=ALL Default=YES MaxTime=INFINITE Topology=racks",
			file: "topology.yaml", text: `
- {topology: none, cluster_default: true, flat: true}
- topology: racks
  cluster_default: false
  block: {block_sizes: [2], blocks: [{block: b1, nodes: "v1,p1"}, {block: b2, nodes: "v2,p2"}]}
`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := alike("v1:a100:1", "v2:a100:1", "p1:a100:1", "p2:a100:1")
			options.Release, options.Conf, options.Files["/etc/slurm/"+c.file] = c.release, append(options.Conf, c.conf), c.text
			options.JobSubmit = sandbox.GavelJobSubmit(t)
			s := sandbox.Start(t, options)
			s.StartController("")
			running(s, "bob", "--gpus=1 -w v1")
			inTheWay := running(s, "bob", "--gpus=1 -w p2")
			id := plain(s, "alice", "-N2 --gpus-per-node=1")
			s.AwaitRounds(2)
			s.Run("root", "scancel "+inTheWay)
			if got := s.AwaitState(id, "RUNNING").Nodes; got != "p2,v2" && got != "v2,p2" {
				t.Errorf("the job runs on %s, want p2 and v2", got)
			}
			for _, r := range s.Audit() {
				if r.Job == id && across.MatchString(r.Body) {
					t.Errorf("the job was sent to nodes that Slurm would not combine: %+v", r)
				}
			}
		})
	}
}

func TestRingsAndSegmentsAreLeftToSlurm(t *testing.T) {
	t.Parallel()
	options := alike("v1:a100:1", "v2:a100:1", "p1:a100:1", "p2:a100:1")
	options.Release = sandbox.Slurm2605
	options.Conf = append(options.Conf, "PartitionName=gpu Nodes=v1,v2 Default=YES Topology=round", "PartitionName=racked Nodes=p1,p2 Topology=racks")
	options.Files["/etc/slurm/topology.yaml"] = `
- {topology: none, cluster_default: true, flat: true}
- {topology: round, cluster_default: false, ring: {rings: [{ring: r1, nodes: "v1,v2"}]}}
- {topology: racks, cluster_default: false, block: {block_sizes: [2], blocks: [{block: b1, nodes: "p1,p2"}]}}
`
	s := sandbox.Start(t, options)
	s.StartController("partitions: [gpu, racked]")
	inTheWay := []string{running(s, "bob", "--gpus=1"), running(s, "bob", "--gpus=1 -p racked")}
	ring, segments := plain(s, "alice", "-N2 --gpus-per-node=1"), plain(s, "alice", "-N2 --gpus-per-node=1 -p racked --segment=1")
	awaitReason(t, s, ring, "only Slurm can combine the nodes of a ring")
	awaitReason(t, s, segments, "it asks for its nodes in segments")
	s.Run("root", `scancel "$@"`, inTheWay...)
	s.AwaitState(ring, "RUNNING")
	s.AwaitState(segments, "RUNNING")
}
