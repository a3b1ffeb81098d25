"""How much of the way between a beam's ends one smooth line really lights.

The net bridges gaps on purpose, so this is measured in the pixels. A heap that breaks or bends the beam lowers it,
though the ends stay where they were.
"""

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from laser_jax.detect import geometry
from laser_jax.detect.geometry import Points
from laser_jax.lines import polylines, strips
from laser_jax.media.images import Rgb

STATIONS = 100
LARGEST_BEND = 0.035  # How far a lens may bow a straight line, as a share of its length.
LONGEST_AT_FULL_DETAIL_PX = 500  # Across a longer beam the samples lie further apart, in proportion.
FLANKS = (3, 7, 15)  # How many samples to either side a thin line, a wider one and a very wide one have faded.
LEEWAY = 2  # How many samples the line may stray from the smooth curve.
DIMMEST_SHARE = 0.22  # A station is lit if it has this share of the contrast of the beam's brighter parts.
FAINTEST_LEVELS = 4.0
COLOURED_SHARE = 0.25  # A laser with this much colour for its brightness is told from other ridges by that colour.


def measure(pixels: Rgb, ends: Points) -> float:
    length = max(1.0, geometry.length(ends))
    spacing = max(1.0, length / LONGEST_AT_FULL_DETAIL_PX)
    largest_bend = int(LARGEST_BEND * length / spacing)
    radius = largest_bend + LEEWAY + max(FLANKS)
    shares = (np.arange(STATIONS) + 0.5) / STATIONS
    strip = _strip(pixels, ends, shares, spacing * np.arange(-radius, radius + 1))

    # Each row holds one parabola through the two ends, as a column of the strip for each station.
    bends = np.arange(-largest_bend, largest_bend + 1)
    curves = (radius + bends[:, None] * 4 * shares * (1 - shares)).round().astype(int)
    stations = np.arange(STATIONS)
    brightness = _ridges(strip @ np.ones(3, np.float32))
    curve = curves[np.sqrt(brightness[stations, curves].clip(0)).sum(axis=1).argmax()]

    ridges = _ridges(strip @ _laser_weights(strip, curve))
    contrast = ridges[stations[:, None], curve[:, None] + np.arange(-LEEWAY, LEEWAY + 1)].max(axis=1)
    needed = max(FAINTEST_LEVELS, DIMMEST_SHARE * np.percentile(contrast, 75))
    return float(np.mean(contrast >= needed))


def _strip(
    pixels: Rgb, ends: Points, shares: np.ndarray, offsets: np.ndarray
) -> Float[np.ndarray, "stations offsets 3"]:
    """The pixels across the beam at each station, smoothed a little against noise."""
    centres = ends[0] + shares[:, None] * (ends[1] - ends[0])
    strip = strips.cut(pixels, centres, polylines.normals(centres), offsets)
    return ndimage.correlate1d(strip.astype(np.float32), [0.25, 0.5, 0.25], axis=1)


def _ridges(strip: Float[np.ndarray, "stations offsets"]) -> Float[np.ndarray, "stations offsets"]:
    """How far each sample stands above both of its flanks. An edge has only one darker flank, and gives nothing."""
    heights = [strip - np.maximum(np.roll(strip, flank, axis=1), np.roll(strip, -flank, axis=1)) for flank in FLANKS]
    return np.max(heights, axis=0)


def _laser_weights(strip: Float[np.ndarray, "stations offsets 3"], curve: np.ndarray) -> Float[np.ndarray, "3"]:
    """A weight for each channel that brings out this laser: its colour if it has enough, or else brightness."""
    stations, flank = np.arange(len(strip)), FLANKS[1]
    added = strip[stations, curve] - (strip[stations, curve - flank] + strip[stations, curve + flank]) / 2
    light = np.median(added, axis=0)
    colour = light - light.mean()
    weights = colour if np.ptp(light) > COLOURED_SHARE * max(light.max(), FAINTEST_LEVELS) else np.ones(3)
    return (weights / weights.clip(0).sum()).astype(np.float32)
