"""Drawing detections and labels on frames."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage, spatial

from laser_jax.detect import scores
from laser_jax.detect.data.frames import Frame
from laser_jax.detect.detection import Detection
from laser_jax.detect.functions import FunctionDetector
from laser_jax.detect.model.predictor import HeatMapDetector
from laser_jax.detect.predictor import Detector
from laser_jax.detect.targets.base import Outcome, Target
from laser_jax.detect.truth import Truth
from laser_jax.lines import polylines
from laser_jax.media.images import Rgb
from laser_jax.report import page, plots

FOUND, TRUTH, IGNORED = (0, 230, 255), (255, 220, 0), (130, 130, 130)  # No laser is cyan or yellow.
DASH_PX = 9  # A line is drawn in dashes on top of the laser, which shows between them.
THUMBNAIL_SIDE, CLOSE_UP_PIXELS, CLOSE_UP_ZOOM = 360, 30, 6
WORST_SHOWN, MAPS_SHOWN = 8, 4
MAP_LOGITS = (-6, 4)  # Drawn black and pale yellow. A scale of logits shows the faint responses too.
PLAIN_SIDE_PX = 640  # Lines and text are sized for a frame of this side, and grow with a larger one.
BACKDROP_DIMMING = 3  # The frame behind a map is divided by this, so that faint responses stand out.
PEAK_SHARE = 0.015  # Of the frame's side: the least width of a peak in a report.
WRONG_PRESENCE_PX = 50  # Among the worst cases, a miss or a false alarm ranks with an error of this size.


def overlay(frame: Rgb, detection: Detection, detector: Detector) -> Rgb:
    picture = Image.fromarray(frame)
    draw, unit = ImageDraw.Draw(picture), max(1, round(max(picture.size) / PLAIN_SIDE_PX))
    if crop := detector.crop:
        draw.rectangle((crop.x, crop.y, crop.x + crop.width - 1, crop.y + crop.height - 1), outline="white", width=unit)
    ring_px = (4 if detector.target.many_per_frame else 11) * unit
    _draw_shapes(draw, detector.target.as_truth(detection), FOUND, ring_px, unit + 1)
    if not detection.present:
        verdict = "absent"
    elif detection.length_px is None:
        verdict = "present"
    else:
        verdict = f"{detection.length_px:.1f} px"
    text = f"{verdict}  (confidence {detection.confidence:.2f})"
    draw.text((8 * unit, 6 * unit), text, FOUND, font_size=15 * unit, stroke_width=unit, stroke_fill="black")
    return np.asarray(picture)


def overlay_with_maps(frame: Rgb, detection: Detection, detector: HeatMapDetector) -> Rgb:
    return np.hstack([overlay(frame, detection, detector), *heat_maps(frame, detector)])


def heat_maps(frame: Rgb, detector: HeatMapDetector, peak_px: float = 0) -> list[Rgb]:
    """Each map of laser light as a picture of the frame's size, over the dimmed frame.

    Peaks are widened to `peak_px`, so that they still show in a picture that will be made small.
    """
    from matplotlib import colormaps  # Slow to import, and most commands draw no map.

    target, scan = detector.target, detector.scan(frame)
    maps = scan.maps(target.search_factor(scan.size, scan.search_megapixels), target.logit_count)
    cell_px = maps.stride * maps.factor
    first_centre = maps.to_frame(np.zeros(1))[0]
    rows, columns = (
        np.round((np.arange(length) - first_centre) / cell_px).astype(int).clip(0, cell_count - 1)
        for length, cell_count in zip(scan.size[::-1], maps.values.shape[:2], strict=True)
    )
    shades = np.interp(np.asarray(maps.values)[..., : target.logit_count], MAP_LOGITS, (0, 1))
    backdrop = np.asarray(Image.fromarray(frame).convert("L").convert("RGB")) // BACKDROP_DIMMING
    pictures = []
    for shade in np.moveaxis(shades, -1, 0):
        widened = ndimage.maximum_filter(shade, size=1 + 2 * round(peak_px / cell_px / 2))
        picture = backdrop.copy()
        searched = detector.crop.cut(picture) if detector.crop else picture
        np.maximum(searched, colormaps["inferno"](widened, bytes=True)[rows][:, columns, :3], out=searched)
        pictures.append(picture)
    return pictures


def with_close_ups(frame: Rgb, truth: Truth, found: Truth | None = None) -> Rgb:
    """The frame made small, beside close-ups of the first shape's ends, or of where label and prediction differ."""
    whole = Image.fromarray(frame)
    shrink = THUMBNAIL_SIDE / max(whole.size)
    small = whole.resize((max(1, round(whole.width * shrink)), max(1, round(whole.height * shrink))))
    layers = [(truth, TRUTH, 7), (found or Truth(), FOUND, 11)]
    for shapes, colour, ring_px in layers:
        is_crowded = len(shapes.shapes) > 1
        _draw_shapes(ImageDraw.Draw(small), shapes.scaled(shrink), colour, ring_px / 2 if is_crowded else ring_px, 1)
    side = CLOSE_UP_PIXELS * CLOSE_UP_ZOOM
    sheet = Image.new("RGB", (THUMBNAIL_SIDE + side, THUMBNAIL_SIDE), (40, 40, 40))
    sheet.paste(small)
    shown = [shape.points for shapes, _, _ in layers for shape in shapes.shapes]
    places = _ends(shown[0]) if shown else np.empty((0, 2))
    if found and truth.present and found.present and (len(shown) > 2 or max(map(len, shown)) > 2):
        places = np.array([_furthest(truth, found), _furthest(found, truth)])
    for row, centre in enumerate(places):
        left, top = (round(float(place)) - CLOSE_UP_PIXELS // 2 for place in centre)
        close = whole.crop((left, top, left + CLOSE_UP_PIXELS, top + CLOSE_UP_PIXELS))
        close = close.resize((side, side), Image.Resampling.NEAREST)
        for shapes, colour, ring_px in layers:
            _draw_shapes(
                ImageDraw.Draw(close), shapes.shifted(-left, -top).scaled(CLOSE_UP_ZOOM), colour, 2 * ring_px, 2
            )
        sheet.paste(close, (THUMBNAIL_SIDE, row * side))
    return np.asarray(sheet)


def report_sections(
    detector: Detector | FunctionDetector, frames: Sequence[Frame], outcomes: Sequence[Outcome]
) -> list[str]:
    if not outcomes:
        return []
    target = detector.target
    spreads = {
        target.error_name: {"": [error for error in map(target.error, outcomes) if error is not None]},
        "confidence": {
            "with a target": [outcome.confidence for outcome in outcomes if outcome.labelled],
            "without": [outcome.confidence for outcome in outcomes if not outcome.labelled],
        },
    }
    ranked = sorted(zip(frames, outcomes, strict=True), key=lambda pair: _badness(target, pair[1]), reverse=True)
    worst = []
    for frame, outcome in ranked[:WORST_SHOWN]:
        pixels = frame.read()
        picture = with_close_ups(pixels, scores.visible_truth(detector, frame), target.as_truth(detector(pixels)))
        worst.append((f"{frame.name}, confidence {outcome.confidence:.2f}, {_verdict(target, outcome)}", picture))
    histograms = plots.histograms(spreads, log=target.error_name)
    legend = page.paragraph("Yellow is the label, and cyan the prediction.")
    return [
        page.section("Spread of errors", page.plot(histograms, "Errors and confidences")),
        _precision_and_recall(outcomes),
        page.section("Worst cases", legend, page.gallery(worst)),
        _maps_section(detector, [frame for frame, _ in ranked[:MAPS_SHOWN]]),
    ]


def _precision_and_recall(outcomes: Sequence[Outcome]) -> str:
    heading, labelled = "Precision and recall", sum(outcome.labelled for outcome in outcomes)
    if labelled in (0, len(outcomes)):
        return page.section(heading, page.paragraph("The curve needs frames with a target and frames without."))
    precision, recall = scores.precision_and_recall(outcomes)
    average = np.sum(np.diff(recall, prepend=0) * precision)
    found = [outcome.labelled for outcome in outcomes if outcome.found]
    chosen = (sum(found) / labelled, sum(found) / len(found)) if found else None
    curve = plots.trade_off(np.r_[0, recall], np.r_[precision[0], precision], ("recall", "precision"), chosen)
    about = f"Of a frame's presence, as the threshold moves. The average precision is {average:.4f}."
    return page.section(heading, page.paragraph(f"{about} The dot is the threshold in use."), page.plot(curve, heading))


def _maps_section(detector: Detector | FunctionDetector, frames: Sequence[Frame]) -> str:
    if not isinstance(detector, HeatMapDetector):
        return ""
    strips = []
    for frame in frames:
        pixels = frame.read()
        strip = Image.fromarray(np.hstack([pixels, *heat_maps(pixels, detector, PEAK_SHARE * max(pixels.shape))]))
        strip.thumbnail((3 * THUMBNAIL_SIDE, 2 * THUMBNAIL_SIDE))
        strips.append((frame.name, np.asarray(strip)))
    about = "The worst frames, each beside the net's maps of laser light. Black is none, and pale yellow is certain."
    return page.section("Maps", page.paragraph(about), page.gallery(strips))


def _badness(target: Target, outcome: Outcome) -> float:
    error = target.error(outcome) or 0
    return error if outcome.found == outcome.labelled else max(error, WRONG_PRESENCE_PX)


def _verdict(target: Target, outcome: Outcome) -> str:
    if outcome.labelled and outcome.found:
        error = target.error(outcome)
        return "found" if error is None else f"{target.error_name}: {error:.2f}"
    if outcome.found:
        return "false alarm"
    return "missed" if outcome.labelled else "no target"


def _draw_shapes(draw: ImageDraw.ImageDraw, truth: Truth, colour: tuple[int, ...], ring_px: float, width: int) -> None:
    """A ring around each spot or end, and dashes along each line."""
    for polygon in truth.ignored:
        draw.polygon(polygon.ravel().tolist(), outline=IGNORED)
    for shape in truth.shapes:
        for end in _ends(shape.points):
            draw.ellipse((*(end - ring_px), *(end + ring_px)), outline=colour, width=width)
        line, dash = polylines.resampled(shape.points).round(), DASH_PX * width // 2
        for start in range(0, len(line) - 1, 2 * dash):
            draw.line(line[start : start + dash + 1].ravel().tolist(), colour, width)


def _furthest(these: Truth, others: Truth) -> np.ndarray:
    """The point of these shapes that lies furthest from the others."""
    ours, theirs = (
        np.concatenate([polylines.resampled(shape.points) for shape in each.shapes]) for each in (these, others)
    )
    return ours[spatial.KDTree(theirs).query(ours)[0].argmax()]


def _ends(points: np.ndarray) -> np.ndarray:
    return points[[0, -1]] if len(points) > 1 else points
