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
table { display: block; overflow-x: auto; border-collapse: collapse; margin: .8rem 0 }
td { font-variant-numeric: tabular-nums }
td { padding: .1rem .9rem; text-align: right } td:first-child { text-align: left }
tr:nth-child(odd) { background: #f3f5f8 }
p { overflow-wrap: anywhere }
img { max-width: 100%; display: block }
dl { display: grid; grid-template-columns: max-content minmax(0, 1fr); gap: 0 1rem } dt { color: #505b6b }
dd { margin: 0; overflow-wrap: anywhere }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 500px), 1fr)); gap: 1rem }
figure { margin: 0 } figcaption { font-size: .85rem; color: #505b6b; overflow-wrap: anywhere }
"""
Log = Sequence[Mapping[str, Any]]  # The lines of a run's metrics.jsonl.


def render(
    title: str, scores: Mapping[str, Any], sections: Sequence[str], facts: Mapping[str, str] | None = None
) -> str:
    """`facts` say what was run, and on what."""
    about = "".join(f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in (facts or {}).items())
    body = "".join([f"<dl>{about}</dl>\n" if about else "", scores_section(scores), *sections])
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">\n'
        f"<title>{escape(title)}</title><style>{STYLE}</style>\n<h1>{escape(title)}</h1>\n{body}</html>\n"
    )


def scores_section(scores: Mapping[str, Any]) -> str:
    if not scores:
        return ""
    notes = tables.notes(scores)
    if scores.get("intervals"):
        notes.append(tables.ABOUT_INTERVALS)
    summary = [[tables.in_words(key), *cells] for key, *cells in tables.summary(scores)]
    by_image = tables.by_image(scores)
    by_image[:1] = [list(map(tables.in_words, header)) for header in by_image[:1]]
    return section("Scores", table(summary), *map(paragraph, notes), table(by_image))


def config(settings: Mapping[str, Any], heading: str = "Config") -> str:
    rows = [[key, str(value)] for key, value in sorted(settings.items())]
    return section(heading, f"<details><summary>All {len(rows)} keys</summary>{table(rows)}</details>")


def part(heading: str) -> str:
    """A heading over several sections."""
    return f"<h1>{escape(heading)}</h1>\n"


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


def curves(log: Log) -> str:
    return overlaid_curves({"": [log]})


def overlaid_curves(experiments: Mapping[str, Sequence[Log]]) -> str:
    """The loss, its terms and the validation scores, of each experiment's runs. What never varies is left out."""
    logs = [log for runs in experiments.values() for log in runs]
    names = list(dict.fromkeys(name for log in logs for row in log for name in row))
    groups = {
        "The loss and its terms by step": [name for name in names if name.partition("/")[0] == "loss"],
        "The validation scores by step": [name for name in names if name.startswith("val/")],
    }
    figures = []
    for about, members in groups.items():
        panels = {
            name: {label: [_points(log, name) for log in runs] for label, runs in experiments.items()}
            for name in members
            if any(len({value for _, value in _points(log, name)}) > 1 for log in logs)
        }
        if panels:
            figures.append(plot(plots.curves(panels), about))
    return section("Training", *figures) if figures else ""


def _points(log: Log, name: str) -> list[tuple[float, float]]:
    return [(row["step"], row[name]) for row in log if name in row]


def _embedded(content: bytes, kind: str, about: str) -> str:
    return f'<img alt="{escape(about)}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'
