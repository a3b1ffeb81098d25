"""Random changes to training windows. Labels move with the pixels, and a target keeps its direction and its colour."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from laser_jax.detect.targets.cells import inside
from laser_jax.training.task import Batch

FLIPS = ("auto", "all", "half_turn", "none")
IMAGES = ("pixels", "ignored")  # What a batch may hold that is laid out as the window is.


def augment(batch: Batch, key: jax.Array, flips: str, light: float, zoom: float) -> Batch:
    """Pixels come back as floats in 0..1, and are black outside the frame as they are in prediction."""
    flip_key, zoom_key, light_key = jax.random.split(key, 3)
    count, side = batch["pixels"].shape[:2]
    if flips != "none":
        choices = 2 if flips == "all" else 1  # A half turn flips both axes together.
        batch = _flipped(batch, jax.random.bernoulli(flip_key, shape=(count, choices)))
    batch = batch | {"pixels": batch["pixels"] / 255}
    if zoom != 1:
        batch = _zoomed(batch, zoom ** jax.random.uniform(zoom_key, (count,), minval=-1))
    lit = _relit(batch["pixels"], light_key, light) if light else batch["pixels"]
    return batch | {"pixels": lit * inside(jnp.arange(side), batch["bounds"])[..., None]}


def _flipped(batch: Batch, flip: Bool[Array, "batch #2"]) -> Batch:
    count, side = batch["pixels"].shape[:2]
    flip = jnp.broadcast_to(flip, (count, 2))

    def flip_image(image: Array, along: Bool[Array, "2"]) -> Array:
        image = jnp.where(along[0], image[:, ::-1], image)
        return jnp.where(along[1], image[::-1], image)

    images = {name: jax.vmap(flip_image)(batch[name], flip) for name in IMAGES if name in batch}
    points, bounds = (jnp.where(flip[:, None], side - 1 - batch[name], batch[name]) for name in ("points", "bounds"))
    return batch | images | {"points": points, "bounds": jnp.sort(bounds, axis=1)}


def _zoomed(batch: Batch, factors: Float[Array, " batch"]) -> Batch:
    """Scale about the centre. Where that uncovers the window's edge, the frame is taken to end."""
    side = batch["pixels"].shape[1]

    def scale_image(image: Array, factor: Array) -> Array:
        shift = jnp.full(2, (1 - factor) * len(image) / 2)
        return jax.image.scale_and_translate(image, image.shape, (0, 1), jnp.full(2, factor), shift, "cubic")

    def scale_points(points: Array) -> Array:
        centre = (side - 1) / 2
        return (points - centre) * factors[:, None, None] + centre

    changed = {name: jax.vmap(scale_image)(batch[name], factors) for name in IMAGES if name in batch}
    changed["points"] = scale_points(batch["points"])
    changed["bounds"] = scale_points(batch["bounds"].clip(-0.5, side - 0.5))
    if "width_px" in batch:
        changed["width_px"] = batch["width_px"] * factors[:, None]
    return batch | changed


def _relit(
    pixels: Float[Array, "batch side side 3"], key: jax.Array, amount: float
) -> Float[Array, "batch side side 3"]:
    """Another exposure, tone curve, haze and a slight colour cast."""
    draws = amount * jax.random.uniform(key, (len(pixels), 1, 1, 6), minval=-1)
    exposure, curve = draws[..., :1], draws[..., 1:2]
    haze = draws[..., 2:3].clip(0) / 2  # Half of the windows get none.
    cast = draws[..., 3:] / 5  # It is kept slight, because colour tells a laser from other lines.
    exposed = (pixels * jnp.exp(exposure + cast)).clip(0, 1)
    toned = exposed + curve * exposed * (1 - exposed)
    return toned * (1 - haze) + haze / 2  # Haze blends towards mid-grey.
