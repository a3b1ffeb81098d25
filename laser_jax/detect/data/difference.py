"""Stripes from two frames of one scene, with the laser on and with it off."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from laser_jax.detect.data import centre_lines, outlines
from laser_jax.detect.data.centre_lines import Light, Line
from laser_jax.detect.data.outlines import EIGHT_NEIGHBOURS, Area
from laser_jax.detect.truth import Truth
from laser_jax.lines import polylines, strips
from laser_jax.media.images import Rgb

BLUR_PX = 1.0  # Against noise, for finding the light. Centres and widths are measured with half of it.
WIDEST_PX = 41  # The widest stripe. Light that is twice as broad is glow, or a change in the lighting.
FINE_PX = 9  # A ridge narrower than this may be a faint line, even beside a bright one.
TONE_STEPS = 16  # Knots of the curve that maps one exposure to the other.
MIN_NOISE = 0.6  # In grey levels. Compression can leave two dark frames equal, which does not make them exact.
MAD_TO_SIGMA = 1.4826  # Gaussian noise's standard deviation, over its median absolute deviation.

# Levels of light, in standard deviations of the noise.
DOUBTFUL_SIGMAS = 3  # Light above this that is no stripe becomes an ignored area.
LIT_SIGMAS = 4  # Lines are traced through light above this.
SURE_SIGMAS = 6  # A line is a stripe only if its median is above this.

MIN_LENGTH_PX = 12  # A shorter piece could be a glint or a speck of dust.
MIN_LENGTH_WIDTHS = 3  # So could a piece that is shorter than this many of its own widths.
MIN_DOUBT_PIXELS = 8  # Noise alone makes smaller patches.
DOUBT_MARGIN_PX = 2  # An ignored area extends this far past its light.
MIN_STEP_PX = 2  # Blur joins two lines whose ends are this near, or a little more, into one with a jog in it.
MAX_STEP_TURN_DEG = 20  # A line goes on the same way after a step. If it turns more, it has a corner.
# A laser only adds light. Where the frame lost this share of what it gained, or the pixels beside a line did,
# something moved.
MAX_LOST_SHARE = 0.5
DETAIL_PX = 3  # A blur that keeps a scene's detail, and a third as much noise as BLUR_PX does.
MAX_COARSE_NOISE = 0.5  # So if more than this share of the difference survives that blur, it is not noise.
MAX_LEFT_OVER = 0.6  # A difference that holds more than this share of the frame's own detail is of two scenes.
MOVE_PX = 6  # How far from a line to look for the place that it moved from.


def trace(on: Rgb, off: Rgb) -> Truth | None:
    """The lines that are surely laser, with the rest of the added light ignored. None if the scene itself changed."""
    lit = on.mean(axis=2, dtype=np.float32)
    unlit = _exposed_like(off, on).mean(axis=2)
    added = _without_glow(lit - unlit)
    light = ndimage.gaussian_filter(added, BLUR_PX)
    noise = max(MIN_NOISE, _spread(added, BLUR_PX))
    if _shows_another_scene(added, lit, noise):
        return None

    # An edge that shook by a pixel must not count as a change, so each pixel is also compared with its neighbours.
    smooth_unlit = ndimage.gaussian_filter(unlit, BLUR_PX)
    surely_added = light - (ndimage.maximum_filter(smooth_unlit, 3) - smooth_unlit)
    surely_lost = (ndimage.minimum_filter(smooth_unlit, 3) - smooth_unlit) - light
    gained, lost = (np.count_nonzero(change > LIT_SIGMAS * noise) for change in (surely_added, surely_lost))
    if lost > max(MIN_DOUBT_PIXELS, MAX_LOST_SHARE * gained):
        return None
    lost_nearby = ndimage.maximum_filter(-light, 2 * MOVE_PX + 1)

    def is_sure(line: Line) -> bool:
        height, sure_height, lost_beside = (
            np.median(strips.along(image, line.points)) for image in (light, surely_added, lost_nearby)
        )
        is_long = len(line.points) >= max(MIN_LENGTH_PX, MIN_LENGTH_WIDTHS * line.width_px)
        is_bright = height >= SURE_SIGMAS * noise and sure_height >= LIT_SIGMAS * noise
        return bool(is_long and is_bright and lost_beside <= MAX_LOST_SHARE * height)

    crests = _above_half_height(light)
    found, _ = centre_lines.trace(crests & (light > LIT_SIGMAS * noise), ndimage.gaussian_filter(added, BLUR_PX / 2))
    lines = [piece for line in found for piece in _cut_at_steps(line) if is_sure(piece)]
    fine_light = np.minimum(light, ndimage.white_tophat(light, FINE_PX))
    doubtful = np.where(crests, light, fine_light) > DOUBTFUL_SIGMAS * noise
    return Truth(tuple(line.shape() for line in lines), tuple(outlines.of_area(_unexplained(doubtful, lines))))


def _exposed_like(off: Rgb, on: Rgb) -> np.ndarray:
    """The off frame at the on frame's exposure and white balance. Medians keep the laser itself out of the fit."""
    matched = np.empty(off.shape, np.float32)
    for channel in range(3):
        # Unblurred, the noise of the off frame would flatten the curve.
        before, after = (ndimage.uniform_filter(frame[..., channel], 5, np.float32)[::2, ::2] for frame in (off, on))
        steps = (before * (TONE_STEPS / 256)).astype(int)
        common = np.flatnonzero(np.bincount(steps.ravel()) >= min(WIDEST_PX, steps.size / TONE_STEPS))
        knots = np.array([[np.median(frame[steps == step]) for frame in (before, after)] for step in common])
        gain = (knots[-1, 1] + 1) / (knots[-1, 0] + 1)
        knots = np.vstack([(-1, -1), knots, (256, 256 * gain)])
        curve = np.interp(np.arange(256), *knots.T).clip(0, 255)
        matched[..., channel] = curve[off[..., channel]]
    return matched


def _without_glow(added: Light) -> Light:
    """Less its median over a window far wider than a stripe, taken on a coarse grid for speed."""
    step = WIDEST_PX // 5
    coarse = ndimage.uniform_filter(added, step)[::step, ::step]
    glow = ndimage.median_filter(coarse, 4 * WIDEST_PX // step + 1, mode="mirror")
    return added - ndimage.affine_transform(glow, [1 / step] * 2, output_shape=added.shape, order=1, mode="nearest")


def _spread(added: Light, blur_px: float) -> float:
    """The standard deviation about zero after a blur, measured so that a few bright lines don't sway it."""
    return MAD_TO_SIGMA * float(np.median(np.abs(ndimage.gaussian_filter(added, blur_px))))


def _shows_another_scene(added: Light, lit: Light, noise: float) -> bool:
    """Whether most of the on frame's own detail is left in the difference, and is too coarse to be noise."""
    left_over = _spread(added, DETAIL_PX)
    is_coarse = left_over > max(2 * MIN_NOISE, MAX_COARSE_NOISE * noise)
    return is_coarse and left_over > MAX_LEFT_OVER * _spread(_without_glow(lit), DETAIL_PX)


def _above_half_height(light: Light) -> Area:
    """Where the light is at least half of the most across the line. Along it, the brightness may vary freely."""
    down, right = (ndimage.gaussian_filter(slope**2, FINE_PX / 2) for slope in np.gradient(light))
    in_column, in_row = (ndimage.maximum_filter1d(light, WIDEST_PX, axis) for axis in (0, 1))
    return light >= np.where(down > right, in_column, in_row) / 2


def _cut_at_steps(line: Line) -> list[Line]:
    """The pieces of a line between the places where it jumps sideways and then goes on as before."""
    span = max(3, round(line.width_px))
    points = line.points
    middles = np.arange(3 * span, len(points) - 3 * span)
    before = points[middles - span] - points[middles - 3 * span]
    across = points[middles + span] - points[middles - span]
    after = points[middles + 3 * span] - points[middles + span]
    before, after = (step / np.linalg.norm(step, axis=1, keepdims=True) for step in (before, after))
    goes_on = np.sum(before * after, axis=1) > np.cos(np.radians(MAX_STEP_TURN_DEG))
    heading = (before + after) / 2
    sideways = np.abs(heading[:, 0] * across[:, 1] - heading[:, 1] * across[:, 0])
    on_step = np.zeros(len(points), bool)
    on_step[middles] = goes_on & (sideways > max(MIN_STEP_PX, line.width_px))
    pieces = polylines.runs(~ndimage.binary_dilation(on_step, iterations=span // 2))
    return [Line(points[piece], line.width_px) for piece in pieces]


def _unexplained(doubtful: Area, lines: list[Line]) -> Area:
    """The doubtful light with a margin, less specks of noise and whatever belongs to the lines."""
    parts, _ = ndimage.label(doubtful, EIGHT_NEIGHBOURS)
    area = doubtful & (np.bincount(parts.ravel()) >= MIN_DOUBT_PIXELS)[parts]
    area &= ~_near(lines, area, widths=1.5)
    area = ndimage.binary_fill_holes(ndimage.binary_dilation(area, EIGHT_NEIGHBOURS, DOUBT_MARGIN_PX))
    return area & ~_near(lines, area, widths=0.5)


def _near(lines: list[Line], area: Area, widths: float) -> Area:
    """The pixels of the area that are within so many widths, and a pixel, of a line."""
    near = np.zeros_like(area)
    if lines and area.any():
        radii = np.concatenate([np.full(len(line.points), widths * line.width_px + 1) for line in lines])
        distance, nearest = KDTree(np.concatenate([line.points for line in lines])).query(np.argwhere(area)[:, ::-1])
        near[area] = distance <= radii[nearest]
    return near
