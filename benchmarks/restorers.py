"""The bundled restorers, untrained by the user: `denoise` beside BM3D, which is told the level, and `x2` and `x4`.

pip install bm3d && python benchmarks/restorers.py "$LASER_JAX_DATA/restore" [--nobm3d]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import laser_jax
from laser_jax.media import images
from laser_jax.restore.metrics import psnr


def scored(function: Callable[[np.ndarray], np.ndarray], folder: Path, level: int) -> tuple[float, float]:
    """The mean PSNR under unclipped noise, and the median seconds for an image."""
    config, seconds = laser_jax.get_config("restore"), []
    config.data.noise, config.data.clip_noise = level, False

    def timed(image: np.ndarray) -> np.ndarray:
        start = time.perf_counter()
        result = function(image)
        seconds.append(time.perf_counter() - start)
        return result

    return laser_jax.evaluate(timed, folder, config=config).scores["psnr"], float(np.median(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("restore", type=Path)
    parser.add_argument("--nobm3d", action="store_true")
    arguments = parser.parse_args()
    denoise, set5, set12 = laser_jax.load("denoise"), arguments.restore / "Set5", arguments.restore / "Set12"
    scored(denoise, set12, 1)  # It compiles for each size.
    for level in (15, 25, 50):
        ours, our_s = scored(denoise, set12, level)
        line = f"Set12, noise {level}: {ours:.2f} dB"
        if not arguments.nobm3d:
            import bm3d

            theirs, their_s = scored(lambda image, level=level: bm3d.bm3d(image, level / 255), set12, level)
            line += f". BM3D has {theirs:.2f} dB, and takes {their_s / our_s:.0f} times as long"
        print(line, flush=True)
    for folder in (set5, set12):
        changes = [psnr(denoise(clean), clean, 255) for clean in map(images.read, sorted(folder.iterdir()))]
        print(f"{folder.name}, clean: {np.mean(changes):.1f} dB against the input, and {min(changes):.1f} at the least")
    for model in ("x2", "x4"):
        print(f"Set5, {model}: {laser_jax.evaluate(model, set5).scores['psnr']:.2f} dB")


if __name__ == "__main__":
    main()
