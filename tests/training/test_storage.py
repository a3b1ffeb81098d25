"""Faults of a bucket, played by stand-ins. Nothing here uses the network."""

import shutil

import pytest
from etils import epath

from laser_jax import runtime
from laser_jax.runs import checkpoints
from tests import made


def tensorflow_error(name, message="the network is down"):
    return getattr(runtime.import_tensorflow().errors, name)(None, None, message)


@pytest.mark.parametrize("verb", ["train", "eval"])
def test_bad_credentials_get_one_message(cli, pairs, monkeypatch, verb):
    class Refusing:
        def __getattr__(self, name):
            raise tensorflow_error("PermissionDeniedError", "HTTP response code 401:\nAnonymous caller")

    monkeypatch.setattr(type(epath.Path("gs://bucket")), "_backend", Refusing())
    arguments = {"train": [*made.pair_flags(pairs), "--workdir=gs://bucket/run"], "eval": ["--model=gs://bucket/run"]}
    (line,) = cli(verb, *arguments[verb], status=2).err.splitlines()
    assert "Can't reach gs://bucket/run (HTTP response code 401: Anonymous caller)" in line


@pytest.mark.parametrize("name", ["UnavailableError", "FailedPreconditionError", "NotFoundError"])
def test_a_network_fault_is_not_damage(pair_run, monkeypatch, name):
    folder = epath.Path(shutil.copytree(pair_run / "checkpoints", "checkpoints")).resolve()
    shutil.copytree(folder / "200", folder / "300")
    error, read_bytes = tensorflow_error(name), type(folder).read_bytes

    def failing(path):
        if "300" in path.parts:
            raise error
        return read_bytes(path)

    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(type(folder), "read_bytes", failing)
        checkpoints.read_newest(folder)
    assert checkpoints.read_newest(folder)[0] == 300
    shutil.rmtree(folder / "300/variables")
    assert checkpoints.read_newest(folder)[0] == 200
