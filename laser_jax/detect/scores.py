"""Scoring a detector on labelled frames."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from laser_jax.detect import geometry
from laser_jax.detect.data.frames import Frame
from laser_jax.detect.geometry import Points
from laser_jax.detect.predictor import Detection, Detector
from laser_jax.messages import UserError
from laser_jax.training import devices
from laser_jax.training.task import Scores

HIT_RADII = (1, 3, 5, 10)


@dataclasses.dataclass(frozen=True)
class Outcome:
    frame: Frame
    truth: Points | None  # The part of the label that lies in the detector's crop.
    found: Detection

    @property
    def error_px(self) -> float | None:
        if self.truth is None or self.found.points is None:
            return None
        return geometry.error_px(self.found.points, self.truth)


def run(detector: Detector, frames: Sequence[Frame]) -> list[Outcome]:
    def guess(frame: Frame) -> np.ndarray:
        image = frame.read()
        try:
            return np.append(*detector.best_guess(image))
        except UserError as error:
            raise UserError(f"{frame.name}: {error}") from None

    guesses = devices.map_across_hosts(guess, frames, "Scoring").astype(float) if frames else np.empty((0, 0))
    crop = detector.crop
    return [
        Outcome(
            frame,
            crop.keep(frame.points) if crop else frame.points,
            detector.decide(row[:-1].reshape(-1, 2), float(row[-1])),
        )
        for frame, row in zip(frames, guesses, strict=True)
    ]


def summarise(outcomes: Sequence[Outcome]) -> Scores:
    """Errors are over the targets that were found. Hit rates are over all targets, so a miss is no hit."""
    targets = [outcome for outcome in outcomes if outcome.truth is not None]
    errors = [error for outcome in targets if (error := outcome.error_px) is not None]
    length_errors = [
        abs(outcome.found.length_px - geometry.length(outcome.truth))
        for outcome in outcomes
        if outcome.truth is not None and outcome.found.length_px is not None
    ]
    misses = len(targets) - len(errors)
    false_alarms = sum(outcome.found.present for outcome in outcomes if outcome.truth is None)
    counts = {
        **{f"hit_rate_{r}px": (sum(error <= r for error in errors), len(targets)) for r in HIT_RADII},
        "presence_accuracy": (len(outcomes) - misses - false_alarms, len(outcomes)),
        "false_alarm_rate": (false_alarms, len(outcomes) - len(targets)),
        "miss_rate": (misses, len(targets)),
    }
    surprises = [(outcome.found.confidence - (outcome.truth is not None)) ** 2 for outcome in outcomes]
    scores: Scores = {
        "median_error_px": float(np.median(errors)) if errors else None,
        "length_error_px": float(np.median(length_errors)) if length_errors else None,
        **{name: count / total if total else None for name, (count, total) in counts.items()},
        "brier_score": float(np.mean(surprises)) if outcomes else None,
        "frames": len(outcomes),
        "counts": {name: {"count": count, "of": total} for name, (count, total) in counts.items()},
    }
    if len(targets) == len(outcomes):
        scores["note"] = "No scored frame is without a target, so presence is untested."
    return scores
