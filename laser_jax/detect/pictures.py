"""Drawing detections and labels on frames."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from laser_jax.detect.geometry import Crop, Points
from laser_jax.detect.predictor import Detection
from laser_jax.detect.scores import Outcome
from laser_jax.media.images import Rgb
from laser_jax.report import page, plots

FOUND, TRUTH = (0, 230, 255), (255, 220, 0)  # No laser is cyan or yellow.
CARD_SIDE, CLOSE_UP_PIXELS, CLOSE_UP_ZOOM = 360, 30, 6
WORST_SHOWN = 8


def overlay(frame: Rgb, detection: Detection, crop: Crop | None) -> Rgb:
    picture = Image.fromarray(frame)
    draw, unit = ImageDraw.Draw(picture), max(1, round(max(picture.size) / 640))
    if crop:
        draw.rectangle((crop.x, crop.y, crop.x + crop.width - 1, crop.y + crop.height - 1), outline="white", width=unit)
    _mark(draw, detection.points, FOUND, 11 * unit, unit + 1)
    verdict = (
        "absent" if not detection.present else f"{detection.length_px:.1f} px" if detection.length_px else "present"
    )
    text = f"{verdict}  (confidence {detection.confidence:.2f})"
    draw.text((8 * unit, 6 * unit), text, FOUND, font_size=15 * unit, stroke_width=unit, stroke_fill="black")
    return np.asarray(picture)


def card(frame: Rgb, truth: Points | None, found: Points | None = None) -> Rgb:
    """The frame made small, beside a close-up of each point."""
    whole = Image.fromarray(frame)
    shrink = CARD_SIDE / max(whole.size)
    small = whole.resize((max(1, round(whole.width * shrink)), max(1, round(whole.height * shrink))))
    side = CLOSE_UP_PIXELS * CLOSE_UP_ZOOM
    marks = [
        (points, colour, radius)
        for points, colour, radius in ((truth, TRUTH, 7), (found, FOUND, 11))
        if points is not None
    ]
    for points, colour, radius in marks:
        _mark(ImageDraw.Draw(small), (points + 0.5) * shrink - 0.5, colour, radius, 1)
    sheet = Image.new("RGB", (CARD_SIDE + side, CARD_SIDE), (40, 40, 40))
    sheet.paste(small)
    for row, centre in enumerate(marks[0][0] if marks else []):
        left, top = centre.round().astype(int) - CLOSE_UP_PIXELS // 2
        close = whole.crop((left, top, left + CLOSE_UP_PIXELS, top + CLOSE_UP_PIXELS))
        close = close.resize((side, side), Image.Resampling.NEAREST)
        for points, colour, radius in marks:
            for point in (points - (left, top) + 0.5) * CLOSE_UP_ZOOM - 0.5:
                _mark(ImageDraw.Draw(close), point[None], colour, 2 * radius, 2)
        sheet.paste(close, (CARD_SIDE, row * side))
    return np.asarray(sheet)


def report_sections(outcomes: Sequence[Outcome]) -> list[str]:
    if not outcomes:
        return []
    error = "error of the worse point, px"
    spreads = {
        error: {"": [outcome.error_px for outcome in outcomes if outcome.error_px is not None]},
        "confidence": {
            name: [outcome.found.confidence for outcome in outcomes if (outcome.truth is not None) == present]
            for name, present in (("with a target", True), ("without", False))
        },
    }
    worst = sorted(outcomes, key=_badness, reverse=True)[:WORST_SHOWN]
    cards = [(_caption(outcome), card(outcome.frame.read(), outcome.truth, outcome.found.points)) for outcome in worst]
    return [
        page.section("Spread of errors", page.plot(plots.histograms(spreads, log=error), "Errors and confidences")),
        page.section(
            "Worst cases", page.paragraph("Yellow is the label, and cyan the prediction."), page.gallery(cards)
        ),
    ]


def _badness(outcome: Outcome) -> float:
    """A wrong presence counts as much as a point that is 50 px off."""
    return 50 if outcome.found.present != (outcome.truth is not None) else outcome.error_px or 0


def _caption(outcome: Outcome) -> str:
    if outcome.error_px is not None:
        verdict = f"off by {outcome.error_px:.2f} px"
    else:
        verdict = "false alarm" if outcome.found.present else "no target" if outcome.truth is None else "missed"
    return f"{outcome.frame.name}: {verdict}, confidence {outcome.found.confidence:.2f}"


def _mark(draw: ImageDraw.ImageDraw, points: Points | None, colour: tuple[int, ...], radius: float, width: int) -> None:
    """A ring around each point. A beam's line is drawn beside it, so that the beam itself still shows."""
    if points is None:
        return
    for point in points:
        draw.ellipse((*(point - radius), *(point + radius)), outline=colour, width=width)
    if len(points) == 2:
        along = points[1] - points[0]
        aside = along[::-1] * (1, -1) * radius / max(np.hypot(*along), 1)
        draw.line((points + aside).ravel().tolist(), colour, width)
