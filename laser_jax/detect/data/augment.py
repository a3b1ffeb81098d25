"""Random changes to training windows. Labels move with the pixels, and a target keeps its direction and its colour."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from laser_jax.detect import geometry
from laser_jax.detect.data.frames import Frame
from laser_jax.training.task import Batch


def safe_flips(frames: Sequence[Frame]) -> str:
    """A mirror turns / into \\, so it is safe only if targets lean both ways. A half turn keeps every direction."""
    tilts = np.array([geometry.tilt_deg(f.points) for f in frames if f.points is not None and len(f.points) == 2])
    return "all" if not len(tilts) or min((tilts < 0).mean(), (tilts > 0).mean()) >= 0.2 else "half_turn"


def augment(batch: Batch, key: jax.Array, flips: str, light: float, zoom: float) -> Batch:
    """Pixels come back as floats in 0..1, and are black outside the frame as they are in prediction."""
    flip_key, zoom_key, light_key = jax.random.split(key, 3)
    if flips != "none":
        batch = _flipped(
            batch, jax.random.bernoulli(flip_key, shape=(len(batch["pixels"]), 2 if flips == "all" else 1))
        )
    batch = batch | {"pixels": batch["pixels"] / 255}
    if zoom != 1:
        batch = _zoomed(batch, zoom ** jax.random.uniform(zoom_key, (len(batch["pixels"]),), minval=-1))
    side = batch["pixels"].shape[1]
    lit = _relit(batch["pixels"], light_key, light)
    return batch | {"pixels": lit * in_frame(jnp.arange(side), batch["frame"])[..., None]}


def in_frame(places: Float[Array, " n"], frame: Float[Array, "batch 2 2"]) -> Bool[Array, "batch n n"]:
    """Which nodes of a square grid lie between a frame's corners."""
    x, y = ((frame[:, :1, axis] <= places) & (places <= frame[:, 1:, axis]) for axis in (0, 1))
    return y[:, :, None] & x[:, None, :]


def _flipped(batch: Batch, flip: Bool[Array, "batch #2"]) -> Batch:
    pixels = batch["pixels"]
    flip = jnp.broadcast_to(flip, (len(pixels), 2))
    pixels = jnp.where(flip[:, 0, None, None, None], pixels[:, :, ::-1], pixels)
    pixels = jnp.where(flip[:, 1, None, None, None], pixels[:, ::-1], pixels)
    points, frame = (jnp.where(flip[:, None], pixels.shape[1] - 1 - batch[k], batch[k]) for k in ("points", "frame"))
    return batch | {"pixels": pixels, "points": points, "frame": jnp.sort(frame, axis=1)}


def _zoomed(batch: Batch, factors: Float[Array, " batch"]) -> Batch:
    """Scale about the centre. Where that uncovers the window's edge, the frame is taken to end."""
    side = batch["pixels"].shape[1]

    def scale(window: jax.Array, factor: jax.Array) -> jax.Array:
        shift = jnp.full(2, (1 - factor) * side / 2)
        return jax.image.scale_and_translate(window, window.shape, (0, 1), jnp.full(2, factor), shift, "cubic")

    centre = (side - 1) / 2
    points, frame = (
        (places - centre) * factors[:, None, None] + centre
        for places in (batch["points"], batch["frame"].clip(-0.5, side - 0.5))
    )
    return batch | {"pixels": jax.vmap(scale)(batch["pixels"], factors), "points": points, "frame": frame}


def _relit(
    pixels: Float[Array, "batch side side 3"], key: jax.Array, amount: float
) -> Float[Array, "batch side side 3"]:
    """Another exposure, tone curve, haze and a slight colour cast."""
    dice = amount * jax.random.uniform(key, (len(pixels), 1, 1, 6), minval=-1)
    exposure, curve, haze, cast = dice[..., :1], dice[..., 1:2], dice[..., 2:3].clip(0) / 2, dice[..., 3:] / 5
    exposed = (pixels * jnp.exp(exposure + cast)).clip(0, 1)
    return (exposed + curve * exposed * (1 - exposed)) * (1 - haze) + haze / 2
