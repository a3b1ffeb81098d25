"""Showing pairs, and a restorer's results with their zooms and error maps."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from laser_jax.media import images
from laser_jax.media.images import Pixels, Rgb
from laser_jax.report import page, plots
from laser_jax.restore.scores import Comparison
from laser_jax.training.task import Scores

SIDE = 180  # Of one panel.
GAP = 3
TITLE_HEIGHT = 18
ZOOM_SIDE = 45  # A zoom shows this many pixels across, each as a square.
WORST_SHOWN, BEST_SHOWN = 4, 2
STRETCH_PERCENTILES = (0.1, 99.9)  # These leave out hot and dead pixels.
ERROR_PERCENTILE = 99.5
OUTLINE = "#ff3030"


def side_by_side(input_pixels: Pixels, target: Pixels, peak: float) -> Rgb:
    """The middle of each, pixel for pixel, since shrinking would hide what restoration changes."""
    black, white = _display_range(target, peak)
    panels = []
    for pixels in (input_pixels, target):
        top, left = (max(0, (side - SIDE) // 2) for side in pixels.shape[:2])
        panels.append(_fitted(_visible(pixels[top : top + SIDE, left : left + SIDE], black, white)))
    return _sheet([list(zip(("input", "target"), panels, strict=True))])


def report_sections(rows: Sequence[Scores], compare: Callable[[int], Comparison]) -> list[str]:
    """`compare` gives the images of the row with this index."""
    gains = [row["psnr"] - row["input_psnr"] for row in rows]
    spreads = {
        "PSNR, dB": {"output": [row["psnr"] for row in rows], "input": [row["input_psnr"] for row in rows]},
        "gain over the input, dB": {"": gains},
    }

    def gallery(indices: Sequence[int]) -> str:
        cards = []
        for index in indices:
            row = rows[index]
            picture, legend = _card(compare(index))
            cards.append((f"{row['name']}: from {row['input_psnr']:.2f} to {row['psnr']:.2f} dB. {legend}", picture))
        return page.gallery(cards, lossless=True)

    by_gain = np.argsort(gains).tolist()
    worst, best = by_gain[:WORST_SHOWN], by_gain[WORST_SHOWN:][::-1][:BEST_SHOWN]
    about = page.paragraph(
        "The smallest gains, as they are scored. The zooms show the outlined square, where the output's error is "
        "largest. The error maps show the absolute difference from the target, on one scale for input and output."
    )
    sections = [
        page.section("Spread of errors", page.plot(plots.histograms(spreads), "PSNR by image")),
        page.section("Worst cases", about, gallery(worst)),
    ]
    if best:
        sections.append(page.section("Best cases", gallery(best)))
    return sections


def _card(seen: Comparison) -> tuple[Rgb, str]:
    """Zooms above, the whole image and its error maps below, and a sentence on their scales."""
    black, white = _display_range(seen.target, seen.peak)
    input_error, output_error = (
        np.abs(pixels.astype(np.float32) - seen.target).mean(axis=2) for pixels in (seen.input, seen.output)
    )
    largest_error = max(float(np.percentile(error, ERROR_PERCENTILE)) for error in (input_error, output_error)) or 1.0
    top, left = _worst_square(output_error)
    square = np.s_[top : top + ZOOM_SIDE, left : left + ZOOM_SIDE]

    zooms = [
        (f"{name}, zoomed", _fitted(_visible(pixels[square], black, white)))
        for name, pixels in (("input", seen.input), ("output", seen.output), ("target", seen.target))
    ]
    whole = _fitted(_visible(seen.output, black, white))
    corners = np.array([left, top, left + ZOOM_SIDE, top + ZOOM_SIDE]) * whole.height / len(seen.output)
    ImageDraw.Draw(whole).rectangle(corners.tolist(), outline=OUTLINE)
    maps = [
        ("error of the input", _fitted(_heat_map(input_error / largest_error))),
        ("error of the output", _fitted(_heat_map(output_error / largest_error))),
        ("whole output", whole),
    ]
    legend = f"Black to white is {black:.5g} to {white:.5g}, and the brightest error is {largest_error:.3g} or more."
    return _sheet([zooms, maps]), legend


def _display_range(target: Pixels, peak: float) -> tuple[float, float]:
    """A deep image seldom fills its range, so it is stretched to what the target holds."""
    if target.dtype == np.uint8 or peak == 255:
        return 0.0, peak
    black, white = np.percentile(target, STRETCH_PERCENTILES).tolist()
    return (black, white) if white > black else (0.0, peak)


def _worst_square(error: np.ndarray) -> tuple[int, int]:
    """The top and left of the zoom that holds the most squared error."""
    local_error = ndimage.uniform_filter(error**2, ZOOM_SIDE, mode="constant")
    centre = np.array(np.unravel_index(local_error.argmax(), error.shape))
    top, left = np.clip(centre - ZOOM_SIDE // 2, 0, np.maximum(0, np.subtract(error.shape, ZOOM_SIDE))).tolist()
    return top, left


def _visible(pixels: Pixels, black: float, white: float) -> Rgb:
    return images.to_rgb(((pixels.astype(np.float32) - black) / (white - black)).clip(0, 1))


def _heat_map(share: np.ndarray) -> Rgb:
    from matplotlib import colormaps  # Slow to import, and most commands draw nothing.

    return colormaps["inferno"](share.clip(0, 1), bytes=True)[..., :3]


def _fitted(pixels: Rgb) -> Image.Image:
    """As large as a panel. Enlarging keeps each pixel a sharp square."""
    height, width = pixels.shape[:2]
    longest = max(height, width)
    if longest <= SIDE:
        factor = SIDE // longest
        return Image.fromarray(pixels).resize((width * factor, height * factor), Image.Resampling.NEAREST)
    size = max(1, width * SIDE // longest), max(1, height * SIDE // longest)
    return Image.fromarray(pixels).resize(size, Image.Resampling.BOX)


def _sheet(rows: Sequence[Sequence[tuple[str, Image.Image]]]) -> Rgb:
    """Rows of panels, each under its title."""
    heights = [TITLE_HEIGHT + max(panel.height for _, panel in row) for row in rows]
    sheet = Image.new("RGB", (len(rows[0]) * (SIDE + GAP), sum(heights)), "white")
    for index, row in enumerate(rows):
        top = sum(heights[:index])
        for column, (title, panel) in enumerate(row):
            left = column * (SIDE + GAP)
            ImageDraw.Draw(sheet).text((left, top + 2), title, "black", font_size=12)
            sheet.paste(panel, (left, top + TITLE_HEIGHT))
    return np.asarray(sheet)
