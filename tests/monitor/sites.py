"""A small scene with two skips, and its site, taught from the true paths so that no model has to run."""

import functools
import json
import socket
from pathlib import Path

import numpy as np

from benchmarks.watch_shift import Episode, Scene
from laser_jax.detect.detection import Detection, Stripe
from laser_jax.lines import polylines
from laser_jax.monitor import site, teaching
from laser_jax.monitor.footage import Clip
from laser_jax.monitor.status import Beam, BeamStatus, Event, Reading, Status, wall_clock

SIZE = (320, 180)
EMPTY = Episode(1)


@functools.cache
def scene():
    return Scene(SIZE)


def finding(lines, width_px=3.0):
    """Stands in for a detector that finds these lines."""
    traced = [polylines.resampled(np.array(line, float)) for line in lines]
    stripes = [Stripe(points, *np.full((3, len(points)), [[width_px], [200], [1]])) for points in traced]
    return lambda pixels: Detection(True, 1.0, stripes=stripes)


@functools.cache
def taught():
    frames = [scene().frame(EMPTY) for _ in range(5)]
    return teaching.teach([clip(frames)], finding(scene().beams))[0]


def clip(frames):
    return Clip(np.median(frames, axis=0).astype(np.uint8), frames)


def along(view, *paths, width_px=3.0):
    """A site with these paths, as a person might type them."""
    beams = (site.TaughtBeam(f"beam_{n}", np.array(path, float), width_px, 3, 0.9) for n, path in enumerate(paths, 1))
    return site.Site(view, tuple(beams), 8, 24)


def write(path="site.yaml", *replacements):
    """Each replacement is what a person would type over."""
    path = Path(path)
    site.write(taught(), path)
    text = path.read_text(encoding="utf-8")
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new, 1)
    path.write_text(text, encoding="utf-8")
    return path


def events(out):
    return [json.loads(line) for line in out.splitlines()]


def changes(out, beam="beam_1"):
    wanted = [event for event in events(out) if (event["event"], event["beam"]) == ("change", beam)]
    return [(event["state"], event["reason"], event["time_s"]) for event in wanted]


def beam(name="beam_1"):
    return Beam(name, 90.0, np.inf, 0.9, 100.0, 24.0)


def status(state, name="beam_1", time_s=0.0, pixels=None, changed=True, reason=None, **fields):
    """One beam of 2400 mm, which is half lit unless it is ok."""
    coverage = 1.0 if state == "ok" else 0.5
    reading = Reading(True, 100.0, 100 * coverage, coverage, (np.array([[10.0, 10], [10, 60]]),))
    own = BeamStatus(beam(name), state, "broken" if state == "alarm" else reason, state == "alarm", reading)
    clock = wall_clock()
    happened = (Event("change", own, 0, time_s, clock),) if changed else ()
    return Status((own,), clock, time_s, pixels=pixels, events=happened, **fields)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
