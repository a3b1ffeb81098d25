"""Frames with the laser on and with it off, and no labels: `on/` beside `off/`, or `NAME_on` beside `NAME_off`."""

import dataclasses
import functools
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from laser_jax.detect.data import difference
from laser_jax.detect.data.formats.folder import Folder, with_unlabelled
from laser_jax.detect.data.formats.label import Label, LabelOptions, traced_marks
from laser_jax.media import images, likeness
from laser_jax.media.images import Rgb
from laser_jax.messages import progress
from laser_jax.runs import splits

# `on` or `off` as a word of a name, as in on/, laser_off/, 7_on.png, off7.png or LaserOn-7.png.
STATE = re.compile(r"(?<![a-z])(?:laser[\W_]?)?(on|off)(?![a-z])")


class Capture(NamedTuple):
    path: Path
    state: str  # "on" or "off".
    folders: tuple[str, ...]  # Its folders and its name, less the word for its state.
    stem: str


def read(folder: Folder, options: LabelOptions) -> list[Label] | None:
    captures = [capture for path in folder.pictures if (capture := _capture(path, folder.path))]
    on, off = ([capture for capture in captures if capture.state == state] for state in ("on", "off"))
    if not (on and off):
        return None
    if options.target.point_count is not None:
        raise options.wrong_target(str(folder.path), "laser-on and laser-off frames, which label stripes")
    partner_of = partners(on, off)
    labels = {
        capture: _label(capture.path, partner_of[capture].path)
        for capture in progress(on, "Tracing the laser", len(on))
    }

    # If no line shows against an off frame, the laser may have been on in that frame too.
    doubted = set(partner_of.values()) - {partner_of[capture] for capture in on if labels[capture].marks}
    for capture in off:
        if capture in doubted:
            labels[capture] = Label(capture.path, None, unusable="an off frame whose on frames are all left out")
        else:
            labels[capture] = Label(capture.path, [], str(capture.path))
    named = [dataclasses.replace(label, subset=splits.subset_in(capture.folders)) for capture, label in labels.items()]
    return with_unlabelled(named, folder.pictures)


def named(path: Path, name: Path, state: str) -> Capture:
    """`name` is the path from the folder that was given."""
    *folders, stem = _words(name)
    plain_folders = tuple(folder for folder in folders if not STATE.fullmatch(folder))
    return Capture(path, state, plain_folders, STATE.sub("", stem).strip(" _-."))


def _capture(path: Path, root: Path) -> Capture | None:
    """A folder that is named for a state decides. Otherwise the last such word in the file's name does."""
    *folders, stem = _words(path.relative_to(root))
    states = [word[1] for folder in folders if (word := STATE.fullmatch(folder))] or STATE.findall(stem)
    return named(path, path.relative_to(root), states[-1]) if states else None


def _words(name: Path) -> list[str]:
    return [part.casefold() for part in name.with_suffix("").parts]


def partners(on: list[Capture], off: list[Capture]) -> dict[Capture, Capture]:
    """Each on frame's off frame: its namesake, or else the one that looks most like it, from its folder if any is."""
    by_name = {(capture.folders, capture.stem): capture for capture in off}
    by_folder = defaultdict(list)
    for capture in off:
        by_folder[capture.folders].append(capture)
    found, unmatched = {}, defaultdict(list)
    for capture in on:
        if namesake := by_name.get((capture.folders, capture.stem)):
            found[capture] = namesake
        else:
            unmatched[capture.folders].append(capture)
    for folders, captures in unmatched.items():
        choices = by_folder[folders] or off
        ours, theirs = (
            likeness.edge_sketches([functools.partial(_read, capture.path) for capture in side])
            for side in (captures, choices)
        )
        found |= {capture: choices[np.argmax(theirs @ sketch)] for capture, sketch in zip(captures, ours, strict=True)}
    return found


def _label(on_path: Path, off_path: Path) -> Label:
    on, off = _read(on_path), _read(off_path)
    if on.shape != off.shape:
        return Label(on_path, None, unusable="its off frame is of another size")
    truth = difference.trace(on, off)
    if truth is None:
        return Label(on_path, None, unusable="the scene or the camera moved between it and its off frame")
    if not truth.present:
        return Label(on_path, None, unusable="no clear line shows against its off frame")
    return Label(on_path, traced_marks(truth), str(on_path), stated_size=(on.shape[1], on.shape[0]))


def _read(path: Path) -> Rgb:
    return images.to_rgb(images.read(path))
