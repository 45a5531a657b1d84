package site

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
)

func TestUsage(t *testing.T) {
	const parent = " 2147483647 "
	for name, tt := range map[string]struct {
		// Each row has a type, a name, a parent, shares and usage.
		rows []string
		want map[string]float64
	}{
		"a user's associations with partitions add up, and those with other accounts do not": {
			[]string{"ASSOCIATION b a 1 5", "USER ann a 1 10", "USER ann a 1 20", "USER ann b 1 5"},
			map[string]float64{"b": 5, "a/ann": 30, "b/ann": 5},
		},
		"users with fairshare=parent are alike": {
			[]string{"USER ann a" + parent + "90", "USER bob a" + parent + "10"},
			map[string]float64{"a/ann": 50, "a/bob": 50},
		},
		"and do not fall behind a sibling": {
			[]string{"USER ann a" + parent + "90", "USER bob a 2 10"},
			map[string]float64{"a/ann": 10, "a/bob": 10},
		},
		"but may be ahead of it": {
			[]string{"USER ann a" + parent + "1", "USER bob a 2 10"},
			map[string]float64{"a/ann": 1, "a/bob": 10},
		},
		"the users of an account with fairshare=parent keep their own": {
			[]string{"ASSOCIATION b a" + parent + "40", "USER ann b 1 30", "USER bob b 1 10"},
			map[string]float64{"b/ann": 30, "b/bob": 10},
		},
	} {
		t.Run(name, func(t *testing.T) {
			shares := []rest.Share{{Name: "a", Type: rest.Words{"ASSOCIATION"}}}
			for _, row := range tt.rows {
				share := rest.Share{Type: rest.Words{""}, Shares: rest.N(0)}
				if _, err := fmt.Sscan(row, &share.Type[0], &share.Name, &share.Parent, &share.Shares.Number, &share.Usage); err != nil {
					t.Fatal(err)
				}
				shares = append(shares, share)
			}
			got := map[string]float64{}
			for _, account := range buildTree(shares).accounts[1:] {
				got[account.Name] = account.Usage
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
