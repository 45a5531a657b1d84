package controller

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gavel-slurm/gavel-slurm/test/sandbox"
)

// doctor checks the verdict, and that each pattern matches the findings.
func doctor(t *testing.T, s *sandbox.Sandbox, healthy bool, patterns ...string) string {
	t.Helper()
	output, err := s.Try("gavel", "gavel-slurmctl doctor")
	if (err == nil) != healthy {
		t.Errorf("doctor ended with %v:\n%s", err, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			t.Errorf("no finding matches %s:\n%s", pattern, output)
		}
	}
	return output
}

func TestDoctorPassesAGoodSiteAndFindsWhatIsAway(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1", "v2"}})
	s.Configure("sharing: true")
	s.Run("gavel", `echo "$2" >"$1"`, sandbox.TokenFile, s.Run("root", "scontrol token username=gavel lifespan=604800"))
	output := doctor(t, s, true, `^ok +API version +(v0\.0\.42, Slurm 24\.11|v0\.0\.45, Slurm 26\.05)`, `^ok +GRES .* 8 v100$`, `^ok +shards`, `^ok +topology`)
	if regexp.MustCompile(`(?m)^(warning|fault)`).MatchString(output) {
		t.Errorf("a good site is found wanting:\n%s", output)
	}

	s.Configure("slurm: {scontrol: /no/scontrol}")
	doctor(t, s, false, `^fault +scontrol .*\n.*apt install slurm-client`)
	s.WriteFile("gavel", sandbox.TokenFile, "a.b.c")
	doctor(t, s, false, `^fault +token .*\n +systemctl start gavel-token`)
	s.StopDaemon("slurmrestd")
	doctor(t, s, false, `^fault +slurmrestd .*\n.*systemctl start slurmrestd`)
}

func TestDoctorNamesEachPlantedFaultWithItsCure(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{
		Nodes: []string{"p1", "k1"},
		Conf: []string{
			"JobFileAppend=0", "JobRequeue=0", "CompleteWait=10", "SchedulerParameters=defer,bf_continue,batch_sched_delay=20",
			"SlurmctldParameters=rl_enable,rl_refill_rate=50", "PreemptMode=GANG",
			"NodeName=k1 NodeAddr=127.0.0.1 NodeHostname=ctl Port=17005 Gres=gpu:4",
			"PartitionName=debug Nodes=p1", "PartitionName=closed Nodes=k1 State=DOWN",
		},
		Files: map[string]string{
			"/etc/slurm/gres.conf":     "NodeName=p1 Name=gpu Type=p100 File=/dev/fakegpu[0-3]\nNodeName=k1 Name=gpu File=/dev/fakegpu[0-3]\n",
			"/etc/slurm/topology.conf": "SwitchName=leaf1 Nodes=p1\n",
		},
	})
	s.Configure("partitions: [gpu, closed, typo]\nsharing: true\npolicy: min-cost\nprices: {P100: 1}")
	s.Run("gavel", `echo "$2" >"$1"; chmod 644 "$1"`, sandbox.TokenFile, s.Run("root", "scontrol token username=bob lifespan=3600"))
	doctor(t, s, false,
		`^fault +rights +bob has AdminLevel=None.*\n.*\n +sacctmgr -i modify user bob set adminlevel=admin$`,
		`^warning +token +it expires in .*\n +systemctl start gavel-token`,
		`^fault +token +every user can read .*\n +chmod 600 /etc/gavel/token$`,
		`^fault +partitions +Slurm has no partition typo\n.*partitions: \[closed, debug, gpu\]$`,
		`^warning +partitions +closed is not UP\n +scontrol update PartitionName=closed State=UP$`,
		`^ok +tiers +Slurm schedules debug \(tier 1\) on the same nodes`,
		`^warning +GRES +the GPUs of k1 have no type.*\n.*NodeName=k1 \.\.\. Gres=gpu:TYPE:4$`,
		`^warning +JobFileAppend .*\n +in slurm.conf: JobFileAppend=1$`,
		`in slurm.conf: JobRequeue=1$`,
		`in slurm.conf: PreemptMode=`,
		`in slurm.conf: CompleteWait=0$`,
		`in slurm.conf: SchedulerParameters=bf_continue,batch_sched_delay=0$`,
		`in slurm.conf: SlurmctldParameters=rl_enable,rl_refill_rate=100,rl_bucket_size=200$`,
		`^note +job_submit .*\n.*\n +in slurm.conf: JobSubmitPlugins=lua$`,
		`^warning +shards .*\n.*\n +in gres.conf: NodeName=(k1,p1|p1,k1) Name=shard Count=8$`,
		`^warning +topology +Slurm's topology lacks k1\n`,
		`^fault +prices +none for p100.*the cluster has no P100\n.*prices: \{p100: PRICE\}$`,
	)
}

func TestDoctorNamesWhatFullModeDoesNotFollow(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{University: true, Nodes: []string{"v1", "k1"}, Conf: []string{
		"PriorityWeightJobSize=10", "PreemptParameters=youngest_first", "ScronParameters=enable",
		"SchedulerParameters=batch_sched_delay=0,bf_max_job_user=5", "SelectTypeParameters=CR_Core_Memory,CR_LLN",
		"PartitionName=k80 Nodes=k1 PriorityTier=10 MaxCPUsPerNode=8 TRESBillingWeights=GRES/gpu=2",
	}})
	s.Configure("")
	output := doctor(t, s, true,
		`^ok +tiers +Slurm schedules debug \(tier 20\), scavenger \(tier 1\) on the same nodes`,
		`^note +site policy +PriorityWeightAge, PriorityWeightJobSize: a job's first start follows that`,
		`^note +site policy +a job gains no age .*\n +in slurm.conf: PriorityFlags=ACCRUE_ALWAYS$`,
		`^note +site policy +PreemptParameters=youngest_first: `,
		`^note +site policy +SchedulerParameters=bf_max_job_user=5: `,
		`^note +site policy +SelectTypeParameters=CR_LLN: `,
		`^note +site policy +ScronParameters=enable: `,
		`^note +site policy +k80 has MaxCPUsPerNode=8: `,
		`^note +site policy +k80 has TRESBillingWeights=GRES/gpu=2: `,
	)
	if regexp.MustCompile(`partitions: \[|(?m)^warning +(site policy|partitions)`).MatchString(output) {
		t.Errorf("it finds fault with the tiers:\n%s", output)
	}

	s.Configure("priority: gavel")
	doctor(t, s, true, `^note +site policy +under priority: gavel, .* PriorityWeightFairShare, PriorityWeightQOS, `)
	s.StopDaemon("slurmrestd")
	s.Run("root", `sed 's/slurmrestd -a/slurmrestd -s slurmctld -a/' "$(command -v daemon)" >/tmp/daemon; bash /tmp/daemon start slurmrestd`)
	doctor(t, s, true, `^warning +site policy +the QOS cannot be read, so they weigh no share`)
}

func TestAFederationIsNamedByDoctorAndInTheLog(t *testing.T) {
	t.Parallel()
	s := sandbox.Start(t, sandbox.Options{Nodes: []string{"v1"}})
	s.Run("root", "sacctmgr -i add federation campus clusters=sandbox")
	s.Await("the federation", func() bool { return strings.Contains(s.Run("root", "scontrol show federation"), "campus") })
	controller := s.StartController("")
	doctor(t, s, false, `^fault +federation +the cluster is in the federation campus`)
	s.Await("the warning", func() bool { return strings.Contains(controller.Output(), "this cluster is in a federation") })
	id := s.Sbatch("alice", "--gpus=1", "--begin=now+3", "--wrap", "echo ran")
	s.Await("the job's run", func() bool { return s.Output(id) == "ran" })
}
