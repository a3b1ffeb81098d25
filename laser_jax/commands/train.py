"""Train a model. The same command carries on after a stop.

Example: laser-jax --config=detect --config.data.path=my_frames
"""

import shlex
import sys
from collections.abc import Sequence

from absl import flags

from laser_jax import api
from laser_jax.commands import parsing
from laser_jax.messages import say
from laser_jax.models import imports
from laser_jax.report import tables
from laser_jax.training import devices


def run(arguments: Sequence[str]) -> None:
    values = flags.FlagValues()
    config, workdir = parsing.parse_config(arguments, __doc__, values)
    scores = api.train(config, workdir, trust_code=values.trust_code, overwrite=values.overwrite)
    if not devices.is_lead():
        return
    say(f"\n{tables.as_text(scores)}\n\nCurves and the worst cases: {workdir}/report.html")
    model = f'"{workdir}"' if sys.platform == "win32" else shlex.quote(workdir)
    source = "FRAMES_OR_VIDEO" if config.task == "detect" else "IMAGES"
    command = f"python -m laser_jax.main predict --model={model} --input={source} --output=out"
    if imports.is_import_path(config.model.name):
        command += " --trust_code"
    say(f"Next: {command}")
