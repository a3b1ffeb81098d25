"""What the laser falls on. Each function gives a picture of evenly lit surfaces, in 0..1."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from laser_jax.lines.polylines import normals
from laser_jax.synthetic import scenery
from laser_jax.synthetic.chance import Rng, log_uniform
from laser_jax.synthetic.drawing import Curve, Field, Size, blurred, ellipse_distance, noise, turned_grid, wander
from laser_jax.synthetic.light import Scene

Photos = Sequence[Image.Image]

RUST = np.array([1, 0.85, 0.62], np.float32)  # Powers of it run from bluish steel to tan.
FINE = 4  # An edge is drawn this many times as large, so that it lies between pixels.


def any_surfaces(rng: Rng, size: Size, photos: Photos, heading: float) -> Scene:
    """`heading` is the angle at which a laser line would run."""
    kind = rng.random()
    if kind < 0.55 and photos:
        picture = photograph(rng, size, photos)
    elif kind < 0.7:
        picture = scenery.dead_leaves(rng, size)
    else:
        picture = bare_wall(rng, size)
    if rng.random() < 0.2:
        add_calibration_board(picture, rng, heading)
    elif rng.random() < 0.08:
        add_toy(picture, rng)
    if rng.random() < 0.22:
        add_girders(picture, rng, rng.uniform(0, np.pi), colourful=True)
    return picture.clip(0, 1)


def steelwork(rng: Rng, size: Size, photos: Photos) -> Scene:
    """A plant or a shaft: nearly grey, with deep shadows and long, bright, parallel edges."""
    picture = photograph(rng, size, photos) if photos and rng.random() < 0.6 else bare_wall(rng, size)
    grey = picture @ np.full((3, 1), 1 / 3, np.float32)
    picture = grey + np.float32(rng.uniform(0, 0.25)) * (picture - grey)
    picture *= (rng.uniform(0, 0.9) + 0.5 * noise(rng, size, rng.uniform(60, 200))).clip(0.01)[..., None]
    for _ in range(rng.integers(1, 3)):
        angle = rng.normal(np.pi / 2, 0.25) if rng.random() < 0.7 else rng.uniform(0, np.pi)
        add_girders(picture, rng, angle, colourful=False)
    return picture.clip(0, 1)


def photograph(rng: Rng, size: Size, photos: Photos) -> Scene:
    """A part of a photograph, at any scale, turned, and often in other colours."""
    photo = photos[int(rng.integers(len(photos)))]
    turned = rng.random() < 0.5
    wanted = np.array(size[::-1] if turned else size)
    extent = wanted * min(log_uniform(rng, 0.3, 3), 0.999 * (photo.size / wanted).min())
    corner = rng.uniform(0, photo.size - extent)
    part = photo.resize(tuple(wanted.tolist()), Image.Resampling.BICUBIC, (*corner, *(corner + extent)))
    pixels = np.asarray(part)[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    if turned:
        pixels = pixels.swapaxes(0, 1)
    channels = np.eye(3)[rng.permutation(3)] if rng.random() < 0.4 else np.eye(3)
    saturation = rng.uniform(0.3, 1.4)
    mixing = saturation * channels + (1 - saturation) / 3
    return (pixels.astype(np.float32) @ (mixing / 255).astype(np.float32)).clip(0, 1)


def bare_wall(rng: Rng, size: Size) -> Scene:
    """A few flat faces that meet at straight edges, smooth or as rough as concrete, carpet or coal."""
    picture = np.empty((size[1], size[0], 3), np.float32)
    picture[:] = scenery.paint(rng, 0.5)
    for _ in range(rng.integers(4)):
        _, across = turned_grid(size, rng.uniform(0, size), rng.uniform(0, 2 * np.pi))
        face = (across / np.float32(log_uniform(rng, 1, 6))).clip(0, 1)[..., None]
        picture += face * (scenery.paint(rng, 0.5).astype(np.float32) - picture)
    grain = noise(rng, size, log_uniform(rng, 1.2, 5), stretch=1 + 12 * rng.random() ** 6)
    grain = grain + noise(rng, size, log_uniform(rng, 5, 30)) / 2
    return picture * (1 + log_uniform(rng, 0.005, 0.25) * grain)[..., None]


def machined_metal(rng: Rng, size: Size, angle: float) -> Scene:
    """Bands of long, fine scratches, which heat and rust have tinted, between bands of pitted, sparkling steel."""
    along, across = turned_grid(size, np.array(size) / 2, angle)
    side = int(np.hypot(*size)) + 2
    x, y = ((axis + side / 2).astype(np.float32) for axis in (across, along))

    def streaks(grain_px: float, length_px: float) -> Field:
        upright = noise(rng, (side, side), grain_px, stretch=length_px / grain_px)
        return cv2.remap(upright, x, y, cv2.INTER_LINEAR)

    is_pitted = (3 * streaks(rng.uniform(40, 150), side) - 1).clip(0, 1)
    scratches = streaks(log_uniform(rng, 1.5, 5), log_uniform(rng, 30, 400)) + streaks(rng.uniform(6, 25), side)
    pits = noise(rng, size, log_uniform(rng, 1.5, 5)) + noise(rng, size, rng.uniform(5, 15)) / 2
    relief = rng.uniform(0.08, 0.35) * (scratches + is_pitted * (pits - scratches))
    rust = rng.uniform(-0.3, 1.2) + rng.uniform(0, 0.6) * streaks(rng.uniform(5, 40), 300) + rng.normal(0, 0.8) * relief
    return (rng.uniform(0.2, 0.6) * np.exp(relief[..., None]) * RUST ** rust[..., None]).astype(np.float32)


def add_toy(picture: Scene, rng: Rng, is_pale: bool = False) -> None:
    """A rounded thing of bright plastic or fruit, mostly red, orange or yellow, which may outshine the laser's glow."""
    size = picture.shape[1], picture.shape[0]
    picture *= np.float32(rng.uniform(0.15, 1))
    colour = np.array([1, rng.uniform(0.15, 0.85), rng.uniform(0.08, 0.4)], np.float32)
    colour = colour if rng.random() < 0.8 else rng.permutation(colour)
    colour **= np.float32(log_uniform(rng, 0.3, 1))  # Many are pastel.
    if is_pale:
        colour = np.array([1, 0.72, 0.52], np.float32) ** np.float32(rng.uniform(0.6, 1.5))
    for _ in range(rng.integers(3, 8)):
        radius = log_uniform(rng, 0.12 if is_pale else 0.04, 0.4) * max(size)
        distance = ellipse_distance(
            size, rng.uniform(0.1, 0.9, 2) * size, 1 + rng.uniform(0, 70 / radius), rng.uniform(0, np.pi)
        )
        roundness = (1 - (distance / radius) ** 2).clip(0) ** np.float32(rng.uniform(0.1, 0.5))
        lit_side = np.roll(blurred(roundness, radius / 6), (rng.normal(0, 0.15, 2) * radius).astype(int), axis=(0, 1))
        surface = (0.5 + rng.uniform(0.3, 0.9) * lit_side)[..., None] * colour ** np.float32(rng.uniform(0.6, 1.3))
        cover = ((radius - distance) / np.float32(rng.uniform(1, 4))).clip(0, 1)[..., None]
        picture += cover * (surface - picture)


def add_calibration_board(picture: Scene, rng: Rng, heading: float) -> None:
    """A chessboard or a grid of discs, which lasers are often photographed on. Its edges mostly run along the line."""
    size = picture.shape[1], picture.shape[0]
    square_px = log_uniform(rng, 12, 80)
    along, across = turned_grid(size, rng.uniform(0, size), heading + rng.normal(0, rng.choice([0.06, 1])))
    u, v = along / square_px, across / (square_px * rng.uniform(0.6, 1))
    if rng.random() < 0.7:
        to_edge = np.sin(np.pi * u) * np.sin(np.pi * v) / np.pi
    else:
        to_edge = np.hypot(u % 1 - 0.5, v % 1 - 0.5) - 0.27
    white = (0.5 + to_edge * square_px / log_uniform(rng, 1, 5)).clip(0, 1)
    extent = np.maximum(np.abs(u), np.abs(v)) - rng.integers(2, 6)
    white[extent > 0] = 1
    if rng.random() < 0.4:  # A printed frame, with a margin of paper outside it.
        white[(extent > 0.1) & (extent < rng.uniform(0.25, 0.5))] = 0
    black, paper = rng.uniform(0.04, 0.4), rng.uniform(0.6, 1)
    on_board = extent < rng.uniform(0.4, 1.1)
    picture[on_board] = (black + (paper - black) * white)[on_board, None]


def squares_along(rng: Rng, size: Size, curve: Curve, stray_px: float) -> Field:
    """The reflectance of two rows of a chessboard, which meet within about `stray_px` of the curve."""
    across = normals(curve)
    first, last = rng.normal(0, stray_px / 2, 2)
    edge = curve + np.linspace(first, last, len(curve))[:, None] * across
    side_px = int(log_uniform(rng, 14, 120))
    fine = np.zeros((FINE * size[1], FINE * size[0]), np.uint8)
    for number, start in enumerate(range(0, len(curve), side_px), int(rng.integers(2))):
        near = edge[start : start + side_px + 1]
        far = near[[-1, 0]] + (-1) ** number * side_px * across[start]
        cv2.fillPoly(fine, [np.rint(FINE * (np.concatenate([near, far]) + 0.5) - 0.5).astype(np.int32)], (255,))
    black = blurred(cv2.resize(fine, size, interpolation=cv2.INTER_AREA) / np.float32(255), rng.uniform(0.4, 1.5))
    return 1 - np.float32(rng.uniform(0.3, 0.85)) * black


def add_girders(picture: Scene, rng: Rng, angle: float, colourful: bool) -> None:
    """Nearly parallel bars, rails and ropes, each with its own streaks of light and shade."""
    size = picture.shape[1], picture.shape[0]
    along, across = turned_grid(size, np.array(size) / 2, angle)
    diagonal = int(np.hypot(*size))
    across = across * (1 + along * float(rng.normal(0, 0.15)) / diagonal) + along**2 * float(rng.normal(0, 1e-4))

    # The bars' common cross-section, at four samples to a pixel.
    places = np.arange(-4 * diagonal, 4 * diagonal) / 4
    cover, shade = np.zeros(len(places), np.float32), np.zeros((len(places), 3), np.float32)
    start, stop = np.zeros(len(places), np.float32), np.zeros(len(places), np.float32)
    for width in sorted((log_uniform(rng, 1.5, 60) for _ in range(rng.integers(2, 5 + diagonal // 40))), reverse=True):
        inside = (width / 2 + 0.5 - np.abs(places - rng.uniform(-0.4, 0.4) * diagonal)).clip(0, 1)
        (bar,) = inside.nonzero()
        streaks = rng.uniform(0.2, 1) + rng.uniform(0, 0.35) * wander(rng, len(bar), rng.uniform(8, 40))
        # Bare steel takes the tint of the lamps, which is yellow or blue. Paint may be any colour.
        tint = scenery.paint(rng, rng.random()) if colourful else np.array([0.97, 0.97, 0.85]) ** rng.normal(0, 0.8)
        shade[bar] += inside[bar, None] * (streaks.clip(0.02)[:, None] * tint - shade[bar])
        cover[bar] = np.maximum(cover[bar], inside[bar])
        start[bar], stop[bar] = rng.uniform(-1, 0) * diagonal, rng.uniform(0, 1) * diagonal
    index = (4 * (across + diagonal)).astype(np.int32).clip(0, len(places) - 1)
    shown = cover[index] * np.minimum(along - start[index], stop[index] - along).clip(0, 1)
    wear = rng.uniform(0, 0.2) * noise(rng, size, rng.uniform(2, 5)) + 0.3 * noise(rng, size, rng.uniform(40, 150))
    picture += shown[..., None] * (shade[index] * (1 + wear).clip(0)[..., None] - picture)
