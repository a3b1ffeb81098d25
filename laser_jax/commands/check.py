"""The verb `check`."""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from laser_jax import loading
from laser_jax.commands import configs
from laser_jax.media import images, outputs
from laser_jax.messages import UserError, say
from laser_jax.report import sheets


def run(values: flags.FlagValues, overrides: Sequence[str]) -> None:
    config, workdir = configs.chosen(values, overrides)
    findings = loading.find_task(config.task).check(config)
    print("\n".join(findings.lines), flush=True)
    if findings.samples:
        path = Path(workdir, "check.jpg")
        with outputs.single_file(path, values.overwrite):
            images.write(path, [sheets.contact_sheet(findings.samples)])
        say(f"Samples with their labels: {path}")
    if findings.faults:
        raise UserError("\nError: ".join(findings.faults))
