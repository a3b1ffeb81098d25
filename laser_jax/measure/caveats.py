"""Whatever may make a scan's millimetres wrong, in sentences."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from laser_jax.measure import photos
from laser_jax.measure.movement import Movement
from laser_jax.measure.rig import TOLD_FOCAL_DOUBT, Rig
from laser_jax.measure.scanning import Scan
from laser_jax.measure.tracing import Frame

MOVED_PX = 4.0
TOLD_EXTRAPOLATED_SHARE, TOLD_BELOW_SHARE = 0.01, 0.05  # Of the points.
WHOLE_TURN_DEG = 355  # Measured positions add up to a little less than a turn.
CLEARLY_NEARER = 2  # Two lasers' clouds that agree this many times better, if the work moved the other way.
LAST_NUMBER = re.compile(r"([0-9]{1,9})[^0-9]*$")
COUNTING_SHARE = 0.75  # Names count the frames if this share of them follows the one before by the least step.


def of(scan: Scan, rig: Rig, movement: Movement, frames: Sequence[Frame]) -> list[str]:
    return [*_of_the_bed(scan, rig), *_of_the_rig(scan, rig), *_of_movement(scan, movement, frames), *_of_light(scan)]


def _of_the_bed(scan: Scan, rig: Rig) -> Iterator[str]:
    bed = "table" if rig.on_turntable else "bed"
    for laser, section in scan.sections.items():
        if not section.shows_bed:
            yield f"Laser {laser} shows no {bed} in these frames, so heights may be off. Give --empty."
        elif abs(offset_mm := section.bed_offset_mm) > MOVED_PX * section.mm_per_px:
            advice = "If the rig has moved, calibrate it again."
            if rig.axes and rig.axes.source == "board" and offset_mm < 0:
                advice = "Unless that is the board's thickness, the rig has moved: calibrate it again."
            if offset_mm > 0:
                advice += f" If the work hides the {bed}, give --empty."
            yield (
                f"Laser {laser} shows the {bed} up to {abs(offset_mm):.1f} mm {'above' if offset_mm > 0 else 'below'} "
                f"where the calibration puts it. Heights count from the {bed} in these frames. {advice}"
            )
    if (share := scan.below_bed / max(1, scan.points)) >= TOLD_BELOW_SHARE:
        yield (
            f"{share:.0%} of the points lie below what was taken for the {bed}. Unless they are of its edge or the "
            f"floor, the heights are wrong. Give --empty, to show the {bed}."
        )


def _of_the_rig(scan: Scan, rig: Rig) -> Iterator[str]:
    if not rig.axes:
        yield (
            "The rig knows no bed, so the cloud is in the camera's axes. Heights and the volume hold only if the "
            "laser's plane stands upright. If it leans, calibrate with a photo named `bed`, of the board on it."
        )
    if (doubt := rig.errors.get("focal_doubt") or 0) > TOLD_FOCAL_DOUBT:
        yield f"The calibration leaves the focal length in doubt by {doubt:.1%}, and every depth with it."
    if (share := scan.extrapolated / max(1, scan.points)) >= TOLD_EXTRAPOLATED_SHARE:
        near, far = rig.depth_mm
        yield f"{share:.0%} of the points are extrapolated, beyond the calibrated depths of {near:g} to {far:g} mm."


def _of_movement(scan: Scan, movement: Movement, frames: Sequence[Frame]) -> Iterator[str]:
    if scan.lasers_apart_mm and scan.lasers_apart_mm[0] > CLEARLY_NEARER * scan.lasers_apart_mm[1]:
        as_said, other_way = scan.lasers_apart_mm
        yield (
            f"The cloud is doubled: two lasers put the work {as_said:.1f} mm apart. If it moved the other way, they "
            f"would agree within {other_way:.1f} mm. Change the sign of the {'turn' if movement.is_turn else 'travel'}."
        )
    if movement.measured is None and (gap := _first_gap(frames)):
        yield (
            f"Files seem to be missing between {gap[0]} and {gap[1]}. The work is taken to have moved by one step "
            "there, which shortens it. If it moved further, give --positions."
        )
    if scan.turn_deg is not None and scan.turn_deg < WHOLE_TURN_DEG:
        yield f"The frames cover {scan.turn_deg:.0f}° of the turn, so the volume is of that sector alone."


def _of_light(scan: Scan) -> Iterator[str]:
    if dark := sum(bool(np.isnan(figures.height_mm)) for figures in scan.figures):
        yield f"No line was found in {dark} of the {len(scan.figures)} frames."
    if scan.unseen_mm2:
        count = sum(figures.unseen > 0 for figures in scan.figures)
        yield f"There is a long hole in {count} of the profiles. Those {scan.unseen_mm2:.0f} mm² add no volume."
    if scan.left_out.behind:
        yield f"Left out {scan.left_out.behind} points behind the work. --depth_mm sets the depths to keep."
    if scan.left_out.reflections:
        yield f"Left out {scan.left_out.reflections} points of reflections."


def _first_gap(frames: Sequence[Frame]) -> list[str]:
    """The two names between which numbered stills first skip a number, if they do."""
    names = list(dict.fromkeys(photos.role(frame.name).pose for frame in frames))
    steps = np.diff([int(match[1]) for name in names if (match := LAST_NUMBER.search(name))])
    if len(steps) != len(names) - 1 or not len(steps) or steps.min() < 1:
        return []
    skips = np.flatnonzero(steps >= 2 * steps.min())
    return names[skips[0] : skips[0] + 2] if len(skips) and np.mean(steps == steps.min()) >= COUNTING_SHARE else []
