package simulator

import (
	"fmt"
	"testing"
)

// The fluid simulation leaves out the rounds, in which the worst ratio is that of some job of a minute or two that waits for its turn.
func TestFTFAccountsLowerTheWorstRatio(t *testing.T) {
	for _, load := range []string{"L80", "L110"} {
		trace, config := todaysGPUs(t, load+"-M100")
		for i := range trace.Jobs {
			trace.Jobs[i].Account = fmt.Sprint("a", i%2)
		}
		fair := simulate(t, trace, config, "hierarchical-fluid")
		config.AccountPolicy = "ftf"
		if got := simulate(t, trace, config, "hierarchical-fluid"); got.MaxFTF > 0.95*fair.MaxFTF || got.MaxFTF > 1 {
			t.Errorf("%s: the worst finish-time ratio is %.3f, and %.3f with fairness", load, got.MaxFTF, fair.MaxFTF)
		}
	}
}
