package site

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// A mix is a random site, with its jobs. It has the nodes v1, v2 and k1.
type mix struct {
	// config is the controller's, and lua says whether the site has job_submit.lua.
	config string
	lua    bool
	quotas []quota
	// reserved is a node that is bob's throughout, and maintained one that is closed
	// from 20 minutes on. Either may be empty.
	reserved, maintained string
	// The first half wait for a full cluster to empty. The others arrive while those run.
	jobs []mixedJob
}

type mixedJob struct {
	sandbox.Training
	minutes int
	// holder, if set, holds the job while it waits. If freed is set, the hold is lifted near the end.
	holder string
	freed  bool
	// after is the number of a job that must end first, counted from 1.
	after int
}

// A quota is a limit of the site's, with a way to count against it.
type quota struct {
	// set is for "sacctmgr modify".
	set string
	// group names the runs that count together; "" for one that does not count.
	group  func(accountedRun) string
	amount func([]accountedRun) int
	most   int
}

type dice struct{ *rand.Rand }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func newMix(seed uint64, jobs int) mix {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	managed := []string{"v100", "k80"}
	for _, partition := range []string{"scavenger", "debug", "owner"} {
		if d.oneIn(2) {
			managed = append(managed, partition)
		}
	}
	m := mix{lua: d.oneIn(2), reserved: oneOf(d, "", "", "v1", "k1"), maintained: oneOf(d, "", "", "v2")}
	m.config = fmt.Sprintf("{round: 3s, partitions: [%s], policy: %s, pilot: {users: [%s]}}",
		strings.Join(managed, ", "), oneOf(d, "las", "hierarchical"), oneOf(d, "", "", "", "alice"))
	quotas := d.quotas()
	d.Shuffle(len(quotas), func(i, j int) { quotas[i], quotas[j] = quotas[j], quotas[i] })
	m.quotas = quotas[:2+d.IntN(3)]
	for i := range jobs {
		job := d.job(m.reserved)
		switch {
		case i < jobs/2 && d.oneIn(4):
			job.holder, job.freed = oneOf(d, job.User, "root"), d.oneIn(2)
		case i > 0 && d.oneIn(10):
			job.after = 1 + d.IntN(i)
		}
		m.jobs = append(m.jobs, job)
	}
	return m
}

func (d dice) job(reserved string) mixedJob {
	job := mixedJob{minutes: oneOf(d, 5, 5, 5, 25)}
	job.User, job.Plain = oneOf(d, "alice", "bob"), d.oneIn(3)
	job.Model = oneOf(d, sandbox.Model{Name: "steep", V100: 10, P100: 7, K80: 5}, sandbox.Model{Name: "flat", V100: 10, P100: 9, K80: 9})
	job.Steps = 10 * oneOf(d, 1, 2, 3, 8)
	partitions := oneOf(d, "v100", "v100", "k80", "v100,k80", "v100,k80", "k80,v100", "v100,scavenger", "scavenger", "debug", "debug,k80", "owner")
	account := oneOf(d, "vision", "prod")
	switch {
	case partitions == "owner":
		job.User, account = "alice", "prod"
	case job.User == "bob":
		account = "nlp"
	}
	shapes := []string{"--gpus=1", "--gpus=1", "--gres=gpu:1", "--gpus=2", "--gres=gpu:2", "--gpus=4", "--gpus=1 --exclusive", "-n2 --gpus-per-task=1"}
	if partitions != "k80" && partitions != "owner" {
		shapes = append(shapes, "--gpus=v100:1", "--gpus=8", "-N2 --gres=gpu:1")
	}
	options := []string{
		"-p", partitions, "-A", account, "-q", oneOf(d, "normal", "normal", "high"), "-t", fmt.Sprint(job.minutes), oneOf(d, shapes...),
		oneOf(d, "", "", "", "", "--nice=500", "--deadline=now+2hours"),
	}
	if reserved != "" && job.User == "bob" && d.oneIn(3) {
		options = append(options, "--reservation=bobs")
	}
	job.Sbatch = strings.Join(strings.Fields(strings.Join(options, " ")), " ")
	job.Trainer = "--checkpoint-every 10"
	return job
}

// quotas are such that none overrides another.
func (d dice) quotas() []quota {
	gpus := func(tres string) func([]accountedRun) int {
		return func(runs []accountedRun) (sum int) {
			for _, r := range runs {
				sum += r.allocated[tres]
			}
			return sum
		}
	}
	count := func(runs []accountedRun) int { return len(runs) }
	nodes := func(runs []accountedRun) int {
		var all []string
		for _, r := range runs {
			all = append(all, r.nodes...)
		}
		slices.Sort(all)
		return len(slices.Compact(all))
	}
	only := func(counts func(accountedRun) bool, group func(accountedRun) string) func(accountedRun) string {
		return func(r accountedRun) string {
			if counts(r) {
				return group(r)
			}
			return ""
		}
	}
	user, job := func(r accountedRun) string { return r.user }, func(r accountedRun) string { return r.job }
	in := func(qos string) func(accountedRun) bool { return func(r accountedRun) bool { return r.qos == qos } }
	limit := func(set string, most int, group func(accountedRun) string, amount func([]accountedRun) int) quota {
		return quota{set: fmt.Sprint(set, most), most: most, group: group, amount: amount}
	}
	// Slurm holds a job to a limit on one GPU type only if the job names that type.
	namesV100 := func(r accountedRun) bool { return r.qos == "high" && r.requested["gres/gpu:v100"] > 0 }
	// The partition debug has a QOS with a limit on jobs, which goes first.
	notDebug := func(r accountedRun) bool { return r.qos == "normal" && r.partition != "debug" }
	ofResearch := func(r accountedRun) bool { return r.account != "prod" }
	return []quota{
		limit("qos normal set MaxTRESPerUser=gres/gpu=", oneOf(d, 2, 4, 6), only(in("normal"), user), gpus("gres/gpu")),
		limit("qos normal set MaxTRESPerUser=node=", oneOf(d, 1, 2), only(in("normal"), user), nodes),
		limit("qos normal set MaxJobsPerUser=", oneOf(d, 1, 2, 3), only(notDebug, user), count),
		limit("qos high set MaxTRESPerUser=gres/gpu:v100=", oneOf(d, 0, 2), only(namesV100, user), gpus("gres/gpu:v100")),
		limit("qos high set MaxTRESPerJob=node=", 1, only(in("high"), job), nodes),
		limit("qos normal set MaxWall=", 10, only(in("normal"), job), func(runs []accountedRun) int { return runs[0].askedMinutes }),
		limit("account research set GrpTRES=gres/gpu=", oneOf(d, 4, 8), only(ofResearch, func(accountedRun) string { return "research" }), gpus("gres/gpu")),
	}
}

// debugQuota is the one that every university has.
var debugQuota = quota{
	set: "qos debug set MaxJobsPerUser=2", most: 2, amount: func(runs []accountedRun) int { return len(runs) },
	group: func(r accountedRun) string { return map[string]string{"debug": r.user}[r.partition] },
}

func (m mix) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s; job_submit.lua: %v; reserved for bob: %q; maintenance: %q\n", m.config, m.lua, m.reserved, m.maintained)
	for _, q := range m.quotas {
		fmt.Fprintln(&text, q.set)
	}
	for i, job := range m.jobs {
		fmt.Fprintf(&text, "j%d: %s %s, plain: %v", i+1, job.User, job.Sbatch, job.Plain)
		if job.holder != "" {
			fmt.Fprintf(&text, ", held by %s, freed: %v", job.holder, job.freed)
		}
		if job.after > 0 {
			fmt.Fprintf(&text, ", after j%d", job.after)
		}
		fmt.Fprintln(&text)
	}
	return text.String()
}
