"""From a sampler's plans to batches: as a `tf.data.Dataset`, or without TensorFlow. Both give the same batches.

A feed yields the inputs of one call of the training step, on the devices: arrays of steps × batch × anything.
"""

import functools
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Shaped

from laser_jax import runtime
from laser_jax.media import overlap
from laser_jax.messages import UserError, progress
from laser_jax.training import devices
from laser_jax.training.task import Batch, Sampler

HOST_ROOM_BYTES = 6 << 30  # What data.on_device may hold on a CPU, which states no limit of its own.
PAGE_PIXELS = 256  # The atlas is indexed by page and pixel, as one 32-bit index ends at 2 billion.


def cut(image: np.ndarray, top: int, left: int, out: np.ndarray) -> None:
    """Copy a window of the image into `out`, which holds zeros."""
    part = image[max(top, 0) : max(top + out.shape[0], 0), max(left, 0) : max(left + out.shape[1], 0)]
    row, column = max(-top, 0), max(-left, 0)
    out[row : row + part.shape[0], column : column + part.shape[1]] = part


def batch_maker(sampler: Sampler, rows: slice = slice(None)) -> Callable[[int], Batch]:
    """Give the function from a step to these rows of its batch, which keeps the records that it has decoded."""
    load = functools.lru_cache(maxsize=sampler.cached_records)(sampler.load)

    def batch(step: int) -> Batch:
        plan = sampler.plan(step)
        records, corners = plan.records[rows].tolist(), plan.corners[rows].tolist()
        first = load(records[0])
        windows = np.zeros((len(records), *sampler.window, first.shape[2]), first.dtype)
        for out, record, corner in zip(windows, records, corners, strict=True):
            cut(load(record), corner[0], corner[1], out)
        if degrade := sampler.degrade:
            numbers = range(len(plan.records))[rows]
            windows = np.stack([degrade(window, step, row) for window, row in zip(windows, numbers, strict=True)])
        return {name: labels[rows] for name, labels in plan.labels.items()} | sampler.arrays(windows)

    return batch


def dataset(make_batch: Callable[[int], Batch], steps: range) -> Any:
    """The batches of these steps, as a `tf.data.Dataset` of dicts. They are cut in tf.data's threads."""
    tf = runtime.import_tensorflow()
    first = make_batch(steps.start)

    def at(step: Any) -> Batch:
        arrays = tf.numpy_function(
            lambda step: list(make_batch(int(step)).values()), [step], [array.dtype for array in first.values()]
        )
        return {
            name: tf.ensure_shape(array, first[name].shape)
            for name, array in zip(first, tf.nest.flatten(arrays), strict=True)
        }

    options = tf.data.Options()
    options.autotune.enabled = False  # Closing the feed can wait up to a minute for the tuner's thread to wake.
    numbers = tf.data.Dataset.range(steps.start, steps.stop)
    return numbers.map(at, num_parallel_calls=_threads(), deterministic=True).with_options(options)


def streamed(sampler: Sampler, starts: range, rows: slice) -> Generator[Batch]:
    make_batch, failures = batch_maker(sampler, rows), list[Exception]()

    def noting_failures(step: int) -> Batch:
        try:
            return make_batch(step)
        except Exception as error:  # TensorFlow would bury it in an error of its own.
            failures.append(error)
            raise StopIteration from None

    try:
        yield from _calls(dataset(noting_failures, range(starts.start, starts[-1] + starts.step)), starts.step)
    except Exception:
        if not failures:
            raise
    if failures:
        raise failures[0]


def first_batch(batches: Any, batch_size: int) -> Batch:
    """Of a user's dataset, once it is checked to be one of batches."""
    is_dataset = isinstance(batches, runtime.import_tensorflow().data.Dataset)
    if not (is_dataset and isinstance(batches.element_spec, dict)):
        raise UserError("The dataset must be a tf.data.Dataset of dicts, as `laser_jax.build(config).dataset` is.")
    first = next(batches.as_numpy_iterator(), None)
    if first is None:
        raise UserError("The dataset is empty.")
    if any(np.shape(array)[:1] != (batch_size,) for array in first.values()):
        shapes = {name: np.shape(array) for name, array in first.items()}
        raise UserError(f"The dataset gives {shapes}, and batch_size is {batch_size}. Batch it to that size.")
    return first


def of_own_dataset(batches: Any, starts: range, rows: slice, batch_size: int) -> Generator[Batch]:
    """A user's dataset, from the batch that this step would have. It is repeated, less any last, smaller batch."""
    tf = runtime.import_tensorflow()
    whole = batches.filter(lambda batch: tf.shape(tf.nest.flatten(batch)[0])[0] == batch_size)
    own_rows = whole.repeat().skip(starts.start).map(lambda batch: {name: each[rows] for name, each in batch.items()})
    try:
        yield from _calls(own_rows, starts.step)
    except tf.errors.OpError as error:
        raise UserError(f"The dataset failed: {error.message}") from None


def _calls(batches: Any, steps_a_call: int) -> Generator[Batch]:
    if steps_a_call == 1:  # tf.data would copy each batch to stack it.
        stacked = (jax.tree.map(lambda array: array[None], batch) for batch in batches.prefetch(2).as_numpy_iterator())
    else:
        stacked = batches.batch(steps_a_call).prefetch(2).as_numpy_iterator()
    yield from map(_to_devices, stacked)


def on_device(sampler: Sampler, starts: range, rows: slice) -> Generator[Batch]:
    """Keep every record in the devices' memory and cut windows there. It needs no TensorFlow."""
    if sampler.degrade:  # That happens on the host, so the windows are cut there too.
        make_batch = batch_maker(sampler, rows)

        def call(start: int) -> Batch:
            batches = [make_batch(step) for step in range(start, start + starts.step)]
            return jax.tree.map(lambda *arrays: np.stack(arrays), *batches)

        yield from map(_to_devices, overlap.mapped(call, starts, _threads()))
        return
    if (total := sum(sampler.record_bytes)) > (room := _room_bytes()):
        raise UserError(
            f"Decoded, this set takes {total / 2**30:.1f} GB, and data.on_device holds at most "
            f"{room / 2**30:.1f} GB here. Turn it off."
        )
    atlas, places = devices.replicate(_atlas(sampler.load, len(sampler.record_bytes)))

    @functools.partial(jax.jit, out_shardings=devices.split_by_example())
    def gather(atlas: Array, places: Array, records: Array, corners: Array) -> Batch:
        return jax.vmap(sampler.arrays)(_gather(atlas, places, records, corners, sampler.window))

    for start in starts:
        batch = _to_devices(_plans(sampler, range(start, start + starts.step), rows))
        arrays = gather(atlas, places, batch.pop("records"), batch.pop("corners"))
        yield batch | arrays


def _threads() -> int:
    """For cutting batches on the host. On a CPU they compete with the step itself."""
    return max(2, jax.local_device_count() * (1 if jax.default_backend() == "cpu" else 8))


def _room_bytes() -> int:
    """Half of the memory that JAX may take on a device. The rest is for the step."""
    stats = jax.local_devices()[0].memory_stats()
    return stats["bytes_limit"] // 2 if stats else HOST_ROOM_BYTES


def _plans(sampler: Sampler, steps: range, rows: slice) -> Batch:
    plans = [sampler.plan(step) for step in steps]
    fields = [{"records": p.records.astype(np.int32), "corners": p.corners.astype(np.int32), **p.labels} for p in plans]
    return {name: np.stack([field[name][rows] for field in fields]) for name in fields[0]}


def _to_devices(batch: Batch) -> Batch:
    sharding = devices.split_by_example()
    return {name: jax.make_array_from_process_local_data(sharding, array) for name, array in batch.items()}


def _atlas(load: Callable[[int], np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """All records' pixels end to end, each from a new page, and each record's first page, height and width."""
    with ThreadPoolExecutor() as pool:
        records = list(progress(pool.map(load, range(count)), "Loading", count))
    sizes = np.array([record.shape[:2] for record in records])
    pages = -(-sizes.prod(axis=1) // PAGE_PIXELS)
    firsts, channels = pages.cumsum() - pages, records[0].shape[2]
    atlas = np.zeros((pages.sum(), PAGE_PIXELS, channels), records[0].dtype)
    for first, record in zip(firsts, records, strict=True):
        atlas[first:].ravel()[: record.size] = record.ravel()
    return atlas, np.column_stack([firsts, sizes]).astype(np.int32)


def _gather(
    atlas: Shaped[Array, "pages pixels channels"],
    places: Int[Array, "records 3"],
    records: Int[Array, "steps batch"],
    corners: Int[Array, "steps batch 2"],
    window: tuple[int, int],
) -> Shaped[Array, "steps batch height width channels"]:
    first_page, height, width = jnp.moveaxis(places[records], -1, 0)[..., None, None]
    row = corners[..., 0, None, None] + jnp.arange(window[0])[:, None]
    column = corners[..., 1, None, None] + jnp.arange(window[1])
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    page, pixel = jnp.divmod(jnp.where(inside, row * width + column, 0), PAGE_PIXELS)
    return jnp.where(inside[..., None], atlas[first_page + page, pixel], 0)
