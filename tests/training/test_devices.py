"""One device, four devices and two processes, all on the CPU and on loopback."""

import json
import signal
import socket
import sys
import textwrap
from pathlib import Path

import jax
import numpy as np
import pytest

import laser_jax
from laser_jax.loading import find_task
from laser_jax.training import devices
from tests import made

FOUR = {"JAX_NUM_CPU_DEVICES": "4"}


def two_processes(spawn, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    job = {"JAX_NUM_PROCESSES": "2", "JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    return [spawn(*arguments, JAX_PROCESS_ID=str(index), **job) for index in range(2)]


@pytest.mark.skipif(sys.platform == "win32", reason="JAX has no CPU collectives on Windows")
@pytest.mark.parametrize("task", ["detect", "restore"])
def test_any_number_of_devices_gives_the_same_weights(cli, spawn, hasty_children, beams, pairs, task):
    own = {"model__name": "tests.own_models:Normed", "data__window": 64, "data__on_device": True}
    flags = made.beam_flags(beams, num_steps=5, **own) if task == "detect" else made.pair_flags(pairs, num_steps=5)
    others = [spawn(*flags, "--workdir=four", **FOUR), *two_processes(spawn, *flags, "--workdir=two")]
    cli(*flags, "--workdir=one")
    for process in others:
        made.finished(process)
    variables = {name: laser_jax.load(name, trust_code=True).saved.variables for name in ("one", "four", "two")}
    scores = {name: json.loads(Path(name, "scores.json").read_text()) for name in variables}
    for name in ("four", "two"):
        for collection in variables[name].keys() - {"calibration", "constants"}:
            trees = variables["one"][collection], variables[name][collection]
            jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *trees)
        if task == "detect":
            assert scores[name]["frames"] == 16
        else:  # Three images between two hosts: each is counted once.
            assert [image["psnr"] for image in scores[name]["images"]] == pytest.approx(
                [image["psnr"] for image in scores["one"]["images"]], abs=0.01
            )
        assert [row["step"] for row in made.lines(Path(name, "metrics.jsonl"))] == [5, 5]
    if task == "restore":
        assert "Resuming from step 5" in cli(*made.pair_flags(pairs, num_steps=8), "--workdir=four").err


@pytest.mark.skipif(sys.platform == "win32", reason="JAX has no CPU collectives on Windows")
def test_sigterm_to_one_of_two_processes_ends_both_at_one_saved_step(spawn, pairs):
    flags = made.pair_flags(pairs, num_steps=10**7, data__on_device=False, checkpoint_every=50)
    processes = two_processes(spawn, *flags, "--workdir=run")
    made.wait_until(lambda: made.saved_steps(Path("run")), *processes)
    processes[1].send_signal(signal.SIGTERM)
    said = [made.finished(process, 128 + signal.SIGTERM)[1] for process in processes]
    assert all(f"saved at step {made.saved_steps(Path('run'))[-1]}." in text for text in said)


@pytest.mark.skipif(sys.platform == "win32", reason="JAX has no CPU collectives on Windows")
def test_sigterm_during_start_up_is_not_lost(spawn, hasty_children, pairs):
    """The model's module is imported after the hosts have joined, and long before the first step."""
    source = """
        import os, signal
        from tests.own_models import Blocked
        if os.environ["JAX_PROCESS_ID"] == "1":
            os.kill(os.getpid(), signal.SIGTERM)
    """
    made.write(Path("preempted.py"), textwrap.dedent(source))
    keys = {"model__name": "preempted:Blocked", "num_steps": 2000, "data__on_device": True, "data__window": 8}
    processes = two_processes(spawn, *made.flags("srcnn", data__path=pairs, **keys), "--workdir=run")
    for process in processes:
        assert "saved at step 10." in made.finished(process, 128 + signal.SIGTERM)[1]


def test_sigterm_is_fatal_while_a_host_waits_for_the_others(monkeypatch):
    """Python could not run a handler until the wait was over."""
    handlers, before = [], signal.signal(signal.SIGTERM, signal.default_int_handler)
    monkeypatch.setattr(jax.distributed, "initialize", lambda: handlers.append(signal.getsignal(signal.SIGTERM)))
    devices.join_hosts()
    handlers.append(signal.signal(signal.SIGTERM, before))
    assert handlers == [signal.SIG_DFL, signal.default_int_handler]


@pytest.mark.parametrize(
    ("address", "chosen", "bound"),
    [
        ("debian:1234", "", "[::]:1234"),
        ("debian:1234", "192.0.2.7:1234", "192.0.2.7:1234"),
        ("in-dns:1234", "", "in-dns:1234"),
        ("localhost:1234", "", "localhost:1234"),
        ("127.0.0.1:1234", "", "127.0.0.1:1234"),
        ("[::1]:1234", "", "[::1]:1234"),
    ],
)
def test_the_coordinator_listens_where_the_other_hosts_look_and_no_wider(monkeypatch, address, chosen, bound):
    known = {"debian": "127.0.1.1", "in-dns": "192.0.2.7", "localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1"}

    def resolve(host):
        if host not in known:
            raise socket.gaierror
        return known[host]

    calls = []
    monkeypatch.setattr(socket, "gethostbyname", resolve)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *arguments, **options: calls.append((arguments, options)))
    job = {"NUM_PROCESSES": "2", "PROCESS_ID": "0", "COORDINATOR_ADDRESS": address, "COORDINATOR_BIND_ADDRESS": chosen}
    for name, value in job.items():
        monkeypatch.setenv(f"JAX_{name}", value)
    devices.join_hosts()
    ((arguments, options),) = calls
    assert arguments == (address, 2, 0) and options["coordinator_bind_address"] == bound


def test_a_batch_that_does_not_divide_is_refused(spawn, pairs):
    _, err = made.finished(spawn(*made.pair_flags(pairs, batch_size=7), **FOUR), status=2)
    assert "batch_size 7 does not divide among 4 devices. Try 8." in err


@pytest.mark.parametrize("task", ["detect", "restore"])
def test_bfloat16_keeps_float32_weights_and_nearly_the_same_loss(beams, pairs, task):
    config = laser_jax.get_config(task)
    config.update_from_flattened_dict({"data.path": str(beams if task == "detect" else pairs), "batch_size": 2})
    losses = []
    for config.dtype in ("float32", "bfloat16"):
        job = find_task(config.task)(config)
        shapes = jax.eval_shape(job.init, jax.random.key(0))
        assert {leaf.dtype.name for leaf in jax.tree.leaves(shapes)} == {"float32"}
        rng = np.random.default_rng(0)
        variables = jax.tree.map(lambda leaf: rng.normal(0, 0.05, leaf.shape).astype(np.float32), shapes)  # noqa: B023
        pixels = rng.integers(0, 255, (2, *job.sampler.window, job.sampler.load(0).shape[2]), np.uint8)
        batch = job.sampler.plan(0).labels | job.sampler.arrays(pixels)
        losses.append(jax.jit(job.loss)(variables, batch, jax.random.key(0))[0])
    losses = [sum(terms.values()) for terms in losses]
    assert losses[1].dtype == np.float32
    assert losses[1] != losses[0] and float(losses[1]) == pytest.approx(float(losses[0]), rel=0.02)
