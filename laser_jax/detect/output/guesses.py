"""The frames of a video that are most worth labelling, with the detector's guesses as LabelMe files."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from laser_jax.detect.data.formats import labelme
from laser_jax.detect.predictor import Detector
from laser_jax.media import files, images, video
from laser_jax.messages import say


def choose_frames(confidences: Float[np.ndarray, " frames"], threshold: float, count: int) -> set[int]:
    """One frame from each of `count` equal stretches: alternately its middle frame and its least certain one.

    The least certain frame of the whole video is always among them.
    """
    margins = np.abs(confidences - threshold)
    stretches = np.array_split(np.arange(len(margins)), min(count, len(margins)))
    least_certain = next(index for index, stretch in enumerate(stretches) if margins.argmin() in stretch)
    chosen = set()
    for index, stretch in enumerate(stretches):
        if index % 2 == least_certain % 2:
            chosen.add(int(stretch[margins[stretch].argmin()]))
        else:
            chosen.add(int(stretch[len(stretch) // 2]))
    return chosen


def write(detector: Detector, path: Path, confidences: np.ndarray, count: int, folder: Path, stem: str) -> None:
    """A frame whose label or image is there already is left alone."""
    wanted, written = choose_frames(confidences, detector.threshold, count), 0
    for frame in video.read(path):
        label = folder / f"{stem}_{frame.number:06d}.json"
        image = label.with_suffix(".png")
        if frame.number in wanted and not label.exists() and not image.exists():
            pixels = frame.pixels()
            images.write(image, [pixels])
            size = pixels.shape[1], pixels.shape[0]
            guess = detector.target.as_truth(detector(pixels))
            files.write_text(label, labelme.document(image.name, size, detector.target, guess, confirmed=False))
            written += 1
        if frame.number == max(wanted):
            break
    kept = f", and kept {len(wanted) - written} that were there" if written < len(wanted) else ""
    say(f"Wrote {written} frames to {folder}{kept}. In LabelMe, correct each and tick its `{labelme.CONFIRMED}` flag.")
