"""What `predict` writes for a detector: its tables, overlays, and a report on each video."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from laser_jax.detect.detection import Detection
from laser_jax.detect.model.predictor import HeatMapDetector
from laser_jax.detect.output import pictures
from laser_jax.detect.predictor import Detector
from laser_jax.media import files, images, inputs, outputs, overlap, video
from laser_jax.media.images import Rgb
from laser_jax.media.inputs import Source
from laser_jax.messages import UserError, progress, say
from laser_jax.models import saved
from laser_jax.report import page, tables
from laser_jax.report.traces import Trace

PREDICTIONS = "predictions.csv"
FRAME_COLUMNS = ("source", "frame", "time_s")  # Every table starts with these.
SAMPLE_FRAMES = 4

Seen = tuple[Rgb, Detection, Detector]  # A frame, what was found in it, and by which detector.


class Writer:
    """Runs a detector on files, and writes what it finds to one folder."""

    def __init__(
        self, detector: Detector, folder: outputs.Folder, overlays: bool, to_label: int, maps: bool = False
    ) -> None:
        self._draw: Callable[..., Rgb] = pictures.overlay_with_maps if maps else pictures.overlay
        self._detector, self._folder, self._overlays, self._to_label = detector, folder, overlays, to_label
        self._tables: Mapping[str, outputs.Table] = {}
        self._sections: list[str] = []
        self._frame_count = 0
        self._found_any = False
        self._sample: list[tuple[Detector, Rgb]] = []  # A few of the frames: the 1st, 10th, 100th and 1000th.

    def write_all(self, sources: Sequence[Source], laser_off: Path | None = None) -> list[str]:
        """Run on each file, and return the faults of those that failed."""
        folder, target = self._folder, self._detector.target
        paths = inputs.output_paths(sources, folder.path, _overlay_suffix)
        off_frame_of = {}
        if laser_off:
            from laser_jax.detect.output import off_frames  # It loads label formats, as `guesses` does.

            off_frame_of = off_frames.paired(sources, laser_off)
        report = folder.path / "report.html"
        if self._overlays:
            folder.claim(paths)
        if any(source.is_video for source in sources):
            folder.claim([report])
        headers = {PREDICTIONS: ("present", "confidence", *target.columns), **target.further_tables}
        with contextlib.ExitStack() as stack:
            self._tables = {
                name: stack.enter_context(folder.table(name, (*FRAME_COLUMNS, *columns)))
                for name, columns in headers.items()
            }

            def detections(source: Source) -> Iterator[Seen]:
                """Of an image's pages. A video has none."""
                detector = self._detector.against(off_frame_of[source]) if off_frame_of else self._detector
                for pixels in () if source.is_video else images.read_rgb_pages(source.path):
                    yield pixels, detector(pixels), detector

            started = overlap.mapped(lambda source: _started(detections, source), sources, self._detector.threads)
            stack.enter_context(contextlib.closing(started))

            def write(source: Source, path: Path) -> None:
                pages = next(started)
                if source.is_video:
                    self._write_video(source, path)
                else:
                    self._write_image(source, path, pages)

            faults = inputs.work_through(sources, paths, write)
        if self._sections:
            files.write_text(report, page.render("Predictions", {}, self._sections))
        if any(images.looks_like_a_mosaic(pixels) for _, pixels in self._sample[:1]):
            say("These frames look like a raw Bayer mosaic, which hides a laser. Demosaic them, or record in colour.")
        elif not self._found_any:
            self._suggest_another_model()
        return faults

    def _write_image(self, source: Source, path: Path, pages: Iterable[Seen]) -> None:
        def tabled() -> Iterator[Seen]:
            for number, page_seen in enumerate(pages):
                self._record(source, number, None, page_seen)
                yield page_seen

        if self._overlays:
            images.write(path, itertools.starmap(self._draw, tabled()))
        else:
            for _ in tabled():
                pass

    def _write_video(self, source: Source, path: Path) -> None:
        detector, target = self._detector, self._detector.target
        trace, confidences = Trace(), []

        def detected(frame: video.VideoFrame) -> tuple[video.VideoFrame, Seen]:
            pixels = frame.pixels()
            return frame, (pixels, detector(pixels), detector)

        frames = overlap.mapped(detected, video.read(source.path), detector.threads)
        with contextlib.closing(frames), video.writer(path) if self._overlays else contextlib.nullcontext() as add:
            for frame, seen in progress(frames, source.path.name):
                self._record(source, frame.number, frame.time_s, seen)
                if add:
                    add(self._draw(*seen), frame.time_s)
                _, found, _ = seen
                plotted = found.length_px if target.has_length else found.confidence
                trace.add(frame.time_s, np.nan if plotted is None else plotted, found.present)
                if self._to_label:
                    confidences.append(found.confidence)
        say(f"{source.name}: a {target.name} is present in {trace.present} of {trace.frames} frames.")
        quantity = "length in px" if target.has_length else "confidence"
        self._sections.append(trace.section(source.name.as_posix(), quantity))
        if self._to_label:
            from laser_jax.detect.output import (
                guesses,  # It loads LabelMe's format, which plain prediction does not need.
            )

            output = self._folder.path
            stem = "_".join(path.relative_to(output).with_suffix("").parts)
            guesses.write(detector, source.path, np.array(confidences), self._to_label, output / "to_label", stem)

    def _record(self, source: Source, number: int, time_s: float | None, seen: Seen) -> None:
        pixels, found, detector = seen
        self._found_any |= found.present
        self._frame_count += 1
        if len(self._sample) < SAMPLE_FRAMES and self._frame_count == 10 ** len(self._sample):
            self._sample.append((detector, pixels))

        target = self._detector.target
        place = [tables.inert(source.name.as_posix()), number, "" if time_s is None else f"{time_s:.4f}"]
        self._tables[PREDICTIONS]([*place, int(found.present), f"{found.confidence:.4f}", *target.cells(found)])
        for name, cells in target.further_rows(found):
            if isinstance(cells, np.ndarray):
                self._tables[name].add_numbers(place, cells)
            else:
                self._tables[name]([*place, *cells])

    def _suggest_another_model(self) -> None:
        target = self._detector.target
        if target.alternative:
            other = HeatMapDetector(saved.read_npz(saved.bundled()[target.alternative]), self._detector.crop)
            for detector, pixels in self._sample:
                if (other if detector.laser_off is None else other.against(detector.laser_off))(pixels).present:
                    say(f"No {target.name} was found, but a laser line is there. Try --model={target.alternative}.")
                    return


def _started(detections: Callable[[Source], Iterator[Seen]], source: Source) -> Iterable[Seen]:
    """The detections, with the first already made. One that fails does so again when its turn comes."""
    try:
        remaining = detections(source)
        return itertools.chain(list(itertools.islice(remaining, 1)), remaining)
    except (UserError, OSError):
        return detections(source)


def _overlay_suffix(source: Source) -> str:
    if source.is_video:
        return ".mp4"
    return ".tif" if source.path.suffix.lower() in images.TIFF_SUFFIXES else ".jpg"
