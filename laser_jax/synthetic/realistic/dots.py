"""Frames with laser dots."""

import dataclasses

import numpy as np
from scipy.spatial.distance import pdist

from laser_jax.media.images import Rgb
from laser_jax.synthetic import lasers, light
from laser_jax.synthetic.camera import Camera
from laser_jax.synthetic.chance import Rng, log_uniform, sometimes
from laser_jax.synthetic.drawing import Field, Size, ellipse_distance, noise, turned_grid
from laser_jax.synthetic.light import Glow, Scene
from laser_jax.synthetic.realistic import decoys
from laser_jax.synthetic.realistic.labels import Labelled, of_plain_frame
from laser_jax.synthetic.realistic.laser import Laser
from laser_jax.synthetic.realistic.shots import DARK_WHITE, Shot
from laser_jax.synthetic.realistic.surfaces import Photos

PLAIN_SHARE = 0.15  # These come from the plain renderer, whose light and decoys differ.
CLEAR_LEVELS = 50  # A dot that adds this much to some channel, above the noise, is clearly seen.
CLEAR_BRIGHTNESS = 200  # And its brightest channel must reach this, unless the scene is dark.
RING_PERCENTILE, STANDING_OUT_LEVELS = 97, 35  # In some channel, it also outshines nearly all of a ring around it.
NEARLY_WHITE = 220  # A dot with this much in every channel could add no more, so it need only stand out.
DARK_LEVEL = 40  # In a scene with nothing brighter, a dot may be dim, huge or long, as on a beam profiler.
DIM_LEVEL = 130  # With nothing brighter there is no lamp to glint, so a short white streak is a moving dot.
SWEPT_SHARE, LONGEST_SWEPT = 0.2, 4
WASHED_OUT_LEVEL, SOFT_SHARE = 170, 0.7  # On so bright a scene, this share of dots only just reach white.
PLACES_TRIED = 5
SEVERAL_SHARE, GRID_SHARE = 0.2, 0.3  # Of small dots, those that come with a few others, and those that come in rows.
LARGEST_REPEATED_SIGMA, MOST_DOTS = 5, 24
SKIRT_REACHES = 6  # A dot is drawn out to this many times its reach, where even a flood has faded.
LARGE_SHARE = 0.14
BLEACHED_SHARE = 0.4  # Of small, dazzling dots. A webcam's filters leave them hardly any colour.
FLOODING_SHARE = 0.2  # Of dazzling dots, those that light up the ground far around them.
USUAL_LONGEST, LONGEST_IN_THE_DARK = 3.5, 11
ROUND_STRETCH = 1.4  # A white dot that is drawn out further could be a glint.
# The shares of frames that have each kind of scene.
SETTINGS = {
    "any": 0.04,
    "lamps": 0.19,
    "daylight": 0.24,
    "gravel": 0.1,
    "metal": 0.07,
    "screen": 0.15,
    "far screen": 0.05,
    "far window": 0.04,
    "dim": 0.04,
    "dark": 0.04,
    "profiler": 0.04,
}


@dataclasses.dataclass(frozen=True)
class _Dots:
    """How the dots of one frame look."""

    laser: Laser
    longest: float  # How many times as long as wide a dot may be.
    floods: bool = False
    may_be_white: bool = False  # In a lit room a white blob is a lamp or a glint, unless it is small and round.

    @property
    def reach_px(self) -> float:
        return 12 * self.laser.sigma + 12


def spot_frame(rng: Rng, size: Size, photos: Photos = ()) -> Labelled:
    """Mostly one dot, from a pinpoint to a ragged blob, among pins, glints, LEDs and lamps."""
    if rng.random() < PLAIN_SHARE:
        return of_plain_frame(*lasers.spot_frame(rng, size))
    shot = _shot(rng, size, photos)
    unlit = shot.camera.develop(shot.unlit)
    for _ in range(PLACES_TRIED if rng.random() < lasers.PRESENT_SHARE else 0):
        dots = _dots(rng, shot, unlit[::4, ::4])
        centres = _centres(rng, shot.size, dots)
        irradiance = np.zeros(shot.size[::-1], np.float32)
        for centre in centres:
            part, part_size, corner = light.window(irradiance, centre[None], SKIRT_REACHES * dots.reach_px)
            part += dots.laser.power * rng.uniform(0.5, 1) * _dot(rng, part_size, centre - corner, dots)
        lit = shot.camera.develop(shot.unlit + dots.laser.reflected(rng, irradiance, shot.surfaces))
        is_tinted = dots.may_be_white or _tint(lit, unlit) > CLEAR_LEVELS
        reach_px = min(dots.reach_px, pdist(centres).min(initial=np.inf) / 2)
        if is_tinted and all(_is_clear(shot, lit, unlit, centre, reach_px) for centre in centres):
            return Labelled(shot.finish(lit, rng), [shot.to_frame(centre[None]) for centre in centres])
    return Labelled(shot.finish(unlit, rng), [])


def _dots(rng: Rng, shot: Shot, unlit: Rgb) -> _Dots:
    is_grey, is_dark, is_dim = shot.camera.grey, bool(unlit.max() < DARK_LEVEL), unlit.max() < DIM_LEVEL
    if not is_grey and np.median(unlit) > WASHED_OUT_LEVEL and rng.random() < SOFT_SHARE:
        laser = Laser.random(rng, shot.camera, log_uniform(rng, 0.4, 2), log_uniform(rng, 1.2, 3.5))
        return _Dots(_bleached(laser), ROUND_STRETCH, may_be_white=True)
    if is_dim and not is_grey and rng.random() < SWEPT_SHARE:
        laser = Laser.random(rng, shot.camera, log_uniform(rng, 0.8, 5), log_uniform(rng, 0.55, 1.5))
        return _Dots(_bleached(laser), LONGEST_SWEPT, may_be_white=True)
    is_dazzling = rng.random() < (0.4 if is_dark or is_grey else 0.85)
    power = log_uniform(rng, 1.5, 60) if is_dazzling else shot.laser_power(rng, brightest=2)
    longest = LONGEST_IN_THE_DARK if is_dark and rng.random() < 0.5 else USUAL_LONGEST
    if rng.random() < (3 if is_dark else 1) * LARGE_SHARE:
        return _Dots(Laser.random(rng, shot.camera, power, log_uniform(rng, 5, 28)), longest, may_be_white=is_dark)
    if is_dazzling and not is_grey and rng.random() < FLOODING_SHARE:
        laser = Laser.random(rng, shot.camera, log_uniform(rng, 8, 80), log_uniform(rng, 1, 5))
        return _Dots(laser, longest, floods=True, may_be_white=is_dark)
    sigma = log_uniform(rng, 0.55, 1.8) if rng.random() < 0.65 else log_uniform(rng, 1.2, 5.5)
    laser = Laser.random(rng, shot.camera, power, sigma)
    if is_dazzling and sigma < 2.5 and rng.random() < BLEACHED_SHARE:
        return _Dots(_bleached(laser), ROUND_STRETCH, may_be_white=True)
    return _Dots(laser, longest, may_be_white=is_dark or is_grey or sigma < 1.5)


def _bleached(laser: Laser) -> Laser:
    return dataclasses.replace(laser, colour=laser.colour**0.2)


def _shot(rng: Rng, size: Size, photos: Photos) -> Shot:
    kind = rng.choice(list(SETTINGS), p=list(SETTINGS.values()))
    if kind == "daylight":
        return Shot.in_daylight(rng, size, photos)
    if kind == "gravel":
        return Shot.of_gravel(rng, size, photos)
    if kind == "metal":
        return Shot.of_a_weld(rng, size)
    if kind in ("screen", "far screen"):
        shot = Shot.of_a_screen(rng, size, photos)
    else:
        shot = Shot.random(rng, size, photos, plant_share=0.1, beads=3.5)
    if kind == "profiler":
        shot = dataclasses.replace(shot, camera=Camera.random(rng, grey=True, surveillance=False))
    if kind in ("dark", "profiler"):
        shot.unlit[:] *= 0.01**shot.camera.gamma
    elif kind == "dim":
        shot.unlit[:] *= rng.uniform(0.1, 0.4) ** shot.camera.gamma
    elif kind in ("far screen", "far window"):
        _darken_around_a_screen(shot.unlit, rng)
    elif kind == "lamps":
        _add_lights(shot.unlit, rng, room_light=float(np.percentile(shot.unlit[::6, ::6], 90)))
    return shot


def _centres(rng: Rng, size: Size, dots: _Dots) -> list[np.ndarray]:
    """One dot, a few anywhere, or the rows of them that a grating casts."""
    centres, kind = [lasers.random_spot(rng, size)[0]], rng.random()
    if dots.laser.sigma > LARGEST_REPEATED_SIGMA or kind > SEVERAL_SHARE + GRID_SHARE:
        return centres
    if kind < GRID_SHARE and not dots.floods:
        return _grid(rng, size, centres[0], spacing=log_uniform(rng, 7 * dots.laser.sigma + 14, 90))
    for _ in range(int(log_uniform(rng, 1, 9))):
        (centre,) = lasers.random_spot(rng, size)
        if np.hypot(*(centres - centre).T).min() > dots.reach_px:
            centres.append(centre)
    return centres


def _grid(rng: Rng, size: Size, first: np.ndarray, spacing: float) -> list[np.ndarray]:
    """The nodes that lie in the frame and nearest to the first. Relief shifts each a little."""
    rows, columns = rng.integers(1, 7), rng.integers(3, 8)
    steps = np.argwhere(np.ones((columns, rows))) - rng.integers((columns, rows))
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    axes = spacing * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    is_later = steps.any(axis=1, keepdims=True)  # The first stays in the frame.
    shifts = is_later * sometimes(rng, 0.6, 0.07) * rng.uniform(-1, 1, steps.shape)
    nodes = first + (steps + shifts) @ axes
    inside = nodes[((nodes >= 1) & (nodes <= np.array(size) - 2)).all(axis=1)]
    return sorted(inside, key=lambda node: np.hypot(*(node - first)))[:MOST_DOTS]


def _is_clear(shot: Shot, lit: Rgb, unlit: Rgb, centre: np.ndarray, reach_px: float) -> bool:
    """Whether it looks like a dot: bright, centred on its label, and standing out from all that lies around it."""
    on, size, corner = light.window(lit, centre[None], reach_px)
    added = on.astype(np.float32) - light.window(unlit, centre[None], reach_px)[0]
    distance = ellipse_distance(size, centre - corner, 1, 0)
    peak, least_levels = added[distance < 2].max(), CLEAR_LEVELS + 3 * shot.camera.noise_levels
    if on[distance < 1].min(initial=255) >= NEARLY_WHITE:
        least_levels -= CLEAR_LEVELS - STANDING_OUT_LEVELS
    clear_brightness = min(CLEAR_BRIGHTNESS, CLEAR_LEVELS + 2 * int(unlit[::4, ::4].max()))
    if peak < least_levels or on[distance < 2].max() < clear_brightness:
        return False
    brightness = added.mean(axis=2)
    body = np.argwhere(brightness >= 0.7 * brightness[distance < 2].max())[:, ::-1] + corner
    radius = np.percentile(np.hypot(*(body - centre).T), 95) + 1
    ring = on[(distance > 1.5 * radius + 1) & (distance < 2.2 * radius + 5)]
    if not len(ring) or np.hypot(*(body.mean(axis=0) - centre)) > 0.5 + radius / 4:
        return False
    core = np.percentile(on[distance < max(1, radius / 4)], 75, axis=0)
    return bool((core - np.percentile(ring, RING_PERCENTILE, axis=0)).max() >= STANDING_OUT_LEVELS)


def _tint(lit: Rgb, unlit: Rgb) -> int:
    """The most colour that the laser adds anywhere, in levels."""
    return int(np.ptp(lit[::4, ::4].astype(int) - unlit[::4, ::4], axis=2).max())


def _dot(rng: Rng, size: Size, centre: np.ndarray, dots: _Dots) -> Field:
    """A slanting surface, a moving hand or astigmatism draws a dot out, and a rough surface frays a large one."""
    sigma = dots.laser.sigma
    rarity = 1 if dots.longest > USUAL_LONGEST else 2 if sigma > 1.5 else 5  # Of the longer ones.
    stretch = 1 + (min(dots.longest, 45 / sigma) - 1) * rng.random() ** rarity
    distance = ellipse_distance(size, centre, stretch, rng.uniform(0, np.pi)) / sigma
    if sigma > 1.5 and rng.random() < 0.5:
        distance *= np.exp(rng.uniform(0, 0.2) * noise(rng, size, sigma * rng.uniform(1, 3)))
    core = np.exp(-0.5 * np.minimum(distance, 9) ** 2)
    skirt = sometimes(rng, 0.6, log_uniform(rng, 0.003, 0.1)) / (1 + distance**2) ** 1.5
    if dots.floods:
        skirt = log_uniform(rng, 0.01, 0.12) / (1 + (distance / rng.uniform(1.5, 4.5)) ** 2) ** 1.5
    return (core + skirt).astype(np.float32)


def _darken_around_a_screen(scene: Scene, rng: Rng) -> None:
    """A screen or a window in a dark room. In a much reduced frame it is as small as a dot."""
    size = scene.shape[1], scene.shape[0]
    along, across = turned_grid(size, rng.uniform(0.2, 0.8, 2) * size, rng.normal(0, 0.1))
    half_width = log_uniform(rng, 10, 70)
    inside = np.minimum(half_width - np.abs(along), half_width * rng.uniform(0.5, 1.2) - np.abs(across))
    scene *= np.interp(inside, (0, 1.5), (log_uniform(rng, 0.01, 0.15), rng.uniform(1, 3))).astype(np.float32)[
        ..., None
    ]


def _add_lights(scene: Scene, rng: Rng, room_light: float) -> None:
    """Lamps are far larger than a dot. Glints are no brighter than the room, or else long."""
    size = scene.shape[1], scene.shape[0]
    if rng.random() < 0.3:
        colour = np.array([1, 0.9, 0.7]) ** rng.uniform(-1, 3)
        sigma = rng.uniform(6, 24)
        lamp = Glow(colour / colour.max(), rng.uniform(0.7, 5), sigma, rng.uniform(0, 0.2), sigma * 1.5)
        light.add_dot(scene, rng, rng.uniform(0, size), lamp, stretch=rng.uniform(1, 1.6))
    for _ in range(rng.poisson(2)):
        is_long = rng.random() < 0.5
        power = room_light * (log_uniform(rng, 0.5, 8) if is_long else rng.uniform(0.1, 0.6))
        glint = Glow(rng.uniform(0.85, 1, 3), power, log_uniform(rng, 0.5, 5 if is_long else 2))
        light.add_dot(scene, rng, rng.uniform(0, size), glint, stretch=log_uniform(rng, 2, 9) if is_long else 1.3)
    for _ in range(rng.poisson(0.6)):
        decoys.add_pale_patch(scene, rng, brightness=max(room_light, 0.3) * rng.uniform(1, 4))
    for _ in range(rng.poisson(0.15)):
        decoys.add_indicator(scene, rng)
    for _ in range(rng.poisson(0.4 if room_light > DARK_WHITE else 0)):
        decoys.add_flare(scene, rng)
