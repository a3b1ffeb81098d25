"""The verb `watch`."""

import math
from pathlib import Path
from typing import Any

from absl import flags

from laser_jax import api
from laser_jax.commands import parsing
from laser_jax.commands.options import LIMITS
from laser_jax.detect.predictor import Detector
from laser_jax.media import live
from laser_jax.messages import UserError, say
from laser_jax.monitor import running, settings, site
from laser_jax.monitor.judges import Judge, ModelJudge, SiteJudge
from laser_jax.monitor.settings import Settings
from laser_jax.monitor.status import Beam

MODEL_FLAGS = ("model", "crop", "threshold", *LIMITS)


def run(values: flags.FlagValues) -> None:
    given = {name: getattr(values, name) for name in settings.FIELDS if values[name].present}

    if not (values.site or values.model):
        raise UserError("Give --site, or --model. --help has an example of each.")
    taught = _read_site(values) if values.site else None
    chosen = Settings(**(_from_file(taught, given) if taught else {}) | given)
    if not chosen.input:
        raise UserError("Give --input. --help has an example.")
    judge: Judge = SiteJudge(taught, chosen.judge_grey).checked() if taught else _model_judge(values)
    if live.holds_password(chosen.input):
        say(f"Other users of this machine can see a command line. Put the password in {live.PASSWORD_VARIABLE}.")
    running.run(judge, chosen, chosen.camera(taught.size if taught else None), values.overwrite)


def _from_file(taught: site.Site, given: dict[str, Any]) -> dict[str, Any]:
    """A trial on a recording must not write into the live watch's record, or speak to its control room."""
    stated = taught.settings
    if not live.is_recording(given.get("input", "")) or live.is_recording(stated.get("input", "")):
        return stated
    left_out = [name for name in settings.OUTPUTS_OF_A_LIVE_WATCH if stated.get(name) and name not in given]
    if left_out:
        say(f"The input is a recording, so the site file's {', '.join(left_out)} go unused. A flag turns each on.")
    return {name: value for name, value in stated.items() if name not in left_out}


def _read_site(values: flags.FlagValues) -> site.Site:
    if stray := [name for name in MODEL_FLAGS if values[name].present]:
        raise UserError(
            f"--{stray[0]} does nothing with --site. A site's beams and limits are in its file, and a model is for "
            "`teach`."
        )
    return site.read(Path(values.site))


def _model_judge(values: flags.FlagValues) -> ModelJudge:
    detector = api.load(values.model, **parsing.model_options(values))
    if not isinstance(detector, Detector):
        raise UserError(f"{values.model} restores images, and watch needs a detector.")
    if not detector.target.has_length:
        if values.min_length or values.max_length < math.inf:
            raise UserError("A spot has no length. Leave out --min_length and --max_length.")
    elif not values["min_length"].present and values.max_length == math.inf:
        raise UserError(
            "With no limit, a beam of any length would be ok. Give --min_length, or --min_length=0 for that."
        )
    if not values.min_coverage <= 1:
        raise UserError("--min_coverage is a share, from 0 to 1.")
    return ModelJudge(detector, Beam("beam_1", values.min_length, values.max_length, values.min_coverage))
