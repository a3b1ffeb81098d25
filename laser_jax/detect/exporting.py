"""A detector as the converters take it."""

import numpy as np

from laser_jax.detect.geometry import Crop
from laser_jax.detect.predictor import Detector
from laser_jax.models.exportable import Exportable
from laser_jax.synthetic import lasers

TOLERANCES = {"points": 0.05, "confidence": 1e-3, "direction": 1e-2, "width_px": 0.05, "cell_px": 0}


def exportable(detector: Detector, shape: tuple[int, int, int]) -> Exportable:
    """The trial frame has a target in its crop. Each value of the metadata is written as its flag takes it."""
    height, width, channels = shape
    crop = detector.crop or Crop(0, 0, width, height)
    crop.check_inside(width, height, "the frame")
    frame = np.zeros(shape, np.uint8)
    crop.cut(frame)[:] = lasers.example(detector.target.name, (crop.height, crop.width, channels))
    expected = detector.outputs(frame)
    tolerances = {name: tolerance for name, tolerance in TOLERANCES.items() if name in expected}
    metadata = {"target": detector.target.name, "crop": str(crop), "threshold": f"{detector.threshold:g}"}
    return Exportable(detector.traceable, frame, expected, tolerances, metadata)
