#!/bin/bash
# Installs CPU builds of PyTorch and the frameworks from conda-forge, once, and prints
# the prefix. They go in the user's cache, since they take a gigabyte.
# Exits with 3 if the machine has no conda client.
set -euo pipefail
umask 022 # the sandbox's users must be able to read them

packages=(python=3.12 'pytorch=2.*=cpu_generic*' pytorch-lightning=2.6 transformers=5.17 accelerate hydra-core submitit torchdata)
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/gavel-slurm/frameworks

mkdir -p "$(dirname "$prefix")"
exec 9>"$prefix.lock"
flock 9
if [[ $(cat "$prefix/installed" 2>/dev/null) != "${packages[*]}" ]]; then
	"$(dirname "$0")/../../scripts/conda" "$prefix" "${packages[@]}"
	echo "${packages[*]}" >"$prefix/installed"
fi
# The tests start a hundred programs, and garbage collection takes a quarter of their imports' time.
site=$prefix/lib/python3.12/site-packages
[[ -e $site/rare-gc.pth ]] || echo 'import gc; gc.set_threshold(100_000)' >"$site/rare-gc.pth"
install -C -m 644 "$(dirname "$0")/gloo_exit.py" "$site"
[[ -e $site/gloo-exit.pth ]] || echo 'import gloo_exit' >"$site/gloo-exit.pth"
echo "$prefix"
