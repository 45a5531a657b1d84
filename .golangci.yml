version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      # One rule for each line of "Packages" in docs/architecture.md; test/layout checks that they agree.
      rules:
        deciding-does-no-io:
          files: ["!$test", "${base-path}/{cluster,estimator,policy,rounds,internal/scheduler}/**"]
          deny:
            - {pkg: os, desc: the code that decides does no I/O}
            - {pkg: net, desc: the code that decides does no I/O}
        one-way-to-slurm:
          files: ["!$test", "${base-path}/slurm/internal/**", "!${base-path}/slurm/internal/{rest,slurmtest}/**"]
          deny:
            - {pkg: net, desc: "requests go through rest, which audits them"}
            - {pkg: os/exec, desc: "requests go through rest, which audits them"}
        cluster:
          files: ["!$test", "${base-path}/cluster/*.go"]
          deny: &ours [{pkg: github.com/gavel-slurm/gavel-slurm/, desc: see docs/architecture.md}]
        estimator:
          files: ["!$test", "${base-path}/estimator/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
        policy:
          files: ["!$test", "${base-path}/policy/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/policy/internal/lp$
            - github.com/gavel-slurm/gavel-slurm/policy/internal/knapsack$
            - github.com/gavel-slurm/gavel-slurm/internal/highs$
        policy/internal/lp:
          files: ["!$test", "${base-path}/policy/internal/lp/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/highs$
        policy/internal/knapsack:
          files: ["!$test", "${base-path}/policy/internal/knapsack/*.go"]
          deny: *ours
        rounds:
          files: ["!$test", "${base-path}/rounds/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/rounds/internal/placement$
            - github.com/gavel-slurm/gavel-slurm/rounds/internal/clearing$
        rounds/internal/placement:
          files: ["!$test", "${base-path}/rounds/internal/placement/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
        rounds/internal/clearing:
          files: ["!$test", "${base-path}/rounds/internal/clearing/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
        internal/scheduler:
          files: ["!$test", "${base-path}/internal/scheduler/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/estimator$
            - github.com/gavel-slurm/gavel-slurm/policy$
            - github.com/gavel-slurm/gavel-slurm/rounds$
            - github.com/gavel-slurm/gavel-slurm/internal/throughput$
        internal/scheduler/clustertest:
          files: ["!$test", "${base-path}/internal/scheduler/clustertest/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
        slurm:
          files: ["!$test", "${base-path}/slurm/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/overlap$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/rest$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/record$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/site$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/misses$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/enact$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/doctor$
            - github.com/gavel-slurm/gavel-slurm/internal/slurmclock$
        slurm/internal/rest:
          files: ["!$test", "${base-path}/slurm/internal/rest/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/slurmclock$
        slurm/internal/rest/cutspec:
          files: ["!$test", "${base-path}/slurm/internal/rest/cutspec/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/test/sandbox$
        slurm/internal/overlap:
          files: ["!$test", "${base-path}/slurm/internal/overlap/*.go"]
          deny: *ours
        slurm/internal/gres:
          files: ["!$test", "${base-path}/slurm/internal/gres/*.go"]
          deny: *ours
        slurm/internal/feature:
          files: ["!$test", "${base-path}/slurm/internal/feature/*.go"]
          deny: *ours
        slurm/internal/record:
          files: ["!$test", "${base-path}/slurm/internal/record/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord$
            - github.com/gavel-slurm/gavel-slurm/internal/text/hostlist$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/rest$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/gres$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/feature$
        slurm/internal/site:
          files: ["!$test", "${base-path}/slurm/internal/site/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/internal/text/hostlist$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/rest$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/gres$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/feature$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/record$
        slurm/internal/jobcache:
          files: ["!$test", "${base-path}/slurm/internal/jobcache/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord$
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/overlap$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/rest$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/record$
        slurm/internal/misses:
          files: ["!$test", "${base-path}/slurm/internal/misses/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/record$
        slurm/internal/occupancy:
          files: ["!$test", "${base-path}/slurm/internal/occupancy/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/gres$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/record$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/site$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache$
        slurm/internal/snapshot:
          files: ["!$test", "${base-path}/slurm/internal/snapshot/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/record$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/site$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/misses$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy$
        slurm/internal/enact:
          files: ["!$test", "${base-path}/slurm/internal/enact/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/overlap$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/rest$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/record$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/site$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/jobcache$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/misses$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/occupancy$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/snapshot$
        slurm/internal/doctor:
          files: ["!$test", "${base-path}/slurm/internal/doctor/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/text/hostlist$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/rest$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/gres$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/record$
        slurm/internal/slurmtest:
          files: ["!$test", "${base-path}/slurm/internal/slurmtest/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/rest$
            - github.com/gavel-slurm/gavel-slurm/slurm/internal/gres$
        slurm/internal/joined:
          files: ["!$test", "${base-path}/slurm/internal/joined/*.go"]
          deny: *ours
        cmd/gavel-slurmctl:
          files: ["!$test", "${base-path}/cmd/gavel-slurmctl/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/policy$
            - github.com/gavel-slurm/gavel-slurm/internal/scheduler$
            - github.com/gavel-slurm/gavel-slurm/internal/controller$
            - github.com/gavel-slurm/gavel-slurm/internal/controller/accounting$
            - github.com/gavel-slurm/gavel-slurm/internal/controller/config$
            - github.com/gavel-slurm/gavel-slurm/internal/controller/status$
            - github.com/gavel-slurm/gavel-slurm/internal/simulator$
            - github.com/gavel-slurm/gavel-slurm/internal/simulator/study$
            - github.com/gavel-slurm/gavel-slurm/internal/report$
            - github.com/gavel-slurm/gavel-slurm/internal/text/printable$
            - github.com/gavel-slurm/gavel-slurm/internal/version$
        internal/controller:
          files: ["!$test", "${base-path}/internal/controller/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/policy$
            - github.com/gavel-slurm/gavel-slurm/internal/scheduler$
            - github.com/gavel-slurm/gavel-slurm/slurm$
            - github.com/gavel-slurm/gavel-slurm/internal/controller/accounting$
            - github.com/gavel-slurm/gavel-slurm/internal/controller/config$
            - github.com/gavel-slurm/gavel-slurm/internal/controller/state$
            - github.com/gavel-slurm/gavel-slurm/internal/controller/status$
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord$
            - github.com/gavel-slurm/gavel-slurm/internal/throughput$
            - github.com/gavel-slurm/gavel-slurm/internal/text/printable$
            - github.com/gavel-slurm/gavel-slurm/internal/version$
        internal/controller/accounting:
          files: ["!$test", "${base-path}/internal/controller/accounting/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/estimator$
        internal/controller/config:
          files: ["!$test", "${base-path}/internal/controller/config/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/policy$
            - github.com/gavel-slurm/gavel-slurm/internal/scheduler$
            - github.com/gavel-slurm/gavel-slurm/slurm$
            - github.com/gavel-slurm/gavel-slurm/internal/throughput$
            - github.com/gavel-slurm/gavel-slurm/internal/text/hostlist$
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec$
        internal/controller/state:
          files: ["!$test", "${base-path}/internal/controller/state/*.go"]
          deny: *ours
        internal/controller/status:
          files: ["!$test", "${base-path}/internal/controller/status/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/internal/controller/accounting$
            - github.com/gavel-slurm/gavel-slurm/internal/report$
            - github.com/gavel-slurm/gavel-slurm/internal/text/printable$
        internal/simulator:
          files: ["!$test", "${base-path}/internal/simulator/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/cluster$
            - github.com/gavel-slurm/gavel-slurm/policy$
            - github.com/gavel-slurm/gavel-slurm/internal/scheduler$
            - github.com/gavel-slurm/gavel-slurm/internal/simulator/workload$
            - github.com/gavel-slurm/gavel-slurm/internal/throughput$
            - github.com/gavel-slurm/gavel-slurm/internal/report$
        internal/simulator/workload:
          files: ["!$test", "${base-path}/internal/simulator/workload/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/throughput$
            - github.com/gavel-slurm/gavel-slurm/internal/text/table$
            - github.com/gavel-slurm/gavel-slurm/internal/text/hostlist$
        internal/simulator/study:
          files: ["!$test", "${base-path}/internal/simulator/study/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/simulator$
            - github.com/gavel-slurm/gavel-slurm/internal/simulator/workload$
            - github.com/gavel-slurm/gavel-slurm/internal/throughput$
            - github.com/gavel-slurm/gavel-slurm/internal/report$
            - github.com/gavel-slurm/gavel-slurm/internal/text/printable$
        cmd/gavel-srun:
          files: ["!$test", "${base-path}/cmd/gavel-srun/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/owner$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol$
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec$
            - github.com/gavel-slurm/gavel-slurm/internal/version$
        internal/wrapper:
          files: ["!$test", "${base-path}/internal/wrapper/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord$
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/control$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/program$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/progress$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/container$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/adapter$
            - github.com/gavel-slurm/gavel-slurm/internal/slurmclock$
        internal/wrapper/adapter:
          files: ["!$test", "${base-path}/internal/wrapper/adapter/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/contrib/python$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv$
        contrib/python:
          files: ["!$test", "${base-path}/contrib/python/*.go"]
          deny: *ours
        internal/wrapper/program:
          files: ["!$test", "${base-path}/internal/wrapper/program/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/control$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/proctree$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/progress$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/container$
        internal/wrapper/container:
          files: ["!$test", "${base-path}/internal/wrapper/container/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv$
        internal/wrapper/proctree:
          files: ["!$test", "${base-path}/internal/wrapper/proctree/*.go"]
          deny: *ours
        internal/wrapper/progress:
          files: ["!$test", "${base-path}/internal/wrapper/progress/*.go"]
          deny: *ours
        internal/wrapper/control:
          files: ["!$test", "${base-path}/internal/wrapper/control/*.go"]
          deny: *ours
        internal/wrapper/jobdir:
          files: ["!$test", "${base-path}/internal/wrapper/jobdir/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec$
        internal/wrapper/jobenv:
          files: ["!$test", "${base-path}/internal/wrapper/jobenv/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/text/hostlist$
        internal/wrapper/scontrol:
          files: ["!$test", "${base-path}/internal/wrapper/scontrol/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv$
            - github.com/gavel-slurm/gavel-slurm/internal/slurmclock$
        internal/wrapper/owner:
          files: ["!$test", "${base-path}/internal/wrapper/owner/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord$
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord/jobspec$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobenv$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/jobdir$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/scontrol$
            - github.com/gavel-slurm/gavel-slurm/internal/text/printable$
            - github.com/gavel-slurm/gavel-slurm/internal/wrapper/container$
        internal/jobrecord:
          files: ["!$test", "${base-path}/internal/jobrecord/*.go"]
          deny: *ours
        internal/jobrecord/jobspec:
          files: ["!$test", "${base-path}/internal/jobrecord/jobspec/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/internal/jobrecord$
        internal/slurmclock:
          files: ["!$test", "${base-path}/internal/slurmclock/*.go"]
          deny: *ours
        internal/throughput:
          files: ["!$test", "${base-path}/internal/throughput/*.go"]
          deny: *ours
          list-mode: lax
          allow:
            - github.com/gavel-slurm/gavel-slurm/estimator$
            - github.com/gavel-slurm/gavel-slurm/internal/text/table$
        internal/report:
          files: ["!$test", "${base-path}/internal/report/*.go"]
          deny: *ours
        internal/highs:
          files: ["!$test", "${base-path}/internal/highs/*.go"]
          deny: *ours
        internal/text/table:
          files: ["!$test", "${base-path}/internal/text/table/*.go"]
          deny: *ours
        internal/text/hostlist:
          files: ["!$test", "${base-path}/internal/text/hostlist/*.go"]
          deny: *ours
        internal/text/printable:
          files: ["!$test", "${base-path}/internal/text/printable/*.go"]
          deny: *ours
        internal/version:
          files: ["!$test", "${base-path}/internal/version/*.go"]
          deny: *ours
    errcheck:
      exclude-functions:
        - (*text/tabwriter.Writer).Flush
  exclusions:
    generated: strict
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
    - goimports
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
