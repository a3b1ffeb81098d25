from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from safetensors.numpy import save_file

import laser_jax
from laser_jax.detect.original import net as original
from laser_jax.training import optimizers
from tests import made


def from_pytorch(stored, prefix):
    params = {}
    for name in ("conv1", "conv2", "conv3", "dense1", "dense2"):
        weight = stored[f"{prefix}.{name}.weight"]
        if name == "dense1":  # PyTorch flattens the channel first.
            weight = weight.reshape(20, 32, 2, 2).transpose(0, 2, 3, 1).reshape(20, -1)
        kernel = weight.transpose(2, 3, 1, 0) if weight.ndim == 4 else weight.T
        params[name] = {"kernel": kernel, "bias": stored[f"{prefix}.{name}.bias"]}
    return {"net": params}


def test_it_matches_pytorch_through_five_steps(reference):
    stored = np.load(reference / "detect/original_pytorch.npz")
    detector = original.RegressionDetector(original.OriginalNet(widths=(8, 16, 32, 20)), size=200)
    params = from_pytorch(stored, "init")
    logits = detector.net.apply({"params": params["net"]}, stored["images"] / np.float32(255))
    np.testing.assert_allclose(nn.sigmoid(logits), stored["outputs"], atol=1e-5)

    labels = stored["labels"]
    batch = {"pixels": stored["images"], "points": 200 * labels[:, :4].reshape(-1, 2, 2), "present": labels[:, 4]}
    optimizer = optimizers.build(laser_jax.get_config("detect_original").optimizer, 5)
    state = optimizer.init(params)
    gradient = jax.jit(jax.value_and_grad(lambda params: detector.apply({"params": params}, batch, True)))
    for expected in stored["losses"]:
        loss, gradients = gradient(params)
        assert loss == pytest.approx(expected, abs=1e-5)
        updates, state = optimizer.update(gradients, state, params)
        params = optax.apply_updates(params, updates)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), params, from_pytorch(stored, "final"))


def checkpoint(stored, prefix):
    return {name.removeprefix(prefix): stored[name] for name in stored if name.startswith(prefix)}


@pytest.mark.parametrize("fed", [None, {"channels": "bgr", "axes": "xy"}])
def test_a_pytorch_checkpoint_gives_pytorchs_outputs(reference, fed):
    stored = np.load(reference / "detect/original_pytorch.npz")
    save_file(checkpoint(stored, "init."), "weights.safetensors", fed)
    detector = laser_jax.load("weights.safetensors")
    frames = stored["images"].swapaxes(1, 2)[..., ::-1] if fed else stored["images"]
    for frame, expected in zip(frames, stored["outputs"], strict=True):
        found = detector.outputs(frame)
        ends = sorted(expected[:4].reshape(2, 2).tolist(), key=lambda end: end[1])
        np.testing.assert_allclose(found["points"] / 200, ends, atol=1e-5)
        np.testing.assert_allclose(found["confidence"], expected[4:], atol=1e-5)


def test_training_goes_on_from_a_pytorch_checkpoint(cli, reference):
    stored = np.load(reference / "detect/original_pytorch.npz")
    save_file(checkpoint(stored, "init."), "weights.safetensors")
    for number, image in enumerate(stored["images"][:2]):
        made.save(Path(f"data/Image/{number}.png"), image)
        made.write(Path(f"data/labels/{number}.txt"), "0.3 0.2 0.4 0.8 1")
    keys = {"data__path": "data", "model__size": 200, "model__widths": (8, 16, 32, 20), "num_steps": 2, "batch_size": 2}
    flags = made.flags("detect_original", init="weights.safetensors", optimizer__learning_rate=1e-4, **keys)
    assert "Took all 10 weight arrays" in cli(*flags, "--workdir=run").err
    before, after = (laser_jax.load(model).outputs(image)["points"] for model in ("weights.safetensors", "run"))
    assert 0 < np.abs(after - before).max() < 1


def test_a_pickle_is_refused_unopened_and_another_net_by_its_shapes(cli):
    made.write(Path("weight10.pkl"), "cbuiltins\nopen\n(Vopened\nVw\ntR.")
    for command in (["eval", "--model=weight10.pkl"], ["--config=detect_original", "--config.init=weight10.pkl"]):
        said = cli(*command, status=2).err
        compile(said.split("\n\n")[1], "the conversion", "exec")
        assert "weight10.safetensors" in said and not Path("opened").exists()
    save_file({"conv.weight": np.ones((4, 3, 3, 3), np.float32)}, "other.safetensors")
    assert "does not hold the original detector" in cli("eval", "--model=other.safetensors", status=2).err


def test_at_full_size_it_has_the_originals_parameters():
    net = original.OriginalNet(widths=laser_jax.get_config("detect_original").model.widths)
    shapes = jax.eval_shape(net.init, jax.random.key(0), jax.ShapeDtypeStruct((1, 1000, 1000, 3), np.float32))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == 232_810_597


@pytest.mark.parametrize("size", [10, 3])
@jax.default_matmul_precision("highest")
def test_a_block_equals_the_plain_layers_and_starts_as_pytorch_does(size):
    x, block = np.random.default_rng(0).normal(size=(2, 27, 25, 3)).astype(np.float32), original.Block(40, size)
    variables = block.init(jax.random.key(0), x)

    def plain(variables, x):
        x = nn.Conv(40, (size, size), strides=2, padding="VALID").apply(variables, x)
        return nn.max_pool(nn.leaky_relu(x, 0.01), (2, 2), (2, 2))

    ours, theirs = (
        jax.jit(jax.grad(lambda v, x, f=f: (f(v, x) ** 2).mean(), (0, 1)))(variables, x) for f in (block.apply, plain)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), ours, theirs)
    assert np.abs(variables["params"]["kernel"]).max() == pytest.approx((3 * size * size) ** -0.5, rel=0.02)


def test_it_trains_on_crops_and_predicts_on_full_frames(cli):
    full = made.frame((200, 220), [[(60, 80), (70, 170)]])
    made.save(Path("full.png"), full)
    for number in range(4):
        made.save(Path(f"data/Image/{number}.png"), full[60:188, 10:138])
        made.write(Path(f"data/labels/{number}.txt"), f"{50 / 128} {20 / 128} {60 / 128} {110 / 128} 1")
    keys = {"data__path": "data", "model__widths": (4, 4, 4, 8), "num_steps": 150, "batch_size": 2}
    assert "Set model.size" in cli(*made.flags("detect_original", **keys), status=2).err
    cli(*made.flags("detect_original", model__size=128, optimizer__learning_rate=0.1, **keys), "--workdir=run")
    predict = ("predict", "--model=run", "--input=full.png", "--output=out")
    assert "--crop=36,46,128,128" in cli(*predict, status=2).err
    cli(*predict, "--crop=10,60,128,128")
    (row,) = made.rows(Path("out/predictions.csv"))
    np.testing.assert_allclose([float(row[key]) for key in ("x1", "y1", "x2", "y2")], (60, 80, 70, 170), atol=3)
