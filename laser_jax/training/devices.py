"""The mesh, and the little that hosts have to say to each other."""

import ipaddress
import os
import socket
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from laser_jax.messages import UserError, choose, progress
from laser_jax.training import stopping


def join_hosts() -> None:
    """Join the job's other processes: those named by JAX_* variables, or else the ones that Slurm or a TPU pod has."""
    if jax.distributed.is_initialized():
        return
    # This service would take SIGTERM for itself, and only note it. JAX 0.7 has no switch for it.
    if "jax_enable_preemption_service" in jax.config.values:
        jax.config.update("jax_enable_preemption_service", False)
    with stopping.sigterm_kills():  # Python can't run a handler while JAX waits, for minutes, for the other hosts.
        _initialize()
    # Only the first host writes compiled programs. On its next start it would skip the autotuning that GPU hosts share,
    # and the others would wait for it for ever.
    if jax.default_backend() == "gpu" and jax.process_count() > 1:
        jax.config.update("jax_enable_compilation_cache", False)


def _initialize() -> None:
    if "JAX_NUM_PROCESSES" in os.environ:
        if missing := [name for name in ("JAX_COORDINATOR_ADDRESS", "JAX_PROCESS_ID") if name not in os.environ]:
            raise UserError(f"JAX_NUM_PROCESSES is set, so {' and '.join(missing)} must be too.")
        address = os.environ["JAX_COORDINATOR_ADDRESS"]
        jax.distributed.initialize(
            address,
            int(os.environ["JAX_NUM_PROCESSES"]),
            int(os.environ["JAX_PROCESS_ID"]),
            cluster_detection_method="deactivate",
            coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS") or _bind_address(address),
        )
    else:
        try:
            jax.distributed.initialize()
        except ValueError:
            raise UserError(
                "distributed is set, but this is no Slurm job or TPU pod. Unset it, or give each process "
                "JAX_NUM_PROCESSES, JAX_PROCESS_ID and JAX_COORDINATOR_ADDRESS."
            ) from None


def _bind_address(address: str) -> str:
    """Where the coordinator listens: on its own address, and not on every interface as JAX would have it.

    Debian gives a machine's own name the address 127.0.1.1, which no other host can reach. Nothing then tells which
    interface the others know by that name, so the coordinator has to listen on all of them.
    """
    host, _, port = address.rpartition(":")
    if host == "localhost":
        return address
    try:
        resolved = socket.gethostbyname(host)
    except OSError:  # An IPv6 address, or a name that JAX will wait for.
        return address
    is_name = resolved != host
    return f"[::]:{port}" if is_name and ipaddress.ip_address(resolved).is_loopback else address


def is_lead() -> bool:
    """Whether this is the one process that writes logs and scores."""
    return jax.process_index() == 0


def replicated() -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec())


def split_by_example() -> NamedSharding:
    """For arrays of steps × batch × anything."""
    return NamedSharding(replicated().mesh, PartitionSpec(None, "data"))


def host_rows(batch_size: int) -> slice:
    """This host's share of a batch."""
    count = jax.device_count()
    if batch_size % count:
        nearest = max(1, round(batch_size / count)) * count
        raise UserError(f"batch_size {batch_size} does not divide among {count} devices. Try {nearest}.")
    share = batch_size // jax.process_count()
    return slice(jax.process_index() * share, (jax.process_index() + 1) * share)


def replicate[T](tree: T) -> T:
    """Put values that every host holds on every device."""
    return jax.tree.map(lambda leaf: jax.make_array_from_process_local_data(replicated(), np.asarray(leaf)), tree)


def local_copy[T](tree: T) -> T:
    """Replicated values as this host's first device holds them."""
    return jax.tree.map(lambda leaf: leaf.addressable_data(0), tree)


def any_host(flag: bool) -> bool:
    return flag if jax.process_count() == 1 else bool(multihost_utils.process_allgather(np.array(flag)).any())


def agree(number: int) -> bool:
    """Wait for every host, and tell whether all gave this number."""
    return jax.process_count() == 1 or bool((multihost_utils.process_allgather(np.array(number)) == number).all())


def map_across_hosts[T](work: Callable[[T], Any], items: Sequence[T], label: str) -> np.ndarray:
    """Stack `work(item)` for all items. Each is worked by exactly one host, and every host gets every result."""
    hosts = jax.process_count()
    # A host with too few items repeats the last, to give its results the common shape. Those are dropped below.
    share = np.minimum(np.arange(-(-len(items) // hosts)) * hosts + jax.process_index(), len(items) - 1)
    results = np.stack([np.asarray(work(items[i]), np.float32) for i in progress(share, label, len(share))])
    if hosts == 1:
        return results
    return multihost_utils.process_allgather(results).swapaxes(0, 1).reshape(-1, *results.shape[1:])[: len(items)]


def compute_dtype(name: str) -> Any:
    """The type that layers compute in. Weights, heat maps and coordinates are always float32."""
    device = jax.local_devices()[0]
    native = device.platform == "tpu" or (device.platform == "gpu" and float(device.compute_capability) >= 8)
    auto = jnp.bfloat16 if native else jnp.float32
    return choose({"auto": auto, "float32": jnp.float32, "bfloat16": jnp.bfloat16}, name, "dtype")


def describe() -> str:
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} × {jax.devices()[0].device_kind}{hosts}"
