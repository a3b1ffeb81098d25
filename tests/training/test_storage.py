"""Faults of a bucket, played by stand-ins. Nothing here uses the network."""

import shutil
from pathlib import Path

import pytest
from etils import epath

from laser_jax import runtime
from laser_jax.runs import checkpoints
from tests import made


def tensorflow_error(name, message="the network is down"):
    return getattr(runtime.import_tensorflow().errors, name)(None, None, message)


def tensorstore_error():
    """As Orbax passes it on."""
    error = Exception("Encountered error while reading array index")
    error.__cause__ = ValueError("UNAVAILABLE: CURL error Couldn't connect to server [source locations='x.cc:1']")
    return error


@pytest.mark.parametrize("verb", ["train", "eval"])
def test_bad_credentials_get_one_message(cli, pairs, monkeypatch, verb):
    class Refusing:
        def __getattr__(self, name):
            raise tensorflow_error("PermissionDeniedError", "HTTP response code 401:\nAnonymous caller")

    monkeypatch.setattr(type(epath.Path("gs://bucket")), "_backend", Refusing())
    arguments = {"train": [*made.pair_flags(pairs), "--workdir=gs://bucket/run"], "eval": ["--model=gs://bucket/run"]}
    (line,) = cli(verb, *arguments[verb], status=2).err.splitlines()
    assert "Can't reach gs://bucket/run (HTTP response code 401: Anonymous caller)" in line


@pytest.mark.parametrize(
    ("make_error", "is_damage"),
    [
        (lambda: tensorflow_error("UnavailableError"), False),
        (lambda: tensorflow_error("FailedPreconditionError"), False),
        (tensorstore_error, False),
        (lambda: tensorflow_error("NotFoundError"), True),
    ],
)
def test_a_network_fault_is_not_damage(pair_run, monkeypatch, make_error, is_damage):
    folder = Path(shutil.copytree(pair_run / "checkpoints", "checkpoints")).resolve()
    shutil.copytree(folder / "200", folder / "300")
    error = make_error()

    def read(path, optimizer):
        if path.name == "300":
            raise error
        return {}

    monkeypatch.setattr(checkpoints, "_read", read)
    if is_damage:
        assert checkpoints.read_newest(epath.Path(folder))[0] == 200
    else:
        with pytest.raises(type(error)):
            checkpoints.read_newest(epath.Path(folder))
