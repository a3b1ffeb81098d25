"""The Slurm script and the SkyPilot task, against stand-ins."""

import os
import shlex
import signal
import sys
from pathlib import Path

import pytest
import yaml

from tests import made
from tests.launch.stand_ins import AWKWARD, LAUNCH, calls, stand_in, start

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="These are bash scripts")

# As the real one does, it kills its tasks if it gets SIGTERM itself. Tasks that get SIGTERM take a moment to save.
SRUN = """
trap 'exit 137' TERM
touch training
await tasks_signalled
sleep 0.2
touch saved
exit 143
"""


@pytest.fixture
def job():
    stand_in("bin/srun", SRUN)
    stand_in("bin/scancel", "touch tasks_signalled")
    stand_in("bin/scontrol", "[[ -e saved ]]")
    script = start(LAUNCH / "slurm.sbatch", AWKWARD, SLURM_JOB_ID="7")
    made.wait_until(Path("training").exists, script)
    return script


def test_slurm_saves_and_requeues_near_its_time_limit(job):
    job.send_signal(signal.SIGUSR1)
    made.finished(job)
    assert calls("scancel", "scontrol") == [["scancel", "--signal=TERM", "7"], ["scontrol", "requeue", "7"]]
    printed, _ = made.finished(start(LAUNCH / "slurm.sbatch", AWKWARD, DRY_RUN="1"))
    assert calls("srun") == [shlex.split(printed)] and calls("srun")[0][-2:] == [AWKWARD, "--config.distributed"]


@pytest.mark.parametrize("tracking", ["cgroup", "pgid"])
def test_slurm_saves_when_it_is_preempted(job, tracking):
    """Slurm signals the script alone if it tracks processes by cgroup, and else the script's whole group."""
    send = {"cgroup": os.kill, "pgid": os.killpg}[tracking]
    send(job.pid, signal.SIGTERM)
    Path("tasks_signalled").touch()
    job.wait(timeout=60)
    assert Path("saved").exists()
    made.finished(job, status=143)
    assert not calls("scontrol")


def test_slurm_reports_a_failure_and_does_not_requeue_it():
    stand_in("bin/srun", "exit 2")
    stand_in("bin/scontrol")
    made.finished(start(LAUNCH / "slurm.sbatch", SLURM_JOB_ID="7"), status=2)
    assert not calls("scontrol")


def test_the_skypilot_task_mounts_the_users_bucket_and_quotes_its_values():
    task = yaml.safe_load((LAUNCH / "skypilot.yaml").read_text())
    assert task["file_mounts"] == {"/bucket": {"source": "${BUCKET}", "mode": "MOUNT_CACHED"}}
    assert task["resources"]["use_spot"]
    stand_in("laser-env/bin/laser-jax")
    made.finished(start("-c", task["run"], CONFIG="detect", RUN="a b", DATA="my frames"))
    assert calls("laser-jax") == [
        ["laser-jax", "--config=detect", "--config.data.path=/bucket/my frames", "--workdir=/bucket/runs/a b"]
    ]
