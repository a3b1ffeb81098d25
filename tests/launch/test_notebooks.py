"""The notebooks, run from top to bottom at a small size."""

import shutil
from pathlib import Path

import pytest

from tests.launch.stand_ins import LAUNCH


@pytest.mark.parametrize("name", ["detect", "restore"])
def test_a_notebook_runs_at_a_small_size(name, hasty_children, beams, pairs):
    import nbclient
    import nbformat

    notebook = nbformat.read(LAUNCH / f"{name}.ipynb", as_version=4)
    small = {"detect": {"data.window": 64, "model.widths": (8,)}, "restore": {"data.window": 8, "model.depth": 1}}[name]
    overrides = small | {"batch_size": 2, "data.on_device": True, "optimizer.name": "sgd"}
    (settings,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    data = shutil.copytree(beams if name == "detect" else pairs, "mine")
    settings.source += f"\nDATA, STEPS, SWEEP_STEPS, OVERRIDES = {data!r}, 4, 2, {overrides}"
    nbclient.NotebookClient(notebook, timeout=300).execute()
    assert len(list(Path("runs").glob("*/scores.json"))) == 3
    assert (
        sum("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])) == 2
    )
