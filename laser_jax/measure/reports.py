"""The pages that show a calibration and a scan."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from laser_jax.detect.data.frames import read_rgb
from laser_jax.lines.polylines import Points
from laser_jax.measure.gauges import Gauge
from laser_jax.measure.poses import Pose
from laser_jax.measure.scanning import Scan
from laser_jax.media.images import Rgb
from laser_jax.media.inputs import Source
from laser_jax.report import page, plots

PICTURE_PX = 800
MAP_CELLS, SIDE_CELLS = 240, 120  # Along the longer side of the height map, and of the cloud's three smaller views.
USED, UNUSED, MARK = (0, 230, 255), (255, 220, 0), (255, 0, 255)
LEGEND = "Cyan is the light that was used, and yellow is other light."
NO_POINTS = np.empty((0, 2))


def of_poses(poses: Sequence[Pose], facts: Mapping[str, str]) -> str:
    def pictures() -> Iterator[tuple[str, Rgb]]:
        for pose in poses:
            marks = pose.marks.pixels if pose.marks else NO_POINTS
            for photo in pose.lasers.values():
                why = pose.why_left_out or photo.why_left_out
                yield _drawn([photo.source, pose.source], why, photo.points, NO_POINTS if why else photo.used, marks)
            if not pose.lasers:
                yield _drawn([pose.source], pose.why_left_out, NO_POINTS, NO_POINTS, marks)

    legend = page.paragraph(f"{LEGEND} The rings are the board's marks.")
    return page.render("Calibration", {}, [page.section("Photos", legend, page.gallery(list(pictures())))], facts)


def of_gauges(gauges: Sequence[Gauge], facts: Mapping[str, str]) -> str:
    pictures = [_drawn([gauge.source], gauge.why_left_out, gauge.points, gauge.top, NO_POINTS) for gauge in gauges]
    return page.render(
        "Calibration", {}, [page.section("Frames", page.paragraph(LEGEND), page.gallery(pictures))], facts
    )


def of_scan(scan: Scan, caveats: Sequence[str], facts: Mapping[str, str]) -> str:
    sections = [page.section("Notes", *map(page.paragraph, caveats))] if caveats else []
    cloud = np.concatenate(scan.shown)
    if len(cloud):
        curves = {name: np.column_stack([each.along, each.heights]) for name, each in scan.shown_profiles.items()}
        sections += [
            page.section("Height map", page.plot(_height_map(cloud), "The heights, from above")),
            page.section("Profiles", page.plot(_profiles(curves), "Some of the profiles")),
            page.section("The cloud", page.plot(_three_sides(cloud), "The cloud from three sides")),
        ]
    return page.render("Scan", {}, sections, facts)


def _drawn(sources: list[Source], why_left_out: str, light: Points, used: Points, marks: Points) -> tuple[str, Rgb]:
    """The photos of one pose are laid over each other, as the laser's own may be too dark to show the board."""
    pixels = np.maximum.reduce([read_rgb(path) for path in {source.path for source in sources}])
    scale = min(1.0, PICTURE_PX / max(pixels.shape[:2]))
    picture = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    for points, ink, radius in ((light, UNUSED, 1), (used, USED, 1), (marks, MARK, 4)):
        for point in np.rint((points + 0.5) * scale - 0.5).astype(int).tolist():
            cv2.circle(picture, point, radius, ink)
    return sources[0].name.as_posix() + (f". Left out, as {why_left_out}." if why_left_out else ""), picture


def _height_map(cloud: np.ndarray) -> bytes:
    figure, (panel,) = plots.new_figure(1, width=10, height=5)
    figure.colorbar(_projected(panel, cloud, (0, 1), cloud[:, 2], MAP_CELLS), label="height, mm")
    return plots.svg(figure)


def _three_sides(cloud: np.ndarray) -> bytes:
    figure, panels = plots.new_figure(3)
    for panel, axes, towards in zip(
        panels, ((0, 2), (1, 2), (0, 1)), (-cloud[:, 1], cloud[:, 0], cloud[:, 2]), strict=True
    ):
        _projected(panel, cloud, axes, towards, SIDE_CELLS)
    return plots.svg(figure)


def _projected(panel: Any, cloud: np.ndarray, axes: tuple[int, int], nearness: np.ndarray, cells: int) -> Any:
    """Each cell of a grid shows its nearest point, and nearer is brighter. Drawing every point would take seconds."""
    places = cloud[:, axes]
    low, cell_mm = places.min(axis=0), float(np.ptp(places, axis=0).max()) / cells or 1.0
    columns, rows = ((places - low) / cell_mm).astype(int).T
    nearest = np.full((rows.max() + 1, columns.max() + 1), np.nan, np.float32)
    np.fmax.at(nearest, (rows, columns), nearness)
    high = low + cell_mm * np.array(nearest.shape[::-1])
    image = panel.imshow(nearest, origin="lower", extent=(low[0], high[0], low[1], high[1]), interpolation="none")
    panel.set(xlabel=f"{'xyz'[axes[0]]}, mm", ylabel=f"{'xyz'[axes[1]]}, mm")
    panel.set_aspect("equal", adjustable="datalim")
    panel.autoscale()
    return image


def _profiles(curves: Mapping[str, Points]) -> bytes:
    figure, panels = plots.new_figure(len(curves))
    everything = np.concatenate(list(curves.values()))
    for panel, (name, points) in zip(panels, curves.items(), strict=True):
        panel.update_datalim(everything)
        panel.plot(*points.T, ".", color=plots.BLUE, markersize=2, rasterized=True)
        panel.set(xlabel="along the bed, mm", ylabel="height, mm")
        panel.set_title(plots.plain(name[-40:]), fontsize="medium")
    return plots.svg(figure)
