"""Things that look like laser light and are not.

Wires, print and beads cover the surface and reflect only the room's light. Glints, lamps and sparks add light, but
not a laser's colour.
"""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from laser_jax import polylines
from laser_jax.synthetic import light, scenery
from laser_jax.synthetic.light import Glow, Rng, Scene, log_uniform, sometimes
from laser_jax.synthetic.realistic import paths
from laser_jax.synthetic.realistic.drawing import Curve, ellipse_distance, gaussian_curve, noise, wander

# Red, orange, yellow, green and blue, as cables, tape and pins come.
PIGMENTS = np.array([(0.8, 0.12, 0.1), (0.9, 0.42, 0.12), (0.85, 0.8, 0.15), (0.15, 0.6, 0.25), (0.12, 0.25, 0.75)])


def add_wire(picture: Scene, rng: Rng) -> None:
    """A cable, a painted line or the rim of an object, with its shadow."""
    size = picture.shape[1], picture.shape[0]
    curve, sigma = paths.hanging_wire(rng, size), log_uniform(rng, 0.6, 5)
    cover = (2.5 * gaussian_curve(size, curve, sigma, 1.0) - 0.4).clip(0, 1)[..., None]
    shadow = np.roll(cover, rng.integers(-2, 3, 2) * round(sigma), axis=(0, 1))
    picture *= 1 - np.float32(rng.uniform(0, 0.6)) * shadow
    colour = _pigment(rng) if rng.random() < 0.6 else rng.uniform(0.1, 1) * rng.uniform(0.93, 1, 3)
    picture += cover * (colour.astype(np.float32) - picture)


def add_print(picture: Scene, rng: Rng) -> None:
    """Letters on a box or a sign."""
    cover = _text(rng, picture)
    picture += cover * ((_pigment(rng) if rng.random() < 0.6 else np.full(3, rng.random())) - picture)


def add_bead(picture: Scene, rng: Rng) -> None:
    """A pin, a magnet or a berry: a round coloured thing with a hard edge and perhaps a highlight."""
    size = picture.shape[1], picture.shape[0]
    centre, radius = rng.uniform(0, size), log_uniform(rng, 1.2, 16)
    distance = ellipse_distance(size, centre, 1 + rng.random() ** 3, rng.uniform(0, np.pi))
    near = distance < radius + 1
    shading = 1 - rng.uniform(0, 0.5) * (distance[near, None] / radius) ** 2
    cover = (radius + 0.5 - distance[near, None]).clip(0, 1)
    colour = _pigment(rng) if rng.random() < 0.8 else np.full(3, rng.uniform(0.03, 0.3))
    picture[near] += cover * (colour * shading.clip(0) - picture[near])
    if radius > 2.5 and rng.random() < 0.6:
        highlight = Glow(np.ones(3), rng.uniform(0.3, 1.2), max(0.6, radius * rng.uniform(0.1, 0.25)))
        light.add_dot(picture, rng, centre + radius * rng.uniform(-0.45, 0.45, 2), highlight)


def add_shining_rope(scene: Scene, rng: Rng, brightest: float) -> None:
    """A steel rope or a polished edge that catches the lamps. It is as bright as a laser, and white."""
    size = scene.shape[1], scene.shape[0]
    curve = paths.hanging_wire(rng, size)
    steps = np.arange(len(curve))
    twist = 1 + sometimes(rng, 0.4, rng.uniform(0, 0.5)) * np.sin(steps * rng.uniform(0.3, 1.2))
    glitter = np.exp(rng.uniform(0, 0.6) * wander(rng, len(curve), log_uniform(rng, 3, 80)))
    peak = log_uniform(rng, 0.02, 1) * brightest * twist * glitter
    sigma = log_uniform(rng, 0.5, 3) if rng.random() < 0.75 else log_uniform(rng, 3, 9)
    sigma *= np.exp(0.25 * wander(rng, len(curve), 100))
    scene += gaussian_curve(size, curve, sigma, peak)[..., None] * _steel_tint(rng, scene)


def add_rails_along(scene: Scene, rng: Rng, ends: Curve, brightest: float) -> None:
    """The lit faces of a girder that runs between two points. In a plant, a laser is often aimed along one."""
    size = scene.shape[1], scene.shape[0]
    span = ends[1] - ends[0]
    across = span[::-1] * (1, -1) / np.hypot(*span)
    tint = _steel_tint(rng, scene)
    for _ in range(rng.integers(1, 6)):
        shares = np.array([[rng.uniform(-0.3, 0.5)], [rng.uniform(0.6, 1.3)]])
        aside = rng.normal(0, 9) + rng.normal(0, 2, (2, 1))
        curve = polylines.resampled(ends[0] + shares * span + aside * across)
        peak = log_uniform(rng, 0.1, 1) * brightest * np.exp(0.5 * wander(rng, len(curve), rng.uniform(60, 200)))
        face = np.minimum(gaussian_curve(size, curve, log_uniform(rng, 0.7, 6), 2 * peak), np.median(peak))
        scene += (face * (1 + rng.uniform(0, 0.3) * noise(rng, size, 2)).clip(0))[..., None] * tint


def add_sparks(scene: Scene, rng: Rng) -> None:
    """Weld spatter and dust in the light: short streaks and blobs, in or out of focus."""
    size = scene.shape[1], scene.shape[0]
    for _ in range(rng.integers(1, 5)):
        radius = log_uniform(rng, 1.5, 18)
        distance = ellipse_distance(size, rng.uniform(0, size), rng.uniform(1, 4.5), rng.uniform(0, np.pi)) / radius
        near = distance < 2
        blob = np.exp(-(distance[near] ** 4)) * (1 - rng.uniform(0, 0.8) * np.exp(-3 * distance[near] ** 2))
        scene[near] += log_uniform(rng, 0.03, 2) * blob[:, None] * np.array([1, 0.9, 0.7]) ** rng.uniform(0, 2)


def add_on_screen_caption(frame: np.ndarray, rng: Rng) -> None:
    """The text that a camera or its software draws on a finished frame."""
    _draw_on_screen(frame, rng, _text(rng, frame)[..., 0])


def add_on_screen_box(frame: np.ndarray, rng: Rng) -> None:
    """The outline of a region that such software marks. Its corners and its flat colour tell it from a laser."""
    mask = Image.new("L", frame.shape[1::-1])
    corner = rng.uniform(0.05, 0.95, 2) * mask.size
    opposite = corner + rng.choice([-1, 1], 2) * rng.uniform(0.15, 1, 2) * mask.size
    box = (*np.minimum(corner, opposite), *np.maximum(corner, opposite))
    ImageDraw.Draw(mask).rectangle(box, outline=255, width=int(rng.integers(1, 7)))
    softened = mask.filter(ImageFilter.GaussianBlur(sometimes(rng, 0.7, rng.uniform(0.3, 1.3))))
    _draw_on_screen(frame, rng, np.asarray(softened) / 255)


def _draw_on_screen(frame: np.ndarray, rng: Rng, cover: np.ndarray) -> None:
    """In one flat colour: mostly a primary one, and otherwise a secondary one or white."""
    levels = rng.uniform(0, 0.4, 3)
    lit_count = rng.choice([1, 2, 3], p=(0.75, 0.15, 0.1))
    levels[rng.choice(3, lit_count, replace=False, p=(0.4, 0.45, 0.15))] = rng.uniform(0.8, 1)
    drawn = cover > 0
    frame[drawn] = frame[drawn] + cover[drawn, None] * (255 * levels - frame[drawn])


def _steel_tint(rng: Rng, scene: Scene) -> np.ndarray:
    """Bare steel has the colour of the light around it, and is a little yellower or bluer."""
    ambient = scene[::8, ::8].mean(axis=(0, 1)) + 1e-4
    tint = (ambient / ambient.mean()) ** rng.uniform(0, 0.7) * np.array([0.97, 1, 1.25]) ** rng.normal(0, 0.9)
    return (tint / tint.mean()).astype(np.float32)


def _pigment(rng: Rng) -> np.ndarray:
    colour = PIGMENTS[rng.choice(len(PIGMENTS), p=(0.4, 0.2, 0.1, 0.2, 0.1))] * rng.uniform(0.75, 1.1, 3)
    colour *= rng.uniform(0.6, 1)
    return colour if rng.random() < 0.7 else scenery.paint(rng, 1)


def _text(rng: Rng, picture: np.ndarray) -> np.ndarray:
    """How much of each pixel a line of random letters covers."""
    mask = Image.new("L", picture.shape[1::-1])
    letters = "".join(rng.choice(list(string.ascii_letters + string.digits + "  -:!"), rng.integers(4, 20)))
    place = tuple(rng.uniform((-0.2, 0), 0.9) * mask.size)
    ImageDraw.Draw(mask).text(place, letters, 255, font_size=int(log_uniform(rng, 10, 90)))
    return np.asarray(mask, np.float32)[..., None] / 255
