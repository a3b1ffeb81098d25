"""The notebooks, run from top to bottom at a small size, and their install cell against a stand-in pip."""

import importlib.metadata
import importlib.util
import json
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests import made
from tests.launch.stand_ins import LAUNCH

REQUIREMENTS = tomllib.loads((LAUNCH.parent / "pyproject.toml").read_text())["project"]["dependencies"]

# What two generations of Colab hold of the packages that the install cell keeps, or that a kernel has usually loaded.
SHARED = {"numpy": "2.1.3", "scipy": "1.16.3", "matplotlib": "3.10.0", "pillow": "11.3.0", "tqdm": "4.67.3"}
COLABS = [
    SHARED | {"jax": "0.7.2", "tensorflow": "2.20.0", "absl-py": "1.4.0", "protobuf": "5.29.6"},
    SHARED | {"jax": "0.11.1", "tensorflow": "2.21.0", "absl-py": "2.0.0", "protobuf": "6.33.6"},
]


def install_cell(name):
    return "".join(json.loads((LAUNCH / f"{name}.ipynb").read_text())["cells"][1]["source"])


@pytest.mark.parametrize("colab", COLABS)
def test_the_bounds_admit_what_colab_has(colab):
    bounds = {requirement.name: requirement.specifier for requirement in map(Requirement, REQUIREMENTS)}
    assert [name for name, version in colab.items() if version not in bounds[name]] == []


def test_the_install_cell_keeps_jax_tensorflow_and_what_is_loaded(monkeypatch):
    installed = {"jax": "0.7.2", "jaxlib": "0.7.2", "tensorflow": "2.20.0", "loaded": "1.0", "not_loaded": "1.0"}
    commands, constraints = [], []

    def pip(command, **options):
        commands.append(command)
        for argument in command:
            if argument.startswith("--constraint="):
                constraints.extend(Path(argument.partition("=")[2]).read_text().split())
        report = {"install": [{"metadata": {"requires_dist": [*REQUIREMENTS, "torch; extra == 'bench'"]}}]}
        return subprocess.CompletedProcess(command, 0, json.dumps(report), "")

    with monkeypatch.context() as colab:
        colab.setitem(sys.modules, "loaded", types.ModuleType("loaded"))
        colab.setattr(importlib.metadata, "packages_distributions", lambda: {name: [name] for name in installed})
        colab.setattr(importlib.metadata, "version", installed.get)
        colab.setattr(importlib.util, "find_spec", lambda name: None)
        colab.setattr(subprocess, "run", pip)
        with pytest.raises(FileNotFoundError, match="It needs a git address"):
            exec(install_cell("detect").replace("/content/laser_jax", "nowhere"), {})
        exec(install_cell("detect").replace("/content/laser_jax", "."), {})

    assert sorted(constraints) == ["jax==0.7.2", "jaxlib==0.7.2", "loaded==1.0", "tensorflow==2.20.0"]
    _, dependencies, package = commands
    names = {Requirement(line).name for line in dependencies[5:]}
    assert {"flax", "tensorflow"} <= names and not {"tensorflow-cpu", "torch"} & names
    assert package[-2:] == ["--no-deps", "."]
    assert install_cell("restore") == install_cell("detect")


def few_beams(root):
    """Frames of one size, as each size is compiled for."""
    rows = ["file,x1,y1,x2,y2"]
    for number in range(8):
        ends = [(10, 8 + 6 * number), (50, 56 - 5 * number)]
        made.save(root / f"{number}.png", made.frame((64, 64), [ends], seed=number))
        rows.append(",".join(map(str, [f"{number}.png", *ends[0], *ends[1]])))
    made.write(root / "labels.csv", "\n".join(rows))


@pytest.mark.parametrize(("name", "pictures"), [("detect", 2), ("restore", 1)])
def test_a_notebook_runs_at_a_small_size(name, pictures, hasty_children):
    import nbclient
    import nbformat

    notebook = nbformat.read(LAUNCH / f"{name}.ipynb", as_version=4)
    small = {"detect": {"data.window": 64, "model.widths": (8, 8)}, "restore": {"data.window": 8, "model.depth": 1}}[
        name
    ]
    overrides = small | {"batch_size": 2, "data.on_device": True, "optimizer.name": "sgd"}
    (settings,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    {"detect": few_beams, "restore": made.pair_set}[name](Path("mine"))
    # With equal steps, the sweep finds the built-in model compiled.
    settings.source += f"\nDATA, STEPS, SWEEP_STEPS, SEEDS, OVERRIDES = 'mine', 2, 2, [0], {overrides}"
    nbclient.NotebookClient(notebook, timeout=300).execute()

    assert len(list(Path("runs").rglob("scores.json"))) == 3
    compared = made.rows(Path(f"runs/{name}-mine-comparison/runs.csv"))
    assert sorted("__main__:MyNet" in row.values() for row in compared) == [False, True]
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in data for data in shown) == pictures
    assert sum("<iframe" in data.get("text/html", "") for data in shown) == 2
