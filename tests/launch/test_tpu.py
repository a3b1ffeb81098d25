"""tpu.sh, against a stand-in gcloud whose one worker is a folder. What the worker is sent really runs there."""

import os
import shlex
import signal
import sys
from pathlib import Path

import pytest

from tests import made
from tests.launch.stand_ins import AWKWARD, LAUNCH, calls, stand_in, start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="A TPU's workers run Linux")

# Each connection to the trainer meets the next of the `fates`, and the last one stays.
GCLOUD = r"""
[[ $1 == storage ]] && exit
cd "$SCRATCH"
connect() { (cd worker && exec bash -c "$command"); }
drop() {
  (cd worker && exec setsid bash -c "$command") &
  await training
  kill -HUP -- -$!
}
case $4 in
  list) [[ -e offline ]] && rm offline && exit 1; cat state ;;
  create) echo READY >state; mkdir worker ;;
  delete) : >state; rm -r worker ;;
  scp) [[ -e firewall ]] && exit 255; [[ -e key_in_agent ]] && cp "$5" "$6" worker ;;
  ssh)
    command=${8#--command=}
    [[ $command == *--workdir* ]] || { connect; exit; }
    read -r fate later <fates
    echo "${later:-$fate}" >fates
    case $fate in
      preempted) echo PREEMPTED >state; exit 255 ;;
      unreachable) exit 255 ;;
      dropped) drop; exit 255 ;;
      offline) touch offline; exit 1 ;;
      rebooted) drop; kill -KILL -- "-$(cat worker/laser-jobs/*-train/pid)"; connect ;;
      held) connect ;;
      released) touch released; connect ;;
    esac ;;
esac
"""
TRAINER = """
trap 'touch "$SCRATCH/saved"; exit 143' TERM
touch "$SCRATCH/training"
await released
echo "The trainer's last words."
exit "${TRAINER_STATUS:-0}"
"""


@pytest.fixture(autouse=True)
def cloud():
    stand_in("bin/gcloud", GCLOUD)
    stand_in("bin/ssh-keygen", 'touch "$4" "$4.pub"')
    stand_in("bin/ssh-agent", '[[ $1 == -k ]] || echo "export SSH_AGENT_PID=stand-in"')
    stand_in("bin/ssh-add", '[[ $1 == -T ]] || touch "$SCRATCH/key_in_agent"; [[ -e $SCRATCH/key_in_agent ]]')
    stand_in("bin/python3", 'mkdir -p laser-env/bin; cp "$SCRATCH/laser-jax" laser-env/bin')
    stand_in("bin/tar", '[[ $1 == -xzf ]] || touch "$2"')
    stand_in("laser-jax", TRAINER)
    made.write(Path("state"), "")
    yield
    Path("released").touch()


def launch(fates, *options, **environment):
    made.write(Path("fates"), f"{fates}\n")
    tpu = ["--name=laser", "--zone=z", "--type=v5litepod-16", "--workdir=gs://b/run"]
    return start(LAUNCH / "tpu.sh", *tpu, *options, "--", "--config=detect", AWKWARD, **environment)


def verbs():
    """What gcloud has been asked to do with the TPU, other than look at it."""
    return [call[4] for call in calls("gcloud") if call[1] == "compute" and call[4] != "list"]


def test_a_preempted_tpu_is_made_again_and_gets_the_same_arguments():
    out, _ = made.finished(launch("preempted released", "--data=gs://b/my frames"))
    assert verbs() == ["create", "scp", "ssh", "ssh", "ssh", "delete"] * 2
    assert {"--spot", "--version=v2-alpha-tpuv5-lite", "--accelerator-type=v5litepod-16"} <= set(calls("gcloud")[1])
    assert all("--worker=all" in call for call in calls("gcloud") if call[4] in ("ssh", "scp"))
    assert ["gcloud", "storage", "rsync", "--recursive", "gs://b/my frames", "laser-data"] in calls("gcloud")
    added = ["--config.data.path=laser-data", "--config.distributed", "--workdir=gs://b/run"]
    assert calls("laser-jax") == [["laser-jax", "--config=detect", AWKWARD, *added]]
    assert "last words" in out


def test_one_trainer_carries_on_through_lost_connections():
    out, _ = made.finished(launch("dropped unreachable offline released"))
    assert verbs() == ["create", "scp", "ssh", *["ssh"] * 4, "delete"]
    assert len(calls("laser-jax")) == 1 and "last words" in out


def test_a_worker_that_has_restarted_trains_again():
    made.finished(launch("rebooted released"))
    assert verbs() == ["create", *["scp", "ssh", "ssh"] * 2, "delete"] and len(calls("laser-jax")) == 2


def test_a_tpu_that_may_be_training_is_not_deleted_for_being_out_of_reach():
    script = launch("dropped unreachable")
    script.wait(60)
    Path("released").touch()  # The trainer outlives the script, and holds its pipes.
    _, err = made.finished(script, status=2)
    assert "delete" not in verbs() and "gcloud compute tpus tpu-vm delete laser --zone=z" in err


def test_a_tpu_that_was_never_reached_is_deleted():
    Path("firewall").touch()
    _, err = made.finished(launch("released"), status=2)
    assert verbs() == ["create", *["scp"] * 5, "delete"] and "can't be reached over SSH" in err


@pytest.mark.parametrize("status", ["1", "255"])
def test_a_failure_is_not_retried_and_a_tpu_that_was_there_is_kept(status):
    made.write(Path("state"), "READY")
    Path("worker").mkdir()
    _, err = made.finished(launch("released", TRAINER_STATUS=status), status=2)
    assert verbs() == ["scp", "ssh", "ssh"] and "failed on a healthy TPU" in err
    assert not list(Path().rglob("pwned"))


def test_a_stopped_script_has_the_trainer_save_before_the_tpu_goes():
    script = launch("held")
    made.wait_until(Path("training").exists, script)
    os.killpg(script.pid, signal.SIGTERM)
    made.finished(script, status=143)
    assert Path("saved").exists() and verbs()[-2:] == ["ssh", "delete"]


def test_a_second_job_waits_for_the_first():
    first = start(LAUNCH / "tpu_worker.sh", "run", "first", "./laser-jax")
    made.wait_until(Path("training").exists, first)
    second = start(LAUNCH / "tpu_worker.sh", "run", "second", "./laser-jax")
    assert "Waiting for an earlier job" in second.stdout.readline() and len(calls("laser-jax")) == 1
    Path("released").touch()
    made.finished(first)
    made.finished(second)
    assert len(calls("laser-jax")) == 2


def test_a_missing_key_is_made_and_held_by_an_agent_that_ends_with_the_script():
    made.finished(launch("released"))
    key = str(Path(".ssh/google_compute_engine").absolute())
    ssh = calls("ssh-keygen", "ssh-agent", "ssh-add")
    assert ssh[0][-1] == key and ssh[2:] == [["ssh-agent", "-s"], ["ssh-add", key], ["ssh-agent", "-k"]]


def test_the_users_own_key_and_agent_are_left_alone():
    made.write(Path(".ssh/google_compute_engine"), "")
    Path("key_in_agent").touch()
    made.finished(launch("released"))
    assert not calls("ssh-keygen", "ssh-agent") and len(calls("ssh-add")) == 1


def test_a_dry_run_calls_nothing():
    out, _ = made.finished(launch("released", "--dry-run", "--on-demand"))
    assert not calls("gcloud", "ssh-keygen", "ssh-agent", "ssh-add") and "--spot" not in out
    assert [shlex.split(line)[4] for line in out.splitlines()] == ["create", "scp", "ssh", "ssh", "delete"]


def test_a_generation_without_the_api_is_refused():
    _, err = made.finished(launch("released", "--type=tpu7x-8"), status=2)
    assert not calls("gcloud") and "v6e" in err
