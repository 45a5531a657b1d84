#!/bin/bash
# Installs Prometheus from conda-forge, once, and prints the prefix.
# Exits with 3 if the machine has no conda client.
set -euo pipefail
umask 022 # the sandbox's users must be able to read them

packages=(prometheus)
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/gavel-slurm/monitoring

mkdir -p "$(dirname "$prefix")"
exec 9>"$prefix.lock"
flock 9
if [[ $(cat "$prefix/installed" 2>/dev/null) != "${packages[*]}" ]]; then
	"$(dirname "$0")/../../scripts/conda" "$prefix" "${packages[@]}"
	echo "${packages[*]}" >"$prefix/installed"
fi
echo "$prefix"
