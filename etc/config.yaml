## Settings of gavel-slurmctl. A line with one "#" shows a default or, where
## there is none, an example. docs/configuration.md is the reference.
## Check with "gavel-slurmctl doctor"; apply with "systemctl reload gavel-slurmctl".

slurm:
  ## slurmrestd: http://HOST:PORT, https://HOST:PORT or unix:///PATH.
  url: http://127.0.0.1:6820
  ## A JWT of a Slurm administrator. gavel-token.timer keeps this file fresh.
  token_file: /etc/gavel/token
  # ca_file: /etc/gavel/site-ca.pem
  # scontrol: scontrol
  # timeout: 30s
  # requests_per_second: 200
  # concurrent_requests: 8

## Gavel manages the GPU jobs of these partitions, and touches no others.
partitions: [gpu]

## To begin with a few volunteers, list them. Slurm schedules all other jobs by itself.
# pilot:
#   users: [alice]
#   accounts: [vision]

## The memory of one GPU of each type. Jobs with --min-gpu-memory are kept off smaller types, and off any not listed.
# gpu_types:
#   v100: {memory: 32G}
#   k80: {memory: 12G}

## cooperative: Slurm decides who starts and when, and Gavel moves jobs to faster GPUs.
## full: Gavel's policy decides too, within the site's own. No mode means full.
mode: cooperative
## In cooperative mode, how many times slower a moved job may run. With 1, none loses.
# max_slowdown: 1

## The policy of full mode: las, hierarchical, market, elastic, ftf, fifo, sjf, srpt, makespan,
## max-throughput, min-cost or min-cost-slo. las is fair per job; hierarchical and market
## follow Slurm's fair-share tree; srpt ends jobs soonest on average; elastic follows the tree
## too, and chooses the number of GPUs for each job that said gavel-srun --sizes.
policy: las
## slurm: past usage, QOS and the order of Slurm's queue count, as slurm.conf asks. gavel: they do not.
# priority: slurm
# agnostic: false
# solve_timeout: 30s
## Per GPU and hour. The cost policies need them.
# prices: {v100: 2.48, p100: 1.46, k80: 0.45}
# user_weights: {alice: 2}
## Overrides of the fair-share tree.
# accounts:
#   vision: {weight: 3, policy: fifo}

## Jobs are stopped only at the end of a round.
round: 6m
# mechanism: credit
## 0s means one round.
# min_run: 0s
# max_restart_share: 0.1
# restart_cost: 30s
## The part of the GPUs that fixed jobs, which are never stopped, may hold.
# max_fixed_share: 1
## Let two jobs that both said --share run on one GPU. Shards do not isolate memory.
# sharing: false

## The network, if Slurm's topology is missing or lacks bandwidths.
# topology:
#   - {name: leaf1, nodes: "gpu[01-08]", gbps: 100}
#   - {name: leaf2, nodes: "gpu[09-16]", gbps: 100}
#   - {name: spine, switches: "leaf[1-2]", gbps: 25}

# estimator:
#   ## Relative speeds, assumed for a job of which nothing is known yet. Cooperative mode needs them.
#   speed_factors: {v100: 4, p100: 2.5, k80: 1}
#   throughputs_file: /etc/gavel/throughputs.csv
#   ## Let one user's measurements inform another's estimates.
#   pool: false

state_dir: /var/lib/gavel
# metrics:
#   listen: 127.0.0.1:9847
# log:
#   level: info
#   format: text
