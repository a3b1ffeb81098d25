"""What is held out, what a run remembers of it, and what `eval` then scores."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from laser_jax import main
from laser_jax.media import likeness
from laser_jax.restore.data import layouts
from laser_jax.runs import splits
from tests import made

STORED_DETECTOR = Path(__file__).parent / "format_1/detector"
SIZE = (40, 36)


def hashed(name):
    return f"{hashlib.sha256(name.encode()).hexdigest()[:8]}-{name}"


def save_pairs(root, names, seeds):
    for name, seed in zip(names, seeds, strict=True):
        sharp = made.texture(SIZE, seed)
        made.save(Path(root, "Photos", name), ndimage.gaussian_filter(sharp, (1, 1, 0)))
        made.save(Path(root, "Labels", name), sharp)


def scored(cli, *flags):
    scores = json.loads(cli("eval", "--model=run", "--output=out", *flags).out)
    return [next(iter(image.values())) for image in scores["images"]], scores


def test_a_hash_before_the_name_does_not_scatter_the_held_out_frames():
    plain = {hashed(f"frame_{number:04}.jpg"): number for number in range(60)}
    names = sorted(plain)
    assert sorted(plain[name] for name in np.array(names)[splits.hold_out(names)]) == list(range(51, 60))


@pytest.mark.parametrize("clip", ["2024010{}", "c0ffee0{}"])
def test_a_date_or_a_clips_code_is_no_hash(clip):
    names = [f"{clip.format(day)}-frame_{number}.jpg" for day in range(7) for number in range(10)]
    assert len({name[:8] for name in np.array(names)[splits.hold_out(names)]}) == 1


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run on twelve pairs with hashed names. Of the two that it holds out, frame 10 is nearly frame 9."""
    root = tmp_path_factory.mktemp("trained")
    names = [hashed(f"frame_{number}.png") for number in range(12)]
    save_pairs(root / "data", names, [*range(10), 9, 11])
    made.save(root / "data/Labels" / names[10], made.texture(SIZE, 9) + 1)
    assert main.run([*made.pair_flags(root / "data"), f"--workdir={root / 'run'}"]) == 0
    return root


@pytest.fixture
def run(trained):
    """A copy of that run and its data, free to change."""
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    config = json.loads(Path("run/config.json").read_text())
    config["data"]["path"] = str(Path("data").resolve())
    made.write(Path("run/config.json"), config)
    return Path("run")


HELD_OUT = {hashed("frame_10.png"), hashed("frame_11.png")}


def test_near_copies_stand_beside_the_scores(cli, run):
    scores = json.loads((run / "scores.json").read_text())
    twins = f"{hashed('frame_10.png')} ~ {hashed('frame_9.png')}"
    assert scores["near_copies"] == 1 and twins in scores["warning"] and twins in (run / "report.html").read_text()
    assert scored(cli)[1]["warning"] == scores["warning"]


def test_eval_scores_what_the_run_held_out_though_the_folder_has_changed(cli, run):
    for folder in ("Photos", "Labels"):
        Path("data", folder, hashed("frame_11.png")).unlink()
        Path("data", folder, hashed("frame_10.png")).rename(Path("data", folder, "renamed.png"))
    save_pairs("data", ["zz_new.png"], [50])
    names, scores = scored(cli)
    assert names == ["renamed.png"] and hashed("frame_11.png") in scores["missing"]
    assert "10 of these 12 items were trained on" in scored(cli, "--input=data")[1]["warning"]


def test_a_run_without_names_carries_on_with_todays_split_and_says_so(cli, run):
    """The first release held out the last 15% in natural order, hashes and all."""
    pairs = layouts.read("data", ("train",), layouts.Options())["train"]
    assert {pair.name for pair in pairs[10:]} != HELD_OUT
    description = json.loads((run / "run.json").read_text())
    for key, members in {"training images": pairs[:10], "validation images": pairs[10:]}.items():
        description["data"][key] = hashlib.sha256("\n".join(p.digest for p in members).encode()).hexdigest()[:16]
    made.write(run / "run.json", description)
    (run / "split.json").unlink(missing_ok=True)
    names, scores = scored(cli)
    assert set(names) == HELD_OUT and "does not list its items" in scores["unlisted"]

    assert "carries on with today's split" in cli(*made.pair_flags("data"), "--workdir=run").err
    assert "unlisted" not in scored(cli)[1]
    save_pairs("data", ["zz_new.png"], [51])
    assert "holds a different run" in cli(*made.pair_flags("data"), "--workdir=run", status=2).err


def test_a_stored_list_of_names_is_read(cli, run):
    pair = layouts.read("data", ("train",), layouts.Options())["train"][0]
    stored = {"format_version": 1, "train": [], "val": [[pair.name, pair.digest]], "copies": {}}
    made.write(run / "split.json", stored)
    assert scored(cli)[0] == [pair.name]


def test_a_restorer_is_scored_on_the_test_split_or_on_all(cli, run):
    for seed, split in enumerate(("train", "val", "test"), 20):
        save_pairs(f"other/{split}", [f"{split}.png"], [seed])
    assert scored(cli, "--input=other", "--split=test")[0] == ["test.png"]
    assert scored(cli, "--input=other", "--split=all")[0] == ["train.png", "val.png", "test.png"]
    shutil.rmtree("other/test")
    assert "has no test split" in cli("eval", "--model=run", "--input=other", "--split=test", status=2).err
    assert "has no test split" in cli("eval", "--model=run", "--split=test", status=2).err


def test_a_stored_detector_is_scored_on_its_test_split_or_on_all(cli):
    shutil.copytree(STORED_DETECTOR, ".", dirs_exist_ok=True)
    config = json.loads(Path("finished/config.json").read_text())
    made.write(Path("finished/config.json"), config | {"data": config["data"] | {"path": "data"}})
    made.save(Path("data/test/a.png"), made.frame((80, 64), seed=99))
    made.write(Path("data/test/labels.csv"), "file,x1,y1,x2,y2\na.png,10,5,12,50")
    counts = {
        split: json.loads(cli("eval", "--model=finished", f"--split={split}", f"--output={split}").out)["frames"]
        for split in ("train", "val", "test", "all")
    }
    assert counts["test"] == 1 and counts["all"] == counts["train"] + counts["val"] + 1


def drifting_video(count):
    """A fixed camera's frames, in which only a small dot moves."""
    scene = made.texture((64, 48))
    y, x = np.mgrid[:48, :64]
    return [scene // 2 + (60 * np.exp(-((x - 5 - 4 * n) ** 2 + (y - 20) ** 2) / 9))[..., None] for n in range(count)]


@pytest.mark.parametrize("scenes", [[made.texture(SIZE, seed) for seed in range(7)], drifting_video(13)])
def test_pairs_whose_names_match_but_whose_contents_slipped_are_refused(cli, scenes):
    rng = np.random.default_rng(0)
    for slip in (0, 1):
        for number in range(len(scenes) - 1):
            noisy = scenes[number] + rng.normal(0, 1, scenes[number].shape)
            made.save(Path(f"data/Photos/{number}.png"), noisy.clip(0, 255).astype(np.uint8))
            made.save(Path(f"data/Labels/{number}.png"), scenes[number + slip].astype(np.uint8))
        said = cli("check", *made.pair_flags("data"), status=2 * slip).err
    assert "1.png pairs with 1.png, but it plainly fits 0.png better" in said


def test_noisy_pairs_of_one_still_scene_have_not_slipped():
    rng = np.random.default_rng(0)
    for number in range(30):
        for folder, noise in (("Photos", 40), ("Labels", 5)):
            noisy = made.texture(SIZE) + rng.normal(0, noise, (*SIZE[::-1], 3))
            made.save(Path(f"data/{folder}/{number}.png"), noisy.clip(0, 255).astype(np.uint8))
    assert len(layouts.read("data", ("train",), layouts.Options())["train"]) == 30


def test_near_copies_agree_with_comparing_every_pair():
    rng = np.random.default_rng(0)
    scenes = rng.uniform(0, 255, (40, 24, 24, 1))
    ours, theirs = (
        scenes[rng.integers(40, size=n)] + rng.normal(size=(n, 24, 24, 1)) * rng.uniform(0, 5, (n, 1, 1, 1))
        for n in (150, 30)
    )
    expected = {}
    for index, image in enumerate(ours):
        differences = np.sqrt(np.mean((theirs - image) ** 2, axis=(1, 2, 3)))
        if differences.min() <= 0.05 * image.std():
            expected[index] = differences.argmin()
    assert 10 < len(expected) < 140
    assert likeness.near_copies([image.copy for image in ours], [image.copy for image in theirs]) == expected


def test_frames_of_a_fixed_camera_are_copies_only_where_the_target_is_in_one_place(cli):
    rows = ["file,x1,y1,x2,y2", "train/1.png,10,5,30,30", "train/2.png,,,,"]
    rows += ["val/same.png,31,30,10,6", "val/mirrored.png,30,5,10,30", "val/empty.png,,,,"]
    for number, row in enumerate(rows[1:]):
        made.save(Path("data", row.split(",")[0]), made.texture(SIZE) + np.eye(36, 40, number, "u1")[..., None])
    made.write(Path("data/labels.csv"), "\n".join(rows))
    said = cli("check", "--config=detect", "--config.data.path=data").out
    assert "in training: 2 (val/empty.png ~ train/2.png, val/same.png ~ train/1.png)" in said
