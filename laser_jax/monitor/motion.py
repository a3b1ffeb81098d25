"""How much the surface under a line moves. A thin stream of coal is lit just as the floor is, and only this tells."""

import cv2
import numpy as np
from jaxtyping import Float

from laser_jax.lines import strips
from laser_jax.lines.polylines import Points
from laser_jax.media.images import Rgb
from laser_jax.monitor.tracks import Track

Texture = Float[np.ndarray, "segments rows across"]

ACROSS = np.arange(-24, 24, dtype=np.float32)
FINEST_STEPS, COARSEST_STEPS = 1.5, 15  # What is finer is the sensor's noise, and what is coarser is dust or light.
LARGEST_GAIN_CHANGE = 0.4


def texture(pixels: Rgb, track: Track, stations: Points) -> Texture:
    strip = strips.cut(pixels, stations, track.spans, ACROSS)[..., 1].astype(np.float32)
    return (cv2.GaussianBlur(strip, (0, 0), FINEST_STEPS) - cv2.blur(strip, (COARSEST_STEPS, COARSEST_STEPS)))[
        track.segments
    ]


def between(before: Texture, after: Texture) -> Float[np.ndarray, " segments"]:
    """Each segment's median change in levels, less what a flickering lamp and a pixel's shake explain.

    after - before ≈ gain · before + dy · ∂/∂y + dx · ∂/∂x, by least squares, as in Lucas and Kanade (1981).
    """
    causes = np.stack([before, *np.gradient((before + after) / 2, axis=(1, 2))], axis=1).reshape(len(before), 3, -1)
    change = (after - before).reshape(len(before), -1, 1)
    amounts = np.linalg.solve(causes @ causes.mT + np.eye(3, dtype=np.float32), causes @ change)
    amounts[:, 0] = amounts[:, 0].clip(-LARGEST_GAIN_CHANGE, LARGEST_GAIN_CHANGE)
    return np.median(np.abs(change - causes.mT @ amounts), axis=(1, 2))
