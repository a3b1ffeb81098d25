"""Things that look like laser light and are not.

Wires, print and beads cover the surface and reflect only the room's light. Glints, rims and sparks add light, but
not a laser's colour. LEDs have its colour, and not its shape.
"""

import cv2
import numpy as np

from laser_jax.lines import polylines
from laser_jax.synthetic import light, scenery
from laser_jax.synthetic.chance import Rng, log_uniform, sometimes
from laser_jax.synthetic.drawing import (
    Curve,
    blurred,
    ellipse_distance,
    gaussian_curve,
    noise,
    turned_grid,
    wander,
)
from laser_jax.synthetic.light import Glow, Scene
from laser_jax.synthetic.realistic import overlays, paths

# Red, orange, yellow, green and blue, as cables, tape and pins come.
PIGMENTS = np.array([(0.8, 0.12, 0.1), (0.9, 0.42, 0.12), (0.85, 0.8, 0.15), (0.15, 0.6, 0.25), (0.1, 0.3, 0.85)])
COPPER = np.array([1, 0.85, 0.76], np.float32)  # The tint of a worn edge, which is near that of a pale red laser.
LED_COLOURS = np.array([(1, 0.05, 0.03), (1, 0.4, 0.03), (0.05, 1, 0.15), (0.1, 0.15, 1), (0.8, 0.8, 1), (1, 0.8, 0.5)])


def add_wire(picture: Scene, rng: Rng) -> None:
    """A cable, a strip of tape or a painted line, with its shadow. A cable is round, and has a glossy highlight."""
    size = picture.shape[1], picture.shape[0]
    curve, sigma = paths.hanging_wire(rng, size), log_uniform(rng, 0.9, 12)
    profile = gaussian_curve(size, curve, sigma, 1.0)
    edge_px = rng.uniform(0.7, 2.5)
    cover = (0.5 + (profile - 0.55) * max(2.5, 1.7 * sigma / edge_px)).clip(0, 1)
    shadow = np.roll(blurred(cover, 0.5 + sigma / 2), (rng.uniform(-2, 2, 2) * sigma).astype(int), axis=(0, 1))
    picture *= 1 - np.float32(rng.uniform(0.1, 0.7)) * shadow[..., None]

    colour = _pigment(rng) if rng.random() < 0.7 else rng.uniform(0.05, 1) * rng.uniform(0.93, 1, 3)
    shading = profile.clip(0, 1) ** np.float32(sometimes(rng, 0.7, rng.uniform(0.3, 1.5)))
    surface = shading[..., None] * colour.astype(np.float32)
    if sigma > 1.5 and rng.random() < 0.7:
        aside = rng.uniform(-0.5, 0.5) * sigma * polylines.normals(curve)
        gloss = rng.uniform(0.1, 0.7) * np.exp(0.5 * wander(rng, len(curve), rng.uniform(30, 150)))
        highlight = gaussian_curve(size, curve + aside, max(0.6, sigma * rng.uniform(0.12, 0.35)), gloss)
        surface += highlight.clip(0, 1)[..., None] * (1 - surface)
    picture += cover[..., None] * (surface - picture)


def add_bevel(picture: Scene, rng: Rng) -> None:
    """An edge, a scratch or a leaf's vein: a thin line that is paler than its surface, and often beside a shadow."""
    size = picture.shape[1], picture.shape[0]
    curve, sigma = paths.hanging_wire(rng, size), log_uniform(rng, 0.6, 2.5)
    across = polylines.normals(curve)
    curve = curve + sometimes(rng, 0.6, rng.uniform(0, 0.5)) * wander(rng, len(curve), 4)[:, None] * across
    if rng.random() < 0.6:
        shadow_px = log_uniform(rng, 1, 25)
        shadow = gaussian_curve(size, curve + 1.2 * shadow_px * across, shadow_px, 1.0)
        picture *= 1 - np.float32(rng.uniform(0.2, 0.7)) * (8 * shadow - 3.5).clip(0, 1)[..., None]
    glitter = np.exp(rng.uniform(0.1, 0.5) * wander(rng, len(curve), log_uniform(rng, 2, 30)))
    cover = gaussian_curve(size, curve, sigma, rng.uniform(0.5, 1.2) * glitter).clip(0, 1)[..., None]
    paled = rng.uniform(0.5, 1.2) * (blurred(picture, 8).clip(0) + 0.02) ** np.float32(rng.uniform(0.2, 0.6))
    lit = paled * COPPER ** np.float32(sometimes(rng, 0.6, rng.uniform(-0.3, 1)))
    picture += cover * (np.maximum(lit, picture) - picture)


def add_scratches(picture: Scene, rng: Rng, angle: float) -> None:
    """What a grinder leaves on metal: a sheaf of hair-thin grooves, which glitter in the colour of rust or of heat."""
    size = picture.shape[1], picture.shape[0]
    middle, reach = rng.uniform(0, size), log_uniform(rng, 0.05, 0.4) * max(size)
    shine = np.zeros(size[::-1], np.float32)
    for _ in range(int(log_uniform(rng, 3, 25))):
        count = int(log_uniform(rng, 30, 400))
        heading = rng.normal(angle, 0.04) + log_uniform(rng, 0.02, 0.4) * wander(rng, count, log_uniform(rng, 4, 60))
        glitter = np.exp(rng.uniform(0.2, 0.8) * wander(rng, count, log_uniform(rng, 2, 25)))
        curve = paths.following(heading, rng.normal(middle, reach))
        shine += gaussian_curve(size, curve, log_uniform(rng, 0.5, 1.4), log_uniform(rng, 0.1, 0.7) * glitter)
    picture *= np.exp(-np.float32(rng.uniform(0, 5)) * blurred(shine, 2))[..., None]  # A groove's walls are in shadow.
    shine *= np.exp(rng.uniform(0, 0.7) * noise(rng, size, rng.uniform(1.5, 4)))
    picture += shine[..., None] * COPPER ** np.float32(rng.uniform(-0.7, 2.2))


def add_moire(picture: Scene, rng: Rng) -> None:
    """Fine stripes, as of a grille or a fabric, which the sensor's colour filters turn into bands of false colour."""
    size = picture.shape[1], picture.shape[0]
    along, across = turned_grid(size, rng.uniform(0, size), rng.uniform(0, np.pi))
    phase = (across + along**2 * np.float32(rng.normal(0, 1e-3))) * np.float32(2 * np.pi / log_uniform(rng, 3, 30))
    patch = (1 + 3 * noise(rng, size, rng.uniform(80, 250))).clip(0, 1)
    false_colour = (np.array([1, 0, -1]) + np.array([-0.5, 1, -0.5]) * rng.normal(0, 1)).astype(np.float32)
    bands = np.sin(phase)[..., None] * (rng.uniform(0, 0.5) + rng.uniform(0.03, 0.2) * false_colour)
    picture *= 1 + patch[..., None] * bands


def add_print(picture: Scene, rng: Rng) -> None:
    """Letters on a box or a sign."""
    cover = overlays.text(rng, (picture.shape[1], picture.shape[0]))[..., None]
    picture += cover * ((_pigment(rng) if rng.random() < 0.6 else np.full(3, rng.random())) - picture)


def add_bead(picture: Scene, rng: Rng) -> None:
    """A pin, a magnet or a berry."""
    centre = rng.uniform(0, (picture.shape[1], picture.shape[0]))
    _add_round_thing(picture, rng, centre, log_uniform(rng, 1.2, 16), 1 + rng.random() ** 3, _paint_of_a_bead(rng))


def add_glossy_thing(picture: Scene, rng: Rng) -> None:
    """A fruit, a lampshade or a helmet, in which a lamp is mirrored as brightly as any laser's dot."""
    centre = rng.uniform(0, (picture.shape[1], picture.shape[0]))
    radius, stretch = log_uniform(rng, 8, 90), rng.uniform(1, 1.6)
    _add_round_thing(picture, rng, centre, radius, stretch, _paint_of_a_bead(rng), gloss=log_uniform(rng, 0.8, 5))


def add_bush(picture: Scene, rng: Rng) -> None:
    """Leaves, and berries or petals of one colour, some in the sun and some in deep shade."""
    size = picture.shape[1], picture.shape[0]
    middle, reach, radius = rng.uniform(0, size), rng.uniform(0.15, 0.6) * max(size), log_uniform(rng, 2.5, 22)
    leaf, fruit = np.array([0.35, 0.55, 0.15]) ** rng.uniform(0.6, 1.5, 3), _pigment(rng) ** rng.uniform(0.4, 1.3)
    petal_stretch = 1 + sometimes(rng, 0.4, rng.uniform(0, 2))
    for _ in range(int(min(60, rng.uniform(0.2, 1) * (reach / radius) ** 2))):
        centre = middle + reach * rng.uniform(-1, 1, 2)
        colour, stretch = (leaf, rng.uniform(1.5, 4)) if rng.random() < 0.6 else (fruit, petal_stretch)
        sunlight = log_uniform(rng, 0.25, 1.8) * rng.uniform(0.85, 1.15, 3)
        _add_round_thing(picture, rng, centre, radius * rng.uniform(0.5, 1.3), stretch, colour * sunlight)
    if rng.random() < 0.4:
        picture[:] = blurred(picture, log_uniform(rng, 0.6, 3))


def add_crumb(picture: Scene, rng: Rng) -> None:
    """A pale pebble or a flake. It may be as white as a dot, but its edge is hard and ragged, and it casts a shadow."""
    centre, radius = rng.uniform(0, (picture.shape[1], picture.shape[0])), log_uniform(rng, 1.5, 11)
    part, size, corner = light.window(picture, centre[None], 3 * radius + 2)
    distance = ellipse_distance(size, centre - corner, rng.uniform(1, 1.8), rng.uniform(0, np.pi))
    cover = (radius + 0.5 - distance * np.exp(rng.uniform(0.08, 0.3) * noise(rng, size, radius))).clip(0, 1)
    shadow = np.roll(blurred(cover, 0.5 + radius / 4), (rng.uniform(-0.6, 0.6, 2) * radius).astype(int), axis=(0, 1))
    part *= 1 - np.float32(rng.uniform(0, 0.8)) * shadow[..., None]
    colour = rng.uniform(0.55, 1.3) * np.array([1, 0.93, 0.82]) ** rng.uniform(-0.7, 2)
    facets = 1 + rng.uniform(0.03, 0.2) * noise(rng, size, max(1.5, radius / 2))
    part += cover[..., None] * (facets[..., None] * colour - part)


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


def add_rim(scene: Scene, rng: Rng, brightest: float) -> None:
    """The lit edge of a plate or a pipe. Unlike a laser line, it has another surface on each side."""
    size = scene.shape[1], scene.shape[0]
    curve, depth = paths.hanging_wire(rng, size), rng.uniform(4, 14)
    body = gaussian_curve(size, curve + 1.1 * depth * polylines.normals(curve), depth, 1.0)
    cover = (6 * body - 2.8).clip(0, 1)[..., None]
    scene += cover * (np.float32(log_uniform(rng, 0.01, 0.5) * brightest) - scene)
    peak = log_uniform(rng, 0.2, 1) * brightest * np.exp(0.5 * wander(rng, len(curve), rng.uniform(30, 150)))
    scene += gaussian_curve(size, curve, log_uniform(rng, 0.6, 3), peak)[..., None] * _steel_tint(rng, scene)


def add_pale_band(scene: Scene, rng: Rng, brightness: float) -> None:
    """A sunlit kerb, or the margin of a board. It may be blown out as a laser is, but its edges are hard."""
    size = scene.shape[1], scene.shape[0]
    half_width, edge_px = log_uniform(rng, 3, 18), rng.uniform(1, 3)
    profile = gaussian_curve(size, paths.hanging_wire(rng, size), half_width, 1.0)
    inside_px = (profile / np.exp(-0.5) - 1) * half_width  # At one σ a Gaussian is exp(-½), and falls by that per σ.
    cover = (0.5 + inside_px / edge_px).clip(0, 1)[..., None]
    scene += cover * (np.float32(brightness) * _steel_tint(rng, scene) - scene)


def add_flare(scene: Scene, rng: Rng) -> None:
    """A lamp or a window, mirrored in metal or varnish. Scratches and dents tear it into streaks, unlike a dot."""
    centre, sigma = rng.uniform(0, (scene.shape[1], scene.shape[0])), log_uniform(rng, 1.5, 10)
    stretch, angle = rng.uniform(1, 3.5), rng.uniform(0, np.pi)
    part, size, corner = light.window(scene, centre[None], 4 * stretch * sigma)
    distance = ellipse_distance(size, centre - corner, stretch, angle) / sigma
    _, across = turned_grid(size, centre - corner, angle)
    streaks = wander(rng, 2 * sum(size), max(2, sigma * rng.uniform(0.3, 1)))[(across + sum(size)).astype(int)]
    torn = np.exp(rng.uniform(0.5, 1.2) * streaks + rng.uniform(0.2, 0.8) * noise(rng, size, sigma) - distance**2 / 2)
    lamp = np.array([1, 0.75, 0.5]) ** sometimes(rng, 0.6, rng.uniform(0, 2))
    part += (log_uniform(rng, 0.3, 4) * torn[..., None] * lamp).astype(np.float32)


def add_led_strip(scene: Scene, rng: Rng) -> None:
    """A row of evenly spaced lamps. Where they are bright enough, their light runs together into a scalloped bar."""
    size = scene.shape[1], scene.shape[0]
    pitch = log_uniform(rng, 6, 24)
    curve = paths.hanging_wire(rng, size)
    lamps = curve[:: round(pitch)]
    lamps = lamps[((lamps >= 0) & (lamps < size)).all(axis=1)].astype(int)
    sources = np.zeros(size[::-1], np.float32)
    sources[lamps[:, 1], lamps[:, 0]] = np.exp(rng.uniform(0, 0.8) * wander(rng, len(lamps) + 1, 8))[1:]
    sigma = pitch * rng.uniform(0.12, 0.3)
    cores = 2 * np.pi * sigma**2 * log_uniform(rng, 1, 25) * blurred(sources, sigma)
    glow = rng.uniform(0.03, 0.4) * blurred(cores, pitch * rng.uniform(1, 3))
    scene += (cores + glow)[..., None] * _led_colour(rng)


def add_indicator(scene: Scene, rng: Rng) -> None:
    """One LED: an evenly lit lens with a hard edge, in a dark bezel."""
    size = scene.shape[1], scene.shape[0]
    radius = log_uniform(rng, 2.5, 10)
    distance = ellipse_distance(size, rng.uniform(0, size), rng.uniform(1, 1.4), rng.uniform(0, np.pi))
    scene *= 1 - np.float32(rng.uniform(0.5, 0.95)) * (radius * rng.uniform(1.5, 3) - distance).clip(0, 1)[..., None]
    scene += (log_uniform(rng, 0.4, 2) * (radius - distance).clip(0, 1))[..., None] * _led_colour(rng)


def add_pale_patch(scene: Scene, rng: Rng, brightness: float) -> None:
    """A sunlit gap or a scrap of paper. The lens gives its edges a coloured fringe, which gathers in its corners."""
    mask = np.zeros(scene.shape[:2], np.uint8)
    shape = rng.normal(0, 1, (rng.integers(3, 6), 2)) * (1, log_uniform(rng, 0.1, 1))
    turn = np.linalg.qr(rng.normal(0, 1, (2, 2))).Q
    corners = rng.uniform(0, mask.shape[::-1]) + log_uniform(rng, 15, 110) * shape @ turn
    cover = cv2.fillPoly(mask, [corners.astype(np.int32)], (255,), cv2.LINE_AA).astype(np.float32) / 255
    fringed = rng.choice(3, p=(0.5, 0.2, 0.3))
    for channel in range(3):
        own = blurred(cover, rng.uniform(1, 2.5) if channel == fringed else 0.7)
        scene[..., channel] += own * (np.float32(brightness * rng.uniform(0.8, 1)) - scene[..., channel])


def _add_round_thing(
    picture: Scene, rng: Rng, centre: np.ndarray, radius: float, stretch: float, colour: np.ndarray, gloss: float = 0
) -> None:
    """It has a hard edge, is lit from one side, and may have a highlight. `gloss` asks for one of that brightness."""
    part, size, corner = light.window(picture, centre[None], stretch * radius + 1)
    distance = ellipse_distance(size, centre - corner, stretch, rng.uniform(0, np.pi))
    lit_place = centre - corner + radius * rng.uniform(-0.45, 0.45, 2)
    from_lit_place = ellipse_distance(size, lit_place, 1, 0) / (stretch * radius)
    shading = 1 - rng.uniform(0, 0.4) * (distance / radius) ** 2 - rng.uniform(0, 0.4) * from_lit_place
    surface = (shading.clip(0)[..., None] * colour).astype(np.float32)
    if gloss or (radius > 2.5 and rng.random() < 0.6):
        lamp = np.array([1, 0.93, 0.8]) ** rng.uniform(-1, 2)
        sigma = max(0.6, radius * log_uniform(rng, 0.03 if gloss else 0.1, 0.25))
        highlight = Glow(lamp / lamp.max(), gloss or rng.uniform(0.3, 1.2), sigma, rng.uniform(0, 0.3), radius / 3)
        light.add_dot(surface, rng, lit_place, highlight, stretch=1 + 2 * rng.random() ** 2)
    part += (radius + 0.5 - distance).clip(0, 1)[..., None] * (surface - part)


def _paint_of_a_bead(rng: Rng) -> np.ndarray:
    return _pigment(rng) if rng.random() < 0.75 else np.full(3, log_uniform(rng, 0.03, 0.6))


def _led_colour(rng: Rng) -> np.ndarray:
    return (rng.choice(LED_COLOURS) ** rng.uniform(0.5, 1.2)).astype(np.float32)


def _steel_tint(rng: Rng, scene: Scene) -> np.ndarray:
    """Bare steel has the colour of the light around it, and is a little yellower or bluer."""
    ambient = scene[::8, ::8].mean(axis=(0, 1)) + 1e-4
    tint = (ambient / ambient.mean()) ** rng.uniform(0, 0.7) * np.array([0.97, 1, 1.25]) ** rng.normal(0, 0.9)
    return (tint / tint.mean()).astype(np.float32)


def _pigment(rng: Rng) -> np.ndarray:
    colour = PIGMENTS[rng.choice(len(PIGMENTS), p=(0.35, 0.2, 0.1, 0.17, 0.18))] ** rng.uniform(0.8, 1.5, 3)
    colour *= rng.uniform(0.6, 1.15)
    return colour if rng.random() < 0.8 else scenery.paint(rng, 1)
