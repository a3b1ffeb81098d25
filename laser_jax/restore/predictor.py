"""A trained restorer as a function from an image to an image, of any size, worked in tiles."""

import copy
import dataclasses
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8
from scipy import ndimage

from laser_jax.media import images, levels
from laser_jax.media.images import Pixels
from laser_jax.media.levels import Levels
from laser_jax.messages import UserError
from laser_jax.models import modules
from laser_jax.models.card import Card
from laser_jax.models.modules import Variables
from laser_jax.models.saved import Saved
from laser_jax.restore import colour, models, resizing
from laser_jax.restore.chains import Chain
from laser_jax.restore.pairs import Preparation

TILE_SIDES = (128, 256, 512)  # So few, and so few compilations, whatever sizes come.
MAX_OUTPUT_BYTES = 1 << 30
PROBE_SIDE = 384
FOREIGN_GRID = 32  # A net that does not state its reach may pool by up to this much.


class Restorer:
    """Call it with a grey or colour array, alpha or not. The result has its type, and `scale` times its size."""

    def __init__(self, saved: Saved, scale: int | None = None) -> None:
        self.preparation = Preparation(**saved.card.settings["preparation"])
        if scale is not None:
            self.preparation = dataclasses.replace(self.preparation, scale=scale)
        self.saved = Saved(saved.card.with_settings(preparation=dataclasses.asdict(self.preparation)), saved.variables)
        self.net = build_net(saved.card)
        self._variables = jax.device_put(saved.variables)
        stated = hasattr(self.net, "reach")
        self._grid = math.lcm(_stated_block(self.net), 1 if stated else FOREIGN_GRID)
        reach = self.net.reach if stated else self._probe_reach()
        self._tiles = reach is not None
        self._margin = self._on_grid(FOREIGN_GRID if reach is None else reach)

    def __call__(self, image: np.ndarray, known_levels: Levels | None = None) -> np.ndarray:
        """`known_levels` keeps 16-bit frames of one series at one level, where the model has no white of its own."""
        pixels, scale = images.with_channels(image), self.preparation.scale
        if pixels.nbytes * scale**2 > MAX_OUTPUT_BYTES:
            raise UserError(f"The result would be over the limit of {MAX_OUTPUT_BYTES >> 30} GB. Cut the image up.")
        pixels = _with_hidden_colour_filled(pixels)
        if levels.is_16_bit(pixels.dtype):
            restored = self._restore_16_bits(pixels, known_levels or levels.measure([images.split_alpha(pixels)[0]]))
        else:
            self.preparation.check_range(images.split_alpha(pixels)[0].max(), pixels.dtype, "The image")
            restored = self.restore(pixels, self.preparation.peak_of(pixels.dtype), scale)
        return restored[..., 0] if np.ndim(image) == 2 and restored.shape[2] == 1 else restored

    def for_16_bits(self, peak: float) -> "Restorer":
        """This model with `peak` as white in 16-bit images, unless it was trained on such and has its own."""
        if self.preparation.dtype == "uint16":
            return self
        restorer = copy.copy(self)
        restorer.preparation = dataclasses.replace(self.preparation, dtype="uint16", peak=float(peak))
        return restorer

    def restore(self, pixels: Pixels, peak: float, scale: int = 1, tile: int | None = None) -> Pixels:
        """Enlarge and restore a tile at a time, so that only the result is ever held at full size."""
        height, width = pixels.shape[0] * scale, pixels.shape[1] * scale
        fitting = next((side for side in TILE_SIDES if side >= max(height, width) / 1.5), TILE_SIDES[-1])
        core = self._on_grid(tile or (fitting if self._tiles else max(height, width)))
        margin, result = self._margin, None
        for top in range(0, height, core):
            strip = resizing.resample(pixels, 0, scale, self._span(top, core, height))
            for left in range(0, width, core):
                patch, alpha = images.split_alpha(resizing.resample(strip, 1, scale, self._span(left, core, width)))
                box = np.array([(0, 0), (height - 1, width - 1)]) - (top, left) + margin
                done = np.asarray(_restore(self.net, self.preparation, self._variables, patch / np.float32(peak), box))
                done = done * np.float32(peak)
                if pixels.dtype.kind == "u":
                    done = (done + 0.5).clip(0, peak)
                    alpha = None if alpha is None else (alpha + 0.5).clip(0, images.full_scale(pixels.dtype))
                done = done if alpha is None else np.concatenate([done, alpha], axis=2)
                result = np.empty((height, width, done.shape[2]), pixels.dtype) if result is None else result
                place = result[top : top + core, left : left + core]
                place[:] = done[margin : margin + place.shape[0], margin : margin + place.shape[1]]
        assert result is not None
        return result

    def initial_variables(self) -> Variables:
        """What the description calls for. Only their shapes matter."""
        side = self._on_grid(PROBE_SIDE)
        blank = jnp.zeros((1, side, side, self.preparation.inputs))
        return dict(self.net.init(jax.random.key(0), blank, **modules.mode(self.net, False)))

    def traceable(self, frame: UInt8[Array, "height width channels"]) -> dict[str, Array]:
        """All of prediction as one JAX function, for export."""
        scale, margin = self.preparation.scale, self._margin
        sides = frame.shape[0] * scale, frame.shape[1] * scale
        patch = frame.astype(jnp.float32) / 255
        for axis, side in enumerate(sides):
            patch = resizing.resample(patch, axis, scale, self._span(0, self._on_grid(side), side))
        box = np.array([(1, 1), sides]) - 1 + margin
        done = _restore_patch(self.net, self.preparation, self.saved.variables, patch, box)
        return {
            "image": (done[margin : margin + sides[0], margin : margin + sides[1]] * 255 + 0.5)
            .clip(0, 255)
            .astype(jnp.uint8)
        }

    def _restore_16_bits(self, pixels: Pixels, found: Levels) -> Pixels:
        """Signed pixels are raised until black is 0, restored as unsigned ones, and lowered again."""
        preparation = self.for_16_bits(found.span).preparation
        is_signed = pixels.dtype == np.int16
        unsigned = (pixels.astype(np.int32) - found.black).astype(np.uint16) if is_signed else pixels
        preparation.check_range(images.split_alpha(unsigned)[0].max(), unsigned.dtype, "The image")
        restored = self.restore(unsigned, preparation.peak, preparation.scale)
        if is_signed:
            return (restored.astype(np.int32) + found.black).clip(max=np.iinfo(np.int16).max).astype(np.int16)
        return restored

    def _span(self, start: int, core: int, size: int) -> Int[np.ndarray, " n"]:
        return resizing.mirrored(np.arange(start - self._margin, start + core + self._margin), size)

    def _on_grid(self, length: int) -> int:
        return -(-length // self._grid) * self._grid

    def _probe_reach(self) -> int | None:
        """How far a change to the input spreads. None if it reaches everything, which rules tiles out."""
        side, inputs = self._on_grid(PROBE_SIDE), self.preparation.inputs
        before = np.random.default_rng(0).random((side, side, inputs), np.float32)
        after, centre = before.copy(), slice(side // 2, side // 2 + 1)
        after[centre, centre] += 100
        box = np.array([(0, 0), (side, side)])
        a, b = (_restore(self.net, self.preparation, self._variables, x, box) for x in (before, after))
        spread = int(np.abs(np.argwhere(np.asarray(a != b).any(axis=2)) - side // 2).max(initial=0))
        cut_off = (side - centred_size(self.net, self._variables, side, inputs)) // 2
        return max(spread, cut_off) + FOREIGN_GRID // 2 if spread + cut_off < side // 2 - 1 else None


def build_net(card: Card, dtype: Any = jnp.float32) -> nn.Module:
    return modules.build(models.MODELS, card.model, outputs=card.settings["preparation"]["outputs"], dtype=dtype)


def centred_size(net: nn.Module, variables: Variables, side: int, inputs: int) -> int:
    """The side of the net's output for a square input. An unpadded net gives only its centre."""
    patch = jax.ShapeDtypeStruct((1, side, side, inputs), jnp.float32)
    return jax.eval_shape(lambda x: net.apply(variables, x, **modules.mode(net, False)), patch).shape[1]


def _stated_block(net: nn.Module) -> int:
    """Tiles keep to a grid of this size. That is harmless where a user's `block` is a number that means otherwise."""
    block = getattr(net, "block", 1)
    return block if isinstance(block, int) and 0 < block <= FOREIGN_GRID else 1


def _with_hidden_colour_filled(pixels: Pixels) -> Pixels:
    """Give each transparent pixel the colour of the nearest visible one. Its own is arbitrary, and would bleed."""
    colours, alpha = images.split_alpha(pixels)
    if alpha is None or alpha.all() or not alpha.any():
        return pixels
    rows, columns = ndimage.distance_transform_cdt(alpha[..., 0] == 0, return_distances=False, return_indices=True)
    return np.concatenate([colours[rows, columns], alpha], axis=2)


def _restore_patch(
    net: nn.Module,
    preparation: Preparation,
    variables: Variables,
    patch: Float[Array, "height width channels"],
    box: Any,
) -> Float[Array, "height width outputs"]:
    """Grey comes back grey and colour as colour, unless the net was trained to turn one into the other."""
    with jax.default_matmul_precision("highest"):
        channels = patch.shape[2]
        x = patch if channels == preparation.inputs else colour.luma(patch) if channels == 3 else patch.repeat(3, 2)
        extra = {"box": box} if isinstance(net, Chain) else modules.mode(net, False)
        y: Any = net.apply(variables, x[None], **extra)
    rows, columns = (np.subtract(x.shape[:2], y.shape[1:3]) // 2).tolist()
    y = jnp.pad(y[0].astype(jnp.float32), ((rows, rows), (columns, columns), (0, 0)))
    if channels == 3 and preparation.inputs == preparation.outputs == 1 and preparation.keeps_colour:
        return patch + (y - x) / colour.LUMA_SPAN  # Changes Y, and leaves Cb and Cr as they are.
    return y.mean(axis=2, keepdims=True) if channels == 1 and preparation.inputs == 3 else y


_restore = jax.jit(_restore_patch, static_argnums=(0, 1))
