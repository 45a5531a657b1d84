#!/bin/bash
# Unpacks Debian's Prometheus and promtool, once, and prints the folder that has them.
# Installing the package would also start it as a service.
# Exits with 3 if the machine has no apt.
set -euo pipefail
umask 022 # the sandbox's users must be able to read them

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/gavel-slurm/monitoring
mkdir -p "$prefix"
exec 9>"$prefix.lock"
flock 9
if [[ ! -e $prefix/installed ]]; then
	command -v apt-get >/dev/null || exit 3
	cd "$prefix"
	# Lists of its own need no root, and are never stale.
	mkdir -p lists/partial
	apt=(apt-get -qq -o "Dir::State::Lists=$prefix/lists" -o "Dir::Cache=$prefix/lists" -o "APT::Sandbox::User=$(id -un)")
	"${apt[@]}" update >&2 || true # a third party's broken source need not stop us
	"${apt[@]}" download prometheus >&2
	dpkg-deb --extract prometheus_*.deb .
	if [[ ! -e usr/bin/promtool ]]; then # from Debian 13 on
		"${apt[@]}" download promtool >&2
		dpkg-deb --extract promtool_*.deb .
	fi
	rm -rf lists ./*.deb
	touch installed
fi
echo "$prefix/usr/bin"
