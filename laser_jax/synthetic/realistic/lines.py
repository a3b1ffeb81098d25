"""Frames with stripes, and frames with a beam."""

import dataclasses

import numpy as np

from laser_jax.lines.polylines import normals, runs, simplified
from laser_jax.media.images import Rgb
from laser_jax.synthetic import lasers
from laser_jax.synthetic.chance import Rng, log_uniform
from laser_jax.synthetic.drawing import Curve, Field, Size, gaussian_curve
from laser_jax.synthetic.light import segment
from laser_jax.synthetic.realistic import decoys, labels, paths, surfaces
from laser_jax.synthetic.realistic.labels import Labelled
from laser_jax.synthetic.realistic.laser import Laser
from laser_jax.synthetic.realistic.shots import DARK_WHITE, Shot
from laser_jax.synthetic.realistic.surfaces import Photos

PLAIN_BEAM_SHARE = 0.2  # These come from the plain renderer, whose light and decoys differ.
SHORTEST_BEAM_PX = 40
CLEAR_SHARE = 0.6  # Of the part of a beam that might be made out, this much must be clear.
LONGEST_FADE_PX = 4  # From clear to invisible, at its two ends together.
LASERS_TRIED = 4  # On one scene. With a single try, hard scenes would seldom hold a beam, and a net would learn that.
UPRIGHT_SHARE = 0.15  # Of beams, those that are as upright as the side of a drawn box.
ALONG_A_GIRDER_SHARE = 0.4
KINKED_SHARE = 0.35
ROOMY_PX = 400  # Only a frame this high gets heaps and rivals. In a smaller one, their pieces are too short to judge.
HEAPED_SHARE = 0.2
RIVALLED_SHARE = 0.25  # Of beams, those beside a shorter line that would otherwise be the beam.
RUNS_ON_SHARE = 0.25  # Of ends, those that lie far out, and mostly beyond the frame.
FAMILY_SHARE = 0.08  # Of frames with stripes, those with many parallel ones or a grid.
RING_SHARE = 0.03
RULED_SHARE = 0.22  # A scanner's line on a flat surface follows a row or a column as exactly as a drawn box does.
RULED_ON_A_BOARD, RULED_IN_A_SCANNER = 0.8, 0.6  # The same share where most surfaces are flat.
# The shares of frames with stripes that have each kind of scene.
SETTINGS = {"any": 0.5, "toy": 0.08, "seam": 0.06, "board": 0.09, "daylight": 0.08, "scanner": 0.09, "bench": 0.1}
REFLECTED_SHARE = 0.06
ALONG_SQUARES_SHARE = 0.25  # Of frames, those with a printed edge under a line. It tempts the centre towards the white.
LOPSIDED_SHARE = 0.5  # Of lasers that are not clean. Without them, a net would place a line by its faint tails.
DAZZLING_SHARE = 0.1  # Of lasers, those so bright that only a thin rim beside their white core keeps its colour.
LABEL_TOLERANCE_PX = 0.05  # How far a label's straight segments may stray from the curve.


def stripe_frame(rng: Rng, size: Size, photos: Photos = ()) -> Labelled:
    """None to four laser lines over relief, a ring, or a family of parallel lines."""
    shot, laser, ruled_share = _setting(rng, size, photos)
    is_ruled = laser.sigma < 4 and rng.random() < ruled_share
    if is_ruled:
        laser = dataclasses.replace(laser, is_clean=rng.random() < 0.6)
        sheets, spacing = [[piece] for piece in paths.ruled(rng, shot.size, shot.heading)], np.inf
    else:
        sheets, spacing = _sheets(rng, shot, laser.sigma)
    if not laser.is_clean and rng.random() < LOPSIDED_SHARE:
        laser = dataclasses.replace(laser, coma=rng.uniform(0.1, 0.5))
    evenness = rng.uniform(0, 0.6) if np.isinf(spacing) and not is_ruled else rng.uniform(0.6, 1)
    irradiance = np.zeros(shot.size[::-1], np.float32)
    for number, sheet in enumerate(sheets):
        dimming = log_uniform(rng, 0.1, 1) if number and rng.random() < 0.35 else 1
        irradiance += dimming * _irradiance(rng, shot, laser, sheet, evenness)
    pieces = [piece for sheet in sheets for piece in sheet]
    if laser.sigma < 4 and np.isinf(spacing) and rng.random() < ALONG_SQUARES_SHARE:
        edge = max(pieces, key=len) if pieces else paths.hanging_wire(rng, shot.size)
        shot.darken(surfaces.squares_along(rng, shot.size, edge, stray_px=1.5 * laser.sigma), irradiance)
    if pieces and laser.sigma < 4 and rng.random() < REFLECTED_SHARE:
        irradiance += _reflection(rng, shot, laser, max(pieces, key=len))
    lit, unlit = _expose(rng, shot, laser, irradiance)

    result = Labelled(shot.finish(lit, rng), [], is_compressed=shot.is_compressed)
    enlargement = size[0] / shot.size[0]
    for piece in pieces:
        clarity = labels.visibility(shot.camera, lit, unlit, piece, laser.sigma, spacing / 2)
        doubtful = clarity > labels.DOUBTFUL
        for run in runs(clarity >= 1):
            if len(piece[run]) >= max(paths.SHORTEST_PIECE_PX, 4 * laser.sigma):  # Anything shorter is a dot.
                result.shapes.append(simplified(shot.to_frame(piece[run]), LABEL_TOLERANCE_PX))
                width_px = labels.visible_width(lit, unlit, piece[run], laser.sigma, spacing / 2)
                result.widths_px.append(enlargement * width_px)
                doubtful[run] = False
        for run in runs(doubtful):
            if len(piece[run]) > 1:
                result.ignored.append(labels.outline(shot.to_frame(piece[run]), 5 + enlargement * laser.sigma))
    return result


def beam_frame(rng: Rng, size: Size, photos: Photos = ()) -> Labelled:
    """Mostly a beam near vertical, among other lines of the same laser that lie flatter or are shorter."""
    if rng.random() < PLAIN_BEAM_SHARE:
        return labels.of_plain_frame(*lasers.beam_frame(rng, size))
    is_present = rng.random() < lasers.PRESENT_SHARE
    while True:
        shot = Shot.random(rng, size, photos, plant_share=0.8)
        aim = _beam_ends(rng, shot.size)
        if not shot.camera.grey and rng.random() < ALONG_A_GIRDER_SHARE:
            decoys.add_rails_along(shot.unlit, rng, aim, brightest=0.8 * min(shot.white, 1))
        others = _lesser_lines(rng, shot.size)
        beam, beside_it = _beam_pieces(rng, aim, shot.size, size[1] >= ROOMY_PX) if is_present else ([], [])
        others += beside_it
        for _ in range(LASERS_TRIED):
            laser = _line_laser(rng, shot, widest_sigma=5)
            irradiance = _irradiance(rng, shot, laser, beam + others, evenness=rng.uniform(0.4, 0.9))
            lit, unlit = _expose(rng, shot, laser, irradiance)
            if not beam:
                return Labelled(shot.finish(lit, rng), [])
            ends = _visible_ends(shot, lit, unlit, np.concatenate(beam), laser.sigma)
            if ends is not None:
                return Labelled(shot.finish(lit, rng), [ends])


def _setting(rng: Rng, size: Size, photos: Photos) -> tuple[Shot, Laser, float]:
    """A shot, a laser to suit it, and how likely its line is to follow a row or a column."""
    kind = rng.choice(list(SETTINGS), p=list(SETTINGS.values()))
    if kind == "toy":  # It already fills the laser's own channel, so the line is a white band.
        shot = Shot.of_a_toy(rng, size)
        laser = Laser.random(rng, shot.camera, log_uniform(rng, 1.5, 15), log_uniform(rng, 1.5, 7))
        return shot, dataclasses.replace(laser, translucent_share=0.6), RULED_SHARE
    if kind == "seam":
        shot = Shot.of_a_seam(rng, size)
        return shot, Laser.random(rng, shot.camera, shot.laser_power(rng, 8), log_uniform(rng, 0.5, 3)), RULED_SHARE
    if kind == "board":  # A camera on a robot's hand comes so close that the line is very wide.
        shot = Shot.of_a_board(rng, size)
        laser = Laser.random(rng, shot.camera, shot.laser_power(rng, 4), log_uniform(rng, 0.7, 12))
        return shot, laser, RULED_ON_A_BOARD
    if kind == "scanner":  # The line is dazzling, and lights up the faces of what it falls on.
        shot = Shot.in_a_scanner(rng, size)
        laser = Laser.random(rng, shot.camera, log_uniform(rng, 4, 300), log_uniform(rng, 0.7, 3))
        return shot, dataclasses.replace(laser, bounce_share=0.5), RULED_IN_A_SCANNER
    if kind == "bench":  # The line is well exposed, so its centre can be found to a few hundredths of a pixel.
        shot = Shot.on_a_bench(rng, size)
        laser = Laser.random(rng, shot.camera, log_uniform(rng, 0.2, 1.2), log_uniform(rng, 0.6, 10))
        return shot, dataclasses.replace(laser, is_clean=rng.random() < 0.7), RULED_SHARE
    if kind == "daylight":  # It leaves only a faint, thin line.
        shot = Shot.in_daylight(rng, size, photos)
        return shot, Laser.random(rng, shot.camera, log_uniform(rng, 0.15, 2), log_uniform(rng, 0.38, 1.5)), RULED_SHARE
    shot = Shot.random(rng, size, photos, plant_share=0.42)
    if rng.random() < (0.5 if shot.camera.grey else 0.1):
        decoys.add_sparks(shot.unlit, rng)
    # A very wide line is out of focus, and so faint that it shows only in the dark.
    widest_sigma = 32 if shot.white < DARK_WHITE and rng.random() < 0.5 else 8
    return shot, _line_laser(rng, shot, widest_sigma), RULED_SHARE


def _sheets(rng: Rng, shot: Shot, sigma: float) -> tuple[list[list[Curve]], float]:
    """The pieces that each sheet or family of sheets draws, and a family's spacing, which is infinite for none."""
    kind, angle = rng.random(), shot.heading
    if kind < FAMILY_SHARE and sigma < 2.5:
        spacing = log_uniform(rng, 5 + 3 * sigma, 45)
        angles = [angle, angle + rng.normal(np.pi / 2, 0.15)] if spacing > 11 and rng.random() < 0.35 else [angle]
        return [paths.parallel(rng, shot.size, each, spacing) for each in angles], spacing
    if kind > 1 - RING_SHARE and sigma < 4:
        return [paths.ring(rng, shot.size)], np.inf
    sheets = []
    for _ in range(min(rng.choice(5, p=(0.2, 0.5, 0.21, 0.06, 0.03)), 4 if sigma < 4 else 1)):
        sheets.append(paths.over_relief(rng, shot.size, angle, max(1, sigma / 4), among_girders=shot.in_plant))
        angle += rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    return sheets, np.inf


def _reflection(rng: Rng, shot: Shot, laser: Laser, piece: Curve) -> Field:
    """A second, fainter and softer image of a line, which a shiny surface casts beside it. It gets no label."""
    side, (first, last) = rng.choice([-1, 1]), rng.uniform(8 * laser.sigma + 4, 60, 2)
    aside = side * np.linspace(first, last, len(piece))
    ghost = piece + aside[:, None] * normals(piece)[len(piece) // 2]
    sigma, peak = laser.along(rng, ghost, evenness=0.2)
    faintness = log_uniform(rng, 0.008, 0.06) / max(1, laser.power)
    return gaussian_curve(shot.size, ghost, sigma * rng.uniform(2, 4) + 1, faintness * peak)


def _visible_ends(shot: Shot, lit: Rgb, unlit: Rgb, curve: Curve, sigma: float) -> Curve | None:
    """None for a beam that has no right label: a short or mostly faint one, or one that fades out slowly."""
    clarity = labels.visibility(shot.camera, lit, unlit, curve, sigma, np.inf)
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
    is_dazzling = sigma < 5 and rng.random() < DAZZLING_SHARE
    power = log_uniform(rng, 10, 300) if is_dazzling else shot.laser_power(rng, brightest=40)
    return Laser.random(rng, shot.camera, power, sigma)


def _irradiance(rng: Rng, shot: Shot, laser: Laser, pieces: list[Curve], evenness: float) -> Field:
    irradiance = np.zeros(shot.size[::-1], np.float32)
    for piece in pieces:
        irradiance += gaussian_curve(shot.size, piece, *laser.along(rng, piece, evenness))
    return irradiance


def _expose(rng: Rng, shot: Shot, laser: Laser, irradiance: Field) -> tuple[Rgb, Rgb]:
    """The developed frame with the laser on, and with it off."""
    unlit = shot.camera.develop(shot.unlit)
    if not irradiance.any():
        return unlit, unlit
    return shot.camera.develop(shot.unlit + laser.reflected(rng, irradiance, shot.surfaces)), unlit
