package occupancy

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/cluster"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/site"
)

func TestNodeOffer(t *testing.T) {
	type gpus = map[string]int
	for name, c := range map[string]struct {
		has, used, state string
		want             cluster.Node
	}{
		"GPUs that accounting does not track": {"gpu:h100:8", "gpu:h100:5(IDX:0-4)", "MIXED", cluster.Node{GPUs: gpus{"h100": 3}, OutsideGPUs: gpus{"h100": 5}, Foreign: true}},
		"a GPU that carries a shard": {"gpu:a40:2,shard:a40:8", "gpu:a40:0(IDX:N/A),shard:a40:1(1/4,0/4)", "MIXED",
			cluster.Node{GPUs: gpus{"a40": 1}, OutsideGPUs: gpus{"a40": 1}, Shards: gpus{"a40": 4}, Foreign: true}},
		"shards without a type": {"gpu:a40:2,shard:8", "gpu:a40:1(IDX:0),shard:0(-/4,0/4)", "MIXED",
			cluster.Node{GPUs: gpus{"a40": 1}, OutsideGPUs: gpus{"a40": 1}, Shards: gpus{"a40": 4}, Foreign: true}},
		"MIG beside whole GPUs":  {"gpu:ampere:6(S:0-1),gpu:1g.10gb:28(S:0-1)", "gpu:0", "IDLE", cluster.Node{GPUs: gpus{"ampere": 6, "1g.10gb": 28}}},
		"GPUs without a type":    {"gpu:4", "gpu:(null):1(IDX:0)", "MIXED", cluster.Node{GPUs: gpus{"gpu": 3}, OutsideGPUs: gpus{"gpu": 1}, Foreign: true}},
		"use without a type":     {"gpu:a:1,gpu:b:2", "gpu:2", "MIXED", cluster.Node{GPUs: gpus{"a": 0, "b": 1}, OutsideGPUs: gpus{"a": 1, "b": 1}, Foreign: true}},
		"drained":                {"gpu:a:1", "", "IDLE DRAIN", cluster.Node{GPUs: gpus{"a": 1}, Closed: "drain"}},
		"draining":               {"gpu:a:1", "", "MIXED DRAIN", cluster.Node{GPUs: gpus{"a": 1}, Closed: "drain"}},
		"silent":                 {"gpu:a:1", "", "IDLE NOT_RESPONDING", cluster.Node{GPUs: gpus{"a": 1}, Closed: "not_responding"}},
		"down, in an old case":   {"gpu:a:1", "", "down", cluster.Node{GPUs: gpus{"a": 1}, Closed: "down"}},
		"asleep to save power":   {"gpu:a:1", "", "IDLE CLOUD POWERED_DOWN", cluster.Node{GPUs: gpus{"a": 1}}},
		"planned, in its epilog": {"gpu:a:1", "", "IDLE PLANNED COMPLETING", cluster.Node{GPUs: gpus{"a": 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			n, err := site.DecodeNode(rest.Node{GRES: c.has, GRESUsed: c.used, State: strings.Fields(c.state)})
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(c.want, New([]*site.Node{n}).Offers(nil)[0]); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
