"""Render a ten-minute shift at two skips, teach from its start, watch it, and score the events against the truth.

    python -m benchmarks.watch_shift FOLDER

The scene shares no code with the renderer that trained the models.
"""

import dataclasses
import json
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from scipy import ndimage

HOLD_S, FROZEN_S, SLACK_S = 2.0, 10.0, 0.5
MARGIN = 32  # Of scenery around the frame, for the camera to move into.
LASER, ROPE = (190, 25, 35), (200, 195, 180)
OK = ("ok", None)


@dataclasses.dataclass(frozen=True)
class Episode:
    """What happens for some seconds, and the state and reason that each beam should then have."""

    seconds: float
    left: str = "empty"  # Or "heap", "short", "layer", "away" or "rope".
    right: str = "empty"
    camera: str = "clear"  # Or "dust", "lamp", "night", "covered", "frozen" or "knocked".

    def truth(self) -> list[tuple[str, str | None]]:
        faults = {"night": "night", "covered": "covered", "frozen": "frozen", "knocked": "moved"}
        if self.camera in faults:
            return [("no_signal", faults[self.camera])] * 2
        states = {"empty": OK, "heap": ("alarm", "broken"), "short": ("alarm", "too_short")}
        states["layer"] = "alarm", "shifted"
        return [states.get(skip, ("absent", None)) for skip in (self.left, self.right)]


def story(seconds: float) -> list[Episode]:
    """Each trouble lasts `seconds`, with as long again of calm after it."""
    troubles = [
        Episode(seconds, camera="dust"),
        Episode(seconds, left="heap", right="away"),
        Episode(seconds, camera="lamp"),
        Episode(seconds, left="rope", right="short"),
        Episode(seconds, left="short", right="heap", camera="dust"),
        Episode(seconds, left="layer", right="layer"),
        Episode(seconds, camera="night"),
        Episode(seconds, camera="covered"),
        Episode(max(seconds, FROZEN_S + 3), camera="frozen"),
    ]
    calm = Episode(seconds)
    middle = [episode for trouble in troubles for episode in (trouble, calm)]
    return [Episode(max(seconds, 5)), *middle, Episode(seconds, camera="knocked")]


class Scene:
    """Two skips between steelwork. The left beam stands upright, and the right one lies at a slant."""

    def __init__(self, size: tuple[int, int] = (480, 270), seed: int = 0) -> None:
        self.size, self._rng = size, np.random.default_rng(seed)
        width, height = size
        self.beams = np.array([[(0.27, 0.14), (0.29, 0.86)], [(0.6, 0.25), (0.86, 0.75)]]) * size
        self._y, self._x = np.mgrid[-MARGIN : height + MARGIN, -MARGIN : width + MARGIN].astype(np.float32)
        self._wall = (62 + 12 * self._texture(2) + 14 * self._texture(14))[..., None] * (1.05, 1, 0.86)
        for _ in range(14):
            left, top = self._rng.integers(0, (width + MARGIN, height + MARGIN))
            self._wall[top : top + height // 3, left : left + width // 50] *= self._rng.uniform(0.4, 1.7)
        self._steel = (72 + 5 * self._texture(3))[..., None] * (1, 1, 0.94)
        self._coal = (34 + 10 * self._texture(2))[..., None] * (1, 1, 1)
        self._cloud = self._texture(width / 12)[MARGIN:-MARGIN, MARGIN:-MARGIN, None]
        self._noise = self._rng.standard_normal((2 * height, width, 3), np.float32)
        self._stills: dict[tuple[str, str], np.ndarray] = {}

    def frame(self, episode: Episode, progress: float = 0, offset: Sequence[float] = (0, 0)) -> np.ndarray:
        """`progress` runs from 0 to 1 through the episode, and `offset` is where the camera has put the scene."""
        width, height = self.size
        light = self._moved(self._still(episode.left, episode.right), offset)
        if episode.camera == "dust":
            density = (0.4 + 0.1 * np.roll(self._cloud, round(progress * width), axis=1)).clip(0, 0.65)
            light = light * (1 - density) + 110 * density
        elif episode.camera == "lamp":
            y, x = np.ogrid[:height, :width]
            glare = np.exp(-((x - progress * width) ** 2 + (y - height / 2) ** 2) / (width / 8) ** 2)[..., None]
            light = light * (1 + 0.6 * glare) + 70 * glare
        elif episode.camera == "covered":
            light = np.full_like(light, 22) + 2 * self._cloud
        top = self._rng.integers(height)
        light = light + 3 * np.roll(self._noise[top : top + height], self._rng.integers(width), axis=1)
        if episode.camera == "night":
            light = light.mean(axis=2, keepdims=True).repeat(3, axis=2)
        return light.clip(0, 255).astype(np.uint8)

    def frames(self, episodes: Sequence[Episode], rate: float) -> Iterator[np.ndarray]:
        """The camera shakes all along, and drifts by several times the beams' width."""
        total, number = sum(round(episode.seconds * rate) for episode in episodes), 0
        for episode in episodes:
            count = round(episode.seconds * rate)
            for step in range(count):
                offset = np.array([12, -7]) * number / total + self._rng.normal(0, 0.7, 2)
                if episode.camera == "knocked":
                    offset += (-16, 14)
                if episode.camera != "frozen" or step == 0:
                    pixels = self.frame(episode, step / count, offset)
                yield pixels
                number += 1

    def _texture(self, sigma: float) -> np.ndarray:
        noise = ndimage.gaussian_filter(self._rng.standard_normal(self._x.shape, np.float32), sigma)
        return noise / noise.std()

    def _moved(self, still: np.ndarray, offset: Sequence[float]) -> np.ndarray:
        (left, right_share), (top, lower_share) = (divmod(MARGIN - shift, 1) for shift in offset)
        window = still[int(top) : int(top) + self.size[1] + 1, int(left) : int(left) + self.size[0] + 1]
        window = window[:-1] + np.float32(lower_share) * (window[1:] - window[:-1])
        return window[:, :-1] + np.float32(right_share) * (window[:, 1:] - window[:, :-1])

    def _still(self, *skips: str) -> np.ndarray:
        if skips not in self._stills:
            light = self._wall.copy()
            for skip, ends in zip(skips, self.beams, strict=True):
                self._draw_skip(light, skip, ends)
            self._stills[skips] = light.astype(np.float32)
        return self._stills[skips]

    def _draw_skip(self, light: np.ndarray, skip: str, ends: np.ndarray) -> None:
        length = np.hypot(*(ends[1] - ends[0]))
        (along_x, along_y), x, y = (ends[1] - ends[0]) / length, self._x - ends[0, 0], self._y - ends[0, 1]
        along, across = (x * along_x + y * along_y) / length, y * along_x - x * along_y
        sigma = max(1.3, self.size[0] / 900)
        body = (np.abs(along - 0.5) < 0.58) & (np.abs(across) < 0.2 * length)
        light[body] = 0.3 * self._coal[body] if skip == "away" else self._steel[body]

        lit = (np.minimum(along, 1 - along) * length / 2 + 0.5).clip(0, 1)
        if skip == "heap":  # It lifts the middle of the line aside, and leaves both ends in place.
            mound = (1 - ((along - 0.5) / 0.16) ** 2).clip(0) ** 0.5
            heap = np.abs(across) < 0.19 * length * mound
            light[heap] = self._coal[heap]
            across = across - 10 * sigma * mound
        elif skip == "short":
            light[body & (along > 0.78)] = self._coal[body & (along > 0.78)]
            lit = lit * (along <= 0.78)
        elif skip == "layer":  # An even layer moves the whole line, as a drifting camera would.
            across = across - 5 * sigma
        line = (lit * np.exp(-(across**2) / (2 * sigma**2)))[..., None]
        if skip == "rope":  # The laser is off, and a rope hangs just where its line was.
            light += line * (ROPE - light)
        elif skip != "away":
            light += line * LASER


def write_video(path: Path, frames: Iterable[np.ndarray], rate: int, bits_a_second: int = 0) -> None:
    """As a camera would: 4:2:0, no B-frames, and a key frame every two seconds."""
    with av.open(str(path), "w") as file:
        quality = dict.fromkeys(("b", "maxrate", "bufsize"), str(bits_a_second)) if bits_a_second else {"crf": "23"}
        options = quality | {"g": str(2 * rate), "bf": "0", "preset": "veryfast"}
        stream = file.add_stream("libx264", rate=rate, options=options)
        for number, pixels in enumerate(frames):
            if number == 0:
                stream.cctx.height, stream.cctx.width = pixels.shape[:2]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        file.mux(stream.encode())


def score(episodes: Sequence[Episode], events: Sequence[dict]) -> dict[str, float]:
    """Each true change must be reported from its start to its hold and half a second after. No other may be."""
    missed = spurious = true_changes = 0
    latest_s = 0.0
    for index in range(2):
        changes = [event for event in events if (event["event"], event["beam"]) == ("change", f"beam_{index + 1}")]
        start_s, before = 0.0, None
        for episode in episodes:
            truth, hold_s = episode.truth()[index], FROZEN_S if episode.camera == "frozen" else HOLD_S
            if truth != before:
                true_changes += 1
                found = [
                    event
                    for event in changes
                    if (event["state"], event["reason"]) == truth and 0 <= event["time_s"] - start_s <= hold_s + SLACK_S
                ]
                if found:
                    changes.remove(found[0])
                    latest_s = max(latest_s, found[0]["time_s"] - start_s - hold_s)
                else:
                    missed += 1
            start_s, before = start_s + episode.seconds, truth
        spurious += len(changes)
    return {"true_changes": true_changes, "missed": missed, "spurious": spurious, "past_hold_s": round(latest_s, 2)}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    episodes, video, site = story(30), folder / "shift.mp4", folder / "site.yaml"
    write_video(video, Scene().frames(episodes, 5), 5)
    command = [sys.executable, "-m", "laser_jax.main"]
    subprocess.run([*command, "teach", f"--input={video}", f"--output={site}"], check=True)
    watch = [*command, "watch", f"--site={site}", f"--input={video}", f"--record={folder / 'record'}"]
    lines = subprocess.run(watch, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    print(json.dumps(score(episodes, [json.loads(line) for line in lines])))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
