"""Caffe's and MATLAB's files, made here."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import io, ndimage

import laser_jax
from laser_jax import UserError
from laser_jax.restore.caffe import schema
from laser_jax.training import optimizers
from tests import made

SOLVER = """
net: "examples/CNN/CNN_net.prototxt"  # as Caffe sees it, from two folders up
test_iter: 556 test_interval: 500 base_lr: 0.0001 momentum: 0.9 weight_decay: 0 lr_policy: "fixed"
display: 100 max_iter: 15000000 snapshot: 500 snapshot_prefix: "examples/CNN/CNN" solver_mode: GPU
"""
DATA = """
layer {{ name: "data" type: "HDF5Data" top: "data" top: "label" include: {{ phase: {} }}
  hdf5_data_param {{ source: "examples/CNN/{}.txt" batch_size: {} }} }}"""
CONVOLUTION = """
layer {{ name: "conv{0}" type: "Convolution" bottom: "{1}" top: "conv{0}"
  param {{ lr_mult: {2} }} param {{ lr_mult: 0.1 }}
  convolution_param {{ num_output: {3} kernel_size: {4} stride: 1 pad: 0
    weight_filler {{ type: "gaussian" std: 0.001 }} bias_filler {{ type: "constant" value: 0 }} }} }}"""
RELU = '\nlayer {{ name: "relu{0}" type: "ReLU" bottom: "conv{0}" top: "conv{0}" }}'
NET = "".join(
    [
        DATA.format("TRAIN", "train", 128),
        DATA.format("TEST", "test", 2),
        CONVOLUTION.format(1, "data", 1, 64, 5) + RELU.format(1),
        CONVOLUTION.format(2, "conv1", 1, 32, 1) + RELU.format(2),
        CONVOLUTION.format(3, "conv2", 0.1, 1, 5),
        '\nlayer { name: "loss" type: "EuclideanLoss" bottom: "conv3" bottom: "label" top: "loss" }',
    ]
)


@pytest.fixture
def folder():
    folder = Path("caffe/examples/CNN")
    made.write(folder / "CNN_solver.prototxt", SOLVER)
    made.write(folder / "CNN_net.prototxt", NET)
    for name, count in (("train", 300), ("test", 20)):
        made.write(folder / f"{name}.txt", f"examples/CNN/{name}.h5\r\n")
        patches = np.random.default_rng(count).random((count, 1, 11, 11), np.float32)
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["data"], file["label"] = patches, patches[..., 4:7, 4:7]
    return folder


def test_the_original_folder_trains_unedited_and_is_the_original_config(cli, folder):
    before = sorted(folder.iterdir())
    cli(f"--config=configs/caffe.py:{folder}/CNN_solver.prototxt", "--config.num_steps=30")
    assert sorted(folder.iterdir()) == before
    assert json.loads(Path("runs/caffe-CNN_solver/scores.json").read_text())["input_psnr"] == 100
    cli(*made.flags("srcnn_original", data__path=folder, data__order="file", num_steps=30), "--workdir=ours")
    np.testing.assert_allclose(made.weights("ours"), made.weights("runs/caffe-CNN_solver"), atol=1e-9)
    assert laser_jax.load("ours").saved.variables["params"]["conv1"]["kernel"].std() == pytest.approx(0.001, rel=0.1)


def test_the_solver_trains_from_the_image_folders_where_there_is_no_h5_file(cli, folder):
    for path in (*folder.glob("*.h5"), *folder.glob("*.txt")):
        path.unlink()
    made.pair_set(folder)
    cli(f"--config=caffe:{folder}/CNN_solver.prototxt", "--config.num_steps=30", "--workdir=solver")
    cli(*made.flags("srcnn_original", data__path=folder, num_steps=30), "--workdir=ours")
    np.testing.assert_allclose(made.weights("ours"), made.weights("solver"), atol=1e-9)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("solver", "momentum: 0.9", 'type: "Adam"', "type 'Adam' is not supported"),
        ("solver", "momentum: 0.9", 'regularization_type: "L1"', "regularization_type 'L1'"),
        ("solver", "momentum: 0.9", "rms_decay: 0.9", "line 3: `rms_decay` is not supported"),
        ("solver", "CNN_net", "gone", "names examples/CNN/gone.prototxt"),
        ("net", '"ReLU"', '"PReLU"', "the type PReLU is not supported"),
        ("net", '"ReLU"', '"Pooling" pooling_param { pool: MAX }', "`pooling_param` in a Pooling layer"),
        ("net", "stride: 1", "stride: 2", "'conv1': a stride other than 1"),
        (
            "net",
            'bottom: "conv2" top: "conv3"',
            'bottom: "conv1" top: "conv3"',
            "'conv3' does not read the layer before",
        ),
        ("net", '"gaussian"', '"bilinear"', "the filler 'bilinear'"),
        ("net", 'top: "loss"', 'top: "loss" loss_weight: 2', "loss_weight"),
        ("net", "kernel_size: 5", "kernel_size: 3", r"into (5, 5), and the labels are (3, 3)"),
    ],
)
def test_what_would_change_the_result_is_refused_by_name(cli, folder, file, old, new, message):
    path = folder / f"CNN_{file}.prototxt"
    path.write_text(path.read_text().replace(old, new, 1))
    assert message in cli(f"--config=caffe:{folder}/CNN_solver.prototxt", status=2).err


def test_eval_scores_the_h5_file_that_it_is_given(folder, pair_run):
    with h5py.File(folder / "train.h5", "r+") as file:
        file["label"][:] += 0.1
    assert laser_jax.evaluate(pair_run, folder / "train.h5").scores["input_psnr"] == pytest.approx(20, abs=0.01)
    with h5py.File(folder / "train.h5", "r+") as file:
        file["data"][:] *= 255
    with pytest.raises(UserError, match=r"reach a net as 0\.\.1"):
        laser_jax.evaluate(pair_run, folder / "train.h5")


def test_the_compiled_schema_has_the_fields_of_the_proto_file():
    messages = re.findall(r"message (\w+) {(.*?)}", schema.DESCRIPTORS.with_suffix(".proto").read_text(), re.DOTALL)
    written = {f"caffe.{name}": re.findall(r"(\w+) = (\d+)[; ]", body) for name, body in messages}
    compiled = {
        name: [(field.name, str(field.number)) for field in message.DESCRIPTOR.fields]
        for name, message in schema.message_classes().items()
    }
    assert compiled == written


def test_weights_for_other_layer_names_are_refused(cli, folder):
    net = schema.message_classes()["caffe.Net"]()
    net.layer.add(type="Convolution", name="old")
    (folder / "a.caffemodel").write_bytes(net.SerializeToString())
    made.write(folder / "CNN_solver.prototxt", SOLVER + 'weights: "a.caffemodel"')
    assert "has the layers ['old']" in cli(f"--config=caffe:{folder}/CNN_solver.prototxt", status=2).err


def test_a_frozen_layer_does_not_count_towards_the_clipped_norm():
    settings = laser_jax.get_config("srcnn_original").optimizer
    settings.update(clip_norm=1.0, learning_rate=1.0, lr_mult={"conv1": (0.0, 0.0)})
    gradients = {"conv1": {"kernel": np.float32(100)}, "conv2": {"kernel": np.float32(2)}}
    optimizer = optimizers.build(settings, 10)
    updates, _ = optimizer.update(gradients, optimizer.init(gradients), gradients)
    assert updates == {"conv1": {"kernel": 0}, "conv2": {"kernel": -1}}


def as_matlab_would(stored, image):
    """The papers' reconstruction, with `imfilter(..., 'replicate')` and MATLAB's reshape."""
    maps = [image]
    for i in (1, 2, 3):
        biases = stored[f"biases_conv{i}"].ravel()
        weights = stored[f"weights_conv{i}"].reshape(len(maps), -1, len(biases))
        size = round(weights.shape[1] ** 0.5)
        maps = [
            bias
            + sum(
                ndimage.correlate(m, w.reshape(size, size, order="F"), mode="nearest")
                for m, w in zip(maps, weights[..., out], strict=True)
            )
            for out, bias in enumerate(biases)
        ]
        maps = [np.maximum(m, 0) for m in maps] if i < 3 else maps
    return maps[0]


def test_our_x_mat_gives_our_pixels_by_the_papers_method(cli, pair_run):
    cli("export", f"--model={pair_run}", "--output=x.mat")
    image, stored = np.random.default_rng(0).random((23, 31)), io.loadmat("x.mat")
    assert [stored[f"weights_conv{i}"].shape for i in (1, 2, 3)] == [(25, 8), (8, 1, 6), (6, 9)]
    np.testing.assert_allclose(laser_jax.load(pair_run)(image), as_matlab_would(stored, image), atol=1e-5)


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_single_precision_with_a_1x1_last_layer(version):
    rng, shapes = np.random.default_rng(0), {"weights": [(9, 4), (4, 9, 9), (9, 1)], "biases": [(4, 1), (9, 1), (1, 1)]}
    stored = {
        f"{kind}_conv{i}": rng.normal(0, 0.3, shape).astype(np.float32)
        for kind in shapes
        for i, shape in enumerate(shapes[kind], 1)
    }
    if version == "7":
        io.savemat("x.mat", stored)
    else:
        with h5py.File("x.mat", "w", userblock_size=512) as file:
            file.update({name: array.T for name, array in stored.items()})
    image = rng.random((9, 14))
    np.testing.assert_allclose(laser_jax.load("x.mat")(image), as_matlab_would(stored, image), atol=1e-5)


def test_a_caffemodel_with_zero_padding_and_a_leaky_relu(cli):
    rng, net = np.random.default_rng(0), schema.message_classes()["caffe.Net"]()
    kernels = rng.normal(size=(2, 3, 3))
    for name, bottom, kernel in zip("ab", "xa", kernels, strict=True):
        settings = {"num_output": 1, "kernel_size": [3], "pad": [1]}
        net.layer.add(
            type="Convolution",
            bottom=[bottom],
            top=[name],
            convolution_param=settings,
            blobs=[{"data": kernel.ravel()}],
        )
        net.layer.add(type="ReLU", bottom=[name], top=[name], relu_param={"negative_slope": 0.25})
    Path("a.caffemodel").write_bytes(net.SerializeToString())
    image = expected = rng.random((9, 14))
    for kernel in kernels:
        expected = ndimage.correlate(expected, kernel.T, mode="constant")
        expected = np.maximum(expected, expected / 4)
    np.testing.assert_allclose(laser_jax.load("a.caffemodel")(image), expected, atol=1e-5)
    assert "2 layers, not three" in cli("export", "--model=a.caffemodel", "--output=x.mat", status=2).err


def test_damaged_and_huge_filter_files_are_refused():
    with h5py.File("huge.mat", "w") as file:
        file.create_dataset("weights_conv1", (10**5, 10**5), float, chunks=(10, 10))
    with pytest.raises(UserError, match="past the limit"):
        laser_jax.load("huge.mat")
    for name in ("a.mat", "a.caffemodel"):
        with pytest.raises(UserError, match=name):
            laser_jax.load(made.write(Path(name), "not what it says"))
