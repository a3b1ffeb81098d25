"""Orbax checkpoints: written in the background, the latest few kept, each checked as it is read."""

import os
import tempfile
import zlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from laser_jax.messages import UserError, say
from laser_jax.models import saved
from laser_jax.runs import storage
from laser_jax.runs.folder import RunFolder


class Checkpoints:
    """The `checkpoints` folder of a run in training. Each step holds the variables, the optimiser and checksums."""

    def __init__(self, folder: epath.Path, keep: int) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(keep), cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    def save(self, step: int, items: Mapping[str, Any]) -> None:
        """Start a save, unless a value is not finite: the last good checkpoint must stay the last."""
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(items)):
            raise FloatingPointError(step)
        checksums = {name: _checksum(tree) for name, tree in items.items()}
        trees = {name: ocp.args.StandardSave(tree) for name, tree in items.items()}
        self._guarded(
            self._manager.save, step, args=ocp.args.Composite(**trees, checksums=ocp.args.JsonSave(checksums))
        )

    def close(self) -> None:
        self._guarded(self._manager.close)

    def _guarded(self, action: Any, *args: Any, **kwargs: Any) -> None:
        try:
            action(*args, **kwargs)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            reason = str(error).partition(" [")[0]
            raise UserError(
                f"Can't write a checkpoint to {self._folder} ({reason}). The earlier ones are intact: "
                "free some space or restore access, and the same command resumes."
            ) from None


def steps(folder: epath.Path) -> list[int]:
    """The finished checkpoints, oldest first."""
    return sorted(ocp.utils.checkpoint_steps(folder)) if folder.exists() else []


def read_newest(folder: epath.Path, templates: Mapping[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
    """The newest sound checkpoint's step and items, in host memory. Besides variables, each needs a template."""
    found = steps(folder)
    for step in reversed(found):
        if (items := _read_if_sound(folder / str(step), templates or {})) is not None:
            return step, items
        say("Going back to the one before.")
    if not found:
        raise UserError(f"{folder.parent} has no checkpoint yet. Train it first.")
    raise UserError(f"Every checkpoint in {folder} is damaged. Restore a copy, or train again in a new --workdir.")


def read_model(run: RunFolder, step: int | None = None) -> saved.Saved:
    """The model at one of the run's checkpoints, or at its newest."""
    card = run.card()
    if step is None:
        step, items = read_newest(run.checkpoints)
        if step < (planned := run.read("config.json")["num_steps"]):
            say(f"{run.name} is unfinished, at step {step} of {planned}. Its train command resumes it.")
        return saved.Saved(card, items["variables"])
    if step not in (kept := steps(run.checkpoints)):
        raise UserError(f"{run.name} has no checkpoint at step {step}. It has: {', '.join(map(str, kept)) or 'none'}.")
    if (items_at_step := _read_if_sound(run.checkpoints / str(step), {})) is None:
        raise UserError(f"Choose another step of {run.name}.")
    return saved.Saved(card, items_at_step["variables"])


def set_aside_after(folder: epath.Path, step: int) -> None:
    """Move damaged checkpoints out of the way of the steps that will replace them."""
    for damaged in (later for later in steps(folder) if later > step):
        (folder / str(damaged)).rename(folder.parent / f"damaged-checkpoint-{damaged}-{os.getpid()}")


def _read_if_sound(path: epath.Path, templates: Mapping[str, Any]) -> dict[str, Any] | None:
    """A copy is read. So a fault of the network or of access comes up first, and can't be taken for damage."""
    with tempfile.TemporaryDirectory() as scratch:
        storage.copy_folder(path, copy := epath.Path(scratch, path.name))
        try:
            return _read(copy, templates)
        except MemoryError:
            raise
        except Exception as error:  # Damage shows as whatever the layer that meets it raises.
            say(f"Checkpoint {path} is damaged ({type(error).__name__}).")
            return None


def _read(path: epath.Path, templates: Mapping[str, Any]) -> dict[str, Any]:
    checksums = ocp.JsonCheckpointHandler().restore(path / "checksums")
    handler = ocp.PyTreeCheckpointHandler()
    templates = {**templates, "variables": handler.metadata(path / "variables").tree}
    items = {}
    for name, template in templates.items():
        # As numpy arrays, the values owe nothing to the devices that saved them.
        as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), template)
        items[name] = handler.restore(path / name, args=ocp.args.PyTreeRestore(template, restore_args=as_numpy))
        if _checksum(items[name]) != checksums[name]:
            raise ValueError(f"wrong checksum of {name}")
    return items


def _checksum(tree: Any) -> int:
    total = 0
    for leaf in jax.tree.leaves(tree):
        total = zlib.crc32(np.ascontiguousarray(leaf).data, total)
    return total
