package site

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// alike turns the sandbox's nodes into ones with one GPU each, of a type and a weight: "v1:a100:10".
func alike(nodes ...string) sandbox.Options {
	options := sandbox.Options{Conf: []string{"GresTypes=gpu", "AccountingStorageTRES=gres/gpu"}}
	gres := "AutoDetect=off\n"
	for i, node := range nodes {
		parts := strings.Split(node, ":")
		options.Nodes = append(options.Nodes, parts[0])
		options.Conf = append(options.Conf, fmt.Sprintf("NodeName=%s NodeAddr=127.0.0.1 NodeHostname=ctl Port=%d Gres=gpu:%s:1 Weight=%s", parts[0], 17001+i, parts[1], parts[2]))
		gres += fmt.Sprintf("NodeName=%s Name=gpu Type=%s File=/dev/fakegpu0\n", parts[0], parts[1])
	}
	options.Files = map[string]string{"/etc/slurm/gres.conf": gres}
	return options
}

func TestAJobOfUnknownSpeedGoesByNodeWeightsAndAvoidsSlices(t *testing.T) {
	t.Parallel()
	options := alike("v1:a100:30", "v2:a100:10", "p1:v100:20", "k1:1g.10gb:1")
	// fill starts one job after another, and returns their nodes.
	fill := func(s *sandbox.Sandbox) (nodes []string) {
		for range 4 {
			nodes = append(nodes, s.Job(running(s, "bob", "--gpus=1")).Nodes)
		}
		return nodes
	}
	alone := fill(sandbox.Start(t, options))
	if alone[0] != "k1" {
		t.Fatalf("Slurm alone fills %v, want the slice first", alone)
	}
	options.JobSubmit = sandbox.GavelJobSubmit(t) // or Slurm would start the jobs by itself
	s := sandbox.Start(t, options)
	s.StartController("")
	if got, want := fill(s), slices.Concat(alone[1:], alone[:1]); !slices.Equal(got, want) {
		t.Errorf("the jobs run on %v, want %v", got, want)
	}
}
