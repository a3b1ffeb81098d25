"""A setting has its effect or is refused, and two experiments never pass for one."""

import copy
import json
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import laser_jax
from laser_jax import UserError, api, defaults
from laser_jax.models import saved
from laser_jax.restore.task import RestorationTask
from laser_jax.runs import origins
from laser_jax.training import settings
from tests import made

OWN_MODEL = """
import flax.linen as nn
from my_layers import squash

class Net(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.outputs)(squash(x))
"""


@pytest.mark.parametrize(
    ("config", "keys", "message"),
    [
        ("restore", {"model__name": "srcnn", "model__depth": 7}, "srcnn has no setting depth"),
        ("restore", {"model__name": "tests.own_models:Blocked", "model__width": 7}, "no setting width. It has: block."),
        ("srcnn_original", {"optimizer__name": "adam"}, "lr_mult.conv1 does nothing with adam"),
        ("srcnn", {"optimizer__gamma": 0.5}, "gamma does nothing with optimizer.schedule=cosine"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(cli, config, keys, message):
    assert message in cli(*made.flags(config, **keys), status=2).err


def test_what_a_bundled_config_leaves_over_is_let_be():
    config = laser_jax.get_config("srcnn_original")
    config.model.name = "tests.own_models:Blocked"
    config.optimizer.name = "adam"
    config.optimizer.lr_mult.update(conv1=(1.0, 1.0), conv2=(1.0, 1.0), conv3=(1.0, 1.0))
    assert settings.refuse_idle(copy.deepcopy(config), ["block"]) is None


def test_a_copied_config_may_be_given_another_model_but_no_mistyped_key():
    source = (defaults.bundled_configs()[0].parent / "restore.py").read_text()
    config = laser_jax.get_config(str(made.write(Path("copied.py"), source)))
    config.model.name = "tests.own_models:Blocked"
    assert settings.refuse_idle(config, ["block"]) is None
    mistyped = laser_jax.get_config(str(made.write(Path("mistyped.py"), source.replace("model.depth", "model.deph"))))
    with pytest.raises(laser_jax.UserError, match="no setting deph"):
        laser_jax.build(mistyped)


def test_a_multiplier_must_name_a_layer(cli, pairs):
    flags = made.flags("srcnn_original", data__path=pairs, model__kernels=(5, 5), model__widths=(4,), num_steps=1)
    assert "lr_mult.conv3 names no layer" in cli(*flags, status=2).err


def test_a_users_own_field_named_block_is_left_alone(pairs):
    config = laser_jax.get_config("restore")
    config.update_from_flattened_dict({"data.path": str(pairs), "model.name": "tests.own_models:Blocked"})
    task = RestorationTask(config, None)
    assert jax.eval_shape(task.init, jax.random.key(0))["params"]["Dense_1"]["kernel"].shape == (3, 5)
    assert task.sampler.window == (config.data.window, config.data.window)


def test_init_auto_says_where_it_starts(capsys):
    config = laser_jax.get_config("detect_spot")
    assert api._first_weights(config, trust_code=False) and "bundled model spot" in capsys.readouterr().err
    config.model.widths = (4, 4)
    assert not api._first_weights(config, trust_code=False) and "random weights" in capsys.readouterr().err


def test_init_is_known_by_its_weights_and_not_by_its_name(cli, pairs, pair_run):
    start = laser_jax.load(pair_run).saved
    saved.write_npz(start, Path("a/start.npz"))
    saved.write_npz(saved.Saved(start.card, jax.tree.map(lambda leaf: leaf / 2, start.variables)), Path("b/start.npz"))

    def train(init, status=0):
        return cli(*made.pair_flags(pairs, init=init), "--workdir=run", status=status).err

    train("a/start.npz")
    assert "other weights than those in b/start.npz" in train("b/start.npz", status=2)
    Path("a/start.npz").rename("renamed.npz")
    assert "has finished" in train("renamed.npz")
    Path("renamed.npz").unlink()
    assert "has finished" in train("renamed.npz")


@pytest.fixture
def own_model(monkeypatch):
    """Write a model in two files, and forget them as a new process would."""
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("my_net", "my_layers"):
            sys.modules.pop(name, None)

    def write(model=OWN_MODEL, layers="def squash(x): return x / 2"):
        forget()
        made.write(Path("my_net.py"), model)
        made.write(Path("my_layers.py"), layers)

    write()
    yield write
    forget()


def test_a_models_digest_follows_its_code_and_not_its_comments(own_model):
    first = origins.source_digest("my_net:Net")
    own_model(model=OWN_MODEL.replace("(x))", "( x ))  # A note."))
    assert origins.source_digest("my_net:Net") == first
    own_model(model=OWN_MODEL.replace("(x))", "(-x))"))
    assert origins.source_digest("my_net:Net") != first


def test_a_users_model_needs_trust_and_its_source_belongs_to_the_run(cli, pairs, own_model):
    keys = {"data__path": pairs, "data__on_device": True, "data__window": 8, "num_steps": 1}
    train = [*made.flags("srcnn", model__name="my_net:Net", **keys), "--workdir=run"]
    assert cli(*train).err.endswith("--output=out --trust_code\n")
    scores = Path("run/scores.json").read_text()
    cli("export", "--model=run", "--output=sent.npz", "--trust_code")

    own_model(layers="def squash(x): return x / 3")
    for command in (["eval", "--model=run"], ["predict", "--model=sent.npz", f"--input={pairs}", "--output=out"]):
        assert "--trust_code" in cli(*command, status=2).err
    assert "--trust_code" in cli(*made.pair_flags(pairs, init="sent.npz"), status=2).err
    assert "my_net" not in sys.modules

    assert "the source of my_net:Net has changed" in cli(*train, status=2).err
    assert Path("run/scores.json").read_text() == scores
    assert "has changed since run was trained" in cli("export", "--model=run", "--output=b.npz", "--trust_code").err


def test_training_keeps_a_folders_own_files(cli, pairs):
    theirs = made.write(Path("project/config.json"), "{}")
    assert "--overwrite" in cli(*made.pair_flags(pairs), "--workdir=project", status=2).err
    assert theirs.read_text() == "{}"
    cli(*made.pair_flags(pairs), "--workdir=project", "--overwrite")
    assert json.loads(theirs.read_text())["task"] == "restore"


@pytest.mark.parametrize(
    "edit",
    [
        lambda card, arrays: card["model"].update(widths=[8, 9]),
        lambda card, arrays: card["model"].update(widths=[8]),
        lambda card, arrays: card["model"].update(stride="eight"),
        lambda card, arrays: card.update(target="spot"),
        lambda card, arrays: card.update(task="restore"),
        lambda card, arrays: card.pop("model"),
        lambda card, arrays: arrays.pop("params/refiner/Dense_0/bias"),
        lambda card, arrays: arrays.update({"params/extra/kernel": np.zeros(3)}),
    ],
)
def test_a_model_file_whose_description_does_not_fit_gets_one_message(edit):
    arrays = dict(np.load(Path(__file__).parent / "format_1/detector/model.npz"))
    description = json.loads(str(arrays.pop("description")))
    edit(description["card"], arrays)
    np.savez("edited.npz", description=json.dumps(description), **arrays)
    with pytest.raises(UserError, match=r"description of edited\.npz does not fit its weights"):
        laser_jax.load("edited.npz")
