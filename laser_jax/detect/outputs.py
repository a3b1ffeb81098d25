"""What `predict` writes for a detector: `predictions.csv`, overlays, and a report on each video."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from laser_jax.detect import guesses, pictures
from laser_jax.detect.predictor import Detection, Detector
from laser_jax.media import files, images, inputs, outputs, video
from laser_jax.media.images import Rgb
from laser_jax.media.inputs import Source
from laser_jax.messages import progress, say
from laser_jax.report import page, plots

GEOMETRY = {"beam": ("x1", "y1", "x2", "y2", "length_px", "angle_deg"), "spot": ("x", "y")}
MOST_PLOTTED = 2000


class Trace:
    """A quantity through any video, in bounded memory: the first, least and greatest value of each stretch."""

    def __init__(self) -> None:
        self.frames = self.present = 0
        self._stretch = 1
        self._rows: list[list[float]] = []

    def add(self, time_s: float, value: float, present: bool) -> None:
        if self.frames % self._stretch == 0 and len(self._rows) == MOST_PLOTTED:
            self._rows = [_merged(*pair) for pair in zip(self._rows[::2], self._rows[1::2], strict=True)]
            self._stretch *= 2
        row = [time_s, value, value, value]
        self._rows.append(_merged(self._rows.pop(), row) if self.frames % self._stretch else row)
        self.frames, self.present = self.frames + 1, self.present + present

    def section(self, name: str, quantity: str) -> str:
        times, sample, low, high = np.array(self._rows).T
        summary = f"The target is present in {self.present} of {self.frames} frames."
        if np.isfinite(sample).any():
            least, middle, most = np.nanpercentile(sample, (5, 50, 95))
            summary += (
                f" The median {quantity} is {middle:.4g}, and nine values in ten lie from {least:.4g} to {most:.4g}."
            )
        return page.section(name, page.paragraph(summary), page.plot(plots.band(times, low, high, quantity), quantity))


def write_all(
    detector: Detector, sources: Sequence[Source], folder: outputs.Folder, overlays: bool, to_label: int
) -> list[str]:
    """Run on each file, and return the faults of those that failed."""
    sections: list[str] = []
    output = folder.path
    is_beam, columns = detector.target == "beam", GEOMETRY[detector.target]

    def suffix(source: Source) -> str:
        return ".mp4" if source.is_video else ".tif" if source.path.suffix.lower() in images.TIFF_SUFFIXES else ".jpg"

    def detect(source: Source, number: int, time_s: float | None, pixels: Rgb) -> Detection:
        found = detector(pixels)
        numbers = [] if found.points is None else [*found.points.flat, *[found.length_px, found.angle_deg] * is_beam]
        geometry = [f"{value:.2f}" for value in numbers] or [""] * len(columns)
        stamp = "" if time_s is None else f"{time_s:.4f}"
        add_row(
            [as_text(source.name.as_posix()), number, stamp, int(found.present), f"{found.confidence:.4f}", *geometry]
        )
        return found

    def write_video(source: Source, path: Path) -> None:
        trace, confidences = Trace(), []
        with video.writer(path) if overlays else contextlib.nullcontext() as add:
            for frame, pixels in progress(video.read_ahead(source.path), source.path.name):
                found = detect(source, frame.number, frame.time_s, pixels)
                trace.add(frame.time_s, (found.length_px or np.nan) if is_beam else found.confidence, found.present)
                confidences += [found.confidence] * bool(to_label)
                if add:
                    add(pictures.overlay(pixels, found, detector.crop), frame.time_s)
        say(f"{source.name}: a {detector.target} is present in {trace.present} of {trace.frames} frames.")
        sections.append(trace.section(source.name.as_posix(), "length in px" if is_beam else "confidence"))
        if to_label:
            stem = "_".join(path.relative_to(output).with_suffix("").parts)
            guesses.write(detector, source.path, np.array(confidences), to_label, output / "to_label", stem)

    def pages(source: Source) -> Iterator[Rgb]:
        for number, pixels in enumerate(images.read_rgb_pages(source.path)):
            found = detect(source, number, None, pixels)
            if overlays:
                yield pictures.overlay(pixels, found, detector.crop)

    def write(source: Source, path: Path) -> None:
        if source.is_video:
            write_video(source, path)
        elif overlays:
            images.write(path, pages(source))
        else:
            list(pages(source))

    paths = inputs.output_paths(sources, output, suffix)
    if overlays:
        folder.claim(paths)
    if any(source.is_video for source in sources):
        folder.claim([output / "report.html"])
    with folder.table("predictions.csv", ["source", "frame", "time_s", "present", "confidence", *columns]) as add_row:
        faults = inputs.work_through(sources, paths, write)
    if sections:
        files.write_text(output / "report.html", page.render("Predictions", {}, sections))
    return faults


def as_text(name: str) -> str:
    """A spreadsheet would run `=1+1.jpg` as a formula. `./=1+1.jpg` is text, and still the file's path."""
    return f"./{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _merged(first: list[float], second: list[float]) -> list[float]:
    return [*first[:2], np.fmin(first[2], second[2]), np.fmax(first[3], second[3])]
