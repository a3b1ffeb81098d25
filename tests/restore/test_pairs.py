"""Pairs as published sets ship them, and the order of their patches."""

import base64
import io
import json
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import laser_jax
from laser_jax import UserError
from laser_jax.restore import resizing
from laser_jax.restore.data import splitting
from tests import made
from tests.restore.restorers import config_for, task_for

SIZE = (38, 31)  # No multiple of 2 or 3.


def save_pair(input_path, target_path, seed, scale=1):
    target = made.texture(SIZE, seed)
    whole = target[: SIZE[1] // scale * scale, : SIZE[0] // scale * scale]
    made.save(Path(input_path), resizing.resize(whole, 1 / scale) // 2)
    made.save(Path(target_path), target)


def read(**keys):
    train, val = splitting.read(config_for("restore", **keys))
    return [[(item.input.path.as_posix(), item.target.path.as_posix()) for item in items] for items in (train, val)]


@pytest.fixture
def div2k():
    for seed, split in enumerate(("train", "train", "valid"), 1):
        for scale in (2, 3):
            small = f"DIV2K/DIV2K_{split}_LR_bicubic/X{scale}/000{seed}x{scale}.png"
            save_pair(small, f"DIV2K/DIV2K_{split}_HR/000{seed}.png", seed, scale)
    return {"data__inputs": "DIV2K/DIV2K_train_LR_bicubic/X3", "data__targets": "DIV2K/DIV2K_train_HR"}


def test_smaller_inputs_give_the_scale_and_line_up_with_their_targets(div2k):
    task = task_for("restore", data__upsample=False, data__window=4, data__eval_path="DIV2K", **div2k)
    assert task.card.settings["preparation"]["scale"] == 3
    assert [name for name, _ in task.membership.val] == ["0003x3.png"]
    target = made.texture(SIZE, 1)[:30, :36]
    record = task.sampler.load(0)
    np.testing.assert_array_equal(record[..., :3], Image.open(f"{div2k['data__inputs']}/0001x3.png"))
    np.testing.assert_array_equal(record[2, 5, 3:], target[6:9, 15:18].ravel())

    enlarged = task_for("restore", data__window=4, **div2k).sampler.load(0)
    np.testing.assert_allclose(enlarged, np.dstack([resizing.resize(np.float32(record[..., :3]), 3), target]))


def test_the_whole_of_div2k_is_read_once_a_scale_is_picked(div2k):
    train, val = read(data__path="DIV2K", data__scale=2)
    assert val == [("DIV2K/DIV2K_valid_LR_bicubic/X2/0003x2.png", "DIV2K/DIV2K_valid_HR/0003.png")] and len(train) == 2
    with pytest.raises(UserError, match=r"holds inputs for X2, X3\. Pick one"):
        read(data__path="DIV2K")


def test_pairs_that_do_not_fit_are_refused(div2k):
    with pytest.raises(UserError, match=r"a pair for ×3, and the model's scale is 2"):
        task_for("restore", data__scale=2, **div2k)
    with pytest.raises(UserError, match=r"together, and without data\.path"):
        read(data__inputs=div2k["data__inputs"])
    Path(div2k["data__inputs"], "0002x3.png").unlink()
    with pytest.raises(UserError, match="Without a partner: 0002"):
        read(**div2k)


@pytest.mark.parametrize(
    ("inputs", "targets", "held_inputs", "held_targets"),
    [
        ("train/input", "train/target", "test/input", "test/target"),
        ("our485/low", "our485/high", "eval15/low", "eval15/high"),
        ("train/low", "train/GT", "val/low", "val/GT"),
        ("train/GOPR01/blur", "train/GOPR01/sharp", "test/GOPR02/blur", "test/GOPR02/sharp"),
        ("train/blur/000", "train/sharp/000", "val/blur/000", "val/sharp/000"),
        ("train_blur/000", "train_sharp/000", "val_blur/000", "val_sharp/000"),
    ],
)
def test_published_layouts_keep_their_splits(inputs, targets, held_inputs, held_targets):
    expected = [
        (f"set/{inputs}/1.png", f"set/{targets}/1.png"),
        (f"set/{held_inputs}/1.png", f"set/{held_targets}/1.png"),
    ]
    for seed, pair in enumerate(expected):
        save_pair(*pair, seed)
    assert read(data__path="set") == [expected[:1], expected[1:]]


def test_gopro_pairs_within_each_clip_and_holds_out_a_whole_one():
    for clip in range(3):
        for frame in range(3):
            for blurred in ("blur", "blur_gamma"):
                save_pair(f"set/G{clip}/{blurred}/{frame}.png", f"set/G{clip}/sharp/{frame}.png", 3 * clip + frame)
    train, val = read(data__path="set")
    assert val == [(f"set/G2/blur/{frame}.png", f"set/G2/sharp/{frame}.png") for frame in range(3)]
    assert len(train) == 6


def save_stacks(count, slices):
    """Photon counts of about 100 to 146, against targets that fill a third of 16 bits."""
    for folder in ("set/low", "set/GT"):
        Path(folder).mkdir(parents=True)
    for stack in range(count):
        scenes = np.stack([made.texture((32, 32), 100 * stack + z, 1)[..., 0] for z in range(slices)]) / 255
        counts = 100 + 46 * scenes + np.random.default_rng(stack).normal(0, 4, scenes.shape)
        tifffile.imwrite(f"set/low/{stack}.tif", np.uint16(counts.round()), photometric="minisblack")
        tifffile.imwrite(f"set/GT/{stack}.tif", np.uint16(20000 * scenes), photometric="minisblack")


def test_a_whole_stack_is_held_out_however_many_slices_it_has():
    save_stacks(count=2, slices=splitting.MAX_HELD_OUT + 2)
    train, val = read(data__path="set")
    assert set(val) == {("set/low/1.tif", "set/GT/1.tif")} and len(val) == len(train)


def test_counts_are_restored_to_the_targets_range_and_drawn_visibly(cli):
    save_stacks(count=3, slices=3)
    flags = made.pair_flags("set")
    flags[1:2] = ["--config.data.inputs=set/low", "--config.data.targets=set/GT"]
    assert "have different ranges" in cli(*flags, "--workdir=run").err
    scores = json.loads(Path("run/scores.json").read_text())
    assert (
        json.loads(cli("eval", "--model=run", "--split=val").out)["psnr"] == scores["psnr"] > scores["input_psnr"] + 2
    )
    assert len(json.loads(cli("eval", "--model=run", "--split=all", "--output=all").out)["images"]) == 9

    cli("predict", "--model=run", "--input=set/low/2.tif", "--output=out")
    restored, target = tifffile.imread("out/2.tif"), tifffile.imread("set/GT/2.tif")
    assert restored.dtype == np.uint16 and np.std(restored - target.astype(float)) < 0.3 * target.std()
    with pytest.raises(UserError, match="this model takes inputs from"):
        laser_jax.load("run")(target[0])

    embedded = re.search(r'image/png;base64,([^"]+)', Path("run/report.html").read_text(encoding="utf-8"))[1]
    card = np.asarray(Image.open(io.BytesIO(base64.b64decode(embedded))))
    input_zoom, output_zoom, target_zoom = (card[20:170, left : left + 150] for left in (0, 183, 366))
    assert min(zoom.std() for zoom in (input_zoom, output_zoom, target_zoom)) > 60


def patch_order(pairs, **keys):
    sampler = task_for("srcnn_original", data__path=str(pairs), **keys).sampler
    plans = [sampler.plan(step) for step in range(6 * 30 * 26 // 128)]
    return [tuple(patch) for plan in plans for patch in np.column_stack([plan.records, plan.corners]).tolist()]


def test_seeds_give_orders_that_are_not_rotations_of_one(pairs):
    def shared_neighbours(**keys):
        first, second = (patch_order(pairs, seed=seed, **keys) for seed in (0, 1))
        return len(set(pairwise(first)) & set(pairwise(second))) / len(first)

    assert shared_neighbours() < 0.01


def test_a_variant_is_a_new_image_with_a_true_input(pairs):
    keys = {"data__path": str(pairs / "TrainLabels"), "data__window": 4, "augment__zooms": (1.0,)}
    plain, varied = (task_for("restore", augment__variants=count, **keys).sampler for count in (1, 4))
    assert len(varied.record_bytes) == 4 * len(plain.record_bytes)
    np.testing.assert_array_equal(varied.load(0), plain.load(0))
    for number in (1, 2, 3):
        enlarged, target = np.split(varied.load(number), 2, axis=2)
        assert np.abs(target - plain.load(0)[..., 1:]).mean() > 3
        np.testing.assert_allclose(enlarged, resizing.resize(resizing.resize(target, 1 / 3), 3), atol=1e-3)
