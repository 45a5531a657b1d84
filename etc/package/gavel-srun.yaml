# For nfpm. scripts/package sets the variables, and runs it beside the staged trees.
name: gavel-srun
version: ${VERSION}
arch: ${ARCH}
section: admin
license: MIT
maintainer: The Gavel for Slurm contributors
description: |
  Job wrapper of Gavel for Slurm, for login and compute nodes
  It checkpoints a training job when the controller moves it to other GPUs.
contents:
  - {src: gavel-srun, dst: /usr, type: tree}
