"""Batches a second from the trainer's dataset, where numpy cuts the windows, and from tf.data's own operations.

    python benchmarks/feed_speed.py

The second pipeline is given every advantage: its images are decoded and its windows are chosen before the clock starts.
"""

import time
from typing import Any

import numpy as np

from laser_jax import runtime
from laser_jax.training import feed
from laser_jax.training.task import Plan, Sampler

tf = runtime.import_tensorflow()

IMAGES, IMAGE_SIDE, STEPS = 64, 512, 1000
# The batch size, the window's side, and the channels and type of the pixels.
RECIPES = {"detect": (16, 192, 3, np.uint8), "restore": (16, 48, 2, np.float32), "srcnn": (128, 33, 2, np.float32)}


def batches_a_second(dataset: Any) -> float:
    batches = dataset.prefetch(2).as_numpy_iterator()
    next(batches)
    start = time.perf_counter()
    return sum(1 for _ in batches) / (time.perf_counter() - start)


def in_tensorflow(images: np.ndarray, plans: list[Plan], side: int) -> Any:
    """Each window is a slice, and `batch` stacks them."""
    places = np.concatenate([np.column_stack([plan.records, plan.corners]) for plan in plans])
    held = tf.Variable(images)  # A constant would be copied into the graph.

    def window(place: Any) -> Any:
        return tf.slice(held, [place[0], place[1], place[2], 0], [1, side, side, -1])[0]

    return tf.data.Dataset.from_tensor_slices(places).map(window).batch(len(plans[0].records))


def main() -> None:
    rng = np.random.default_rng(0)
    print("| Windows of | Numpy | tf.data's operations |\n|---|---|---|")
    for name, (batch_size, side, channels, dtype) in RECIPES.items():
        images = rng.integers(256, size=(IMAGES, IMAGE_SIDE, IMAGE_SIDE, channels)).astype(dtype)
        places = rng.integers((IMAGES, IMAGE_SIDE - side, IMAGE_SIDE - side), size=(STEPS, batch_size, 3))
        plans = [Plan(batch[:, 0], batch[:, 1:]) for batch in places]
        sampler = Sampler(plans.__getitem__, images.__getitem__, (side, side), [images[0].nbytes] * IMAGES, IMAGES)
        ours = batches_a_second(feed.dataset(feed.batch_maker(sampler), range(STEPS)))
        print(f"| `{name}` | {ours:.0f} | {batches_a_second(in_tensorflow(images, plans, side)):.0f} |")


if __name__ == "__main__":
    main()
