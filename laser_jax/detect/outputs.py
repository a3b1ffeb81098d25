"""What `predict` writes for a detector: its tables, overlays, and a report on each video."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from laser_jax.detect import pictures
from laser_jax.detect.detection import Detection
from laser_jax.detect.predictor import Detector
from laser_jax.media import files, images, inputs, outputs, video
from laser_jax.media.images import Rgb
from laser_jax.media.inputs import Source
from laser_jax.messages import progress, say
from laser_jax.models import saved
from laser_jax.report import page, tables
from laser_jax.report.traces import Trace

PREDICTIONS = "predictions.csv"
FRAME_COLUMNS = ("source", "frame", "time_s")  # Every table starts with these.
SAMPLE_FRAMES = 4


class Writer:
    """Runs a detector on files, and writes what it finds to one folder."""

    def __init__(
        self, detector: Detector, folder: outputs.Folder, overlays: bool, to_label: int, maps: bool = False
    ) -> None:
        self._draw = pictures.overlay_with_maps if maps else pictures.overlay
        self._detector, self._folder, self._overlays, self._to_label = detector, folder, overlays, to_label
        self._add_row: Mapping[str, Callable[[Iterable[Any]], None]] = {}
        self._sections: list[str] = []
        self._frame_count = 0
        self.found_any = False
        self.sample: list[Rgb] = []  # A few of the frames: the 1st, 10th, 100th and 1000th.

    def write_all(self, sources: Sequence[Source]) -> list[str]:
        """Run on each file, and return the faults of those that failed."""
        folder, target = self._folder, self._detector.target
        paths = inputs.output_paths(sources, folder.path, _overlay_suffix)
        report = folder.path / "report.html"
        if self._overlays:
            folder.claim(paths)
        if any(source.is_video for source in sources):
            folder.claim([report])
        headers = {PREDICTIONS: ("present", "confidence", *target.columns), **target.further_tables}
        with contextlib.ExitStack() as stack:
            self._add_row = {
                name: stack.enter_context(folder.table(name, (*FRAME_COLUMNS, *columns)))
                for name, columns in headers.items()
            }
            faults = inputs.work_through(sources, paths, self._write)
        if self._sections:
            files.write_text(report, page.render("Predictions", {}, self._sections))
        return faults

    def _write(self, source: Source, path: Path) -> None:
        if source.is_video:
            self._write_video(source, path)
        elif self._overlays:
            images.write(path, (self._draw(*page, self._detector) for page in self._pages(source)))
        else:
            for _ in self._pages(source):
                pass

    def _pages(self, source: Source) -> Iterator[tuple[Rgb, Detection]]:
        for number, pixels in enumerate(images.read_rgb_pages(source.path)):
            yield pixels, self._detect(source, number, None, pixels)

    def _write_video(self, source: Source, path: Path) -> None:
        detector, target = self._detector, self._detector.target
        trace, confidences = Trace(), []
        with video.writer(path) if self._overlays else contextlib.nullcontext() as add_frame:
            for frame, pixels in progress(video.read_ahead(source.path), source.path.name):
                found = self._detect(source, frame.number, frame.time_s, pixels)
                plotted = found.length_px if target.has_length else found.confidence
                trace.add(frame.time_s, np.nan if plotted is None else plotted, found.present)
                if self._to_label:
                    confidences.append(found.confidence)
                if add_frame:
                    add_frame(self._draw(pixels, found, detector), frame.time_s)
        say(f"{source.name}: a {target.name} is present in {trace.present} of {trace.frames} frames.")
        quantity = "length in px" if target.has_length else "confidence"
        self._sections.append(trace.section(source.name.as_posix(), quantity))
        if self._to_label:
            from laser_jax.detect import guesses  # It loads LabelMe's format, which plain prediction does not need.

            output = self._folder.path
            stem = "_".join(path.relative_to(output).with_suffix("").parts)
            guesses.write(detector, source.path, np.array(confidences), self._to_label, output / "to_label", stem)

    def _detect(self, source: Source, number: int, time_s: float | None, pixels: Rgb) -> Detection:
        found, target = self._detector(pixels), self._detector.target
        place = [tables.inert(source.name.as_posix()), number, "" if time_s is None else f"{time_s:.4f}"]
        self._add_row[PREDICTIONS]([*place, int(found.present), f"{found.confidence:.4f}", *target.cells(found)])
        for table, cells in target.further_rows(found):
            self._add_row[table]([*place, *cells])
        self.found_any |= found.present
        self._frame_count += 1
        if len(self.sample) < SAMPLE_FRAMES and self._frame_count == 10 ** len(self.sample):
            self.sample.append(pixels)
        return found


def _overlay_suffix(source: Source) -> str:
    if source.is_video:
        return ".mp4"
    return ".tif" if source.path.suffix.lower() in images.TIFF_SUFFIXES else ".jpg"


def suggest_another_model(detector: Detector, frames: Sequence[Rgb]) -> None:
    """For a detector that found nothing."""
    if name := detector.target.alternative:
        other = Detector(saved.read_npz(saved.bundled()[name]), detector.crop, laser_off=detector.laser_off)
        if any(other(frame).present for frame in frames):
            say(f"No {detector.target.name} was found, but a laser line is there. Try --model={name}.")
