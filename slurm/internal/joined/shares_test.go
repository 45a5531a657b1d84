package joined

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

func setShares(s *site, steep, flat int64) {
	s.slurm.Shares = sharesWith(map[string]float64{"steep": 0, "flat": 0})
	for i, vertex := range s.slurm.Shares {
		s.slurm.Shares[i].Shares = rest.N(max(map[string]int64{"steep": steep, "flat": flat}[vertex.Name], 1))
	}
}

// steepsLead is how much more than a quarter of all service that account has had, in seconds of an average GPU.
func steepsLead(s *site) (lead float64) {
	for _, j := range s.slurm.Jobs {
		service := 2 * j.Steps / (j.Speeds[s.slurm.Nodes[0].GPUType] + j.Speeds[s.slurm.Nodes[1].GPUType])
		if lead -= service / 4; j.Account == "steep" {
			lead += service
		}
	}
	return lead
}

// Jobs keep their GPUs for their minimum runs, so an account whose shares are cut runs up a debt. It must pay that once.
func TestAChangeOfSharesIsMadeUpForWithoutASwingBack(t *testing.T) {
	long(t)
	const minRun = 30 * time.Second
	for otherType, tt := range map[string]struct {
		// turn is how far one V100 moves the lead in one minimum run, and unpaid the part of the debt that stays:
		// four GPUs until the tree is next read, and the K80s, of which the account has no share to pay from.
		turn, unpaid float64
	}{
		"v100": {turn: 30, unpaid: 24},
		"k80":  {turn: 49, unpaid: 39 + 22},
	} {
		for _, after := range []time.Duration{10 * time.Second, 18 * time.Second, 26 * time.Second} {
			t.Run(fmt.Sprint("v100 and ", otherType, " after ", after), func(t *testing.T) {
				nodes := []*slurmtest.Node{{Name: "n1", GPUType: otherType, GPUs: 4}, {Name: "v1", GPUType: "v100", GPUs: 4}}
				scenario(t, nodes, func(t *testing.T, s *site) {
					for range 7 {
						submitModel(s, "steep", 2, 20, lasting(7200))
						submitModel(s, "flat", 8, 10, lasting(7200))
						submitModel(s, "flat", 8, 10, lasting(7200))
					}
					setShares(s, 3, 1)
					v := s.newService()
					v.round = 5 * time.Second
					v.configure("policy: hierarchical", fmt.Sprint("min_run: ", minRun), "restart_cost: 1s", "max_restart_share: 0.5")
					v.start()
					s.pass(after)

					setShares(s, 1, 3)
					atChange := steepsLead(s)
					// One minimum run makes the debt, and with two GPUs in place of six it takes two more to pay.
					s.pass(3 * minRun)
					least := steepsLead(s) - atChange
					most := least
					for range 3 * minRun / time.Second {
						s.pass(time.Second)
						least, most = min(least, steepsLead(s)-atChange), max(most, steepsLead(s)-atChange)
					}
					if most-least > tt.turn || most > tt.unpaid+tt.turn || least < -tt.turn {
						t.Errorf("its lead since the change went between %.0f and %.0f s", least, most)
					}
				})
			})
		}
	}
}

// The small account's many jobs take turns all the time, and the large one's hardly do.
func TestAnAccountDoesNotPayForHandOvers(t *testing.T) {
	long(t)
	nodes := []*slurmtest.Node{{Name: "v1", GPUType: "v100", GPUs: 4}, {Name: "v2", GPUType: "v100", GPUs: 4}}
	scenario(t, nodes, func(t *testing.T, s *site) {
		for range 7 {
			for _, account := range []string{"steep", "flat", "flat"} {
				submitModel(s, account, 1, 1, lasting(7200))
			}
		}
		setShares(s, 3, 1)
		v := s.newService()
		v.round = 5 * time.Second
		v.configure("policy: hierarchical", "min_run: 15s", "restart_cost: 1s", "max_restart_share: 0.5")
		v.start()
		s.pass(10 * time.Minute)

		worked := map[string]float64{}
		for _, j := range s.slurm.Jobs {
			worked[j.Account] += float64(j.Seconds["v100"])
		}
		if ratio := worked["steep"] / worked["flat"]; math.Abs(ratio/3-1) > 0.04 {
			t.Errorf("with three times the shares, an account has worked %.2f times as long", ratio)
		}
	})
}
