"""Laser light as a sensor receives it, in linear units where 1 is the most that the sensor records."""

import dataclasses

import cv2
import numpy as np
from jaxtyping import Float

from laser_jax.lines.polylines import cross, normals
from laser_jax.synthetic.camera import Camera
from laser_jax.synthetic.chance import Rng, log_uniform
from laser_jax.synthetic.drawing import Curve, Field, blurred, noise, wander
from laser_jax.synthetic.light import Scene

# For each laser: its share of frames, and the least and most that it excites the red, green and blue pixels.
WAVELENGTHS = {
    "red": (0.56, (1, 0.01, 0.02), (1, 0.2, 0.3)),
    "green": (0.3, (0.01, 1, 0.02), (0.25, 1, 0.5)),
    "blue": (0.06, (0.01, 0.03, 1), (0.15, 0.4, 1)),
    "violet": (0.05, (0.08, 0.01, 1), (0.5, 0.12, 1)),
    "infrared": (0.03, (0.7, 0.15, 0.6), (1, 0.45, 1)),  # It leaks through all three filters, and looks lilac.
}
CLEAN_SHARE = 0.25
FACETED_SHARE = 0.4  # Of lines, those that dim at a kink, as a slanting face spreads the light and turns it away.
DIMMEST_FACE = 3.5  # The most that this takes from the logarithm of the peak.
BLACKEST_SURFACE = 0.03  # Even coal reflects this much.
GLARING_POWER = 15  # A brighter laser is used only where little of it scatters, or its glow would fill the frame.


@dataclasses.dataclass(frozen=True)
class Laser:
    colour: Float[np.ndarray, "3"]
    power: float  # The peak of its light on a typical surface. Above 1 it saturates the sensor.
    sigma: float
    is_clean: bool = False  # A good laser on a smooth surface is even, with no speckle and hardly a glow.
    bounce_share: float = 0.15  # How likely its light is to glow on one side.
    translucent_share: float = 0.15  # And how likely it is to fall on something that lights up from within.
    coma: float = 0  # A cheap lens gives the line a tail on one side, with this share of its light.

    @classmethod
    def random(cls, rng: Rng, camera: Camera, power: float, sigma: float) -> "Laser":
        is_clean = rng.random() < CLEAN_SHARE
        if camera.grey:
            return cls(np.ones(3, np.float32), power, sigma, is_clean)
        shares, least, most = zip(*WAVELENGTHS.values(), strict=True)
        kind = rng.choice(len(shares), p=shares)
        leak = (rng.random() + rng.uniform(-0.25, 0.25, 3)).clip(0, 1)
        colour = np.array(least[kind]) ** (1 - leak) * np.array(most[kind]) ** leak
        # A camera that lets in infrared bleaches red the most. Pale blue is daylight, and never a laser.
        bleaching = camera.bleaching * (1 if colour[0] > colour[2] else 0.4)
        return cls((colour ** (1 - bleaching)).astype(np.float32), power, sigma, is_clean)

    def along(self, rng: Rng, curve: Curve, evenness: float) -> tuple[np.ndarray, np.ndarray]:
        """The σ and the peak at each point of one piece. Both change with the surface's distance and slope."""
        count, spread = len(curve), (1 - evenness) * (0.2 if self.is_clean else 1)
        focus = rng.normal(0, 0.25 * spread) + 0.2 * spread * wander(rng, count, rng.uniform(40, 200))
        gain = rng.normal(0, 0.7 * spread) + rng.uniform(0, 1.2 * spread) * wander(rng, count, rng.uniform(50, 250))
        if rng.random() < 0.12:  # A cylinder lens makes the line brightest in its middle.
            gain += 0.5 - rng.uniform(1, 4) * np.linspace(-1, 1, count) ** 2
        gain += rng.uniform(0, 0.05 if self.is_clean else 0.35) * wander(
            rng, count, max(2.0, self.sigma * rng.uniform(1.5, 6))
        )
        if count > 2 and rng.random() < FACETED_SHARE:
            across = normals(curve)
            slant = np.abs(cross(across, across[rng.integers(count)]))
            gain -= rng.uniform(0.5, DIMMEST_FACE) * (1 - evenness) * slant
        return np.maximum(0.4, self.sigma * np.exp(focus)), self.power * np.exp(gain)

    def reflected(self, rng: Rng, irradiance: Field, surfaces: Scene) -> Scene:
        """The light that reaches the sensor: dimmed by dark surfaces, speckled, and spread into a glow."""
        size = irradiance.shape[1], irradiance.shape[0]
        reflectance = (surfaces @ (self.colour / self.colour.sum())) ** 2 + BLACKEST_SURFACE
        typical = (reflectance * irradiance).sum() / (irradiance.sum() + 1e-6) + 1e-6
        on_surface = (reflectance / typical) ** np.float32(rng.uniform(-0.2, 1.4)).clip(0, 1)
        light = self._with_coma(rng, irradiance) * on_surface
        glow = np.zeros_like(light)
        scatter = min(1, GLARING_POWER / self.power) * (0.3 if self.is_clean else 1)
        if rng.random() < 0.75:  # The lens and translucent surfaces scatter light nearby.
            glow += log_uniform(rng, 0.02, 0.5) * blurred(light, self.sigma * rng.uniform(1.5, 4) + 1)
        if rng.random() < 0.5:  # And the line lights up its surroundings.
            glow += log_uniform(rng, 0.02, 0.5) * blurred(light, rng.uniform(10, 50)) * on_surface.clip(0, 2)
        if rng.random() < self.translucent_share:  # Plastic and skin glow far more than their neighbours do.
            glow += log_uniform(rng, 0.2, 1.5) * blurred(light, self.sigma + rng.uniform(4, 14)) * on_surface.clip(0, 2)
        if rng.random() < self.bounce_share:  # Light bounces off a block's face, and so glows on one side alone.
            spread = rng.uniform(4, 16)
            aside = rng.choice([-1, 1], 2) * rng.uniform(1, 2.5, 2) * spread
            glow += log_uniform(rng, 0.02, 0.3) * _shifted(blurred(light, spread), aside)
        light += scatter * glow
        if not self.is_clean and rng.random() < 0.75:
            light *= np.exp(log_uniform(rng, 0.08, 0.6) * noise(rng, size, log_uniform(rng, 1, 3 + self.sigma / 6)))
        return light[..., None] * self.colour

    def _with_coma(self, rng: Rng, irradiance: Field) -> Field:
        if not self.coma:
            return irradiance
        tail = blurred(irradiance, self.sigma * rng.uniform(0.5, 1.5))
        return irradiance + self.coma * _shifted(tail, rng.normal(0, 1.5 * self.sigma, 2))


def _shifted(light: Field, by_px: Float[np.ndarray, "2"]) -> Field:
    return cv2.warpAffine(light, np.column_stack([np.eye(2), by_px]), light.shape[::-1])
