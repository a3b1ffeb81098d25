"""Tied weights, held against flipping the images themselves."""

import itertools

import jax
import numpy as np
import pytest

import laser_jax
from laser_jax.restore import symmetry
from laser_jax.restore.nets import ResNet
from tests import made
from tests.restore.restorers import task_for

ORIENTATIONS = list(itertools.product((False, True), range(4)))


def turned(images, transposed, turns):
    return np.rot90(images.swapaxes(1, 2) if transposed else images, turns, axes=(1, 2))


@pytest.mark.parametrize(("block", "scale", "inputs", "outputs"), [(3, 1, 1, 1), (2, 1, 3, 3), (1, 2, 3, 1)])
def test_a_tied_gradient_is_the_mean_over_the_eight_orientations(block, scale, inputs, outputs):
    rng = np.random.default_rng(0)
    net = ResNet(outputs, block, width=16, depth=1, scale=scale)
    images, targets = rng.random((1, 6, 6, inputs), np.float32), rng.random((1, 6 * scale, 6 * scale, outputs))
    shapes = jax.eval_shape(net.init, jax.random.key(0), images)["params"]
    random = jax.tree.map(lambda leaf: rng.normal(0, 0.1, leaf.shape).astype(np.float32), shapes)
    params = symmetry.first_weights(random, block, block * scale)

    def loss(params, images, targets):
        return ((net.apply({"params": params}, images) - targets) ** 2).mean()

    def tied_loss(params):
        return loss(symmetry.with_symmetric_gradient(params, block, block * scale), images, targets)

    gradient = jax.jit(jax.grad(loss))
    each = [gradient(params, turned(images, *way), turned(targets, *way)) for way in ORIENTATIONS]
    expected = jax.tree.map(lambda *leaves: np.mean(leaves, axis=0), *each)
    found = jax.jit(jax.grad(tied_loss))(params)
    jax.tree.map(lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-6), found, expected)


SMALL = {"model__width": 8, "model__depth": 1, "data__window": 4, "data__on_device": True}


def test_a_run_on_clean_images_ends_symmetric(cli, pairs):
    keys = SMALL | {"data__path": pairs / "TrainLabels", "num_steps": 30, "optimizer__warmup_steps": 1}
    cli(*made.flags("restore", **keys), "--workdir=run")
    restorer, image = laser_jax.load("run"), made.texture((36, 36)).astype(np.float32) / 255
    assert np.abs(restorer.saved.variables["params"]["Conv_3"]["kernel"]).max() > 1e-3  # It starts as zeros.
    np.testing.assert_allclose(restorer(np.rot90(image)), np.rot90(restorer(image)), atol=1e-4)


def test_pairs_may_have_a_direction_so_their_weights_are_free(pairs):
    params = jax.jit(task_for("restore", data__path=str(pairs), **SMALL).init)(jax.random.key(0))["params"]
    tied = symmetry.symmetrised(params, 2, 2)
    assert not np.allclose(params["Conv_0"]["kernel"], tied["Conv_0"]["kernel"], atol=0.01)
