"""The bundled detectors' speed as a ratio to OpenCV's, through each interface and at three frame sizes.

    python benchmarks/detector_speed.py "$LASER_JAX_DATA/lines" python|commands|sizes

The peer of `beam` is the Hough baseline, and that of the others is Steger's method. They take turns with the model, so
that both meet the same load. A ratio above 1 means that the model is the quicker.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import cv2
import numpy as np
import opencv_baseline
import steger

import laser_jax
from laser_jax import runtime
from laser_jax.detect.data.frames import read_rgb
from laser_jax.media import images, video

PEERS = {"stripe": steger.find, "beam": opencv_baseline.find_beam, "spot": steger.find}
SIZES = {"640×480": (640, 480), "1000×1000": (1000, 1000), "1080p": (1920, 1080), "4K": (3840, 2160)}
ROUNDS = 3
HELD_FRAMES = 5  # Each still lasts this many frames of the video, and moves a pixel in each.
MIXED_SIZES = [(320 + 110 * step, 240 + 75 * step) for step in range(12)]


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def resized(stills: list[np.ndarray], size: tuple[int, int]) -> list[np.ndarray]:
    return [cv2.resize(still, size, interpolation=cv2.INTER_CUBIC) for still in stills]


def command(*arguments: str, **environment: str) -> None:
    line = [sys.executable, "-m", "laser_jax.main", *arguments]
    subprocess.run(line, env=os.environ | environment, check=True, capture_output=True)


def in_python(stills: list[np.ndarray]) -> None:
    """Medians over the frames. The first round pays for compiling, and is left out."""
    print("| Model | " + " | ".join(SIZES) + " |\n|---|" + "---|" * len(SIZES))
    for model, peer in PEERS.items():
        detector, cells = laser_jax.load(model), []
        for size in SIZES.values():
            frames = resized(stills, size)
            times = [[(seconds(detector, frame), seconds(peer, frame)) for frame in frames] for _ in range(ROUNDS)]
            ours, theirs = np.min(times[1:], axis=0).T
            cells.append(f"{np.median(theirs / ours):.2f} ({1000 * np.median(ours):.1f} ms)")
        print(f"| `{model}` | " + " | ".join(cells) + " |", flush=True)


def through_commands(stills: list[np.ndarray]) -> None:
    """The peer decodes the same files. What a command takes on one frame counts as its start, and is given apart."""

    def steger_on_video(path: Path) -> None:
        with av.open(str(path)) as file:
            for frame in file.decode(video=0):
                steger.find(frame.to_ndarray(format="rgb24"))

    def steger_on_folder(folder: Path) -> None:
        for path in folder.iterdir():
            steger.find(read_rgb(path))

    print("| `predict --model=stripe --nooverlays` on | Frames a second | Ratio | Start |\n|---|---|---|---|")
    for name in ("640×480", "1080p", "4K"):
        with tempfile.TemporaryDirectory() as scratch:
            root, frames = Path(scratch), resized(stills, SIZES[name])
            moving = (np.roll(frame, shift, axis=1) for frame in frames for shift in range(HELD_FRAMES))
            with video.writer(root / "clip.mp4") as add:
                for number, frame in enumerate(moving):
                    add(frame, number / 25)
                    images.write(root / f"folder/{number}.jpg", [frame])
            with video.writer(root / "still.mp4") as add:
                add(frames[0], 0)

            def predict(source: str, root: Path = root) -> float:
                flags = f"--input={root / source}", f"--output={root / 'out'}", "--nooverlays"
                return seconds(command, "predict", "--model=stripe", *flags)

            predict("clip.mp4")  # It fills the cache of compiled programs.
            for kind, source, one_frame, peer in (
                ("a video", "clip.mp4", "still.mp4", steger_on_video),
                ("a folder", "folder", "folder/0.jpg", steger_on_folder),
            ):
                times = [(predict(one_frame), predict(source), seconds(peer, root / source)) for _ in range(ROUNDS)]
                start, whole, theirs = np.median(times, axis=0)
                ours = whole - start
                rate = len(frames) * HELD_FRAMES / ours
                print(f"| {kind} at {name} | {rate:.0f} | {theirs / ours:.2f} | {start:.1f} s |", flush=True)


def on_mixed_sizes(stills: list[np.ndarray]) -> None:
    """The whole `predict` command on twelve frame sizes against one, with nothing compiled beforehand."""
    for model in PEERS:
        times = []
        for sizes in (MIXED_SIZES, itertools.repeat(MIXED_SIZES[6], len(MIXED_SIZES))):
            with tempfile.TemporaryDirectory() as folder:
                for number, size in enumerate(sizes):
                    images.write(Path(folder, f"in/{number}.jpg"), resized(stills[:1], size))
                flags = f"--model={model}", f"--input={folder}/in", f"--output={folder}/out"
                times.append(
                    seconds(
                        lambda flags=flags, cache=f"{folder}/cache": command("predict", *flags, LASER_JAX_CACHE=cache)
                    )
                )
        print(f"`{model}`: {times[0]:.1f} s on twelve sizes, and {times[1]:.1f} s on one", flush=True)


def main() -> None:
    parts = {"python": in_python, "commands": through_commands, "sizes": on_mixed_sizes}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lines", type=Path)
    parser.add_argument("part", choices=parts)
    arguments = parser.parse_args()
    runtime.keep_freed_memory()
    parts[arguments.part]([read_rgb(path) for path in sorted(arguments.lines.glob("*/*.jpg"))])


if __name__ == "__main__":
    main()
