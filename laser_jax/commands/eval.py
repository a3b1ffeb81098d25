"""Score a model: a table on stderr, one JSON object on stdout, and a report with pictures.

Example: laser-jax eval --model=runs/detect --input=other_frames
"""

import json
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from laser_jax import api
from laser_jax.commands import parsing
from laser_jax.media import files, outputs
from laser_jax.messages import say
from laser_jax.report import page, tables


def run(arguments: Sequence[str]) -> None:
    values = flags.FlagValues()
    parsing.define_model_flags(values)
    flags.DEFINE_string("input", None, "Labelled data. Unset: the run's validation set.", flag_values=values)
    flags.DEFINE_string("split", "val", "The part of split data: val, train, test or all.", flag_values=values)
    flags.DEFINE_string("encoding", None, "Of the label files. Unset: the model's data.encoding.", flag_values=values)
    flags.DEFINE_string("output", None, "The folder for report.html. Unset: under runs/.", flag_values=values)
    parsing.define_overwrite_flag(values)
    parsing.parse(values, arguments, __doc__, required=["model"])

    names = Path(values.model).resolve().name, Path(values.input or "validation").resolve().name
    path = Path(values.output or Path("runs", "eval", "-".join(names)), "report.html")
    options = parsing.model_options(values)
    with outputs.single_file(path, values.overwrite):
        evaluation = api.evaluate(values.model, values.input, split=values.split, encoding=values.encoding, **options)
        say(tables.as_text(evaluation.scores))
        print(json.dumps(evaluation.scores), flush=True)
        files.write_text(path, page.render(" on ".join(names), evaluation.scores, evaluation.illustrate()))
    say(f"The worst cases: {path}")
