"""`report.html`: one page that needs nothing beside it. Every text is escaped on its way in."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from PIL import Image

from laser_jax.media.images import Rgb
from laser_jax.report import plots, tables

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 1150px; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; overflow-wrap: anywhere }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid #d8dde5 }
table { border-collapse: collapse; margin: .8rem 0; font-variant-numeric: tabular-nums }
td { padding: .1rem .9rem; text-align: right } td:first-child { text-align: left }
tr:nth-child(odd) { background: #f3f5f8 }
img { max-width: 100% }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 500px), 1fr)); gap: 1rem }
figure { margin: 0 } figcaption { font-size: .85rem; color: #505b6b; overflow-wrap: anywhere }
"""
CURVES = ("val/median_error_px", "val/hit_rate_3px", "val/patch_psnr", "val/psnr", "val/ssim")


def render(title: str, scores: Mapping[str, Any], sections: Sequence[str]) -> str:
    notes = "".join(paragraph(note) for note in tables.notes(scores))
    top = section("Scores", table(tables.summary(scores)), table(tables.by_image(scores)), notes) if scores else ""
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">\n'
        f"<title>{escape(title)}</title><style>{STYLE}</style>\n<h1>{escape(title)}</h1>\n{top}{''.join(sections)}</html>\n"
    )


def section(heading: str, *parts: str) -> str:
    return f"<h2>{escape(heading)}</h2>\n{''.join(parts)}\n"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>" if rows else ""


def plot(svg: bytes, about: str) -> str:
    return _embedded(svg, "svg+xml", about)


def gallery(pictures: Sequence[tuple[str, Rgb]], lossless: bool = False) -> str:
    figures, kind = [], "png" if lossless else "jpeg"
    for caption, pixels in pictures:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, kind, quality=90)
        figures.append(
            f"<figure>{_embedded(file.getvalue(), kind, caption)}<figcaption>{escape(caption)}</figcaption></figure>"
        )
    return f'<div class="gallery">{"".join(figures)}</div>'


def curves(metrics: Sequence[Mapping[str, Any]]) -> str:
    """The loss beside the validation scores, and under them the loss's terms if it has several."""
    terms = sorted({name for row in metrics for name in row if name.startswith("loss/")})
    figures = []
    for names, about in ((("loss", *CURVES), "The loss and the validation scores"), (terms, "The loss's terms")):
        series = {name: [(row["step"], row[name]) for row in metrics if name in row] for name in names}
        if logged := {name: points for name, points in series.items() if points}:
            figures.append(plot(plots.curves(logged), f"{about} by step"))
    return section("Training", *figures) if figures else ""


def _embedded(content: bytes, kind: str, about: str) -> str:
    return f'<img alt="{escape(about)}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'
