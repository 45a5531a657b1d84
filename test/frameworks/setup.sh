#!/bin/bash
# Installs CPU builds of PyTorch and Lightning from conda-forge, once, and prints
# the prefix. They go in the user's cache, since they take a gigabyte.
set -euo pipefail

packages=(python=3.12 'pytorch=2.*=cpu_generic*' pytorch-lightning=2 torchdata)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gavel-slurm
prefix=$cache/frameworks

mkdir -p "$cache"
exec 9>"$prefix.lock"
flock 9
if [[ $(cat "$prefix/installed" 2>/dev/null) != "${packages[*]}" ]]; then
	installer=$(command -v micromamba mamba conda | head -n 1) || true
	if [[ -z $installer ]]; then
		echo "The framework tests need micromamba, mamba or conda on PATH." >&2
		exit 1
	fi
	echo "Installing PyTorch and Lightning in $prefix" >&2
	rm -rf "$prefix"
	if ! "$installer" create --yes --prefix "$prefix" \
		--override-channels --channel conda-forge "${packages[@]}" >"$prefix.log" 2>&1; then
		cat "$prefix.log" >&2
		exit 1
	fi
	echo "${packages[*]}" >"$prefix/installed"
fi
echo "$prefix"
