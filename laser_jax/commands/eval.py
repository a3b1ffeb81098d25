"""The verb `eval`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from absl import flags

from laser_jax import api, defaults
from laser_jax.commands import parsing
from laser_jax.media import files, outputs
from laser_jax.messages import UserError, say
from laser_jax.report import page, tables
from laser_jax.runs.folder import RunFolder, flatten
from laser_jax.training.task import Evaluation

TABLE = "scores.csv"
LONGEST_FOLDER_NAME = 100


def run(values: flags.FlagValues) -> None:
    model_name, sets = Path(values.model).resolve().name, _named_sets(values.input)
    folder_name = "-".join([model_name, *(Path(name).name for name in sets)])[:LONGEST_FOLDER_NAME]
    report = Path(values.output or Path("runs", "eval", folder_name), "report.html")
    with outputs.Folder(report.parent, values.overwrite) as folder:
        folder.check([report, folder.path / TABLE])
        options = parsing.model_options(values)
        found = api.evaluate_sets(
            values.model, list(sets.values()), split=values.split, encoding=values.encoding, **options
        )
        evaluations = dict(zip(sets, found, strict=True))
        scores = {name: evaluation.scores for name, evaluation in evaluations.items()}
        if len(found) == 1:
            say(tables.as_text(found[0].scores))
            print(json.dumps(found[0].scores), flush=True)
        else:
            say(tables.sets_as_text(scores))
            print(json.dumps(scores), flush=True)
        _write_rows(folder, evaluations)
        title = f"{model_name} on {', '.join(sets)}"
        files.write_text(report, _report(title, values, evaluations))
    say(f"The worst cases: {report}")


def _named_sets(paths: Sequence[str] | None) -> dict[str, str | None]:
    """A set goes by its folder's name or, where two share that, by its path."""
    if not paths:
        return {"validation": None}
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise UserError("--input names one set twice. Give each once.")
    names = [Path(path).resolve().name for path in paths]
    return dict(zip(names if len(set(names)) == len(names) else paths, paths, strict=True))


def _write_rows(folder: outputs.Folder, evaluations: Mapping[str, Evaluation]) -> None:
    rows = [{"set": name, **row} for name, evaluation in evaluations.items() for row in evaluation.rows]
    if columns := list(dict.fromkeys(column for row in rows for column in row)):
        with folder.table(TABLE, columns) as add_row:
            for row in rows:
                add_row(tables.inert(row.get(column)) for column in columns)


def _report(title: str, values: flags.FlagValues, evaluations: Mapping[str, Evaluation]) -> str:
    changed = [name for name in parsing.model_options(values) if values[name].value != values[name].default]
    facts = {
        "Model": " ".join([values.model, *(f"--{name}={values[name].value}" for name in changed)]),
        "Scored on": f"{', '.join(values.input or ['its own data'])} (split: {values.split})",
    }
    closing = []
    if (model_run := RunFolder(values.model)).exists():
        config = model_run.config()
        data = " and ".join(defaults.training_sources(config)) or "the built-in set"
        facts |= {"Config": config.name or "not recorded", "Trained on": data}
        closing = [page.config(flatten(config.to_dict()))]
    if len(evaluations) == 1:
        (evaluation,) = evaluations.values()
        return page.render(title, evaluation.scores, [*evaluation.illustrate(), *closing], facts)
    scores = {name: evaluation.scores for name, evaluation in evaluations.items()}
    sections = [page.section("Scores", page.table(tables.by_set(scores)), page.paragraph(tables.ABOUT_INTERVALS))]
    for name, evaluation in evaluations.items():
        sections += [page.part(name), page.scores_section(evaluation.scores), *evaluation.illustrate()]
    return page.render(title, {}, [*sections, *closing], facts)
