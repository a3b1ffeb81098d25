"""Fixtures that train a tiny model once for the whole suite."""

import os
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import pytest

# Before JAX loads: the tests leave nothing in the user's folders, and share what they compile.
_scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ["LASER_JAX_CACHE"] = os.environ.get("LASER_JAX_TEST_CACHE", _scratch.name)
os.environ["TFDS_DATA_DIR"] = str(Path(_scratch.name, "tfds"))
os.environ["JAX_PLATFORMS"] = os.environ.get("LASER_JAX_TEST_PLATFORM", "cpu")
# Compiling takes most of the tests' time, and this saves a third of it.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])

from laser_jax import main, runtime  # noqa: E402

runtime.silence_native_logs()
runtime.cache_compilations()
runtime.share_the_gpu()

from tests import made  # noqa: E402


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def site_readers_are_tuned_once():
    """Tuning is seeded, and most tests of `watch` start it on the same site."""
    from laser_jax.monitor import judges

    tune, readers = judges.SiteReader, {}

    def remembered(view, tracks):
        key = view.tobytes(), *((track.stations.tobytes(), track.width_px) for track in tracks)
        if key not in readers:
            readers[key] = tune(view, tracks)
        return readers[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(judges, "SiteReader", remembered)
        yield


@pytest.fixture
def hasty_children(monkeypatch):
    """Processes that take only a few steps are quicker unoptimised."""
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")


@pytest.fixture
def cli(capsys):
    """Run a command line in this process, and check its exit status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        found = main.run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert found == status, err
        return types.SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def spawn():
    """Start a command line in a process of its own."""
    started = []

    def start(*arguments, **environment):
        command = [sys.executable, "-m", "laser_jax.main", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        started.append(subprocess.Popen(command, env=os.environ | {"PYTHONUTF8": "1"} | environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def reference():
    if "LASER_JAX_DATA" not in os.environ:
        pytest.skip("LASER_JAX_DATA, the folder of reference data, is not set")
    return Path(os.environ["LASER_JAX_DATA"])


@pytest.fixture(scope="session")
def beams(tmp_path_factory):
    return made.beam_set(tmp_path_factory.mktemp("beams"))


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    return made.pair_set(tmp_path_factory.mktemp("pairs"))


@pytest.fixture(scope="session")
def beam_run(tmp_path_factory, beams):
    run = tmp_path_factory.mktemp("beam_run")
    assert main.run([*made.beam_flags(beams), f"--workdir={run}"]) == 0
    return run


@pytest.fixture(scope="session")
def pair_run(tmp_path_factory, pairs):
    run = tmp_path_factory.mktemp("pair_run")
    assert main.run([*made.pair_flags(pairs), f"--workdir={run}"]) == 0
    return run
