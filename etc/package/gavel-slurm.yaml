# For nfpm. scripts/package sets the variables, and runs it beside the staged trees.
name: gavel-slurm
version: ${VERSION}
arch: ${ARCH}
section: admin
license: MIT
maintainer: The Gavel for Slurm contributors
description: |
  GPU scheduler for Slurm that knows how fast each job runs on each GPU type
  The controller gavel-slurmctl, and the job wrapper gavel-srun.
provides: [gavel-srun]
conflicts: [gavel-srun]
contents:
  - {src: gavel-slurm, dst: /usr, type: tree}
  - {src: gavel-slurm/share/gavel/config.yaml, dst: /etc/gavel/config.yaml, type: config|noreplace}
scripts:
  postinstall: scripts/postinstall
  preremove: scripts/preremove
overrides:
  deb:
    depends: ["libc6 (>= ${GLIBC})", passwd]
    recommends: [slurm-client | slurm-smd-client]
    replaces: [gavel-srun]
  rpm:
    depends: ["glibc >= ${GLIBC}", shadow-utils]
