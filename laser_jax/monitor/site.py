"""The site file: where the beams lie when all is well, and the settings of `watch`. People edit it by hand."""

import dataclasses
import difflib
import functools
import hashlib
import json
import math
import re
import textwrap
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from laser_jax.detect.data.formats.numbers import EITHER_MARK
from laser_jax.lines import polylines
from laser_jax.lines.polylines import Polyline
from laser_jax.media import files, images, live
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError
from laser_jax.monitor import settings
from laser_jax.monitor.tracks import Track, glow_mask

FORMAT = 2
MAX_BYTES = 200_000
MAX_BEAMS, MAX_NAME = 24, 60
UNSENDABLE = ("Cc", "Cs")  # Control characters and lone surrogates, which MQTT forbids.
LEAST_PATH_PX, MOST_ACROSS_PX = 10, 200
SITE_KEYS = ("format", "frame_size", "view", "max_shake_px", "max_drift_px", "beams")
BEAM_KEYS = ("name", "path", "width_px", "tolerance_px", "parking_px", "max_motion")
FORMAT_1_KEYS = ("colour",)  # The reader learns it from the view.
LIMIT_KEYS = ("min_coverage", "length_mm", "min_length_mm")


@dataclasses.dataclass(frozen=True)
class TaughtBeam:
    name: str
    path: Polyline
    width_px: float
    tolerance_px: float
    min_coverage: float
    length_mm: float | None = None
    parking_px: float = 0.0
    max_motion: float | None = None  # None for a beam whose surface may move freely.

    @functools.cached_property
    def track(self) -> Track:
        return Track.along(self.path, self.width_px)


@dataclasses.dataclass(frozen=True)
class Site:
    view: Rgb  # What the camera saw when all was well.
    beams: tuple[TaughtBeam, ...]
    max_shake_px: float
    max_drift_px: float
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # Those that the file holds.

    @property
    def size(self) -> tuple[int, int]:
        return self.view.shape[1], self.view.shape[0]

    @property
    def glow(self) -> np.ndarray:
        """Which pixels of the view the beams' light may reach."""
        return glow_mask(self.size, [beam.track for beam in self.beams]) > 0


def view_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.view.png")


def write(site: Site, path: Path) -> None:
    name = site.settings.get("name")
    lines = [
        "# Where the beams lie when all is well. Rename a beam, or delete one that is no laser.",
        f"format: {FORMAT}",
        *(
            [f"name: {json.dumps(name, ensure_ascii=False)}  # For events and MQTT. Give each site its own."]
            if name
            else []
        ),
        f"frame_size: {list(site.size)}",
        f"view: {json.dumps(view_path(path).name, ensure_ascii=False)}  # The taught picture. Keep it with this file.",
        f"max_shake_px: {site.max_shake_px:g}  # A sudden move beyond this is a knock, and gives no_signal.",
        f"max_drift_px: {site.max_drift_px:g}  # Slow drift is followed this far.",
        "",
        "# Any flag of `watch` can be a key here, such as:",
        "# input: rtsp://USER@CAMERA/stream  # Its password goes in LASER_JAX_CAMERA_PASSWORD.",
        "# hold_s: 2",
        "# http: 127.0.0.1:8080",
        "",
        "beams:",
    ]
    for beam in site.beams:
        # A point has no space in it, so that no line ends inside one.
        points = ", ".join(f"[{x:.1f},{y:.1f}]" for x, y in beam.path)
        lines += [
            f"  - name: {beam.name}",
            f"    min_coverage: {beam.min_coverage:g}  # Less of the path lit than this is an alarm.",
            "    # length_mm: 2400  # The path's real length. min_length_mm can then stand in for min_coverage.",
            f"    tolerance_px: {beam.tolerance_px:g}  # How far from its path the line may lie.",
            f"    parking_px: {beam.parking_px:g}  # How far the whole line may lie off its mark.",
            f"    max_motion: {beam.max_motion:g}  # More is an alarm. Delete this line if the surface may move.",
            f"    width_px: {beam.width_px:g}",
            textwrap.fill(f"path: [{points}]", 110, initial_indent="    ", subsequent_indent="           "),
        ]
    # Both are on the disk before either replaces an old one, so a kill can hardly part the view from its paths.
    with files.atomic_write(path) as new_text, files.atomic_write(view_path(path)) as new_view:
        images.write(new_view, [site.view])
        files.write_text(new_text, "\n".join(lines) + "\n")


def name_for(path: Path, view: Rgb) -> str:
    """A site that is taught again keeps its name, or its lack of one, and so its MQTT topic."""
    try:
        top = _Mapping(path, _compose(path), "the file")
        return top.name() if "name" in top else ""
    except UserError:
        return f"{path.stem[: MAX_NAME - 5]}-{hashlib.sha256(view.tobytes()).hexdigest()[:4]}"


def read(path: Path) -> Site:
    top = _Mapping(path, _compose(path), "the file")
    if top.number("format", 1) > FORMAT:
        raise UserError(f"{path} was written by a newer laser_jax. Upgrade this one.")
    top.allow([*SITE_KEYS, *settings.FIELDS])
    width, height = top.numbers("frame_size", top.node("frame_size"), 2)
    view_file = path.parent / top.text("view")
    if not view_file.is_file():
        raise top.fault("view", f"names {view_file}, which is missing. Copy it along with this file, or teach again")
    view = images.to_rgb(images.read(view_file))
    if view.shape[:2] != (height, width):
        raise top.fault("frame_size", f"is not the size of {view_file.name}. For another size, teach again")

    beams = tuple(_beam(_Mapping(path, node, "a beam"), width, height) for node in top.entries("beams"))
    if not 0 < len(beams) <= MAX_BEAMS:
        raise top.fault("beams", f"must list 1 to {MAX_BEAMS} beams")
    names = [beam.name.casefold() for beam in beams]
    if twice := [name for name in names if names.count(name) > 1]:
        raise top.fault("beams", f"has the name {twice[0]!r} twice. Rename one")
    stated = {name: _setting(top, name) for name in settings.FIELDS if name in top}
    return Site(view, beams, top.number("max_shake_px", 1), top.number("max_drift_px", 1), stated)


def _compose(path: Path) -> yaml.Node | None:
    """Nodes know their lines, and leave `no` and `010` as the text that was typed."""
    text = files.read_text(path, encoding=None)
    if len(text) > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES // 1000} kB for a site file. Check --site.")
    for number, typed in enumerate(text.splitlines(), 1):
        if wide := re.match(r"[ -]*\w+ *\N{FULLWIDTH COLON}", typed):  # The value is left out, as it may be a password.
            raise UserError(
                f"{path}, line {number}: `{wide[0].strip()}` has a full-width colon. Type `: ` in its place."
            )
    try:
        return yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:  # Its own text quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{path}, line {line}: not valid YAML ({error.problem}). Indent with spaces.") from None
    except (yaml.YAMLError, RecursionError):
        raise UserError(f"{path} is not a site file. `laser-jax teach` writes one.") from None


def _beam(entry: "_Mapping", width: float, height: float) -> TaughtBeam:
    entry.allow([*BEAM_KEYS, *LIMIT_KEYS, *FORMAT_1_KEYS])
    name = entry.name()
    path = np.array([entry.numbers("path", node, 2) for node in entry.entries("path")]).reshape(-1, 2)
    if len(path) < 2 or (path < -1).any() or (path > (width, height)).any() or polylines.length(path) < LEAST_PATH_PX:
        raise entry.fault("path", f"must be [x, y] points in the frame, at least {LEAST_PATH_PX} px from end to end")

    length_mm = entry.number("length_mm", 1) if "length_mm" in entry else None
    if "min_length_mm" not in entry:
        min_coverage = entry.number("min_coverage", 0.01, 1)
    elif length_mm is None:
        raise entry.fault("min_length_mm", "needs length_mm, the real length of the whole path")
    elif "min_coverage" in entry:
        raise entry.fault("min_length_mm", "and min_coverage are two forms of one limit. Delete one")
    else:
        min_coverage = entry.number("min_length_mm", length_mm / 100, length_mm) / length_mm
    width_px = entry.number("width_px", 0.5, MOST_ACROSS_PX)
    tolerance_px = entry.number("tolerance_px", 1, MOST_ACROSS_PX)
    parking_px = entry.number("parking_px", 0, MOST_ACROSS_PX) if "parking_px" in entry else 0.0
    max_motion = entry.number("max_motion", 0) if "max_motion" in entry else None
    return TaughtBeam(name, path, width_px, tolerance_px, min_coverage, length_mm, parking_px, max_motion)


def _setting(top: "_Mapping", name: str) -> Any:
    field = settings.FIELDS[name]
    if name == "name":
        return top.name()
    if field.type is float:
        return top.number(name, 0)
    text = top.text(name)
    if field.type is bool:
        if text.lower() not in yaml.SafeLoader.bool_values:
            raise top.fault(name, "must be true or false")
        return yaml.SafeLoader.bool_values[text.lower()]
    if live.holds_password(text):
        variable = "LASER_JAX_MQTT_PASSWORD" if name == "mqtt" else live.PASSWORD_VARIABLE
        raise top.fault(name, f"holds a password. Take it out, and set {variable} in the environment")
    beside = top.file.parent / Path(text).expanduser()
    if text and (field.metadata["is_path"] or (name == "input" and beside.is_file())):
        return str(beside)
    return text


class _Mapping:
    """One block of keys. Each fault names the line and the key, and none repeats a value."""

    def __init__(self, file: Path, node: yaml.Node | None, what: str) -> None:
        self.file, self._what = file, what
        self._line = node.start_mark.line + 1 if node else 1
        if not isinstance(node, yaml.MappingNode):
            raise UserError(f"{file}, line {self._line}: {what} must be lines of `key: value`, as `teach` writes them.")
        self._nodes: dict[str, yaml.Node] = {}
        self._lines: dict[str, int] = {}
        for key_node, value in node.value:
            key = key_node.value if isinstance(key_node, yaml.ScalarNode) else "a list"
            self._lines[key] = key_node.start_mark.line + 1
            if key in self._nodes:
                raise self.fault(key, "is there twice. Delete one")
            self._nodes[key] = value

    def __contains__(self, key: str) -> bool:
        return key in self._nodes

    def fault(self, key: str, complaint: str) -> UserError:
        shown = key.partition(":")[0]  # A missing space after the colon puts the value in the key.
        return UserError(f"{self.file}, line {self._lines.get(key, self._line)}: {shown} {complaint}.")

    def allow(self, known: Collection[str]) -> None:
        for key in self._nodes:
            if key not in known:
                near = difflib.get_close_matches(key, known, n=1)
                hint = f"The nearest is {near[0]}" if near else f"Its keys are: {', '.join(known)}"
                raise self.fault(key, f"is not a key of {self._what}. {hint}")

    def node(self, key: str) -> yaml.Node:
        if key not in self._nodes:
            near = difflib.get_close_matches(key, self._nodes, n=1, cutoff=0.8)
            hint = f". Check the spelling of {near[0]}" if near else ""
            raise self.fault(key, f"is missing from {self._what}{hint}")
        return self._nodes[key]

    def text(self, key: str) -> str:
        node = self.node(key)
        if not isinstance(node, yaml.ScalarNode):
            raise self.fault(key, "must be one value. Put it in quotes if it holds brackets or a colon")
        return node.value.strip()

    def name(self) -> str:
        name, node = self.text("name"), self.node("name")
        if not 0 < len(name) <= MAX_NAME or any(unicodedata.category(letter) in UNSENDABLE for letter in name):
            raise self.fault("name", f"must be 1 to {MAX_NAME} characters on one line")
        end: Any = node.end_mark
        if not getattr(node, "style", None) and re.match(r"[ \t]+# ?[0-9]", end.buffer[end.pointer :]):
            raise self.fault("name", "is cut short by a #, which starts a comment. Put the whole name in quotes")
        return name

    def entries(self, key: str) -> list[yaml.Node]:
        node = self.node(key)
        if not isinstance(node, yaml.SequenceNode):
            raise self.fault(key, "must be a list")
        return node.value

    def number(self, key: str, least: float, most: float = math.inf) -> float:
        value = _as_number(self.node(key))
        if key.endswith("_mm") and EITHER_MARK.fullmatch(self.text(key)):
            raise self.fault(key, "has a mark that could be for thousands or for decimals. Leave thousands marks out")
        if value is None or not least <= value <= most:
            bounds = f"of {least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
            raise self.fault(key, f"must be a number {bounds}, with a point for decimals and no unit")
        return value

    def numbers(self, key: str, node: yaml.Node, count: int) -> list[float]:
        items = node.value if isinstance(node, yaml.SequenceNode) else []
        values = [value for item in items if (value := _as_number(item)) is not None]
        if not len(items) == len(values) == count:
            raise self.fault(key, f"must have {count} numbers between each pair of brackets")
        return values


def _as_number(node: yaml.Node) -> float | None:
    try:
        value = float(node.value)
    except (TypeError, ValueError):
        return None
    return value if math.isfinite(value) else None
