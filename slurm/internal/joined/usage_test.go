package joined

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/rest"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

// Two accounts of equal shares keep two GPUs busy. One has used ten times what the other has.
func TestPastUsageCountsUntilItHasDecayed(t *testing.T) {
	long(t)
	const halfLife, calcPeriod = 8 * time.Minute, time.Minute
	for _, policy := range []string{"las", "hierarchical"} {
		t.Run(policy, func(t *testing.T) {
			scenario(t, v100s(2), func(t *testing.T, s *site) {
				s.slurm.Conf = rest.Settings{
					"PriorityType": "priority/multifactor", "PriorityWeightAge": "1000", "PriorityWeightFairShare": "10000", "PriorityWeightQOS": "100000",
				}
				share := halfLife.Seconds() / math.Ln2
				usage := map[string]float64{"heavy": 10 * share, "light": share}
				for _, account := range []string{"heavy", "light"} {
					for range 2 {
						s.submit(func(j *slurmtest.Job) { j.UserName, j.Account = "of-"+account, account })
					}
				}
				worked := func(account string) (seconds float64) {
					for _, j := range s.slurm.Jobs {
						if j.Account == account {
							seconds += float64(j.Seconds["v100"])
						}
					}
					return seconds
				}
				// heavyPart keeps the books as slurmctld does.
				heavyPart := func(length time.Duration) float64 {
					got := map[string]float64{}
					for range length / calcPeriod {
						s.slurm.Shares = sharesWith(usage)
						before := map[string]float64{"heavy": worked("heavy"), "light": worked("light")}
						s.pass(calcPeriod)
						for account := range usage {
							got[account] += worked(account) - before[account]
							usage[account] = usage[account]*math.Exp2(-calcPeriod.Seconds()/halfLife.Seconds()) + worked(account) - before[account]
						}
					}
					return got["heavy"] / (got["heavy"] + got["light"])
				}
				v := s.newService("policy: " + policy).start()
				first := heavyPart(halfLife)
				explained, err := v.status().Explain("1", time.Now())
				between, last := heavyPart(3*halfLife), heavyPart(3*halfLife)
				t.Logf("the heavy account's part: %.2f in the first half-life, %.2f in the next three, %.2f in the last three", first, between, last)
				// One turn is several points of any of these.
				if first > 0.25 || between < first || math.Abs(last-0.5) > 0.08 {
					t.Error("want under a quarter at first, and about half at last")
				}
				if err != nil || !strings.Contains(strings.ToLower(strings.ReplaceAll(explained, "_", " ")), "past usage") {
					t.Errorf("explain gave %v:\n%s", err, explained)
				}
				checkNoWorkLost(t, s)
			})
		})
	}
}

// sharesWith has accounts of equal shares, each with one user.
func sharesWith(usage map[string]float64) []rest.Share {
	shares := []rest.Share{{Name: "root", Type: rest.Words{"ASSOCIATION"}}}
	for account, used := range usage {
		shares = append(shares,
			rest.Share{Name: account, Parent: "root", Type: rest.Words{"ASSOCIATION"}, Shares: rest.N(1), Usage: int64(used)},
			rest.Share{Name: "of-" + account, Parent: account, Type: rest.Words{"USER"}, Shares: rest.N(1), Usage: int64(used)})
	}
	return shares
}
