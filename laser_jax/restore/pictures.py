"""Showing pairs and results side by side."""

from collections.abc import Sequence

import numpy as np

from laser_jax.media import images
from laser_jax.media.images import Pixels, Rgb
from laser_jax.report import page, plots
from laser_jax.restore import scores
from laser_jax.restore.predictor import Restorer
from laser_jax.restore.sources import Item, Picture
from laser_jax.training.task import Scores

SIDE = 180
WORST_SHOWN = 6


def side_by_side(panels: Sequence[Pixels], peak: float) -> Rgb:
    """The middle of each, pixel for pixel, since shrinking would hide what restoration changes."""
    shown = []
    for panel in panels:
        top, left = (max(0, (side - SIDE) // 2) for side in panel.shape[:2])
        part = images.to_rgb(panel[top : top + SIDE, left : left + SIDE].clip(0, peak) / peak)
        zoom = max(1, SIDE // max(part.shape[:2]))
        shown.append(part.repeat(zoom, axis=0).repeat(zoom, axis=1))
    height = max(len(part) for part in shown)
    return np.hstack([np.pad(part, ((0, height - len(part)), (0, 3), (0, 0)), constant_values=255) for part in shown])


def report_sections(restorer: Restorer, items: Sequence[Item], found: Scores) -> list[str]:
    rows = [(row, item) for row, item in zip(found.get("images", []), items, strict=False) if isinstance(item, Picture)]
    if not rows:
        return []
    rows.sort(key=lambda pair: pair[0]["psnr"] - pair[0]["input_psnr"])
    spreads = {
        "PSNR, dB": {"after": [row["psnr"] for row, _ in rows], "before": [row["input_psnr"] for row, _ in rows]},
        "gain over the input, dB": {"": [row["psnr"] - row["input_psnr"] for row, _ in rows]},
    }
    cards = []
    for row, picture in rows[:WORST_SHOWN]:
        seen = scores.compare(restorer, picture)
        caption = f"{picture.name}: from {row['input_psnr']:.2f} to {row['psnr']:.2f} dB"
        cards.append((caption, side_by_side([seen.before, seen.after, seen.label], seen.peak)))
    about = page.paragraph("The smallest gains, as they are scored. From the left: before, after, and the label.")
    return [
        page.section("Spread of errors", page.plot(plots.histograms(spreads), "PSNR by image")),
        page.section("Worst cases", about, page.gallery(cards, lossless=True)),
    ]
