"""Data, tiles, depth and scores."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage import color, metrics

import laser_jax
from laser_jax import UserError
from laser_jax.media import images
from laser_jax.restore import colour, losses, tiles
from laser_jax.restore.data import layouts
from laser_jax.restore.metrics import psnr, ssim
from laser_jax.training import feed
from tests import made
from tests.restore.restorers import random_restorer, task_for

MODELS = [
    {"name": "chain", "kernels": (5, 3, 3), "widths": (4, 4)},
    {"name": "resnet", "block": 3, "width": 4, "depth": 2},
    {"name": "tests.own_models:Dilated"},
    {"name": "tests.own_models:Global"},
]


@pytest.mark.parametrize("model", MODELS[:3], ids=lambda model: model["name"])
def test_tiled_equals_untiled(model):
    restorer, rng = random_restorer(model), np.random.default_rng(1)
    for height, width, scale in [(1, 1, 1), (2, 70, 1), *rng.integers(1, (40, 40, 4), (6, 3))]:
        image = rng.random((height, width, 3), np.float32)
        tiled, whole = (restorer.restore(image, 1, scale, tile) for tile in (30, 128))
        assert whole.shape == (height * scale, width * scale, 3)
        np.testing.assert_allclose(tiled, whole, atol=1e-5)


@pytest.mark.parametrize("size", [(37, 70), (1, 2)])
def test_a_denoiser_meets_the_images_edge_as_it_met_a_patchs_edge(size):
    restorer = random_restorer(MODELS[1] | {"block": 2}, noise=25)
    image = np.random.default_rng(0).random((*size, 1), np.float32)
    as_in_training = jax.jit(restorer.model.apply)(restorer.variables, image[None])[0]
    np.testing.assert_allclose(restorer.restore(image, 1, tile=30), as_in_training, atol=1e-5)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="Only a CPU trains with it.")
def test_winograds_convolution_in_training_equals_the_plain_one():
    restorer = random_restorer(MODELS[1] | {"depth": 1})
    patches = np.random.default_rng(0).random((3, 24, 36, 1), np.float32)
    apply = jax.jit(restorer.model.apply, static_argnames="train")
    plain, in_tiles = (apply(restorer.saved.variables, patches, train=train) for train in (False, True))
    assert not np.array_equal(plain, in_tiles)
    np.testing.assert_allclose(in_tiles, plain, atol=1e-5)


def test_log_mse_follows_the_mean_psnr():
    rng = np.random.default_rng(0)
    target = rng.random((2, 32, 32, 1))
    errors = rng.standard_normal(target.shape) * np.reshape([0.2, 0.8], (2, 1, 1, 1))
    mean_psnr = np.mean(
        [metrics.peak_signal_noise_ratio(t, t + e, data_range=1) for t, e in zip(target, errors, strict=True)]
    )
    assert -10 / np.log(10) * losses.log_mse(target + errors, target) == pytest.approx(mean_psnr, abs=0.01)


def test_a_net_that_sees_everything_is_not_tiled():
    restorer, image = random_restorer(MODELS[3]), np.zeros((16, 640), np.float32)
    changed = image.copy()
    changed[:, 630] = 1
    assert restorer(image)[0, 0] != restorer(changed)[0, 0]


def test_many_sizes_share_a_compilation():
    restorer, before = random_restorer(MODELS[0] | {"widths": (3, 2)}), tiles.compiled_restore._cache_size()
    for side in range(20, 150, 9):
        restorer(np.zeros((side, 170 - side), np.uint8))
    assert tiles.compiled_restore._cache_size() == before + 1


def test_a_luma_model_leaves_chroma_alone(pair_run):
    image = made.texture((30, 20)) / 255
    restorer = laser_jax.load(pair_run)
    before, after = color.rgb2ycbcr(image), color.rgb2ycbcr(restorer(image))
    np.testing.assert_allclose(after[..., 1:], before[..., 1:], atol=0.01)
    np.testing.assert_allclose(after[..., 0], 255 * restorer(before[..., 0] / 255), atol=0.01)


def test_psnr_ssim_and_luma_equal_scikit_images():
    a, b = made.texture((30, 40)), ndimage.gaussian_filter(made.texture((30, 40)), (1, 1, 0))
    papers = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    assert ssim(a, b, 255) == pytest.approx(metrics.structural_similarity(a, b, **papers))
    assert psnr(a, b, 255) == pytest.approx(metrics.peak_signal_noise_ratio(a, b))
    np.testing.assert_array_equal(colour.with_channels(a, 1, 255)[..., 0], color.rgb2ycbcr(a)[..., 0].round())


def test_twelve_bits_are_fixed_from_the_training_set_and_kept(cli):
    Path("data").mkdir()
    for seed in range(5):
        tifffile.imwrite(f"data/{seed}.tif", made.texture((48, 48), seed, 1)[..., 0] * np.uint16(16))
    small = {"model__width": 8, "model__depth": 1, "data__window": 8, "optimizer__warmup_steps": 10}
    cli(*made.flags("restore", data__path="data", data__noise=20.0, num_steps=150, **small), "--workdir=run")
    found = json.loads(Path("run/scores.json").read_text())
    assert "unrounded, peak 4095" in found["protocol"] and found["psnr"] > found["input_psnr"] + 1
    restorer, dim = laser_jax.load("run"), np.full((9, 9), 200, np.uint16)
    np.testing.assert_allclose(restorer(dim), 4095 * restorer(dim / 4095), atol=0.51)
    with pytest.raises(UserError, match="takes 4095 as white"):
        restorer(dim * 100)
    with pytest.raises(UserError, match="takes 1 as white"):
        restorer(dim.astype(float))
    assert "this model is a resnet" in cli("export", "--model=run", "--output=x.mat", status=2).err


def test_colour_pairs_train_in_colour_and_the_red_label_is_a_choice(pairs):
    photo, label = (np.asarray(images.read(pairs / f"Train{kind}/0.png")) for kind in ("Photos", "Labels"))
    small = {"data__path": str(pairs), "data__window": 11}
    np.testing.assert_array_equal(task_for("restore", **small).sampler.load(0), np.dstack([photo, label]))
    np.testing.assert_array_equal(
        task_for("srcnn_original", **small).sampler.load(0)[..., 1], color.rgb2ycbcr(label)[..., 0].round()
    )
    np.testing.assert_array_equal(
        task_for("srcnn_original", data__label_channel="red", **small).sampler.load(0)[..., 1], label[..., 0]
    )


def test_the_original_recipe_takes_every_patch_once_an_epoch(pairs):
    sampler, count = task_for("srcnn_original", data__path=str(pairs)).sampler, 6 * 30 * 26
    plans = [sampler.plan(step) for step in range(count // 128 + 1)]
    patches = np.concatenate([np.column_stack([plan.records, plan.corners]) for plan in plans])[:count]
    assert len(np.unique(patches, axis=0)) == count and patches.max(axis=0).tolist() == [5, 25, 29]


def test_the_original_recipe_tests_on_patches_30_apart(pairs):
    task = task_for("srcnn_original", data__path=str(pairs))
    blank = jax.tree.map(np.zeros_like, task.init(jax.random.key(0)))
    labels = [color.rgb2ycbcr(images.read(path))[4:7, 4:7, 0].round() for path in (pairs / "TestLabels").iterdir()]
    assert task.validate(blank)["patch_psnr"] == pytest.approx(psnr(np.array(labels), 0, 255), abs=1e-3)


def test_a_set_larger_than_the_pool_stays_within_it(pairs):
    sampler = task_for("srcnn_original", data__path=str(pairs), data__pool_mb=0.006).sampler
    used = [set(sampler.plan(step).records.tolist()) for step in range(20)]
    assert max(map(len, used)) == 2 and len(set().union(*used)) == 6


def test_jpeg_degrades_in_colour(pairs):
    sampler = task_for("restore", data__path=str(pairs / "TrainLabels"), data__jpeg=10, data__window=8).sampler
    batch = feed.batch_maker(sampler)(0)
    assert batch["input"].shape[3] == 3 and 10 < psnr(batch["input"], batch["target"], 1) < 30


def test_pairs_go_by_natural_order_and_a_slip_is_refused(pairs):
    labels = Path(shutil.copytree(pairs, "data"), "TrainLabels")
    for number in range(6):
        (labels / f"{number}.png").rename(labels / f"label {number + 7}.png")
    found = layouts.read("data", ("train",), layouts.Options())["train"]
    assert [(p.input.path.stem, p.target.path.stem) for p in found][2:4] == [("2", "label 9"), ("3", "label 10")]
    (labels / "label 9.png").rename(labels / "label 99.png")
    with pytest.raises(UserError, match=r"2\.png pairs with label 10\.png, but it plainly fits label 99\.png"):
        layouts.read("data", ("train",), layouts.Options())


def test_unequal_counts_and_sizes_are_refused(cli, pairs):
    labels = Path(shutil.copytree(pairs, "data"), "TrainLabels")
    made.save(labels / "2.png", made.texture((40, 35)))
    assert "is 40×36, and its label" in cli(*made.pair_flags("data"), status=2).err
    (labels / "2.png").unlink()
    assert "holds 5. Without a partner: 2." in cli(*made.pair_flags("data"), status=2).err


def test_names_that_partly_match_are_not_crossed(cli, pairs):
    labels = Path(shutil.copytree(pairs, "data"), "TrainLabels")
    (labels / "0.png").rename(labels / "6.png")
    assert "a label has its very name" in cli(*made.pair_flags("data"), status=2).err
