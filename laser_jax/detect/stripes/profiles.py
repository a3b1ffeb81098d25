"""Measuring a stripe in the pixels: its centre to a fraction of a pixel, its width and its intensity.

The net's chain says where to look. At every pixel along it, the profile across the line is matched with a Gaussian,
as in Steger, "An Unbiased Detector of Curvilinear Structures" (1998). The centres are then smoothed along the line
by as much as cross-validation finds to help, which keeps real ripples and averages speckle away.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from laser_jax import polylines
from laser_jax.detect import arrays
from laser_jax.detect.detection import Stripe
from laser_jax.detect.geometry import Points
from laser_jax.media.images import Rgb

PROFILE_SAMPLES = 13, 49  # The least and the most. Between these, a profile has about one for each pixel.
FLANK_FROM = 0.8  # Beyond this share of a profile's half-length lie the surroundings.
MIDDLE = 0.3  # And within this share, the line's top.
WIDE_PX = 6  # The net's centre is rough on a wider line than this, so it is measured a second time.
MISJUDGED_WIDTH = 1.2  # So is a line that proves this many times as wide as the net took it for.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # Codecs keep luma sharp, and colour at half the resolution.
NEWTON_STEPS = 3
FAINT_SHARE = 0.03  # Where the line has only this share of its usual contrast, the net's centre counts as much.
SMOOTHING_STEPS = (1, 1.5, 2.2, 3.3, 5)  # The amounts of smoothing that are tried, as multiples of the least.
LEAST_SMOOTHING_PX = 4.0  # Speckle shifts the centre alike over about this length.
GAP_SHARE = 0.1  # The line is cut where it has less than this share of the light on both sides.
GAP_SURROUND_PX = 10
SHORTEST_PX = 4


def measure(pixels: Rgb, chain: Points, widths_px: np.ndarray, confidences: np.ndarray) -> list[Stripe]:
    """The stripe along a chain of rough points, or several if the pixels show gaps in it."""
    rough = polylines.resampled(np.column_stack([chain, widths_px, confidences]))
    if len(rough) <= SHORTEST_PX:
        return []
    centres, width_px, confidence = rough[:, :2], rough[:, 2], rough[:, 3]
    look = _look(pixels, _smoothed(centres, _least_smoothing(width_px)), width_px)
    misjudged = np.clip(np.median(look.width_px) / np.median(width_px), 1 / 2, 2)
    if np.median(width_px) > WIDE_PX or misjudged > MISJUDGED_WIDTH:
        look = _look(pixels, look.centres, width_px * max(1, misjudged))

    in_frame = ((look.centres >= -0.5) & (look.centres <= np.array(pixels.shape[1::-1]) - 0.5)).all(axis=1)
    values = np.column_stack([look.centres, look.width_px, look.intensity, confidence])
    pieces = [polylines.resampled(values[run]) for run in polylines.runs(in_frame & ~_in_a_gap(look.height))]
    return [_stripe(piece) for piece in pieces if len(piece) > SHORTEST_PX]


class _Look(NamedTuple):
    centres: Points
    width_px: np.ndarray
    intensity: np.ndarray
    height: np.ndarray  # Of the profile in the channels that show the laser best, steadied along the line.


def _look(pixels: Rgb, guide: Points, width_px: np.ndarray) -> _Look:
    """Measure the line that lies close to `guide` and has about this width."""
    half_length = (1.25 * width_px + 2).astype(np.float32)  # A Gaussian line has faded by 1.25 widths.
    sigma = (0.4 * width_px + 0.3) / half_length  # Its σ is 0.42 of its width, and sampling adds a little.
    sample_count = np.clip(2 * int(np.median(half_length)) + 1, *PROFILE_SAMPLES)
    across = np.linspace(-1, 1, sample_count, dtype=np.float32)  # In units of a profile's half-length.
    least_smoothing = _least_smoothing(width_px)
    normals = polylines.normals(_blurred(guide, 1.5 * least_smoothing))
    half_spans = normals * half_length[:, None]
    light = _light_across(pixels, guide, half_spans, across)
    profiles = light @ _channel_weights(light)
    peaks = guide + half_spans * _peak_offsets(profiles, across, sigma)[:, None]

    middle = np.abs(across) < MIDDLE
    profiles = ndimage.uniform_filter1d(profiles, 3, axis=0).clip(0)
    return _Look(
        centres=_best_smoothed(peaks, normals, least_smoothing),
        width_px=half_length * _width_at_half_height(ndimage.uniform_filter1d(profiles, 5, axis=0), middle),
        intensity=light[:, middle].max(axis=(1, 2)).clip(0),
        height=profiles[:, middle].max(axis=1),
    )


def _least_smoothing(width_px: np.ndarray) -> float:
    return max(LEAST_SMOOTHING_PX, float(np.median(width_px)) / 4)


def _light_across(
    pixels: Rgb, centres: Points, half_spans: Points, across: np.ndarray
) -> Float[np.ndarray, "points across 3"]:
    """The profiles across the line, less a straight ramp between their two flanks."""
    places = centres[:, None].astype(np.float32) + across[:, None] * half_spans[:, None].astype(np.float32)
    samples = arrays.bilinear(pixels, places.clip(0, np.array(pixels.shape[1::-1], np.float32) - 1))
    one_flank, other_flank = (samples[:, side * across > FLANK_FROM].mean(axis=1) for side in (-1, 1))
    ramp = (0.5 + 0.5 * across / across[across > FLANK_FROM].mean())[:, None]
    return samples - one_flank[:, None] * (1 - ramp) - other_flank[:, None] * ramp


def _channel_weights(light: Float[np.ndarray, "points across 3"]) -> Float[np.ndarray, "3"]:
    """Each channel counts by how much of the laser it shows, and by how sharply cameras record it."""
    weights = LUMA * light[:, light.shape[1] // 2].mean(axis=0).clip(1e-3)
    return weights / weights.sum()


def _peak_offsets(
    profiles: Float[np.ndarray, "points across"], across: np.ndarray, sigma: np.ndarray
) -> Float[np.ndarray, " points"]:
    """Where each profile, smoothed by a Gaussian, peaks: Newton's method, from the net's centre and within σ of it."""
    offsets = np.zeros(len(profiles), np.float32)
    sigma = sigma.astype(np.float32)
    for _ in range(NEWTON_STEPS):
        distances = (across - offsets[:, None]) / sigma[:, None]
        weighted = profiles * np.exp(-0.5 * distances**2)
        slope = np.sum(weighted * distances, axis=1)
        curvature = np.sum(weighted * (1 - distances**2), axis=1).clip(0)
        # A Gaussian prior around the net's centre holds the faint points.
        prior = FAINT_SHARE * np.median(curvature) + 1e-3
        step = (slope * sigma - prior * offsets) / (curvature + prior)
        offsets = (offsets + step).clip(-sigma, sigma)
    return offsets


def _best_smoothed(centres: Points, normals: Points, least_sigma: float) -> Points:
    """Smooth by the amount that best predicts each centre from the others.

    Close neighbours share their speckle, and are left out of the prediction too.
    """

    def held_out_error(sigma: float) -> float:
        kernel = _smoothing_kernel(sigma, left_out=int(least_sigma))
        return float(np.mean(np.sum((_filtered(centres, kernel) - centres) * normals, axis=1) ** 2))

    return _smoothed(centres, min((least_sigma * step for step in SMOOTHING_STEPS), key=held_out_error))


def _smoothed(curve: Points, sigma: float) -> Points:
    return _filtered(curve, _smoothing_kernel(sigma))


def _blurred(curve: Points, sigma: float) -> Points:
    weights = np.exp(-0.5 * (np.arange(-int(3 * sigma), int(3 * sigma) + 1) / sigma) ** 2)
    return _filtered(curve, weights / weights.sum())


def _smoothing_kernel(sigma: float, left_out: int = -1) -> np.ndarray:
    """The weights of a local parabola fit. Unlike a plain blur, it does not flatten bends."""
    offsets = np.arange(-int(3 * sigma), int(3 * sigma) + 1)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2) * (np.abs(offsets) > left_out)
    second_moment, fourth_moment = weights @ offsets**2, weights @ offsets**4
    kernel = weights * (fourth_moment - second_moment * offsets**2)
    return kernel / kernel.sum()


def _filtered(curve: Points, kernel: np.ndarray) -> Points:
    """Beyond each end the curve is continued by its own half turn, so the ends stay where they are."""
    radius = len(kernel) // 2
    padded = np.pad(curve, ((radius, radius), (0, 0)), mode="reflect", reflect_type="odd")
    return ndimage.correlate1d(padded, kernel, axis=0)[radius:-radius]


def _width_at_half_height(profiles: Float[np.ndarray, "points across"], middle: np.ndarray) -> np.ndarray:
    """In units of a profile's half-length. The profile is taken as straight between its samples."""
    above = profiles - profiles[:, middle].max(axis=1, keepdims=True) / 2
    one, other = above[:, :-1], above[:, 1:]
    share_above = (one.clip(0) + other.clip(0)) / (np.abs(one) + np.abs(other) + 1e-9)
    return share_above.sum(axis=1) * 2 / share_above.shape[1]


def _in_a_gap(height: np.ndarray) -> np.ndarray:
    """A gap of a few pixels is too fine for the net's cells, and shows as a dark notch between two lit stretches."""
    around = ndimage.grey_closing(height, size=GAP_SURROUND_PX + 1)
    return height < GAP_SHARE * around


def _stripe(values: np.ndarray) -> Stripe:
    """It runs downward, or to the right if it is wider than tall, so that its order is the same in every frame."""
    span = values[-1, :2] - values[0, :2]
    if span[np.abs(span).argmax()] < 0:
        values = values[::-1]
    return Stripe(points=values[:, :2], width_px=values[:, 2], intensity=values[:, 3], confidence=values[:, 4])
