"""A third task, as a researcher would write it: reading a lamp's power from a picture that it lights."""

import dataclasses
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from laser_jax import defaults
from laser_jax.media import files, images
from laser_jax.models import modules
from laser_jax.models.card import Card
from laser_jax.models.saved import Saved
from laser_jax.report.sheets import Findings
from laser_jax.tasks import Task
from laser_jax.training import sampling
from laser_jax.training.evaluating import Scoring
from laser_jax.training.membership import Membership
from laser_jax.training.task import Evaluation, Plan, Sampler

SIDE = 8


def get_config():
    config = defaults.for_task("tests.own_task:Photometry")
    config.model.name = "tests.own_task:Meter"
    config.data.on_device = True
    return config


class Meter(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, pixels):
        colour = jnp.mean(pixels / 255, axis=(1, 2))
        return nn.Dense(1, name="head")(nn.tanh(nn.Dense(self.width, name="body")(colour)))[:, 0]


@dataclasses.dataclass(frozen=True)
class Photo:
    """Its file is named after the lamp's power, in hundredths."""

    name: str
    digest: str
    pixels: np.ndarray
    power: float


def read(folder):
    paths = sorted(Path(folder).glob("*.png"))
    return [Photo(path.name, files.digest(path), images.read(path), int(path.stem) / 100) for path in paths]


def read_run(config, earlier=None):
    return read(config.data.path), read(config.data.eval_path)


class Photometer:
    def __init__(self, saved):
        self.saved, self.net = saved, modules.build({}, saved.card.model)

    def __call__(self, image):
        return float(self.net.apply(self.saved.variables, image[None])[0])

    def initial_variables(self):
        return self.net.init(jax.random.key(0), np.zeros((1, SIDE, SIDE, 3)))


def score(photometer, photos):
    rows = [{"name": photo.name, "error": abs(photometer(photo.pixels) - photo.power)} for photo in photos]
    return Evaluation({"error": float(np.mean([row["error"] for row in rows]))}, illustrate=list, rows=rows)


class Photometry(Task):
    def __init__(self, config, earlier=None):
        train, self.val = read_run(config)
        self.card = Card(config.task, config.model.to_dict())
        self.net = modules.build({}, self.card.model)
        self.penalty = config.task_settings.get("penalty", 0.0)
        self.membership = Membership.of(train, self.val, near_copies={})
        self.data_identity = {"training images": files.combined_digest(photo.digest for photo in train)}
        powers = np.array([photo.power for photo in train], np.float32)

        def plan(step):
            records = sampling.step_rng(config.seed, step).integers(len(train), size=config.batch_size)
            return Plan(records, np.zeros((len(records), 2), int), {"power": powers[records]})

        sizes = [photo.pixels.nbytes for photo in train]
        self.sampler = Sampler(plan, lambda record: train[record].pixels, (SIDE, SIDE), sizes, len(train))

    def init(self, key):
        return self.net.init(key, np.zeros((1, SIDE, SIDE, 3)))

    def loss(self, variables, batch, key):
        powers, changed = modules.apply_in_training(self.net, variables, key, batch["pixels"])
        size = jnp.sum(variables["params"]["head"]["kernel"] ** 2)
        return {"squared": jnp.mean((powers - batch["power"]) ** 2), "penalty": self.penalty * size}, changed

    def evaluate(self, variables):
        return score(Photometer(Saved(self.card, variables)), self.val)

    @classmethod
    def load(cls, saved):
        return Photometer(saved)

    @classmethod
    def scoring(cls, model, encoding):
        return Scoring(
            read_splits=lambda path, wanted: {"val": read(path)},
            read_run=read_run,
            find_copies=lambda train, val: {},
            score=lambda photos: score(model, photos),
            built_in_data="",
        )

    @classmethod
    def check(cls, config):
        return Findings([f"{len(read(config.data.path))} photos"], samples=[], faults=[])

    @classmethod
    def predict(cls, model, sources, folder):
        with folder.table("powers.csv", ["source", "power"]) as add_row:
            for source in sources:
                add_row([source.name, model(images.read(source.path))])
        return []
