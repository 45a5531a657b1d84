#!/usr/bin/env python3
"""Slurm's own srun, whose connection to slurmctld breaks once in each job.

That happens in the first call that has the argument CUT_AT. CUT says what is lost:
the "lookup" of the allocation, the "request" for a step, or the "reply" to that.
"""

import os
import shutil
import socket
import struct
import sys
import tempfile
from pathlib import Path

SLURMCTLD = ("127.0.0.1", 6817)
REQUEST_JOB_STEP_CREATE = 5001
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def receive(peer):
    with peer.makefile("rb") as stream:
        length = stream.read(4)
        return length + stream.read(int.from_bytes(length))


def relay(listener, cut):
    while True:
        srun, _ = listener.accept()
        with srun, socket.create_connection(SLURMCTLD) as slurmctld:
            request = receive(srun)
            _length, _version, _flags, kind = struct.unpack_from("!IHHH", request)
            last = cut == "lookup" or kind == REQUEST_JOB_STEP_CREATE
            if not last or cut == "reply":
                slurmctld.sendall(request)
                reply = receive(slurmctld)
            if last:
                srun.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
                return
            srun.sendall(reply)


def use_port(port):
    conf = Path(tempfile.mkdtemp(), "slurm.conf")
    for file in Path("/etc/slurm").iterdir():
        if file.name != conf.name:
            conf.with_name(file.name).symlink_to(file)
    text = Path("/etc/slurm/slurm.conf").read_text()
    conf.write_text(f"{text}\nSlurmctldPort={port}\n")
    os.environ["SLURM_CONF"] = str(conf)


def main():
    done = Path("cut-" + os.environ["SLURM_JOB_ID"])
    if os.environ["CUT_AT"] in sys.argv and not done.exists():
        done.touch()
        listener = socket.create_server(("127.0.0.1", 0))
        use_port(listener.getsockname()[1])
        if os.fork() == 0:
            relay(listener, os.environ["CUT"])
            return
    _, _, later = os.environ["PATH"].rpartition(f"{Path(__file__).parent}:")
    os.execv(shutil.which("srun", path=later), ["srun", *sys.argv[1:]])


main()
