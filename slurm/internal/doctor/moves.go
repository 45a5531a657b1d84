package doctor

import (
	"context"
	"fmt"

	"github.com/gavel-slurm/gavel-slurm/slurm/internal/record"
)

// checkMoves looks at what cooperative mode needs beyond scontrol and an administrator's rights.
func (e *exam) checkMoves(ctx context.Context) {
	if e.settings == nil {
		return
	}
	e.section("guard", "a reservation can keep a moving job's GPUs for it", func() {
		if _, err := e.client.Reservations(ctx); err != nil {
			e.find(fault, "guard", "the reservations cannot be read: "+err.Error())
		}
		if delay := e.settings.RequeueDelay(); delay < record.LeastRequeueDelay {
			e.find(fault, "guard", fmt.Sprintf("no job is moved, since Slurm starts a requeued job again after %d s, before Gavel can place it", delay),
				inSlurmConf+"remove requeue_delay from SchedulerParameters, and cred_expire from AuthInfo")
		}
		e.checkGuardScripts()
	})
	if e.settings["PriorityType"] != "priority/multifactor" && len(e.Partitions) > 1 {
		e.find(advice, "priority", "Slurm does not show which partitions a running job named, so each job moves only within its own",
			inSlurmConf+"PriorityType=priority/multifactor")
	}
}

func (e *exam) checkGuardScripts() {
	for _, key := range []string{"ResvProlog", "ResvEpilog"} {
		if program := e.settings[key]; program != "" {
			e.find(advice, "guard", fmt.Sprintf("%s=%s runs for each guard; have it pass over reservations named gavel-move-*", key, program))
		}
	}
}
