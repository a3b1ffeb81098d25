"""Scores as rows for people, in a terminal, on a page or in a spreadsheet."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

MOST_IMAGES = 100  # That a table lists.
ABOUT_INTERVALS = (
    "In brackets is the 95% interval: a bootstrap over the items, or the exact binomial one for a rate of 0 or 1."
)
# How a page names a score. The others are named by their keys, in words.
WORDS = {"psnr": "PSNR", "ssim": "SSIM", "rgb": "in RGB", "f": "F", "px": "(px)", "auc": "AUC"}
FORMULA_STARTS = ("=", "+", "-", "@")

Rows = list[list[str]]


def summary(scores: Mapping[str, Any]) -> Rows:
    """A row for each score: its value, its interval, and the two counts behind a rate."""
    rows = []
    for name in _single_values(scores):
        counts = scores.get("counts", {}).get(name)
        share = f"{counts['count']} of {counts['of']}" if counts else ""
        rows.append([name, cell(scores[name]), _interval(scores, name), share])
    return rows


def by_set(sets: Mapping[str, Mapping[str, Any]]) -> Rows:
    """A row for each score, and a column for each set."""
    rows = [["", *sets]]
    for name in dict.fromkeys(name for scores in sets.values() for name in _single_values(scores)):
        cells = [f"{cell(scores.get(name))} {_interval(scores, name)}".rstrip() for scores in sets.values()]
        rows.append([name, *cells])
    return rows


def by_image(scores: Mapping[str, Any]) -> Rows:
    """A header and a row an image, where the scores have them."""
    images = scores.get("images", [])
    if not images:
        return []
    rows = [list(images[0]), *([cell(value) for value in image.values()] for image in images[:MOST_IMAGES])]
    if len(images) > MOST_IMAGES:
        rows.append([f"and {len(images) - MOST_IMAGES} more in the JSON", *("" for _ in rows[0][1:])])
    return rows


def notes(scores: Mapping[str, Any]) -> list[str]:
    return [f"{name.capitalize()}: {value}" for name, value in scores.items() if isinstance(value, str)]


def as_text(scores: Mapping[str, Any]) -> str:
    lines = notes(scores)
    if scores.get("intervals"):
        lines.append(ABOUT_INTERVALS)
    return "\n\n".join(filter(None, (aligned(by_image(scores)), aligned(summary(scores)), "\n".join(lines))))


def sets_as_text(sets: Mapping[str, Mapping[str, Any]]) -> str:
    lines = [f"{name}. {note}" for name, scores in sets.items() for note in notes(scores)]
    return "\n".join([aligned(by_set(sets)), "", *lines, ABOUT_INTERVALS])


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for first, *others in rows:
        cells = [first.ljust(widths[0]), *(text.rjust(width) for text, width in zip(others, widths[1:], strict=True))]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    escaped = [[re.sub(r"([\\`*_|<>\[\]&])", r"\\\1", " ".join(text.split())) for text in row] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in (escaped[0], ["---"] * len(rows[0]), *escaped[1:]))


def in_words(key: str) -> str:
    """Such as `Input PSNR (dB)` for `input_psnr`."""
    words = " ".join(WORDS.get(word, re.sub(r"^([0-9]+)px$", r"within \1 px", word)) for word in key.split("_"))
    return words[:1].upper() + words[1:] + (" (dB)" if "psnr" in key.split("_") else "")


def cell(value: Any) -> str:
    """Papers give a score that runs from 0 to 1 to four places."""
    if value is None:
        return "n/a"
    if not isinstance(value, float):
        return str(value)
    return f"{value:.4f}" if abs(value) <= 1 else f"{value:.3f}"


def with_spread(mean: float | None, spread: float | None) -> str:
    return cell(mean) if spread is None else f"{cell(mean)} ± {cell(spread)}"


def inert(value: Any) -> Any:
    """A spreadsheet would run `=1+1.jpg` as a formula. `./=1+1.jpg` is text, and still the file's path."""
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS) and not _is_number(value):
        return f"./{value}"
    return value


def _is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()


def _single_values(scores: Mapping[str, Any]) -> list[str]:
    return [name for name, value in scores.items() if not isinstance(value, dict | list | str)]


def _interval(scores: Mapping[str, Any], name: str) -> str:
    ends = scores.get("intervals", {}).get(name)
    return f"[{cell(ends[0])}, {cell(ends[1])}]" if ends else ""
