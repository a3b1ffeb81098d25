"""The bundled detectors' speed: beside OpenCV on frames of 1000×1000, and on twelve frame sizes against one.

python benchmarks/detector_speed.py shaft
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import opencv_baseline
import steger
from PIL import Image

import laser_jax
from laser_jax import runtime

FRAMES = 60
PEERS = {"beam": opencv_baseline.find_beam, "stripe": steger.find, "spot": steger.find}
SIZES = [(320 + 110 * step, 240 + 75 * step) for step in range(12)]


def rates(model: str, pictures: list[np.ndarray]) -> np.ndarray:
    """Frames a second of the model and of its peer. They take turns, so that both meet the same load."""
    finders = laser_jax.load(model), PEERS[model]
    seconds = np.zeros((len(pictures), 2))
    for row, pixels in zip(seconds, pictures, strict=True):
        for column, find in enumerate(finders):
            start = time.perf_counter()
            find(pixels)
            row[column] = time.perf_counter() - start
    return 1 / seconds[1:].mean(axis=0)  # The first frame pays for compiling.


def cold_seconds(model: str, picture: np.ndarray, sizes: list[tuple[int, int]]) -> float:
    """The whole `predict` command on a folder of these sizes, with nothing compiled beforehand."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").mkdir()
        for number, size in enumerate(sizes):
            Image.fromarray(picture).resize(size).save(Path(folder, "in", f"{number}.jpg"))
        flags = [f"--model={model}", f"--input={folder}/in", f"--output={folder}/out"]
        environment = os.environ | {"LASER_JAX_CACHE": f"{folder}/cache"}
        start = time.perf_counter()
        command = [sys.executable, "-m", "laser_jax.main", "predict", *flags]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shaft", type=Path)
    paths = sorted(parser.parse_args().shaft.glob("Image/*.jpg"))[:FRAMES]
    runtime.keep_freed_memory()
    pictures = [np.asarray(Image.open(path)) for path in paths]
    print("| Model | Frames a second | OpenCV | Ratio | Twelve sizes against one |\n|---|---|---|---|---|")
    for model in PEERS:
        ours, theirs = rates(model, pictures)
        many, one = (cold_seconds(model, pictures[0], sizes) for sizes in (SIZES, [SIZES[6]] * len(SIZES)))
        print(f"| `{model}` | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} | {many / one:.2f} |", flush=True)


if __name__ == "__main__":
    main()
