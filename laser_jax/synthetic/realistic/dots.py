"""Frames with a laser dot."""

import numpy as np

from laser_jax.synthetic import lasers, light
from laser_jax.synthetic.light import Glow, Rng, Scene, log_uniform, sometimes
from laser_jax.synthetic.realistic.drawing import Field, ellipse_distance, noise
from laser_jax.synthetic.realistic.labels import Labelled, of_plain_frame
from laser_jax.synthetic.realistic.laser import Laser
from laser_jax.synthetic.realistic.shots import Shot
from laser_jax.synthetic.realistic.surfaces import Photos
from laser_jax.synthetic.scenery import Size

PLAIN_SHARE = 0.2  # These come from the plain renderer, whose light and decoys differ.
CLEAR_LEVELS = 50  # A dot that adds this much to some channel, above the noise, is clearly seen.
CLEAR_BRIGHTNESS = 200  # And its brightest channel must reach this, unless the scene is dark.
PLACES_TRIED = 4


def spot_frame(rng: Rng, size: Size, photos: Photos = ()) -> Labelled:
    """Mostly one dot, from a pinpoint to a ragged blob, among pins, glints and lamps."""
    if rng.random() < PLAIN_SHARE:
        return of_plain_frame(*lasers.spot_frame(rng, size))
    shot = Shot.random(rng, size, photos, plant_share=0.1, beads=3.5)
    _add_lights(shot.unlit, rng, room_light=float(np.percentile(shot.unlit[::6, ::6], 90)))
    unlit = shot.camera.develop(shot.unlit)
    clear_brightness = min(CLEAR_BRIGHTNESS, 1.6 * CLEAR_LEVELS + 2 * int(unlit[::4, ::4].max()))
    for _ in range(PLACES_TRIED if rng.random() < lasers.PRESENT_SHARE else 0):
        centre = lasers.random_spot(rng, shot.size)
        sigma = log_uniform(rng, 0.4, 1.6) if rng.random() < 0.65 else log_uniform(rng, 1.2, 5.5)
        is_dazzling = rng.random() < (0.5 if shot.camera.grey else 0.85)
        power = log_uniform(rng, 1.5, 60) if is_dazzling else shot.laser_power(rng, brightest=2)
        laser = Laser.random(rng, shot.camera, power, sigma)
        reflected = laser.reflected(rng, power * _dot(rng, shot.size, centre[0], sigma), shot.surfaces)
        lit = shot.camera.develop(shot.unlit + reflected)
        x, y = centre[0].round().astype(int)
        around = np.s_[max(0, y - 2) : y + 3, max(0, x - 2) : x + 3]
        added = (lit[around].astype(int) - unlit[around]).max()
        if added >= CLEAR_LEVELS + 3 * shot.camera.noise_levels and lit[around].max() >= clear_brightness:
            return Labelled(shot.finish(lit, rng), [shot.to_frame(centre)])
    return Labelled(shot.finish(unlit, rng), [])


def _dot(rng: Rng, size: Size, centre: np.ndarray, sigma: float) -> Field:
    """A slanting surface or a moving hand draws a dot out, and a rough surface frays a large one."""
    stretch = 1 + 2.5 * rng.random() ** (2 if sigma > 1.5 else 5)
    distance = ellipse_distance(size, centre, stretch, rng.uniform(0, np.pi)) / sigma
    if sigma > 1.5 and rng.random() < 0.5:
        distance *= np.exp(rng.uniform(0, 0.2) * noise(rng, size, sigma * rng.uniform(1, 3)))
    core = np.exp(-0.5 * np.minimum(distance, 9) ** 2)
    skirt = sometimes(rng, 0.6, log_uniform(rng, 0.003, 0.1)) / (1 + distance**2) ** 1.5
    return (core + skirt).astype(np.float32)


def _add_lights(scene: Scene, rng: Rng, room_light: float) -> None:
    """Lamps are far larger than a dot. Glints are no brighter than the room, or else long."""
    size = scene.shape[1], scene.shape[0]
    if rng.random() < 0.15:
        colour = np.array([1, 0.9, 0.7]) ** rng.uniform(-1, 3)
        sigma = rng.uniform(10, 24)
        lamp = Glow(colour / colour.max(), rng.uniform(1, 5), sigma, rng.uniform(0, 0.4), sigma * 1.5)
        light.add_dot(scene, rng, rng.uniform(0, size), lamp, stretch=rng.uniform(1, 1.6))
    for _ in range(rng.poisson(1.5)):
        is_long = rng.random() < 0.5
        power = room_light * (rng.uniform(0.5, 3) if is_long else rng.uniform(0.1, 0.6))
        glint = Glow(rng.uniform(0.85, 1, 3), power, log_uniform(rng, 0.5, 2))
        light.add_dot(scene, rng, rng.uniform(0, size), glint, stretch=rng.uniform(4.5, 9) if is_long else 1.3)
