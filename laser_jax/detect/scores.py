"""Scoring a detector on labelled frames."""

from collections.abc import Sequence

import numpy as np

from laser_jax.detect.data.frames import Frame
from laser_jax.detect.detection import Detection
from laser_jax.detect.functions import FunctionDetector
from laser_jax.detect.predictor import Detector
from laser_jax.detect.targets.base import Outcome, Target, rates
from laser_jax.detect.truth import Truth
from laser_jax.messages import UserError
from laser_jax.training import devices
from laser_jax.training.task import Scores


def run(detector: Detector | FunctionDetector, frames: Sequence[Frame]) -> list[Outcome]:
    """Hosts share the frames, and can pass each other only numbers."""

    def as_numbers(frame: Frame) -> list[float]:
        image = frame.read()
        try:
            outcome = compare(detector.target, visible_truth(detector, frame), detector(image))
        except UserError as error:
            raise UserError(f"{frame.name}: {error}") from None
        return [outcome.labelled, outcome.found, outcome.confidence, *outcome.measures]

    rows = devices.map_across_hosts(as_numbers, frames, "Scoring").tolist() if frames else []
    return [Outcome(bool(labelled), bool(found), confidence, rest) for labelled, found, confidence, *rest in rows]


def visible_truth(detector: Detector | FunctionDetector, frame: Frame) -> Truth:
    """The part of the label that lies in the detector's crop."""
    return frame.truth.inside(detector.crop) if detector.crop else frame.truth


def compare(target: Target, truth: Truth, detection: Detection) -> Outcome:
    return Outcome(truth.present, detection.present, detection.confidence, target.measure(truth, detection))


def summarise(target: Target, outcomes: Sequence[Outcome]) -> Scores:
    """The target's own scores, then those of presence."""
    with_target = [outcome for outcome in outcomes if outcome.labelled]
    without = [outcome for outcome in outcomes if not outcome.labelled]
    misses = sum(not outcome.found for outcome in with_target)
    false_alarms = sum(outcome.found for outcome in without)
    own = target.scores(outcomes)
    presence = rates(
        {
            "presence_accuracy": (len(outcomes) - misses - false_alarms, len(outcomes)),
            "false_alarm_rate": (false_alarms, len(without)),
            "miss_rate": (misses, len(with_target)),
        }
    )
    counts = own.pop("counts") | presence.pop("counts")
    squared_errors = [(outcome.confidence - outcome.labelled) ** 2 for outcome in outcomes]
    brier_score = float(np.mean(squared_errors)) if outcomes else None
    scores = {**own, **presence, "brier_score": brier_score, "frames": len(outcomes), "counts": counts}
    if not outcomes:
        scores["note"] = "There are no frames to score. Try the model on others with predict, or with eval --input."
    elif not without:
        scores["note"] = "No scored frame is without a target, so presence is untested."
    return scores


def row(target: Target, name: str, outcome: Outcome) -> Scores:
    """One frame's line in `scores.csv`: what was found, and the target's scores for this frame alone."""
    found = {"labelled": int(outcome.labelled), "present": int(outcome.found), "confidence": outcome.confidence}
    own = {key.removeprefix("median_"): value for key, value in target.scores([outcome]).items() if key != "counts"}
    return {"name": name, **found, **own}


def precision_and_recall(outcomes: Sequence[Outcome]) -> tuple[np.ndarray, np.ndarray]:
    """Of presence, with the threshold just below each distinct confidence, from the highest down."""
    confidences = np.array([outcome.confidence for outcome in outcomes])
    order = np.argsort(-confidences)
    hits = np.cumsum(np.array([outcome.labelled for outcome in outcomes])[order])
    last_of_ties = np.flatnonzero(np.diff(confidences[order], append=-np.inf))
    return hits[last_of_ties] / (last_of_ties + 1), hits[last_of_ties] / hits[-1]
