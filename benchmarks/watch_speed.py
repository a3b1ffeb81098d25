"""Two beams at 1920×1080: the frames a second of a taught site, against a model that searches the whole frame.

    python -m benchmarks.watch_speed

Both go through the same watcher, on frames that are already decoded. The time is the processor's, summed over threads,
so other work on the machine matters little.
"""

import json
import math
import time

import numpy as np

import laser_jax
from benchmarks.watch_shift import Episode, Scene
from laser_jax.media.live import Tick
from laser_jax.monitor import teaching
from laser_jax.monitor.footage import Clip
from laser_jax.monitor.judges import Judge, ModelJudge, SiteJudge
from laser_jax.monitor.settings import Settings
from laser_jax.monitor.status import Beam
from laser_jax.monitor.watching import Watcher

RATE = 25


def frames_a_second(judge: Judge, frames: list[np.ndarray], count: int) -> float:
    watcher = Watcher(judge, Settings(), [])
    ticks = [Tick(number / RATE, number, frames[number % len(frames)]) for number in range(len(frames) + count)]
    watcher.watch_recording(ticks[: len(frames)])
    started = time.process_time()
    watcher.watch_recording(ticks[len(frames) :])
    return count / (time.process_time() - started)


def main() -> None:
    scene = Scene((1920, 1080))
    frames = [scene.frame(Episode(1)) for _ in range(4)]
    site, _ = teaching.teach([Clip(frames[0], frames)], laser_jax.load("stripe"))
    rates = {"site": frames_a_second(SiteJudge(site), frames, 200)}
    for model in ("stripe", "beam"):
        rates[model] = frames_a_second(ModelJudge(laser_jax.load(model), Beam(model, 0, math.inf, 0)), frames, 12)
    ratios = {f"site_over_{model}": rates["site"] / rates[model] for model in ("stripe", "beam")}
    print(json.dumps({"beams": len(site.beams)} | {name: round(value, 1) for name, value in (rates | ratios).items()}))


if __name__ == "__main__":
    main()
