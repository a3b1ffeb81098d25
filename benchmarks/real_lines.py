"""A stripe model beside Steger's method, on real cameras: their F-scores, and their scatter on smooth stretches.

    python benchmarks/real_lines.py "$LASER_JAX_DATA/lines" stripe

Steger's method gets the channel, scale and threshold that score best on each camera's own labels.
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np
import steger
from scipy.spatial import KDTree

import laser_jax
from laser_jax.detect.data import frames
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.targets.stripe import matching
from laser_jax.lines import polylines

SIGMAS = (1, 2, 3.5, 6)
THRESHOLDS = (3, 5, 8, 13, 20, 32)
FLAT_REACH_PX = 4  # Points this near a stretch that is labelled `flat` belong to it.


def matches(labelled: list[frames.Frame], found: list[np.ndarray]) -> list[list[float]]:
    return [matching.matches(frame.truth, points) for frame, points in zip(labelled, found, strict=True)]


def f_score(counts: list[list[float]]) -> float:
    hits, true, right, wrong = np.sum(counts, axis=0)
    recall, precision = hits / max(true, 1), right / max(right + wrong, 1)
    return 2 * recall * precision / max(recall + precision, 1e-9)


def tuned_steger(labelled: list[frames.Frame]) -> list[np.ndarray]:
    """Each frame's points, under the setting that suits these frames best."""
    best_score, best = -1.0, []
    pictures = [frame.read() for frame in labelled]
    for name, sigma in itertools.product(steger.CHANNELS, SIGMAS):
        least = steger.WEAK_SHARE * min(THRESHOLDS)
        ridges = [steger.ridge_points(steger.channel(rgb, name), sigma, least) for rgb in pictures]
        for threshold in THRESHOLDS:
            found = [steger.linked(rgb.shape, ridge, threshold) for rgb, ridge in zip(pictures, ridges, strict=True)]
            score = f_score(matches(labelled, found))
            if score > best_score:
                best_score, best = score, found
    return best


def scatter(points: np.ndarray, flat: np.ndarray) -> float:
    """The RMS distance from a cubic of the points along a smooth stretch, or NaN if most of it was missed."""
    stretch = polylines.resampled(flat)
    distance, nearest = KDTree(stretch).query(points)
    ours = points[(distance < FLAT_REACH_PX) & (nearest > 0) & (nearest < len(stretch) - 1)]
    if len(ours) < len(stretch) / 2:
        return np.nan
    along = (flat[-1] - flat[0]) / np.hypot(*(flat[-1] - flat[0]))
    u, v = ours @ along, ours @ (along[1], -along[0])
    return float(np.std(v - np.polynomial.Polynomial.fit(u, v, 3)(u)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lines", type=Path)
    parser.add_argument("model")
    arguments = parser.parse_args()
    detector = laser_jax.load(arguments.model)
    scores, false_frames, scatters, empty_count = [], np.zeros(2, int), [], 0
    print("| Camera | laser_jax | Steger, tuned |\n|---|---|---|")
    for camera in sorted(path for path in arguments.lines.iterdir() if path.is_dir()):
        labelled = frames.read(str(camera), LabelOptions("stripe")).train
        both = [matching.samples(detector(frame.read())) for frame in labelled], tuned_steger(labelled)
        counts = [matches(labelled, found) for found in both]
        scores.append([f_score(each) for each in counts])
        false_frames += [sum(true == 0 and wrong > 0 for _, true, _, wrong in each) for each in counts]
        empty_count += sum(not frame.truth.present for frame in labelled)
        for index, frame in enumerate(labelled):
            shapes = json.loads((camera / frame.name).with_suffix(".json").read_text())["shapes"]
            flats = [np.array(shape["points"]) - 0.5 for shape in shapes if shape["label"] == "flat"]
            scatters += [[scatter(found[index], flat) for found in both] for flat in flats]
        print(f"| `{camera.name}` | {scores[-1][0]:.3f} | {scores[-1][1]:.3f} |", flush=True)
    print("| Mean | {:.3f} | {:.3f} |".format(*np.mean(scores, axis=0)))
    print(f"| Empty frames with a line, of {empty_count} | {false_frames[0]} | {false_frames[1]} |")
    if found_by_both := [pair for pair in scatters if np.isfinite(pair).all()]:
        ours, theirs = np.median(found_by_both, axis=0)
        print(f"| Median scatter on {len(found_by_both)} smooth stretches | {ours:.3f} px | {theirs:.3f} px |")


if __name__ == "__main__":
    main()
