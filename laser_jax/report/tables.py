"""Scores as rows for people, in a terminal or on a page."""

from collections.abc import Mapping
from typing import Any

MOST_IMAGES = 100


def summary(scores: Mapping[str, Any]) -> list[list[str]]:
    rows = []
    for name, value in scores.items():
        if not isinstance(value, dict | list | str):
            counts = scores.get("counts", {}).get(name)
            rows.append([name, _cell(value), f"{counts['count']} of {counts['of']}" if counts else ""])
    return rows


def by_image(scores: Mapping[str, Any]) -> list[list[str]]:
    """A header and a row an image, where the scores have them."""
    images = scores.get("images", [])
    rows = [[_cell(value) for value in image.values()] for image in images[:MOST_IMAGES]]
    more = (
        [[f"and {len(images) - MOST_IMAGES} more in the JSON", *[""] * (len(rows[0]) - 1)]]
        if images[MOST_IMAGES:]
        else []
    )
    return [list(images[0]), *rows, *more] if images else []


def notes(scores: Mapping[str, Any]) -> list[str]:
    return [f"{name.capitalize()}: {value}" for name, value in scores.items() if isinstance(value, str)]


def as_text(scores: Mapping[str, Any]) -> str:
    return "\n\n".join(filter(None, (_aligned(by_image(scores)), _aligned(summary(scores)), "\n".join(notes(scores)))))


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join((cell.rjust if i else cell.ljust)(widths[i]) for i, cell in enumerate(row)).rstrip() for row in rows
    )


def _cell(value: Any) -> str:
    return "n/a" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
