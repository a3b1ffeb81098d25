"""Whether a detector gives the same answer when the same frames are resized.

    python benchmarks/resolutions.py stripe "$LASER_JAX_DATA/lines"

It takes a spread of the frames that have a target. Answers are scaled back, and scored in the original frame's pixels.
"""

import argparse
import dataclasses

import numpy as np
from PIL import Image

import laser_jax
from laser_jax.detect import scores
from laser_jax.detect.data import frames
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.detection import Detection
from laser_jax.detect.model.scanning import enlarged_points
from laser_jax.training.sampling import spread

ZOOMS = (0.5, 1, 2, 4)
FRAMES = 20
SHOWN = ("f_score", "hit_rate_5px", "miss_rate")


def scaled(detection: Detection, factor: float) -> Detection:
    stripes = [dataclasses.replace(each, points=enlarged_points(each.points, factor)) for each in detection.stripes]
    points = None if detection.points is None else enlarged_points(detection.points, factor)
    return dataclasses.replace(detection, points=points, stripes=stripes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    arguments = parser.parse_args()
    detector = laser_jax.load(arguments.model)
    data = frames.read(arguments.data, LabelOptions(detector.target.name))
    chosen = spread([frame for frame in data.train + data.val if frame.truth.present], FRAMES)
    for zoom in ZOOMS:
        outcomes = []
        for frame in chosen:
            size = int(frame.width * zoom), int(frame.height * zoom)
            box = 0, 0, size[0] / zoom, size[1] / zoom
            picture = Image.fromarray(frame.read()).resize(size, Image.Resampling.BICUBIC, box)
            outcomes.append(
                scores.compare(detector.target, frame.truth, scaled(detector(np.asarray(picture)), 1 / zoom))
            )
        summary = scores.summarise(detector.target, outcomes)
        print(f"×{zoom}: " + ", ".join(f"{name} {summary[name]:.3f}" for name in SHOWN if name in summary), flush=True)


if __name__ == "__main__":
    main()
