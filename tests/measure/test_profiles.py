"""The figures of profiles that are known exactly, and the tables and names that say where each frame lies."""

from pathlib import Path

import numpy as np
import pytest

from laser_jax import UserError
from laser_jax.measure import photos, profiles, tables, tracing
from laser_jax.measure.sections import Profile
from laser_jax.media.inputs import Source
from tests import made

MM_PER_PX = 0.3


def profile(*stripes):
    """Each stripe is straight, between two places of (along, height)."""
    pieces = [np.linspace(a, b, int(np.hypot(*np.subtract(b, a)) / MM_PER_PX) + 2) for a, b in stripes]
    along, heights = np.concatenate(pieces).T
    light = np.zeros(len(along), tracing.LIGHT)
    light["stripe"] = np.repeat(range(len(pieces)), [len(piece) for piece in pieces])
    return Profile(light, np.column_stack([along, 0 * along, heights]), 0 * along + 300, along, heights)


@pytest.mark.parametrize("off_axis_mm", [0, 15, 30])
def test_a_cylinder_has_its_volume_wherever_it_stands_on_a_turntable(off_axis_mm):
    turned = []
    for angle in np.radians(np.arange(360)):
        half_chord_squared = 10**2 - (off_axis_mm * np.sin(angle)) ** 2
        side = off_axis_mm * np.cos(angle) + np.sqrt(max(half_chord_squared, 0))
        wall = [((side, 0), (side, 40))] if half_chord_squared > 0 else []
        turned.append(profile(((80, 0), (45, 0)), *wall))
    span = profiles.usual_span(turned, True, MM_PER_PX)
    volume = np.radians(1) * sum(profiles.on_a_turntable(each, span, MM_PER_PX, MM_PER_PX).volume for each in turned)
    assert volume == pytest.approx(np.pi * 10**2 * 40, rel=0.02)


def test_a_narrow_rib_has_its_height():
    rib = profile(((-60, 0), (0, 0)), ((0.01, 10), (3, 10)), ((3.01, 0), (60, 0)))
    assert profiles.on_a_bed(rib, (-60, 60), MM_PER_PX, MM_PER_PX)[:3] == pytest.approx((10, 3.3, 30), rel=0.1)


def test_stills_are_placed_by_name_and_a_video_by_frame():
    table = Path("at.csv")
    made.write(table, "file,frame,travel_mm\na.png,0,1\nb.png,0,2.5\n")
    stills = [Source(Path(name), Path(name)) for name in ("a.png", "b.png")]
    assert tables.positions(table, stills).position(Path("b.png"), 1) == 2.5
    video = [Source(Path("belt.mp4"), Path("belt.mp4"))]
    made.write(table, "file,frame,travel_mm\nbelt.mp4,0.0,1\nbelt.mp4,1.0,2.5\n")
    assert tables.positions(table, video).position(Path("belt.mp4"), 1) == 2.5
    made.write(table, "file,travel_mm\nbelt.mp4,5\n")
    with pytest.raises(UserError, match="a header with `frame`"):
        tables.positions(table, video)


def test_numbered_photos_are_poses_and_not_lasers():
    assert photos.role(Path("a_laser2.jpg")) == ("a", False, 2)
    assert photos.role(Path("a_laser_02.jpg")) == ("a_laser_02", False, None)
