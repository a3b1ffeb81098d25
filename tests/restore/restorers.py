"""Restorers and tasks that need no training."""

import jax
import numpy as np

import laser_jax
from laser_jax.models.card import Card
from laser_jax.models.saved import Saved
from laser_jax.restore import nets
from laser_jax.restore.predictor import Restorer
from laser_jax.restore.preparation import Preparation
from laser_jax.restore.task import RestorationTask


def random_restorer(model, side=48, ensemble=False, **preparation):
    card = Card("restore", model, settings={"preparation": Preparation(**preparation).as_json()})
    shapes = jax.eval_shape(nets.build(card).init, jax.random.key(0), np.zeros((1, side, side, 1), np.float32))
    rng = np.random.default_rng(0)
    variables = jax.tree.map(lambda leaf: rng.normal(0, 0.2, leaf.shape).astype(np.float32), shapes)
    return Restorer(Saved(card, variables), ensemble=ensemble)


def config_for(name, **keys):
    config = laser_jax.get_config(name)
    config.update_from_flattened_dict({key.replace("__", "."): value for key, value in keys.items()})
    return config


def task_for(name, **keys):
    return RestorationTask(config_for(name, **keys))
