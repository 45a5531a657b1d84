# For "promtool test rules". Each alert is quiet at one time, and fires at a later one.
rule_files: [../../../etc/monitoring/alerts.yaml]
tests:
  # A controller that goes down.
  - interval: 1m
    input_series:
      - {series: 'up{job="gavel"}', values: 1x20 0x20}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{alertname="GavelControllerDown", alertstate="firing"}'}
      - eval_time: 30m
        expr: 'ALERTS{alertname="GavelControllerDown", alertstate="firing"}'
        exp_samples: [{labels: 'ALERTS{alertname="GavelControllerDown", alertstate="firing", severity="critical", job="gavel"}', value: 1}]
  # A controller that was never scraped.
  - interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 2m, expr: 'ALERTS{alertname="GavelControllerDown", alertstate="firing"}'}
      - eval_time: 10m
        expr: 'ALERTS{alertname="GavelControllerDown", alertstate="firing"}'
        exp_samples: [{labels: 'ALERTS{alertname="GavelControllerDown", alertstate="firing", severity="critical", job="gavel"}', value: 1}]
  # A controller that answers, but has stopped reading Slurm.
  - interval: 1m
    input_series:
      - {series: 'gavel_last_read_timestamp_seconds', values: 0+60x20 1200x20}
    promql_expr_test:
      - {eval_time: 24m, expr: 'ALERTS{alertname="GavelControllerSilent", alertstate="firing"}'}
      - eval_time: 30m
        expr: 'ALERTS{alertname="GavelControllerSilent", alertstate="firing"}'
        exp_samples: [{labels: 'ALERTS{alertname="GavelControllerSilent", alertstate="firing", severity="critical"}', value: 1}]
  # A job that waits and waits.
  - interval: 1m
    input_series:
      - {series: 'gavel_oldest_waiting_job_seconds', values: 82800+60x120}
    promql_expr_test:
      - {eval_time: 1h, expr: 'ALERTS{alertname="GavelJobStarving", alertstate="firing"}'}
      - eval_time: 90m
        expr: 'ALERTS{alertname="GavelJobStarving", alertstate="firing"}'
        exp_samples: [{labels: 'ALERTS{alertname="GavelJobStarving", alertstate="firing", severity="warning"}', value: 1}]
  # Idle GPUs, but for one short use.
  - interval: 1m
    input_series:
      - {series: 'gavel_idle_gpus_beside_waiting_jobs{type="a100"}', values: 2x90 0 2x200}
    promql_expr_test:
      - {eval_time: 3h, expr: 'ALERTS{alertname="GavelIdleGPUsBesideWaitingJobs", alertstate="firing"}'}
      - eval_time: 4h
        expr: 'ALERTS{alertname="GavelIdleGPUsBesideWaitingJobs", alertstate="firing"}'
        exp_samples: [{labels: 'ALERTS{alertname="GavelIdleGPUsBesideWaitingJobs", alertstate="firing", severity="warning", type="a100"}', value: 1}]
  # Misses that are first few beside the starts, and then many.
  - interval: 1m
    input_series:
      - {series: 'gavel_misses_total', values: 0+1x180}
      - {series: 'gavel_starts_total', values: 0+20x60 1200+1x120}
    promql_expr_test:
      - {eval_time: 1h, expr: 'ALERTS{alertname="GavelManyMisses", alertstate="firing"}'}
      - eval_time: 3h
        expr: 'ALERTS{alertname="GavelManyMisses", alertstate="firing"}'
        exp_samples: [{labels: 'ALERTS{alertname="GavelManyMisses", alertstate="firing", severity="warning"}', value: 1}]
  # One lost hand-over, and then more.
  - interval: 1m
    input_series:
      - {series: 'gavel_lost_hand_overs_total', values: 0x30 1x60 4x60}
    promql_expr_test:
      - {eval_time: 1h, expr: 'ALERTS{alertname="GavelLostHandOvers", alertstate="firing"}'}
      - eval_time: 2h
        expr: 'ALERTS{alertname="GavelLostHandOvers", alertstate="firing"}'
        exp_samples: [{labels: 'ALERTS{alertname="GavelLostHandOvers", alertstate="firing", severity="warning"}', value: 1}]
  # Solves that fail now and then, and then always.
  - interval: 1m
    input_series:
      - {series: 'gavel_solves_total{result="error"}', values: 0+1x150}
      - {series: 'gavel_solves_total{result="ok"}', values: 0+1x60 60x90}
    promql_expr_test:
      - {eval_time: 1h, expr: 'ALERTS{alertname="GavelSolvesFailing", alertstate="firing"}'}
      - eval_time: 2h
        expr: 'ALERTS{alertname="GavelSolvesFailing", alertstate="firing"}'
        exp_samples: [{labels: 'ALERTS{alertname="GavelSolvesFailing", alertstate="firing", severity="warning", result="error"}', value: 1}]
  # Ticks that grow slow.
  - interval: 1m
    input_series:
      - {series: 'gavel_tick_seconds_count', values: 0+50x30 1500+3x60}
      - {series: 'gavel_tick_seconds_sum', values: 0+5x30 150+57x60}
    promql_expr_test:
      - {eval_time: 30m, expr: 'ALERTS{alertname="GavelSlowTicks", alertstate="firing"}'}
      - eval_time: 80m
        expr: 'ALERTS{alertname="GavelSlowTicks", alertstate="firing"}'
        exp_samples: [{labels: 'ALERTS{alertname="GavelSlowTicks", alertstate="firing", severity="warning"}', value: 1}]
  # A reload that is refused.
  - interval: 1m
    input_series:
      - {series: 'gavel_config_ok', values: 1x10 0x20}
    promql_expr_test:
      - {eval_time: 12m, expr: 'ALERTS{alertname="GavelConfigRefused", alertstate="firing"}'}
      - eval_time: 20m
        expr: 'ALERTS{alertname="GavelConfigRefused", alertstate="firing"}'
        exp_samples: [{labels: 'ALERTS{alertname="GavelConfigRefused", alertstate="firing", severity="warning"}', value: 1}]
