"""Nets, losses and functions from outside the package, and the self-ensemble."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import laser_jax
from laser_jax import UserError
from laser_jax.restore import colour, resizing
from tests import made
from tests.restore.restorers import random_restorer, task_for

FIELD = "tests.restore.field_models"
SMALL_INPUT = {"scale": 3, "upsample": False}


def test_a_pixel_shuffle_net_trains_with_a_loss_of_its_own_and_is_scored_and_used(cli, pairs):
    recipe = {"model__name": f"{FIELD}:Espcn", "loss": f"{FIELD}:with_edges", "data__upsample": False}
    quick = {"data__window": 6, "data__on_device": True, "num_steps": 300, "optimizer__learning_rate": 0.05}
    flags = made.flags("srcnn", data__path=pairs / "TrainLabels", optimizer__clip_norm=1.0, **recipe, **quick)
    assert "so they are used for ×3" in cli(*flags, "--workdir=run").err
    logged = made.lines(Path("run/metrics.jsonl"))[0]
    assert logged["loss"] == pytest.approx(logged["loss/pixels"] + logged["loss/edges"], rel=1e-4)
    assert json.loads(Path("run/scores.json").read_text())["psnr"] > 20

    cli("predict", "--model=run", "--trust_code", f"--input={pairs / 'TrainLabels/0.png'}", "--output=out")
    assert Image.open("out/0.png").size == (120, 108)
    with pytest.raises(UserError, match="trained for ×3"):
        laser_jax.load("run", scale=2, trust_code=True)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_a_pixel_shuffle_net_gives_its_own_pixels_with_bicubic_chroma_and_alpha(padding):
    restorer = random_restorer({"name": f"{FIELD}:Espcn", "padding": padding}, **SMALL_INPUT)
    image = np.random.default_rng(0).uniform(0.1, 1, (50, 37, 4)).astype(np.float32)
    restored, bicubic = restorer(image), resizing.resize(image, 3)

    mirrored = np.pad(colour.luma(image[..., :3]), ((1, 1), (1, 1), (0, 0)), mode="symmetric")
    expected = restorer.model.clone(padding="VALID").apply(restorer.saved.variables, mirrored[None])[0]
    np.testing.assert_allclose(colour.luma(restored[..., :3]), expected, atol=1e-5)
    np.testing.assert_allclose(np.diff(restored[..., :3]), np.diff(bicubic[..., :3]), atol=1e-5)
    np.testing.assert_allclose(restored[..., 3], bicubic[..., 3], atol=1e-5)


def test_the_built_in_net_on_the_small_image_starts_as_bicubic(pairs):
    task = task_for("restore", data__path=str(pairs / "TrainLabels"), data__upsample=False, model__depth=1)
    blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), jax.eval_shape(task.init, jax.random.key(0)))
    scores = task.evaluate(blank).scores
    assert scores["psnr"] == pytest.approx(scores["input_psnr"], abs=0.01)


def test_window_attention_gets_whole_windows_in_training_and_in_every_tile(pairs, capsys):
    task = task_for("restore", data__path=str(pairs), model__name=f"{FIELD}:Windowed", data__window=20)
    assert task.sampler.window == (21, 21) and "a multiple of 7" in capsys.readouterr().err

    restorer = random_restorer({"name": f"{FIELD}:Windowed"}, side=7)
    image = np.random.default_rng(0).random((61, 45, 1), np.float32)
    whole = np.pad(image, ((7, 9), (7, 11), (0, 0)), mode="symmetric")
    with jax.default_matmul_precision("highest"):
        expected = restorer.model.apply(restorer.saved.variables, whole[None])[0, 7:-9, 7:-11]
    np.testing.assert_allclose(restorer.restore(image, 1, tile=20), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model__name": f"{FIELD}:OneSize"}, "must take images of any size"),
        ({"model__name": f"{FIELD}:Doubling"}, "needs data.upsample=False"),
        ({"model__name": f"{FIELD}:Espcn"}, "data.upsample=False"),
        ({"loss": f"{FIELD}:unreduced"}, "must return one number"),
    ],
)
def test_what_can_not_work_is_refused_before_the_first_step(cli, pairs, keys, message):
    flags = made.flags("srcnn", data__path=pairs, data__window=16, data__on_device=True, **keys)
    assert message in cli(*flags, "--workdir=run", status=2).err
    assert not made.saved_steps(Path("run"))


@pytest.mark.parametrize(
    ("model", "preparation"),
    [
        ({"name": "chain", "kernels": (5, 3, 3), "widths": (4, 4)}, {}),
        ({"name": f"{FIELD}:Espcn", "padding": "SAME"}, SMALL_INPUT),
    ],
)
def test_the_ensemble_is_the_mean_over_flips_and_turns_of_the_whole_image(model, preparation):
    plain, ensemble = (random_restorer(model, ensemble=flag, **preparation) for flag in (False, True))
    image = np.random.default_rng(0).random((23, 50, 3), np.float32)
    turned = [np.rot90(plain(np.rot90(image, turns)), -turns) for turns in range(4)]
    flipped = [np.rot90(plain(np.rot90(image[::-1], turns)), -turns)[::-1] for turns in range(4)]
    np.testing.assert_allclose(ensemble(image), np.mean(turned + flipped, axis=0), atol=1e-5)

    frame = np.uint8(255 * image)
    np.testing.assert_allclose(jax.jit(ensemble.traceable)(frame)["image"], ensemble(frame).astype(int), atol=1)


def test_eval_scores_the_ensemble_and_says_so(cli, pair_run):
    plain = json.loads((pair_run / "scores.json").read_text())
    ensemble = json.loads(cli("eval", f"--model={pair_run}", "--ensemble").out)
    assert "eight flips and turns" in ensemble["protocol"] and ensemble["psnr"] != plain["psnr"]
    assert ensemble["input_psnr"] == plain["input_psnr"]


def test_a_plain_function_is_scored_as_a_model_is(pairs):
    def bicubic(image):
        return resizing.resize(image.astype(np.float32), 2)

    folder = pairs / "TestLabels"
    in_levels = laser_jax.evaluate(bicubic, folder, scale=2).scores
    assert in_levels["psnr"] == pytest.approx(in_levels["input_psnr"], abs=0.01)
    in_0_to_1 = laser_jax.evaluate(lambda image: bicubic(image) / 255, folder, scale=2).scores
    assert in_0_to_1["psnr"] == pytest.approx(in_levels["psnr"], abs=0.01)
    with pytest.raises(UserError, match="an image of the target's size"):
        laser_jax.evaluate(bicubic, folder, scale=3)


def test_unclipped_noise_scores_as_in_the_denoising_papers():
    made.save(Path("dark/a.png"), made.texture((200, 200), channels=1) // 8)
    config = laser_jax.get_config("restore")
    config.data.noise = 25.0

    def blur(image):
        return ndimage.gaussian_filter(image, 2)

    assert laser_jax.evaluate(blur, "dark", config=config).scores["input_psnr"] > 21
    config.data.clip_noise = False
    scores = laser_jax.evaluate(blur, "dark", config=config).scores
    assert scores["input_psnr"] == pytest.approx(20 * np.log10(255 / 25), abs=0.1) and scores["psnr"] > 30
