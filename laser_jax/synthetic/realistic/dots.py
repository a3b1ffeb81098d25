"""Frames with laser dots."""

import dataclasses

import numpy as np

from laser_jax.media.images import Rgb
from laser_jax.synthetic import lasers, light
from laser_jax.synthetic.chance import Rng, log_uniform, sometimes
from laser_jax.synthetic.drawing import Field, Size, ellipse_distance, noise, turned_grid
from laser_jax.synthetic.light import Glow, Scene
from laser_jax.synthetic.realistic import decoys
from laser_jax.synthetic.realistic.labels import Labelled, of_plain_frame
from laser_jax.synthetic.realistic.laser import Laser
from laser_jax.synthetic.realistic.shots import Shot
from laser_jax.synthetic.realistic.surfaces import Photos

PLAIN_SHARE = 0.15  # These come from the plain renderer, whose light and decoys differ.
CLEAR_LEVELS = 50  # A dot that adds this much to some channel, above the noise, is clearly seen.
CLEAR_BRIGHTNESS = 200  # And its brightest channel must reach this, unless the scene is dark.
RING_PERCENTILE, STANDING_OUT_LEVELS = 97, 35  # In some channel, it also outshines nearly all of a ring around it.
DARK_LEVEL = 40  # In a scene with nothing brighter, a dot may be dim, huge or long, as on a beam profiler.
PLACES_TRIED = 5
SEVERAL_SHARE = 0.25  # Of frames with a dot, those with more than one.
LARGE_SHARE = 0.14
BLEACHED_SHARE = 0.4  # Of small, dazzling dots. A webcam's filters leave them hardly any colour.
FLOODING_SHARE = 0.2  # Of dazzling dots, those that light up the ground far around them.
ROUND_STRETCH = 1.4  # A white dot that is drawn out further could be a glint.
GRAVEL_SHARE = 0.17
SCREEN_SHARE = 0.15
DAYLIGHT_SHARE = 0.25


def spot_frame(rng: Rng, size: Size, photos: Photos = ()) -> Labelled:
    """Mostly one dot, from a pinpoint to a ragged blob, among pins, glints, LEDs and lamps."""
    if rng.random() < PLAIN_SHARE:
        return of_plain_frame(*lasers.spot_frame(rng, size))
    shot = _shot(rng, size, photos)
    unlit = shot.camera.develop(shot.unlit)
    for _ in range(PLACES_TRIED if rng.random() < lasers.PRESENT_SHARE else 0):
        is_dark = unlit[::4, ::4].max() < DARK_LEVEL
        is_large = rng.random() < (3 if is_dark else 1) * LARGE_SHARE
        sigma = log_uniform(rng, 0.55, 1.8) if rng.random() < 0.65 else log_uniform(rng, 1.2, 5.5)
        sigma = log_uniform(rng, 5, 28) if is_large else sigma
        is_dazzling = rng.random() < (0.4 if is_dark or shot.camera.grey else 0.85)
        power = log_uniform(rng, 1.5, 60) if is_dazzling else shot.laser_power(rng, brightest=2)
        laser = Laser.random(rng, shot.camera, power, sigma)
        longest = 11 if is_dark and rng.random() < 0.5 else 3.5
        floods = is_dazzling and not is_large and not shot.camera.grey and rng.random() < FLOODING_SHARE
        is_bleached = not floods and is_dazzling and sigma < 2.5 and rng.random() < BLEACHED_SHARE
        if floods:
            power, sigma = log_uniform(rng, 8, 80), log_uniform(rng, 1, 5)
            laser = Laser.random(rng, shot.camera, power, sigma)
        elif is_bleached:
            laser, longest = dataclasses.replace(laser, colour=laser.colour**0.2), ROUND_STRETCH
        centres = _centres(
            rng, shot.size, several=not is_large and rng.random() < SEVERAL_SHARE, spacing=12 * sigma + 12
        )
        irradiance = power * np.sum(
            [rng.uniform(0.5, 1) * _dot(rng, shot.size, at, sigma, longest, floods) for at in centres], axis=0
        )
        lit = shot.camera.develop(shot.unlit + laser.reflected(rng, irradiance, shot.surfaces))
        # In a lit room a white blob is a lamp or a glint, unless it is small and round.
        may_be_white = is_dark or is_bleached or sigma < 1.5 or (shot.camera.grey and not is_large)
        is_tinted = may_be_white or _tint(lit, unlit) > CLEAR_LEVELS
        if is_tinted and all(_is_clear(shot, lit, unlit, centre, 12 * sigma + 12) for centre in centres):
            return Labelled(shot.finish(lit, rng), [shot.to_frame(centre[None]) for centre in centres])
    return Labelled(shot.finish(unlit, rng), [])


def _shot(rng: Rng, size: Size, photos: Photos) -> Shot:
    if (kind := rng.random()) < DAYLIGHT_SHARE:
        return Shot.in_daylight(rng, size, photos)
    if kind < DAYLIGHT_SHARE + GRAVEL_SHARE:
        return Shot.of_gravel(rng, size, photos)
    shot = Shot.random(rng, size, photos, plant_share=0.1, beads=3.5)
    if rng.random() < 0.06:
        shot.unlit[:] *= 0.01**shot.camera.gamma
    elif rng.random() < SCREEN_SHARE:
        _darken_around_a_screen(shot.unlit, rng)
    elif rng.random() < 0.7:
        _add_lights(shot.unlit, rng, room_light=float(np.percentile(shot.unlit[::6, ::6], 90)))
    return shot


def _centres(rng: Rng, size: Size, several: bool, spacing: float) -> list[np.ndarray]:
    centres = [lasers.random_spot(rng, size)[0]]
    for _ in range(int(log_uniform(rng, 1, 9)) if several else 0):
        (centre,) = lasers.random_spot(rng, size)
        if np.hypot(*(centres - centre).T).min() > spacing:
            centres.append(centre)
    return centres


def _is_clear(shot: Shot, lit: Rgb, unlit: Rgb, centre: np.ndarray, reach_px: float) -> bool:
    """Whether it looks like a dot: bright, centred on its label, and standing out from all that lies around it."""
    on, size, corner = light.window(lit, centre[None], reach_px)
    added = on.astype(np.float32) - light.window(unlit, centre[None], reach_px)[0]
    distance = ellipse_distance(size, centre - corner, 1, 0)
    peak, least_levels = added[distance < 2].max(), CLEAR_LEVELS + 3 * shot.camera.noise_levels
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


def _dot(rng: Rng, size: Size, centre: np.ndarray, sigma: float, longest: float, floods: bool) -> Field:
    """A slanting surface, a moving hand or astigmatism draws a dot out, and a rough surface frays a large one."""
    stretch = 1 + (min(longest, 45 / sigma) - 1) * rng.random() ** (2 if sigma > 1.5 else 5)
    distance = ellipse_distance(size, centre, stretch, rng.uniform(0, np.pi)) / sigma
    if sigma > 1.5 and rng.random() < 0.5:
        distance *= np.exp(rng.uniform(0, 0.2) * noise(rng, size, sigma * rng.uniform(1, 3)))
    core = np.exp(-0.5 * np.minimum(distance, 9) ** 2)
    skirt = sometimes(rng, 0.6, log_uniform(rng, 0.003, 0.1)) / (1 + distance**2) ** 1.5
    if floods:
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
