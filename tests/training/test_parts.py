"""The parts that a researcher takes into a loop of their own, and degradations that are drawn for each patch."""

import json
import re
from pathlib import Path

import jax
import numpy as np
import pytest

import laser_jax
from laser_jax import runtime
from laser_jax.training import feed
from tests import made

PAGE = Path(__file__).parents[2] / "docs/own_loop.md"
SMALL = {
    "model.width": 8,
    "model.depth": 1,
    "data.window": 8,
    "batch_size": 4,
    "num_steps": 6,
    "optimizer.name": "adam",
}


def small_config(**keys):
    config = laser_jax.get_config("restore")
    config.update_from_flattened_dict(SMALL | {key.replace("__", "."): value for key, value in keys.items()})
    return config


def batches(count=3, **keys):
    made.save(Path("flat/train/a.png"), np.full((40, 40), 128, np.uint8))
    made.save(Path("flat/val/b.png"), made.texture((40, 40))[..., 0])
    make = feed.batch_maker(laser_jax.build(small_config(data__path="flat", **keys)).task.sampler)
    return {name: np.concatenate([make(step)[name] for step in range(count)]) for name in ("input", "target")}


def test_the_loop_in_the_docs_gets_the_weights_that_train_gets(pairs):
    loop, own_dataset, loaded = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    smaller = f"config.update_from_flattened_dict({SMALL | {'data.path': str(pairs)}})"
    exec(loop.replace("config.num_steps = 200", smaller) + own_dataset + loaded, names := {})
    laser_jax.train(names["config"], "plain")
    trained, brighter = (laser_jax.load(run).variables for run in ("plain", "runs/brighter"))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), laser_jax.load("mine.npz").variables, trained
    )
    assert not np.allclose(*(each["params"]["Conv_3"]["kernel"] for each in (trained, brighter)), atol=1e-7)
    assert np.abs(names["saliency"][:, 32, 32]).min() > 0
    with pytest.raises(laser_jax.UserError, match="it trained on a dataset of your own"):
        laser_jax.train(names["config"], "runs/brighter")


def test_a_dataset_of_small_inputs_trains_and_resumes_exactly():
    targets = np.random.default_rng(0).random((10, 16, 16, 1), np.float32)
    arrays = {"input": targets[:, ::2, ::2], "target": targets}
    dataset = runtime.import_tensorflow().data.Dataset.from_tensor_slices(arrays)
    fixed = {"optimizer__schedule": "fixed"}
    laser_jax.train(small_config(**fixed), "whole", dataset=dataset.batch(4))
    for steps in (3, 6):
        laser_jax.train(small_config(num_steps=steps, **fixed), "resumed", dataset=dataset.batch(4))
    whole, resumed = (laser_jax.load(run) for run in ("whole", "resumed"))
    jax.tree.map(np.testing.assert_array_equal, whole.variables, resumed.variables)
    assert whole(np.zeros((5, 7), np.uint8)).shape == (10, 14)
    for wrong, message in [
        (dataset, "Batch it"),
        (dataset.batch(4).map(lambda b: {k: 255 * v for k, v in b.items()}), "white at 1"),
    ]:
        with pytest.raises(laser_jax.UserError, match=message):
            laser_jax.train(small_config(), "wrong", dataset=wrong)


def test_a_detectors_parts_and_its_loaded_net_work_under_jax(beams):
    config = laser_jax.get_config("detect")
    config.update_from_flattened_dict(
        {"data.path": str(beams), "data.window": 64, "batch_size": 2, "data.rendered": 0.0}
    )
    parts = laser_jax.build(config)
    batch = next(parts.dataset.as_numpy_iterator())
    assert batch["pixels"].shape == parts.dataset.element_spec["pixels"].shape == (2, 64, 64, 3)
    terms, _ = jax.eval_shape(parts.loss, jax.eval_shape(parts.init, jax.random.key(0)), batch, jax.random.key(1))
    assert {"points", "line"} < terms.keys()
    detector, frames = laser_jax.load("stripe"), np.float32([made.frame((64, 64), [[(30, 5), (32, 60)]])]) / 255
    maps = jax.jit(jax.vmap(lambda frame: detector.model.apply(detector.variables, frame[None])[0]))(frames)
    assert maps.shape == (1, 8, 8, 6) and maps[0, 4, :, 0].argmax() in (3, 4)


def test_each_patch_and_each_seed_has_noise_of_its_own_from_the_range():
    first, again, other = (batches(10, data__noise="5:50", data__clip_noise=False, seed=seed) for seed in (0, 0, 1))
    noise = (first["input"] - first["target"]).reshape(40, -1)
    levels = 255 * noise.std(axis=1)
    assert 4 < levels.min() < 12 and 42 < levels.max() < 57
    assert np.abs(np.corrcoef(noise) - np.eye(40)).max() < 0.3
    np.testing.assert_array_equal(first["input"], again["input"])
    assert not np.allclose(first["input"], other["input"])


def test_shot_noise_has_the_variance_of_its_photons():
    found = batches(10, data__poisson=200)
    assert (found["input"] - found["target"]).var() == pytest.approx(128 / 255 / 200, rel=0.05)


@pytest.mark.parametrize("keys", [{"data__scale": 3}, {"data__scale": 2, "data__upsample": False}, {}], ids=str)
def test_a_blurred_patch_is_what_the_whole_blurred_image_holds_there(keys):
    image = made.texture((96, 96))[..., 0]
    made.save(Path("one/a.png"), image)
    config = small_config(data__path="one", data__hold_out=False, data__blur=1.5, augment__zooms=(1.0,), **keys)
    task = laser_jax.build(config).task
    preparation = task.load(laser_jax.models.saved.Saved(task.card, {})).preparation
    whole = preparation.degraded(image[..., None], 255, None)
    expected = (preparation.enlarged_input(whole) if preparation.upsample else whole.input) / 255
    plan, batch = task.sampler.plan(0), feed.batch_maker(task.sampler)(0)
    for (top, left), patch, target in zip(plan.corners, batch["input"], batch["target"], strict=True):
        np.testing.assert_allclose(255 * target[..., 0], image[top:, left:][: len(target), : len(target)], atol=1e-3)
        top, left = top // preparation.net_scale, left // preparation.net_scale
        np.testing.assert_allclose(patch, expected[top : top + len(patch), left : left + len(patch)], atol=1e-3)


def negative(patch, rng):
    return 1 - patch


def test_a_degradation_of_your_own_runs_only_when_trusted(cli, pairs):
    name = "tests.training.test_parts:negative"
    found = batches(data__degradation=name)
    np.testing.assert_allclose(found["input"], 1 - found["target"], atol=1e-6)
    keys = {key.replace(".", "__"): value for key, value in SMALL.items()}
    flags = made.flags(
        "restore", data__path="flat", data__degradation=name, data__jpeg="30:90", data__on_device=True, **keys
    )
    cli(*flags, "--workdir=run")
    assert "--trust_code" in cli("eval", "--model=run", status=2).err
    assert json.loads(cli("eval", "--model=run", "--trust_code").out)["input_psnr"] < 25
    assert "a range such as 5:50" in cli(*made.flags("restore", data__path="flat", data__noise="50:5"), status=2).err
    assert "pairs already" in cli(*made.flags("restore", data__path=pairs, data__blur=1), status=2).err


def test_two_noisy_takes_of_one_scene_train_a_denoiser():
    rng, y, x = np.random.default_rng(0), *np.mgrid[:96, :96]

    def scene(number):
        return 128 + 70 * np.sin(x / (5 + number)) * np.cos(y / (9 - number))

    def take(number):
        return (scene(number) + rng.normal(0, 20, x.shape)).clip(0, 255).astype(np.uint8)

    for number in range(4):
        for folder in ("first", "second"):
            made.save(Path(f"{folder}/{number}.png"), take(number))
    laser_jax.train(small_config(data__inputs="first", data__targets="second", num_steps=300, model__width=16), "run")
    assert (laser_jax.load("run")(take(1.5)) - scene(1.5)).std() < 10


def test_compare_shows_what_each_run_really_started_from(cli, beams):
    keys = {"data__path": beams, "data__window": 64, "batch_size": 2, "num_steps": 1, "calibration_frames": 2}
    for run, more in {"tuned": {}, "fresh": {"model__widths": (8, 8)}}.items():
        cli(*made.flags("detect", second_stage=False, **keys, **more), f"--workdir={run}")
    said = cli("compare", "tuned", "fresh", "--output=out").err
    assert re.search(r"started from +the bundled beam +random weights", said) and "different weights" in said
    header, _, tuned, fresh = (
        line.split(" | ") for line in Path("out/experiments.md").read_text(encoding="utf-8").splitlines()
    )
    counts = [int(row[header.index("parameters")].replace(",", "")) for row in (tuned, fresh)]
    assert (
        counts[1] == sum(leaf.size for leaf in jax.tree.leaves(laser_jax.load("fresh").variables["params"])) < counts[0]
    )


def test_colour_super_resolution_is_scored_in_colour_too():
    made.save(Path("set/a.png"), made.frame((48, 48), [[(5, 5), (40, 40)]]))

    def nearest(image):
        return image.repeat(2, axis=0).repeat(2, axis=1)

    def grey(image):
        return nearest(image @ np.float32([0.299, 0.587, 0.114]) / 255)[..., None].repeat(3, axis=2)

    kept, lost = (laser_jax.evaluate(function, "set", scale=2).scores for function in (nearest, grey))
    assert kept["psnr"] == pytest.approx(lost["psnr"], abs=0.1) and kept["psnr_rgb"] > lost["psnr_rgb"] + 2
