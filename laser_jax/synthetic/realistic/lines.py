"""Frames with stripes, and frames with a beam."""

import numpy as np

from laser_jax.media.images import Rgb
from laser_jax.polylines import runs, simplified
from laser_jax.synthetic import lasers
from laser_jax.synthetic.light import Rng, log_uniform, segment
from laser_jax.synthetic.realistic import decoys, labels, paths
from laser_jax.synthetic.realistic.drawing import Curve, gaussian_curve
from laser_jax.synthetic.realistic.labels import Labelled
from laser_jax.synthetic.realistic.laser import Laser
from laser_jax.synthetic.realistic.shots import Shot
from laser_jax.synthetic.realistic.surfaces import Photos
from laser_jax.synthetic.scenery import Size

PLAIN_BEAM_SHARE = 0.3  # These come from the plain renderer, whose light and decoys differ.
SHORTEST_BEAM_PX = 40
CLEAR_SHARE = 0.6  # Of the part of a beam that might be made out, this much must be clear.
LONGEST_FADE_PX = 4  # From clear to invisible, at its two ends together.
LASERS_TRIED = 4  # On one scene. With a single try, hard scenes would seldom hold a beam, and a net would learn that.
UPRIGHT_SHARE = 0.15  # Of beams, those that are as upright as the side of a drawn box.
ALONG_A_GIRDER_SHARE = 0.4
KINKED_SHARE = 0.25
ROOMY_PX = 400  # Only a frame this high gets heaps and rivals. In a smaller one, their pieces are too short to judge.
HEAPED_SHARE = 0.2
RIVALLED_SHARE = 0.25  # Of beams, those beside a shorter line that would otherwise be the beam.
RUNS_ON_SHARE = 0.15  # Of ends, those that lie far out, and mostly beyond the frame.
LABEL_TOLERANCE_PX = 0.15  # How far a label's straight segments may stray from the curve.


def stripe_frame(rng: Rng, size: Size, photos: Photos = ()) -> Labelled:
    """None to four laser lines over relief: parallel, crossing or unrelated."""
    shot = Shot.random(rng, size, photos, plant_share=0.3)
    if rng.random() < (0.5 if shot.camera.grey else 0.1):
        decoys.add_sparks(shot.unlit, rng)
    laser = _line_laser(rng, shot, widest_sigma=11)
    angle = rng.choice([0, np.pi / 2]) + rng.normal(0, 0.08) if rng.random() < 0.5 else rng.uniform(0, np.pi)
    pieces = []
    for _ in range(rng.choice(5, p=(0.14, 0.5, 0.24, 0.08, 0.04)) if laser.sigma < 4 else 1):
        pieces += paths.over_relief(rng, shot.size, angle)
        angle += rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    lit, unlit = _expose(rng, shot, laser, pieces, evenness=rng.uniform(0, 0.6))

    result = Labelled(shot.finish(lit, rng), [])
    enlargement = size[0] / shot.size[0]
    for piece in pieces:
        clarity = labels.visibility(shot.camera, lit, unlit, piece, laser.sigma)
        doubtful = clarity > labels.DOUBTFUL
        for run in runs(clarity >= 1):
            if len(piece[run]) >= max(paths.SHORTEST_PIECE_PX, 4 * laser.sigma):  # Anything shorter is a dot.
                result.shapes.append(simplified(shot.to_frame(piece[run]), LABEL_TOLERANCE_PX))
                result.widths_px.append(enlargement * labels.visible_width(lit, unlit, piece[run], laser.sigma))
                doubtful[run] = False
        for run in runs(doubtful):
            if len(piece[run]) > 1:
                result.ignored.append(labels.outline(shot.to_frame(piece[run]), 5 + enlargement * laser.sigma))
    return result


def beam_frame(rng: Rng, size: Size, photos: Photos = ()) -> Labelled:
    """Mostly a beam near vertical, among other lines of the same laser that lie flatter or are shorter."""
    if rng.random() < PLAIN_BEAM_SHARE:
        return labels.of_plain_frame(*lasers.beam_frame(rng, size, visible_ends=True))
    is_present = rng.random() < lasers.PRESENT_SHARE
    while True:
        shot = Shot.random(rng, size, photos, plant_share=0.65)
        aim = _beam_ends(rng, shot.size)
        if not shot.camera.grey and rng.random() < ALONG_A_GIRDER_SHARE:
            decoys.add_rails_along(shot.unlit, rng, aim, brightest=0.8 * min(shot.white, 1))
        others = _lesser_lines(rng, shot.size)
        beam, beside_it = _beam_pieces(rng, aim, shot.size, size[1] >= ROOMY_PX) if is_present else ([], [])
        others += beside_it
        for _ in range(LASERS_TRIED):
            laser = _line_laser(rng, shot, widest_sigma=5)
            lit, unlit = _expose(rng, shot, laser, beam + others, evenness=rng.uniform(0.4, 0.9))
            if not beam:
                return Labelled(shot.finish(lit, rng), [])
            ends = _visible_ends(shot, lit, unlit, np.concatenate(beam), laser.sigma)
            if ends is not None:
                return Labelled(shot.finish(lit, rng), [ends])


def _visible_ends(shot: Shot, lit: Rgb, unlit: Rgb, curve: Curve, sigma: float) -> Curve | None:
    """None for a beam that has no right label: a short or mostly faint one, or one that fades out slowly."""
    clarity = labels.visibility(shot.camera, lit, unlit, curve, sigma)
    clear, perhaps = np.flatnonzero(clarity >= 1), np.flatnonzero(clarity > labels.DOUBTFUL)
    if len(clear) <= CLEAR_SHARE * len(perhaps) or np.ptp(perhaps) - np.ptp(clear) > LONGEST_FADE_PX:
        return None
    ends = shot.to_frame(curve[perhaps[[0, -1]]])
    is_long_enough = np.hypot(*(ends[1] - ends[0])) >= min(SHORTEST_BEAM_PX, shot.frame_size[1] / 3)
    return ends if is_long_enough else None


def _beam_ends(rng: Rng, size: Size) -> Curve:
    """Two ends, either of which may lie beyond the frame."""
    tilt = rng.normal(0, 0.01) if rng.random() < UPRIGHT_SHARE else rng.uniform(-1, 1) * lasers.MAX_TILT
    ends = segment(rng, size, tilt, rng.uniform(0.15, 1) * size[1])
    outward = (ends - ends[::-1]) / np.hypot(*(ends[1] - ends[0]))
    runs_on = rng.random((2, 1)) < RUNS_ON_SHARE
    return np.where(runs_on, ends + outward * size[1] / 2, ends)


def _beam_pieces(rng: Rng, ends: Curve, size: Size, is_roomy: bool) -> tuple[list[Curve], list[Curve]]:
    """The pieces of a beam, and those of the upright lines that a frame has only beside one."""
    beam, others = paths.nearly_straight(rng, ends), []
    if rng.random() < KINKED_SHARE:
        others += paths.nearly_straight(rng, _after_a_kink(rng, ends))
    if is_roomy and rng.random() < HEAPED_SHARE:
        beam, shifted = paths.over_a_heap(rng, beam)
        others += shifted
    if is_roomy and rng.random() < RIVALLED_SHARE:
        length_in_frame = np.hypot(*np.ptp(ends.clip(0, size), axis=0))
        tilt = rng.uniform(-1, 1) * lasers.MAX_TILT
        others += paths.nearly_straight(rng, segment(rng, size, tilt, rng.uniform(0.3, 0.7) * length_in_frame))
    return beam, others


def _lesser_lines(rng: Rng, size: Size) -> list[Curve]:
    """The pieces of lines that lie too flat to be the beam, or are too short."""
    pieces = []
    for _ in range(rng.poisson(0.8)):
        tilt = np.pi / 2 + rng.uniform(-0.7, 0.7) * rng.random()
        pieces += paths.nearly_straight(rng, segment(rng, size, tilt, rng.uniform(0.1, 1) * size[0]))
    for _ in range(rng.poisson(0.7)):
        pieces += paths.nearly_straight(rng, segment(rng, size, rng.uniform(0, np.pi), rng.uniform(4, 12)))
    return pieces


def _after_a_kink(rng: Rng, ends: Curve) -> Curve:
    """The ends of a shorter line, where the same sheet of light leaves the beam's surface for another."""
    other, start = rng.permutation(ends)
    span = start - other
    heading = np.arctan2(span[1], span[0]) + rng.choice([-1, 1]) * np.radians(rng.uniform(22, 65))
    direction = np.array([np.cos(heading), np.sin(heading)])
    gap, length = rng.uniform(0, 10), rng.uniform(0.1, 0.5) * min(np.hypot(*span), 200)
    return start + np.outer([gap, gap + length], direction)


def _line_laser(rng: Rng, shot: Shot, widest_sigma: float) -> Laser:
    sigma = log_uniform(rng, 0.38, 2) if rng.random() < 0.75 else log_uniform(rng, 1.5, widest_sigma)
    if shot.camera.colour_smear_px > 3 and rng.random() < 0.7:  # Such cameras look from afar, so lines are thin.
        return Laser.random(rng, shot.camera, shot.laser_power(rng, brightest=2), log_uniform(rng, 0.55, 1.6))
    return Laser.random(rng, shot.camera, shot.laser_power(rng, brightest=40), sigma)


def _expose(rng: Rng, shot: Shot, laser: Laser, pieces: list[Curve], evenness: float) -> tuple[Rgb, Rgb]:
    """The developed frame with the laser on, and with it off."""
    unlit = shot.camera.develop(shot.unlit)
    if not pieces:
        return unlit, unlit
    irradiance = np.zeros(shot.size[::-1], np.float32)
    for piece in pieces:
        irradiance += gaussian_curve(shot.size, piece, *laser.along(rng, piece, evenness))
    return shot.camera.develop(shot.unlit + laser.reflected(rng, irradiance, shot.surfaces)), unlit
