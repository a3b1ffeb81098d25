"""A classical beam finder beside a trained detector: their scores, and their speed in the same run.

python benchmarks/opencv_baseline.py shaft runs/detect-path=shaft
"""

import argparse
import time

import cv2
import numpy as np

import laser_jax
from laser_jax import runtime
from laser_jax.detect import geometry, scores, targets
from laser_jax.detect.data import frames
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.detection import Detection

SHOWN = ("median_error_px", "hit_rate_1px", "hit_rate_3px", "presence_accuracy")


def find_beam(rgb: np.ndarray) -> Detection:
    """Redness that stands out from its row, the longest steep Hough line in it, and that line's extent."""
    red, green, blue = cv2.split(rgb.astype(np.float32))
    redness = red - (green + blue) / 2
    mask = (redness - cv2.blur(redness, (21, 1)) > 10).astype(np.uint8)
    found = cv2.HoughLinesP(mask, 1, np.pi / 360, 50, minLineLength=80, maxLineGap=100)
    lines = [] if found is None else found.reshape(-1, 2, 2).astype(float)
    steep = [line for line in lines if abs(geometry.tilt_deg(line)) < 35]
    if not steep:
        return Detection(False, 0, None)
    line = max(steep, key=geometry.length)
    lit = cv2.findNonZero(mask).reshape(-1, 2).astype(np.float32)
    centre, along = line[0], (line[1] - line[0]) / geometry.length(line)
    for _ in range(2):
        near = lit[np.abs((lit - centre) @ (along[1], -along[0])) < 3]
        along, centre = cv2.fitLine(near, cv2.DIST_HUBER, 0, 0.01, 0.01).reshape(2, 2)
    places = np.sort((near - centre) @ along)
    places = places[:-4][places[4:] - places[:-4] < 4] if len(places) > 20 else places  # Lone pixels are noise.
    if not len(places):
        return Detection(False, 0, None)
    return Detection(True, 1, centre + np.outer([places[0], places[-1] + 1], along))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("model")
    arguments = parser.parse_args()
    runtime.keep_freed_memory()
    beam = targets.named("beam")
    finders = {"OpenCV": find_beam, "laser_jax": laser_jax.load(arguments.model)}
    labelled = frames.read(arguments.data, LabelOptions("beam"), ("val",)).val
    outcomes, seconds = ({name: [] for name in finders} for _ in range(2))
    for frame in labelled:
        pixels = frame.read()
        for name, find in finders.items():  # By turns, so that both meet the same load on the machine.
            start = time.perf_counter()
            found = find(pixels)
            seconds[name].append(time.perf_counter() - start)
            outcomes[name].append(scores.compare(beam, frame.truth, found))
    rates = {name: 1 / np.mean(seconds[name][1:]) for name in finders}  # The first frame pays for compiling.
    print(f"| | {' | '.join(SHOWN)} | frames a second |\n|---|{'---|' * (len(SHOWN) + 1)}")
    for name in finders:
        summary = scores.summarise(beam, outcomes[name])
        print(f"| {name} | {' | '.join(f'{summary[key]:.3f}' for key in SHOWN)} | {rates[name]:.0f} |")
    print(f"laser_jax runs at {rates['laser_jax'] / rates['OpenCV']:.2f} times OpenCV's rate.")


if __name__ == "__main__":
    main()
