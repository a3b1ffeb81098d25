"""Labels that say only what the picture shows: a line that nobody could see is not labelled."""

import dataclasses
import io

import numpy as np
from scipy import ndimage

from laser_jax.lines import strips
from laser_jax.lines.polylines import normals
from laser_jax.media.images import Rgb
from laser_jax.synthetic import codecs
from laser_jax.synthetic.camera import Camera
from laser_jax.synthetic.chance import Rng
from laser_jax.synthetic.drawing import Curve

CLEAR_LEVELS = 14  # A line that adds this much to some channel, above the noise, is clearly seen.
SOFT_LINE_LEVELS = 3  # And this much more for each pixel of σ, as shading makes many faint, soft streaks.
SOFTEST_SIGMA = 12  # Beyond which a wider line needs no more.
LEAST_TINT_LEVELS = 4  # In a colour frame, a line with less colour than this could be a rope.
DOUBTFUL = 0.35  # The share of those contrasts down to which a line might still be made out.
JPEG_QUALITIES = 60, 98  # Each frame gets one from this range, as cameras differ.
NEARLY_LOSSLESS = 100, "4:4:4"  # The quality and the subsampling for a camera that does not compress.


@dataclasses.dataclass(frozen=True)
class Labelled:
    pixels: Rgb
    shapes: list[Curve]  # A spot's centre, a beam's two ends, or the vertices of each stripe.
    widths_px: list[float] = dataclasses.field(default_factory=list)  # Of the stripes.
    ignored: list[Curve] = dataclasses.field(default_factory=list)  # Polygons around doubtful light.
    is_compressed: bool = True  # Whether its camera would store it with loss.

    def as_jpeg(self, rng: Rng) -> io.BytesIO:
        """The file that its camera would store."""
        encoding = (int(rng.integers(*JPEG_QUALITIES)), "4:2:0") if self.is_compressed else NEARLY_LOSSLESS
        return codecs.jpeg(self.pixels, *encoding)


def of_plain_frame(pixels: Rgb, points: Curve | None) -> Labelled:
    return Labelled(pixels, [] if points is None else [points])


def visibility(camera: Camera, lit: Rgb, unlit: Rgb, curve: Curve, sigma: float, reach_px: float) -> np.ndarray:
    """How clearly the laser shows at each point of a curve: 1 or more is clear, and 0 is hidden or out of frame.

    The line is compared with what lies beside it, up to `reach_px` away.
    """
    added = _added_across(lit, unlit, curve, np.linspace(-1, 1, 9) * min(4 * sigma + 2, reach_px))
    ridge = added[:, 4] - np.minimum(added[:, 0], added[:, -1])
    softness = SOFT_LINE_LEVELS * min(sigma, SOFTEST_SIGMA)
    clarity = ridge.max(axis=1) / (CLEAR_LEVELS + 1.5 * camera.noise_levels + softness)
    if not camera.grey:
        # The tint may show only in the glow beside a bleached core, and the eye gathers it along the line.
        tint = ndimage.uniform_filter1d(np.ptp(added, axis=2).max(axis=1), 41, mode="nearest")
        clarity = np.minimum(clarity, tint / (LEAST_TINT_LEVELS + 0.5 * camera.noise_levels))
    in_frame = ((curve >= -0.5) & (curve <= np.array(lit.shape[1::-1]) - 0.5)).all(axis=1)
    return ndimage.median_filter(clarity, 7, mode="nearest") * in_frame


def visible_width(lit: Rgb, unlit: Rgb, curve: Curve, sigma: float, reach_px: float) -> float:
    """The full width at half height of the light that the line adds, as the frame shows it."""
    offsets = np.linspace(-1, 1, 41) * min(5 * sigma + 3, reach_px)
    profile = _added_across(lit, unlit, curve[:: 1 + len(curve) // 24], offsets).mean(axis=(0, 2))
    above_half = profile > (profile.max() + profile.min()) / 2
    return max(1.0, float(above_half.sum() * (offsets[1] - offsets[0])))


def outline(curve: Curve, radius: float) -> Curve:
    """A polygon around the curve."""
    spine = curve[np.linspace(0, len(curve) - 1, 2 + len(curve) // 12).astype(int)]
    aside = radius * normals(spine)
    return np.concatenate([spine + aside, (spine - aside)[::-1]])


def _added_across(lit: Rgb, unlit: Rgb, curve: Curve, offsets: np.ndarray) -> np.ndarray:
    """The levels that the laser adds, by point, offset across the curve, and channel."""
    on, off = (strips.cut(frame, curve, normals(curve), offsets) for frame in (lit, unlit))
    return on.astype(np.float32) - off
