"""Which sizes of image a net takes, and what it gives for them. They are found by tracing it, which runs nothing."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from laser_jax.messages import UserError
from laser_jax.models import modules
from laser_jax.restore.preparation import Preparation

MAX_MULTIPLE = 128
TRIAL_SIDE = 160  # More than any unpadded net cuts off.


class Geometry(NamedTuple):
    multiple: int  # Of an input's sides.
    border: int  # How many output pixels an unpadded net leaves off each side.


class UnfitSize(Exception):
    """The net fails on this size, or gives a wrong one."""


@functools.lru_cache(maxsize=16)
def measure(net: nn.Module, preparation: Preparation) -> Geometry:
    """Window attention and pooling need sides of some multiple. A net may state it as `size_multiple`."""
    stated = getattr(net, "size_multiple", None)
    fault = None
    for multiple in [stated] if stated else range(1, MAX_MULTIPLE + 1):
        # A net that takes two neighbouring multiples takes them all, as they have no larger factor in common.
        side = rounded_up(TRIAL_SIDE, multiple)
        try:
            return Geometry(multiple, _border_for_both(net, preparation, side, side + multiple))
        except UnfitSize as error:
            if fault is None or side == TRIAL_SIDE:  # The roundest size is the likeliest to show the true cause.
                fault = error
    raise UserError(
        f"The model must take images of any size, or with sides that are a multiple of at most {MAX_MULTIPLE}. {fault}"
    )


def check_size(net: nn.Module, preparation: Preparation, size: tuple[int, int]) -> None:
    """Refuse a net that can't be trained on patches of this height and width."""
    try:
        _border(net, preparation, size, _variable_shapes(net, preparation, size))
    except UnfitSize as error:
        raise UserError(f"The model does not suit the training patches. {error}") from None


def rounded_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple


def _border_for_both(net: nn.Module, preparation: Preparation, first: int, second: int) -> int:
    """One set of weights must serve both sides."""
    variables = _variable_shapes(net, preparation, (first, first))
    borders = {_border(net, preparation, (side, side), variables) for side in (first, second)}
    if len(borders) > 1:
        raise UnfitSize(f"It cuts a different border off images of {first} and of {second} pixels.")
    return borders.pop()


def _variable_shapes(net: nn.Module, preparation: Preparation, size: tuple[int, int]) -> modules.Variables:
    def init() -> modules.Variables:
        return dict(net.init(jax.random.key(0), _blank(preparation, size), **modules.mode(net, False)))

    try:
        return jax.eval_shape(init)
    except UserError:
        raise
    except Exception as error:  # The net is the user's own code.
        raise _failure(size, error) from None


def _border(net: nn.Module, preparation: Preparation, size: tuple[int, int], variables: modules.Variables) -> int:
    try:
        output = jax.eval_shape(
            lambda v: net.apply(v, _blank(preparation, size), **modules.mode(net, False)), variables
        )
        shape = output.shape
    except Exception as error:
        raise _failure(size, error) from None

    scale = preparation.net_scale
    if len(shape) == 4 and shape[3] == preparation.outputs and min(shape) > 0:
        rows, columns = size[0] * scale - shape[1], size[1] * scale - shape[2]
        if rows == columns and rows >= 0 and rows % 2 == 0:
            return rows // 2
    advice = "A net that enlarges by itself needs data.upsample=False, and no other does."
    raise UnfitSize(
        f"For an input of {(1, *size, preparation.inputs)} it gives {shape}. It must give "
        f"{(1, size[0] * scale, size[1] * scale, preparation.outputs)} or the centre of that, with `outputs` = "
        f"{preparation.outputs} channels. {advice}"
    )


def _blank(preparation: Preparation, size: tuple[int, int]) -> jax.Array:
    return jnp.zeros((1, *size, preparation.inputs))


def _failure(size: tuple[int, int], error: Exception) -> UnfitSize:
    reason = f"{type(error).__name__}: {error}".splitlines()[0]
    return UnfitSize(f"On an image of {size[1]}×{size[0]} it fails with {reason}")
