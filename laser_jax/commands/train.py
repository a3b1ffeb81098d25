"""The verb `train`."""

import shlex
import sys
from collections.abc import Sequence

from absl import flags

from laser_jax import api, loading
from laser_jax.commands import configs
from laser_jax.messages import say
from laser_jax.report import tables
from laser_jax.runs import best, origins
from laser_jax.runs.folder import BEST_MODEL, RunFolder
from laser_jax.training import devices


def run(values: flags.FlagValues, overrides: Sequence[str]) -> None:
    config, workdir = configs.chosen(values, overrides)
    scores = api.train(config, workdir, trust_code=values.trust_code, overwrite=values.overwrite)
    if not devices.is_lead():
        return
    say(f"\n{tables.as_text(scores)}\n\nThe report, with the worst cases: {workdir}/report.html")
    model = f'"{workdir}"' if sys.platform == "win32" else shlex.quote(workdir)
    source = loading.find_task(config.task).predicts_on
    command = f"python -m laser_jax.main predict --model={model} --input={source} --output=out"
    if origins.model_code(config):
        command += " --trust_code"
    if config.keep_best and (RunFolder(workdir).path / BEST_MODEL).exists():
        say(f"{best.describe(RunFolder(workdir))} The scores above are the last step's.")
        command += " --step=best"
    say(f"Next: {command}")
