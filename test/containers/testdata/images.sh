#!/bin/bash
# Makes /images/plain, /images/python (which sets PYTHONPATH) and /images/plain.sif.
# They are empty, and borrow the sandbox's programs with --bind /usr.
set -euo pipefail
mkdir -p /images/plain/{usr,etc,dev,proc,sys,tmp,var/tmp,home,.singularity.d/env}
cd /images
ln -s usr/{bin,lib,lib64} plain/
touch plain/etc/{passwd,group,hosts,resolv.conf,localtime} plain/.singularity.d/env/{90-environment,99-base}.sh
cp -a plain python
echo 'export PYTHONPATH=/of/image' >python/.singularity.d/env/90-environment.sh
apptainer --silent build plain.sif plain
