"""Against MATLAB, Caffe and the papers' own figures."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import io

import laser_jax
from laser_jax.restore import resizing
from laser_jax.restore.data import hdf5
from tests import made

CAFFEMODEL = "caffe/trained/SRCNN_iter_15000000.caffemodel"


@pytest.fixture
def data(reference):
    return reference / "restore"


@pytest.mark.parametrize(
    ("model", "psnr"), [("matlab/srcnn_915_x3.mat", 32.39), ("matlab/srcnn_955_x3.mat", 32.75), (CAFFEMODEL, 32.46)]
)
def test_published_scores_on_set5(cli, data, model, psnr):
    scores = json.loads(cli("eval", f"--model={data / model}", f"--input={data / 'Set5'}", "--scale=3").out)
    assert (scores["psnr"], scores["input_psnr"]) == pytest.approx((psnr, 30.39), abs=0.01)


@pytest.mark.parametrize("net", ["915", "955"])
def test_pixels_equal_matlabs_and_the_file_is_written_back_as_it_was(cli, data, net):
    path, stored = data / f"matlab/srcnn_{net}_x3.mat", io.loadmat(data / "matlab/forward_x3.mat")
    np.testing.assert_allclose(laser_jax.load(path)(stored["x"]), stored[f"y_{net}"], atol=1e-5)
    cli("export", f"--model={path}", "--output=x.mat")
    for name, *_ in io.whosmat(path):
        np.testing.assert_allclose(io.loadmat("x.mat")[name], io.loadmat(path)[name], atol=1e-6, strict=True)


def test_pixels_equal_caffes(data):
    stored = np.load(data / "caffe/trained/forward.npz")
    np.testing.assert_allclose(laser_jax.load(data / CAFFEMODEL)(stored["x"].T)[6:-6, 6:-6].T, stored["y"], atol=1e-5)
    np.testing.assert_allclose(
        laser_jax.load(data / CAFFEMODEL, h5_order="python")(stored["x"])[6:-6, 6:-6], stored["y"], atol=1e-5
    )


def test_twenty_steps_equal_caffes(cli, data):
    folder = data / "caffe/solver_run"
    cli(f"--config=caffe:{folder / 'solver.prototxt'}", f"--config.init={folder / 'init.caffemodel'}", "--workdir=run")
    losses = [row["loss"] for row in made.lines(Path("run/metrics.jsonl"))]
    np.testing.assert_allclose(losses, np.load(folder / "trajectory.npz")["loss"], atol=1e-5)
    np.testing.assert_allclose(made.weights("run"), made.weights(folder / "CNN_iter_20.caffemodel"), atol=1e-5)


@pytest.mark.parametrize("name", ["bird", "woman"])
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_shrinking_equals_matlabs(data, name, scale):
    image, expected = (
        np.asarray(Image.open(data / f"matlab/imresize/{stem}.png")) for stem in (name, f"{name}x{scale}")
    )
    cropped = image[: len(expected) * scale, : expected.shape[1] * scale]
    np.testing.assert_allclose(resizing.resize(cropped, 1 / scale).astype(int), expected, atol=1)


def test_matlabs_own_h5_is_read_upright_and_refused_for_training(cli, data):
    import h5py

    path = data / "matlab/store2hdf5.h5"
    inputs, labels = (
        np.concatenate(part) for part in zip(*(block.read() for block in hdf5.blocks([path], "matlab")), strict=True)
    )
    with h5py.File(path) as file:
        np.testing.assert_array_equal(inputs[1000, :, :, 0], file["data"][1000, 0].T)
    assert labels.shape == (1216, 19, 19, 1)
    assert "are not the centre" in cli(*made.flags("srcnn_original", data__path=path), status=2).err
