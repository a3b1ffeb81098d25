"""The verb `compare`."""

from collections.abc import Sequence

from absl import flags

from laser_jax import comparison


def run(values: flags.FlagValues, folders: Sequence[str]) -> None:
    comparison.compare(folders, values.output, overwrite=values.overwrite)
