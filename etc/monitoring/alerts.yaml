# Prometheus alert rules for gavel-slurmctl. They expect its scrape job to be named "gavel".
groups:
  - name: gavel
    rules:
      - alert: GavelControllerDown
        expr: up{job="gavel"} == 0 or absent(up{job="gavel"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Gavel's controller does not answer
          description: In full mode, waiting jobs may be parked. Run gavel-slurmctl release --all if it cannot be started.
      - alert: GavelControllerSilent
        expr: time() - gavel_last_read_timestamp_seconds > 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Gavel's controller has not read Slurm for five minutes
          description: It changes nothing meanwhile. Its log and /healthz give the cause.
      - alert: GavelJobStarving
        expr: gavel_oldest_waiting_job_seconds > 24 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A job has lacked nothing but GPUs for a day
          description: gavel-slurmctl status lists the waiting jobs, and explain says who is ahead. Set the bound to what is long at your site.
      - alert: GavelIdleGPUsBesideWaitingJobs
        expr: gavel_idle_gpus_beside_waiting_jobs > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: GPUs have been idle for two hours beside a job that fits them
          description: They may be kept for a larger job, or the node may lack CPUs or memory. gavel-slurmctl explain gives each job's reason.
      - alert: GavelManyMisses
        expr: increase(gavel_misses_total[1h]) >= 5 and increase(gavel_misses_total[1h]) > 0.2 * increase(gavel_starts_total[1h])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Slurm often does not start jobs where Gavel places them
          description: The audit log has Slurm's reasons, and gavel-slurmctl doctor names the settings that Gavel does not plan for.
      - alert: GavelLostHandOvers
        expr: increase(gavel_lost_hand_overs_total[6h]) >= 3
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Jobs that stopped for a move have found their new GPUs gone
          description: Each was first in the queue for others. The controller's log names them.
      - alert: GavelSolvesFailing
        expr: increase(gavel_solves_total{result="error"}[30m]) > 0 unless ignoring (result) increase(gavel_solves_total{result="ok"}[30m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Gavel's policy has not been solved for half an hour
          description: Jobs keep their last shares. gavel-slurmctl status gives the cause.
      - alert: GavelSlowTicks
        expr: rate(gavel_tick_seconds_sum[15m]) / rate(gavel_tick_seconds_count[15m]) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A pass of Gavel's controller takes over ten seconds
          description: Starts and moves are late. Compare gavel_slurm_request_seconds to see whether Slurm is the cause.
      - alert: GavelConfigRefused
        expr: gavel_config_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Gavel's controller has refused its new config
          description: The old one is in force, and a restart would fail. Its log names the fault.
