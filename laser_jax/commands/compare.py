"""Compare runs: a table on stderr, runs.csv and a report with their curves overlaid.

Runs that differ only in their seed form one experiment, which gets a mean and a standard deviation.

Example: laser-jax compare runs/restore* --output=comparison
"""

from collections.abc import Sequence

from absl import flags

from laser_jax import comparison
from laser_jax.commands import parsing


def run(arguments: Sequence[str]) -> None:
    values = flags.FlagValues()
    flags.DEFINE_string("output", "runs/compare", "The folder for runs.csv and report.html.", flag_values=values)
    parsing.define_overwrite_flag(values)
    folders = parsing.parse(values, arguments, __doc__, takes_names=True)
    comparison.compare(folders, values.output, overwrite=values.overwrite)
