"""What `compare` prints and writes."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from laser_jax.loading import Location
from laser_jax.media import files, outputs
from laser_jax.messages import UserError, say
from laser_jax.report import page, tables
from laser_jax.runs import storage
from laser_jax.runs.folder import RunFolder
from laser_jax.training import comparing
from laser_jax.training.comparing import Experiment, Run


def compare(
    folders: Sequence[Location], output: Location = "runs/compare", *, overwrite: bool = False
) -> list[dict[str, Any]]:
    """Print a table of the runs in these folders, write it with a report, and return the rows of `runs.csv`.

    Runs that differ only in their seed form one experiment, which gets a mean and a standard deviation.
    """
    runs = _read_runs(folders)
    experiments = {f"#{number}": group for number, group in enumerate(comparing.grouped(runs), 1)}
    keys, scores = comparing.differing_keys(list(experiments.values())), comparing.score_names(runs)

    summary = _summary(experiments, keys, scores)
    caveats = comparing.caveats(list(experiments.values()))
    say("\n".join([tables.aligned(summary), "", *caveats]).rstrip())

    header = ["run", "experiment", "seed", *keys, *scores, "parameters", "training_s"]
    rows = [_row(member, label, keys, scores) for label, group in experiments.items() for member in group.runs]
    logs = {_legend(label, group, keys): [one.metrics for one in group.runs] for label, group in experiments.items()}
    about = "Each score is the mean over an experiment's runs ± their standard deviation."
    sections = [
        page.section("Experiments", page.table(summary), *map(page.paragraph, [about, *caveats])),
        page.overlaid_curves(logs),
        page.section("Runs", page.table([header, *([tables.cell(value) for value in row] for row in rows)])),
        page.config({key: value for key, value in runs[0].recipe.items() if _is_shared(key, runs)}, "Shared settings"),
    ]
    report, markdown = Path(output, "report.html"), Path(output, "experiments.md")
    with outputs.Folder(report.parent, overwrite) as folder:
        folder.claim([report, markdown])
        files.write_text(markdown, tables.markdown([list(row) for row in zip(*summary, strict=True)]))
        with folder.table("runs.csv", [tables.inert(name) for name in header]) as add_row:
            for row in rows:
                add_row(map(tables.inert, row))
        files.write_text(report, page.render(f"Comparison of {len(runs)} runs", {}, sections))
    say(f"\nCurves and each run: {report}")
    return [dict(zip(header, row, strict=True)) for row in rows]


def _read_runs(names: Sequence[Location]) -> list[Run]:
    """A pattern such as `runs/*` also matches folders that are no runs, and those are passed over."""
    runs = []
    for folder in {RunFolder(name).path: RunFolder(name) for name in names}.values():
        with storage.explained(folder.name):
            if folder.exists():
                runs.append(Run.read(folder))
            elif folder.path.exists():
                say(f"{folder.name} is no run's folder, and is left out.")
            else:
                raise UserError(f"{folder.name}: no such run.")
    if not runs:
        raise UserError("Name the runs to compare: laser-jax compare RUN RUN ... --output=FOLDER")
    return runs


def _summary(experiments: dict[str, Experiment], keys: Sequence[str], scores: Sequence[str]) -> list[list[str]]:
    """A column for each experiment."""
    groups = experiments.values()
    return [
        ["experiment", *experiments],
        *([key, *(_setting(group.recipe, key) for group in groups)] for key in keys),
        ["seeds", *(_seeds(group) for group in groups)],
        *([name, *(tables.with_spread(*group.mean_and_spread(name)) for group in groups)] for name in scores),
        ["parameters", *(f"{group.runs[0].parameters:,}" if group.runs[0].parameters else "n/a" for group in groups)],
        [
            "training time, s",
            *(f"{statistics.fmean(run.training_s for run in group.finished or group.runs):.0f}" for group in groups),
        ],
    ]


def _row(member: Run, label: str, keys: Sequence[str], scores: Sequence[str]) -> list[Any]:
    settings = [_setting(member.recipe, key) for key in keys]
    figures = [(member.scores or {}).get(name) for name in scores]
    return [member.name, label, member.seed, *settings, *figures, member.parameters, round(member.training_s, 1)]


def _legend(label: str, group: Experiment, keys: Sequence[str]) -> str:
    return " ".join([label, *(f"{key}={_setting(group.recipe, key)}" for key in keys)])


def _setting(recipe: dict[str, Any], key: str) -> str:
    return "unset" if recipe.get(key) in (None, "") else str(recipe[key])


def _is_shared(key: str, runs: Sequence[Run]) -> bool:
    return key not in comparing.DIGESTS and all(member.recipe.get(key) == runs[0].recipe[key] for member in runs)


def _seeds(group: Experiment) -> str:
    return ",".join(map(str, sorted(member.seed for member in group.finished))) or "none finished"
