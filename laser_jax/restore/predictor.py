"""A trained restorer as a function from an image to an image, of any size, worked in tiles."""

import dataclasses
import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, UInt8
from scipy import ndimage

from laser_jax.media import images, levels
from laser_jax.media.images import Pixels
from laser_jax.media.levels import Levels
from laser_jax.messages import UserError
from laser_jax.models import modules
from laser_jax.models.modules import Variables
from laser_jax.models.saved import Saved
from laser_jax.restore import nets, resizing, tiles
from laser_jax.restore.data.patches import Patches
from laser_jax.restore.geometry import rounded_up
from laser_jax.restore.preparation import Pair, Preparation
from laser_jax.restore.tiles import Box, Tile

TILE_SIDES = (128, 256, 512)  # Of the output. There are so few that any sizes of image cost three compilations.
TILES_ACROSS = 1.5  # The smallest side is chosen of which this many span the image.
MAX_OUTPUT_BYTES = 1 << 30
PROBE_SIDE = 384  # The image on which a net's receptive field is measured. It is half this for a net that enlarges.
PROBE_IMPULSE = 100.0  # So large that rounding does not hide its effect.
POOLING_GRID = 32  # A net that does not state its receptive radius may pool by up to this much.
BICUBIC_RADIUS = 2


class Restorer:
    """Call it with a grey or colour array, alpha or not. The result has its type, and `scale` times its size.

    With `ensemble`, the result is the mean over eight flips and turns.
    """

    def __init__(self, saved: Saved, scale: int | None = None, ensemble: bool = False) -> None:
        self.preparation = Preparation(**saved.card.settings["preparation"])
        if scale is not None and scale != self.preparation.scale:
            if self.preparation.scale > 1:
                raise UserError(f"This model was trained for ×{self.preparation.scale}, so its scale can't be {scale}.")
            self.preparation = dataclasses.replace(self.preparation, scale=scale)
        self.saved = Saved(saved.card.with_settings(preparation=self.preparation.as_json()), saved.variables)
        self.model = nets.build(self.saved.card)
        self.ensemble = ensemble
        self.variables = jax.device_put(saved.variables)

        # Tiles and their margins keep to a grid, so that pooling and windows fall alike in every tile.
        radius = getattr(self.model, "receptive_radius", getattr(self.model, "reach", None))
        multiple, border = nets.geometry_of(self.model, self.preparation)
        self._grid = math.lcm(multiple, _stated_block(self.model))
        if radius is None and POOLING_GRID % multiple == 0:
            self._grid = math.lcm(self._grid, POOLING_GRID)
        if radius is None:
            radius = self._measured_radius()
        self._is_local = radius is not None  # A net that sees the whole image can't be tiled.
        margin = max(POOLING_GRID if radius is None else radius, math.ceil(border / self.preparation.net_scale))
        if self.preparation.net_scale > 1:
            margin = max(margin, BICUBIC_RADIUS)  # Chroma is enlarged within each tile.
        self._margin = rounded_up(margin, self._grid)

    @property
    def protocol(self) -> list[str]:
        """What must be said beside its scores."""
        return ["mean of eight flips and turns"] if self.ensemble else []

    def __call__(self, image: np.ndarray, known_levels: Levels | None = None) -> np.ndarray:
        """`known_levels` keeps 16-bit frames of one series at one level, where the model has no white of its own."""
        pixels, preparation = images.with_channels(image), self.preparation
        if pixels.nbytes * preparation.scale**2 > MAX_OUTPUT_BYTES:
            raise UserError(f"The result would be over the limit of {MAX_OUTPUT_BYTES >> 30} GB. Cut the image up.")
        pixels = _with_hidden_colour_filled(pixels)
        colours, alpha = images.split_alpha(pixels)
        if preparation.input_dtype:
            restored = self._restore_own_range(colours, alpha)
        elif levels.is_16_bit(pixels.dtype):
            restored = self._restore_16_bits(pixels, known_levels or levels.measure([colours]))
        else:
            preparation.check_range(colours.max(), pixels.dtype, "The image")
            restored = self.restore(pixels, preparation.peak_of(pixels.dtype), preparation.scale)
        return restored[..., 0] if np.ndim(image) == 2 and restored.shape[2] == 1 else restored

    def restore_pair(self, pair: Pair, preparation: Preparation) -> Pixels:
        """The estimate of a pair's target, unrounded."""
        return self.restore(preparation.model_input(pair).astype(np.float32), pair.peak, pair.scale)

    def restore_patches(self, patches: Patches) -> Patches:
        """The net's output as in training, with no margins."""
        if self.ensemble:
            raise UserError("--ensemble is for whole images, and this data is stored patches.")
        with jax.default_matmul_precision("highest"):
            return np.asarray(_apply(self.model, self.variables, patches))

    def restore(self, pixels: Pixels, peak: float, scale: int = 1, tile: int | None = None) -> Pixels:
        """Enlarge and restore a tile at a time, so that only the result is ever held at full size.

        Tiles and margins are measured in the pixels that the net takes.
        """
        net_scale = self.preparation.net_scale
        bicubic_scale = scale // net_scale
        colours, alpha = images.split_alpha(pixels)
        height, width = pixels.shape[0] * bicubic_scale, pixels.shape[1] * bicubic_scale
        side = rounded_up(tile or self._tile_side(max(height, width)), self._grid)

        def run(window: Tile, box: Box) -> Tile:
            return np.asarray(tiles.compiled_restore(self.model, self.preparation, self.variables, window, box))

        result = None
        for top in range(0, height, side):
            strip = resizing.resample(colours, 0, bicubic_scale, self._span(top, side, height))
            for left in range(0, width, side):
                window = resizing.resample(strip, 1, bicubic_scale, self._span(left, side, width)) / np.float32(peak)
                box = np.array([(0, 0), (height - 1, width - 1)]) - (top, left) + self._margin
                output = tiles.self_ensemble(run, window, box) if self.ensemble else run(window, box)

                rows = np.arange(top * net_scale, min(top + side, height) * net_scale)
                columns = np.arange(left * net_scale, min(left + side, width) * net_scale)
                output = self._without_margin(output, len(rows), len(columns)) * np.float32(peak)
                output = _as_type(output, pixels.dtype, peak)
                if alpha is not None:
                    opacity = resizing.resample(resizing.resample(alpha, 0, scale, rows), 1, scale, columns)
                    output = np.dstack([output, _as_type(opacity, pixels.dtype, images.full_scale(pixels.dtype))])
                if result is None:
                    result = np.empty((height * net_scale, width * net_scale, output.shape[2]), pixels.dtype)
                result[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = output
        assert result is not None
        return result

    def initial_variables(self) -> Variables:
        """What the card calls for. Only their shapes matter."""
        side = rounded_up(PROBE_SIDE, self._grid)
        blank = jnp.zeros((1, side, side, self.preparation.inputs))
        return dict(self.model.init(jax.random.key(0), blank, **modules.mode(self.model, False)))

    def traceable(self, frame: UInt8[Array, "height width channels"]) -> dict[str, Array]:
        """All of prediction as one JAX function, for export."""
        preparation = self.preparation
        bicubic_scale = preparation.scale // preparation.net_scale
        sides = frame.shape[0] * bicubic_scale, frame.shape[1] * bicubic_scale
        window = frame.astype(jnp.float32) / 255
        for axis, side in enumerate(sides):
            window = resizing.resample(window, axis, bicubic_scale, self._span(0, rounded_up(side, self._grid), side))
        box = np.array([(0, 0), (sides[0] - 1, sides[1] - 1)]) + self._margin
        run = functools.partial(tiles.restore, self.model, preparation, self.saved.variables)
        output = tiles.self_ensemble(run, window, box) if self.ensemble else run(window, box)
        output = self._without_margin(output, frame.shape[0] * preparation.scale, frame.shape[1] * preparation.scale)
        return {"image": jnp.clip(output * 255 + 0.5, 0, 255).astype(jnp.uint8)}

    def _restore_own_range(self, colours: Pixels, alpha: Pixels | None) -> Pixels:
        """The result has the type and the range of the training targets."""
        preparation = self.preparation
        if alpha is not None:
            raise UserError("This model changes an image's range, and takes none with transparency.")
        preparation.check_own_range(colours, "The image")
        restored = self.restore(preparation.in_target_range(colours), preparation.peak, preparation.scale)
        return _as_type(restored, np.dtype(preparation.dtype), preparation.peak)

    def _restore_16_bits(self, pixels: Pixels, found: Levels) -> Pixels:
        """Signed pixels are raised until black is 0, restored as unsigned ones, and lowered again."""
        preparation = self.preparation.with_16_bit_peak(found.span)
        is_signed = pixels.dtype == np.int16
        unsigned = (pixels.astype(np.int32) - found.black).astype(np.uint16) if is_signed else pixels
        preparation.check_range(images.split_alpha(unsigned)[0].max(), unsigned.dtype, "The image")
        restored = self.restore(unsigned, preparation.peak, preparation.scale)
        if is_signed:
            return (restored.astype(np.int32) + found.black).clip(max=np.iinfo(np.int16).max).astype(np.int16)
        return restored

    def _tile_side(self, longest: int) -> int:
        if not self._is_local:
            return longest
        sides = [side // self.preparation.net_scale for side in TILE_SIDES]
        return next((side for side in sides if side * TILES_ACROSS >= longest), sides[-1])

    def _span(self, start: int, side: int, size: int) -> Int[np.ndarray, " n"]:
        """The rows or columns of a tile with its margins, mirrored where they pass the image's edge."""
        return resizing.mirrored(np.arange(start - self._margin, start + side + self._margin), size)

    def _without_margin(self, output: Tile, height: int, width: int) -> Tile:
        margin = self._margin * self.preparation.net_scale
        return output[margin : margin + height, margin : margin + width]

    def _measured_radius(self) -> int | None:
        """How far a change to one pixel spreads, with some to spare. None if it reaches the whole image."""
        scale = self.preparation.net_scale
        side = rounded_up(PROBE_SIDE if scale == 1 else PROBE_SIDE // 2, self._grid)
        centre = side // 2
        noise = np.random.default_rng(0).random((side, side, self.preparation.inputs), np.float32)
        impulse = noise.copy()
        impulse[centre, centre] += PROBE_IMPULSE
        box = np.array([(0, 0), (side, side)])
        before, after = (
            np.asarray(tiles.compiled_restore(self.model, self.preparation, self.variables, window, box))
            for window in (noise, impulse)
        )
        changed = np.argwhere((before != after).any(axis=2)) // scale
        spread = int(np.abs(changed - centre).max(initial=0))
        multiple, border = nets.geometry_of(self.model, self.preparation)
        if spread + border // scale >= centre - 1:
            return None
        # The spread depends on the pixel's place within a window or a pooling cell, and only one place was tried.
        return spread + max(multiple, POOLING_GRID // 2)


@functools.partial(jax.jit, static_argnums=0)
def _apply(net: nn.Module, variables: Variables, patches: Patches) -> Any:
    return net.apply(variables, patches, **modules.mode(net, False))


def _as_type(values: Tile, dtype: np.dtype, peak: float) -> Pixels:
    """Whole-number types are rounded and clipped."""
    return np.asarray((values + 0.5).clip(0, peak) if dtype.kind == "u" else values).astype(dtype, copy=False)


def _stated_block(net: nn.Module) -> int:
    """Tiles keep to a grid of this size. That is harmless where a user's `block` is a number that means otherwise."""
    block = getattr(net, "block", 1)
    return block if isinstance(block, int) and 0 < block <= POOLING_GRID else 1


def _with_hidden_colour_filled(pixels: Pixels) -> Pixels:
    """Give each transparent pixel the colour of the nearest visible one. Its own is arbitrary, and would bleed."""
    colours, alpha = images.split_alpha(pixels)
    if alpha is None or alpha.all() or not alpha.any():
        return pixels
    rows, columns = ndimage.distance_transform_cdt(alpha[..., 0] == 0, return_distances=False, return_indices=True)
    return np.concatenate([colours[rows, columns], alpha], axis=2)
