"""Two ways to turn a sampler's plans into batches on the devices. Both give the same batches.

A feed yields the inputs of one call of the training step: arrays of steps × batch × anything.
"""

import functools
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Shaped

from laser_jax import runtime
from laser_jax.messages import UserError, progress
from laser_jax.training import devices
from laser_jax.training.task import Batch, Sampler

MAX_ON_DEVICE_BYTES = 6 << 30


def cut(image: np.ndarray, top: int, left: int, out: np.ndarray) -> None:
    """Copy a window of the image into `out`, which holds zeros."""
    part = image[max(top, 0) : max(top + out.shape[0], 0), max(left, 0) : max(left + out.shape[1], 0)]
    row, column = max(-top, 0), max(-left, 0)
    out[row : row + part.shape[0], column : column + part.shape[1]] = part


def streamed(sampler: Sampler, starts: range, rows: slice) -> Generator[Batch]:
    """Decode and cut on the host, in tf.data's threads."""
    tf = runtime.import_tensorflow()
    load = functools.lru_cache(maxsize=sampler.cached_records)(sampler.load)
    failures: list[Exception] = []

    def assemble(start: int) -> Batch:
        batch = _plans(sampler, range(start, start + starts.step), rows)
        records, corners = batch.pop("records"), batch.pop("corners")
        first = load(int(records.flat[0]))
        windows = np.zeros((records.size, *sampler.window, first.shape[2]), first.dtype)
        for out, record, corner in zip(windows, records.ravel().tolist(), corners.reshape(-1, 2).tolist(), strict=True):
            cut(load(record), corner[0], corner[1], out)
        return batch | {"pixels": windows.reshape(*records.shape, *windows.shape[1:])}

    def assemble_flat(start: np.ndarray) -> list[np.ndarray]:
        try:
            return jax.tree.leaves(assemble(int(start)))
        except Exception as error:  # TensorFlow would bury it in an error of its own.
            failures.append(error)
            raise StopIteration from None

    leaves, structure = jax.tree.flatten(assemble(starts.start))
    options = tf.data.Options()
    options.autotune.enabled = False  # Closing the feed can wait up to a minute for the tuner's thread to wake.
    dataset = (
        tf.data.Dataset.range(starts.start, starts.stop, starts.step)
        .map(
            lambda start: tuple(tf.numpy_function(assemble_flat, [start], [leaf.dtype for leaf in leaves])),
            num_parallel_calls=max(2, jax.local_device_count() * (1 if jax.default_backend() == "cpu" else 8)),
            deterministic=True,
        )
        .prefetch(2)
        .with_options(options)
    )
    try:
        for flat in dataset.as_numpy_iterator():
            yield _to_devices(jax.tree.unflatten(structure, flat))
    except tf.errors.OpError:
        if not failures:
            raise
    if failures:
        raise failures[0]


def on_device(sampler: Sampler, starts: range, rows: slice) -> Generator[Batch]:
    """Keep every record in the devices' memory and cut windows there. It needs no TensorFlow."""
    if (total := sum(sampler.record_bytes)) > MAX_ON_DEVICE_BYTES:
        raise UserError(
            f"Decoded, this set takes {total / 2**30:.1f} GB, and data.on_device holds at most "
            f"{MAX_ON_DEVICE_BYTES >> 30} GB. Turn it off."
        )
    atlas, places = devices.replicate(_atlas(sampler.load, len(sampler.record_bytes)))
    gather = jax.jit(_gather, static_argnames="window", out_shardings=devices.split_by_example())
    for start in starts:
        batch = _to_devices(_plans(sampler, range(start, start + starts.step), rows))
        pixels = gather(atlas, places, batch.pop("records"), batch.pop("corners"), window=sampler.window)
        yield batch | {"pixels": pixels}


def _plans(sampler: Sampler, steps: range, rows: slice) -> Batch:
    plans = [sampler.plan(step) for step in steps]
    fields = [{"records": p.records.astype(np.int32), "corners": p.corners.astype(np.int32), **p.labels} for p in plans]
    return {name: np.stack([field[name][rows] for field in fields]) for name in fields[0]}


def _to_devices(batch: Batch) -> Batch:
    sharding = devices.split_by_example()
    return {name: jax.make_array_from_process_local_data(sharding, array) for name, array in batch.items()}


def _atlas(load: Callable[[int], np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """All records' pixels end to end, and each record's start, height and width."""
    with ThreadPoolExecutor() as pool:
        records = list(progress(pool.map(load, range(count)), "Loading", count))
    sizes = np.array([record.shape[:2] for record in records])
    areas = sizes.prod(axis=1)
    if areas.sum() >= 2**31:
        raise UserError("data.on_device holds at most 2 billion pixels. Turn it off.")
    atlas = np.concatenate([record.reshape(-1, record.shape[2]) for record in records])
    return atlas, np.column_stack([areas.cumsum() - areas, sizes]).astype(np.int32)


def _gather(
    atlas: Shaped[Array, "pixels channels"],
    places: Int[Array, "records 3"],
    records: Int[Array, "steps batch"],
    corners: Int[Array, "steps batch 2"],
    window: tuple[int, int],
) -> Shaped[Array, "steps batch height width channels"]:
    start, height, width = jnp.moveaxis(places[records], -1, 0)[..., None, None]
    row = corners[..., 0, None, None] + jnp.arange(window[0])[:, None]
    column = corners[..., 1, None, None] + jnp.arange(window[1])
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    return jnp.where(inside[..., None], atlas[jnp.where(inside, start + row * width + column, 0)], 0)
