"""The launch scripts, against stand-ins that only write down how they were called."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests import made

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="These are bash scripts")
LAUNCH = Path(__file__).parents[2] / "launch"
AWKWARD = '--config.data.eval_path=it\'s a $(touch pwned); "path"'
TPU = ["--name=laser", "--zone=z", "--type=v5litepod-16", "--workdir=gs://b/run"]
RECORD = """#!{python}
import json, os, signal, sys, time
from pathlib import Path
name, arguments = Path(sys.argv[0]).name, sys.argv[1:]
with open("calls", "a") as file:
    print(json.dumps([name, *arguments]), file=file)
"""
GCLOUD = """
state, fates, verb = Path("state"), Path("fates"), arguments[3]
if verb == "list":
    print(state.read_text())
elif verb in ("create", "delete"):
    state.write_text("READY" * (verb == "create"))
elif verb == "ssh" and "--workdir" in arguments[6]:
    fate, *later = fates.read_text().split()
    fates.write_text(" ".join(later))
    state.write_text("PREEMPTED" if fate == "preempted" else "READY")
    sys.exit(fate != "done")
"""


def stand_in(name, body=""):
    made.write(Path("bin", name), RECORD.format(python=sys.executable) + body).chmod(0o755)


def run(*command, **environment):
    path = f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "LASER_JAX_RETRY_S": "0"} | environment
    done = subprocess.run(["bash", *map(str, command)], env=environment, capture_output=True, text=True, timeout=60)
    return done, made.lines(Path("calls")) if Path("calls").exists() else []


def run_tpu(fates, *options, state=""):
    stand_in("gcloud", GCLOUD)
    made.write(Path("state"), state), made.write(Path("fates"), fates)
    done, calls = run(LAUNCH / "tpu.sh", *TPU, *options, "--", "--config=detect", AWKWARD)
    return done, [call for call in calls if call[4] != "list"]


def test_a_preempted_tpu_is_made_again_and_gets_the_same_arguments():
    done, calls = run_tpu("preempted done", "--data=gs://b/my frames")
    assert done.returncode == 0, done.stderr
    assert [call[4] for call in calls] == ["create", "scp", "ssh", "ssh", "ssh", "delete"] * 2
    assert {"--spot", "--version=v2-alpha-tpuv5-lite", "--accelerator-type=v5litepod-16"} <= set(calls[0])
    assert calls[4] == calls[10] and "--worker=all" in calls[4]
    # Run what the workers were sent, as their shell would.
    stand_in("../laser-env/bin/laser-jax")
    _, calls = run("-c", calls[4][7].removeprefix("--command="))
    given = [
        "--config=detect",
        AWKWARD,
        "--config.data.path=laser-data",
        "--config.distributed",
        "--workdir=gs://b/run",
    ]
    assert calls[-1] == ["laser-jax", *given] and not Path("pwned").exists()


def test_a_failure_is_not_retried_and_a_tpu_that_was_there_is_kept():
    done, calls = run_tpu("failed", state="READY")
    assert done.returncode == 2 and [call[4] for call in calls] == ["scp", "ssh", "ssh"]


def test_a_dry_run_calls_nothing():
    done, calls = run_tpu("done", "--dry-run", "--on-demand")
    assert not calls and "--spot" not in done.stdout
    assert [shlex.split(line)[4] for line in done.stdout.splitlines()] == ["create", "scp", "ssh", "ssh", "delete"]


def test_a_generation_without_the_api_is_refused():
    done, calls = run_tpu("done", "--type=tpu7x-8")
    assert done.returncode == 2 and not calls and "v6e" in done.stderr


def test_slurm_saves_and_requeues_near_its_time_limit():
    stand_in("srun", "os.kill(os.getppid(), signal.SIGUSR1); time.sleep(1); sys.exit(143)")
    stand_in("scancel"), stand_in("scontrol")
    done, _ = run(LAUNCH / "slurm.sbatch", AWKWARD, DRY_RUN="1")
    _, calls = run(LAUNCH / "slurm.sbatch", AWKWARD, SLURM_JOB_ID="7")
    assert calls[0] == shlex.split(done.stdout) and calls[0][-2:] == [AWKWARD, "--config.distributed"]
    assert calls[1:] == [["scancel", "--signal=TERM", "7"], ["scontrol", "requeue", "7"]]


def test_the_skypilot_task_quotes_its_values():
    task = yaml.safe_load((LAUNCH / "skypilot.yaml").read_text())
    stand_in("../laser-env/bin/laser-jax")
    _, calls = run("-c", task["run"], HOME=str(Path.cwd()), CONFIG="detect", RUN="a b", DATA="my frames")
    assert calls == [
        ["laser-jax", "--config=detect", "--config.data.path=/bucket/my frames", "--workdir=/bucket/runs/a b"]
    ]
    assert task["resources"]["use_spot"]


@pytest.mark.parametrize("name", ["detect", "restore"])
def test_a_notebook_runs_at_a_small_size(name, hasty_children, beams, pairs):
    import nbclient
    import nbformat

    notebook = nbformat.read(LAUNCH / f"{name}.ipynb", as_version=4)
    small = {"detect": {"data.window": 64, "model.widths": (8,)}, "restore": {"data.window": 8, "model.depth": 1}}[name]
    overrides = small | {"batch_size": 2, "data.on_device": True, "optimizer.name": "sgd"}
    (settings,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    data = shutil.copytree(beams if name == "detect" else pairs, "mine")
    settings.source += f"\nDATA, STEPS, SWEEP_STEPS, OVERRIDES = {data!r}, 4, 2, {overrides}"
    nbclient.NotebookClient(notebook, timeout=300).execute()
    assert len(list(Path("runs").glob("*/scores.json"))) == 3
    assert (
        sum("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])) == 2
    )
