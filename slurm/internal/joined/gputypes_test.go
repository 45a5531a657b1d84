package joined

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gavel-slurm/gavel-slurm/internal/jobrecord"
	"github.com/gavel-slurm/gavel-slurm/slurm/internal/slurmtest"
)

// The slower type is the larger, so speed alone would choose wrongly.
const largeK80 = "gpu_types: {K80: {memory: 48G}, v100: {memory: 16G}}"

// needs40G is a job whose batch script and reports both say so.
func needs40G(j *slurmtest.Job) {
	j.Script = "#!/bin/sh\ngavel-srun --signal USR1 --min-gpu-memory 40G --throughputs k80=1,v100=4 python train.py\n"
	j.Declares, j.Says = true, func(r *jobrecord.Report) { r.MinGPUMemory = 40 << 30 }
}

// unreadableScript leaves the controller only the wrapper's report to go by.
func unreadableScript(j *slurmtest.Job) { j.Script = "#!/bin/sh\n./train.sh\n" }

func TestAJobIsKeptOffTypesThatAreTooSmall(t *testing.T) {
	for name, settings := range map[string]string{
		"full mode":                largeK80,
		"cooperative mode":         largeK80 + "\n" + cooperative,
		"a type of unknown memory": "gpu_types: {k80: {memory: 40G}}",
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, oneOfEach(), func(t *testing.T, s *site) {
				s.slurm.Cooperative = strings.HasSuffix(settings, cooperative)
				j := s.submit(needs40G)
				s.newService(settings).start()
				if s.pass(firstMove); j.Seconds["v100"] > 0 || !runsOn(j, "k1")() || j.RestartCnt > 0 {
					t.Errorf("it is %v on %q, and has worked %v", j.JobState, j.Nodes, j.Seconds)
				}
			})
		})
	}
}

func TestAJobThatSlurmPutOnASmallTypeMovesToALargeOne(t *testing.T) {
	for name, mode := range map[string]string{"full mode": "", "cooperative mode": cooperative} {
		t.Run(name, func(t *testing.T) {
			scenario(t, oneOfEach(), func(t *testing.T, s *site) {
				s.slurm.Cooperative = mode == cooperative
				j := s.submit(needs40G)
				s.slurm.Schedule()
				s.newService(mode, "gpu_types: {k80: {memory: 12G}, v100: {memory: 80G}}").start()
				s.await("the move", firstMove, runsOn(j, "v1"))
				if got := j.Lease().GPUMemory; got != 80<<30 {
					t.Errorf("the lease says %g bytes", got)
				}
			})
		})
	}
}

func TestAJobThatNoTypeIsLargeEnoughForWaitsOrStays(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		running := s.submit(needs40G)
		s.slurm.Schedule()
		waiting := s.submit(needs40G)
		v := s.newService("gpu_types: {k80: {memory: 12G}, v100: {memory: 16G}}").start()
		s.pass(firstMove)
		const reason = "no GPU type that it may use is known to have the 40G of its --min-gpu-memory"
		jobs := v.status().Jobs
		if running.RestartCnt > 0 || jobs[0].WhyFixed != reason || jobs[1].State != "blocked" || waiting.Lease().Reason != reason {
			t.Errorf("the status has %+v, and the lease is %s", jobs, waiting.AdminComment)
		}
		v.reload("gpu_types: {k80: {memory: 12G}, v100: {memory: 40G}}")
		s.await("a start after the reload", round, runsOn(waiting, "v1"))
	})
}

func TestWithoutGPUTypesTheLeastMemoryHasNoEffect(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		first, second := s.submit(needs40G), s.submit(needs40G)
		v := s.newService().start()
		s.await("both to run", round, func() bool { return runs(first)() && runs(second)() })
		s.pass(6 * time.Minute)
		if said := strings.Count(v.log.String(), "has no effect until gpu_types"); said != 1 {
			t.Errorf("the log says so %d times", said)
		}
	})
}

func TestDeclaredTypesMatchInAnyCase(t *testing.T) {
	scenario(t, oneOfEach(), func(t *testing.T, s *site) {
		s.submit(notWrapped, asks("v100:1"))
		j := s.submit(func(j *slurmtest.Job) {
			j.Script = "#!/bin/sh\ngavel-srun --signal USR1 --throughputs K80=0,V100=4,p001=2 python train.py\n"
		})
		v := s.newService().start()
		s.pass(3 * round)
		text, err := v.status().Explain("2", time.Now())
		if j.StartTime.Set || err != nil || !strings.Contains(text, "--throughputs names p001, but") || !strings.Contains(text, "4 steps/s") {
			t.Errorf("it is %v; explain gives %v:\n%s", j.JobState, err, text)
		}
	})
}

func TestAJobThatItsWrapperWillNotRunGoesToAnotherType(t *testing.T) {
	for name, says := range map[string]func(*jobrecord.Report){
		"a speed of 0":      func(r *jobrecord.Report) { r.Throughputs = map[string]float64{"V100": 0} },
		"too little memory": func(r *jobrecord.Report) { r.MinGPUMemory = 40 << 30 },
	} {
		for _, movable := range []bool{true, false} {
			t.Run(fmt.Sprint(name, ", movable: ", movable), func(t *testing.T) {
				scenario(t, oneOfEach(), func(t *testing.T, s *site) {
					j := s.submit(unreadableScript, func(j *slurmtest.Job) {
						j.WillNotRun = func() bool { return j.Nodes == "v1" }
						j.Says = func(r *jobrecord.Report) { says(r); r.Movable, r.SameType = movable, true }
					})
					v := s.newService(largeK80, "estimator: {speed_factors: {v100: 4}}").start()
					s.await("the start on the faster type", round, runsOn(j, "v1"))
					s.await("the start on the other", 6*time.Second, runsOn(j, "k1"))
					if s.pass(firstMove); j.RestartCnt != 1 || strings.Contains(v.auditLog.String(), "Slurm does not start it") {
						t.Errorf("it had %d restarts, and these writes: %q", j.RestartCnt, s.slurm.Writes)
					}
				})
			})
		}
	}
}
