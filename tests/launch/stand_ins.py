"""Programs that take the place of a cloud's and a cluster's own, and write down how they were called."""

import os
import subprocess
from pathlib import Path

from tests import made

LAUNCH = Path(__file__).parents[2] / "launch"
AWKWARD = '--config.data.eval_path=it\'s a $(touch pwned); "path"'
PREAMBLE = r"""#!/usr/bin/env bash
IFS=$'\t'; echo "${0##*/}$IFS$*" >>"$SCRATCH/calls"; unset IFS
await() { for _ in {1..1500}; do [[ -e $SCRATCH/$1 ]] && return; sleep 0.02; done; exit 99; }
"""


def stand_in(path, body=""):
    """A bash script. Its `await NAME` returns once the test's folder holds a file of that name."""
    made.write(Path(path), PREAMBLE + body).chmod(0o755)


def start(*command, **environment):
    """Start bash as the leader of a process group, with the stand-ins in `bin` ahead of any real program."""
    scratch = Path.cwd()
    own = {"PATH": f"{scratch / 'bin'}{os.pathsep}{os.environ['PATH']}", "SCRATCH": str(scratch), "HOME": str(scratch)}
    return subprocess.Popen(
        ["bash", *map(str, command)],
        env=os.environ | own | {"LASER_JAX_RETRY_S": "0"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def calls(*programs):
    """Each call of these programs so far, as a list of its name and arguments."""
    lines = Path("calls").read_text().splitlines() if Path("calls").exists() else []
    return [call for call in (line.split("\t") for line in lines) if call[0] in programs]
