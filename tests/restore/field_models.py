"""Nets and losses as papers write them."""

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange


class Espcn(nn.Module):
    """It takes the small image, and enlarges by pixel shuffle."""

    outputs: int
    scale: int
    padding: str = "SAME"

    @nn.compact
    def __call__(self, x):
        x = nn.Conv(self.outputs * self.scale**2, (3, 3), padding=self.padding)(x)
        return rearrange(x, "b h w (i j c) -> b (h i) (w j) c", i=self.scale, j=self.scale)


class Windowed(nn.Module):
    """Attention within windows, which fails unless they fill the image."""

    outputs: int
    window: int = 7

    @nn.compact
    def __call__(self, x):
        sizes = {"i": self.window, "j": self.window, "h": x.shape[1] // self.window}
        tokens = rearrange(nn.Conv(2, (3, 3))(x), "b (h i) (w j) c -> b h w (i j) c", **sizes)
        tokens += nn.softmax(tokens @ tokens.swapaxes(-1, -2)) @ tokens
        return nn.Dense(self.outputs)(rearrange(tokens, "b h w (i j) c -> b (h i) (w j) c", **sizes))


class OneSize(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        return x + self.param("positions", nn.initializers.zeros, x.shape[1:])


class Doubling(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        return nn.ConvTranspose(self.outputs, (2, 2), strides=(2, 2))(x)


def with_edges(prediction, target, weight=1.0):
    error = prediction - target
    return {"pixels": jnp.mean(error**2), "edges": weight * jnp.mean(jnp.abs(jnp.diff(error, axis=1)))}


def unreduced(prediction, target):
    return (prediction - target) ** 2
