"""A run's folder: what it records of the recipe and the data, and whether a command may carry on in it."""

import contextlib
import copy
import dataclasses
import json
import os
import shlex
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import filelock
from etils import epath
from flax import traverse_util
from ml_collections import ConfigDict

from laser_jax import defaults
from laser_jax.media import files
from laser_jax.messages import UserError, say
from laser_jax.models.card import Card
from laser_jax.models.saved import FORMAT_VERSION, checked_format, described_by
from laser_jax.runs import origins, upgrade

BEST_MODEL, SPLIT = "best.npz", "split.json"
# Besides run.json.
WRITTEN_FILES = ("config.json", "metrics.jsonl", "scores.json", "report.html", SPLIT, BEST_MODEL)


@dataclasses.dataclass(frozen=True)
class Origin:
    """What a config does not tell of its run. The first three are digests of what it only names.

    None stands for one that does not apply or is not known.
    """

    init: str | None = None
    model_source: str | None = None  # Of the user's own task, target and net.
    recipe_source: str | None = None  # Of the user's own loss and optimiser.
    started_from: str | None = None  # In words. `init=auto` may mean a bundled model or none.
    unread_keys: Sequence[str] = ()
    own_dataset: bool = False


class RunFolder:
    """Lies on a disk or in a `gs://` bucket."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.remote = "://" in os.fspath(path)
        if self.remote and not os.fspath(path).startswith("gs://"):
            raise UserError(f"{path}: a run's folder lies on a disk or in a gs:// bucket.")
        self.path = epath.Path(path if self.remote else Path(path).expanduser().resolve())
        self.checkpoints = self.path / "checkpoints"
        self.name = os.fspath(path)

    def exists(self) -> bool:
        return (self.path / "run.json").exists()

    def refuse_foreign_files(self) -> None:
        """A folder that is no run yet may hold someone's own files under the names that a run writes."""
        taken = [name for name in WRITTEN_FILES if (self.path / name).exists()]
        if taken and not self.exists():
            raise UserError(
                f"{self.name} is no run's folder, and training would replace its {' and '.join(taken)}. "
                "Choose another --workdir, or add --overwrite."
            )

    def read(self, name: str) -> Any:
        try:
            return json.loads((self.path / name).read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError) as error:
            raise UserError(f"{self.path / name} is missing or damaged ({error}). Restore it from a copy.") from None

    def description(self) -> dict[str, Any]:
        """`run.json`: the format's version, the model's card, the data's identity and the run's origin."""
        return checked_format(self.read("run.json"), self.name)

    def origin(self) -> Origin:
        return Origin(**self.description().get("origin", {}))

    def config(self) -> ConfigDict:
        """The run's config, as it would be written today."""
        return ConfigDict(upgrade.upgraded(self.read("config.json")))

    def card(self) -> Card:
        description = self.description()
        with described_by(self.name):
            return Card.from_json(description["card"])

    def continuing(self, config: ConfigDict) -> ConfigDict:
        """The config to resume with. A key that the run predates keeps the run's behaviour, unless the user set it."""
        config = copy.deepcopy(config)
        given, default = flatten(config.to_dict()), flatten(defaults.for_task(config.task).to_dict())
        for key, value in self._implied_values().items():
            if key in given and given[key] == default[key]:
                config.update_from_flattened_dict({key: value})
        if config.init == "auto" and not self.read("config.json")["init"]:  # Random weights are one of its choices.
            config.init = ""
        return config

    def _implied_values(self) -> dict[str, Any]:
        """The value that the run has for each key that its `config.json` lacks."""
        return upgrade.implied_values(self.read("config.json"))

    def write(self, name: str, text: str) -> None:
        if self.remote:  # An object appears whole by itself.
            (self.path / name).write_text(text, encoding="utf-8")
        else:
            files.write_text(Path(self.path, name), text)

    def write_bytes(self, name: str, content: bytes) -> None:
        if self.remote:
            (self.path / name).write_bytes(content)
        else:
            with files.atomic_write(Path(self.path, name)) as partial:
                partial.write_bytes(content)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=2) + "\n")

    def record(
        self, config: Mapping[str, Any], card: Card, data: Mapping[str, Any], origin: Origin, resumed: bool
    ) -> None:
        """Write `config.json` and `run.json`. A resumed run goes on lacking the keys that it predates."""
        if resumed:
            config = _without_keys(config, self._implied_values().keys() - defaults.LOCATIONS - defaults.FREE_ON_RESUME)
            origin = dataclasses.replace(
                self.origin(), model_source=origin.model_source, recipe_source=origin.recipe_source
            )
        description = {"card": card.as_json(), "data": data, "origin": dataclasses.asdict(origin)}
        self.write_json("run.json", {"format_version": FORMAT_VERSION, **description})
        self.write_json("config.json", config)

    def forget_results(self) -> None:
        """Scores describe the last step, so they go when a run moves on."""
        for name in ("scores.json", "report.html"):
            (self.path / name).unlink(missing_ok=True)

    def check_same_run(self, config: Mapping[str, Any], data: Mapping[str, Any], origin: Origin) -> None:
        """Refuse to mix two recipes, two versions of a model, or two sets of data, in one run."""
        identity = self.description()["data"]
        before, now = (flatten(json.loads(json.dumps(tree))) for tree in (self.config().to_dict(), config))
        recorded = self.origin()
        compares_weights = bool(recorded.init and origin.init)
        for settings in (before, now):  # `init` may have moved. If it has gone, only its name is left to compare.
            settings["init"] = "" if compares_weights else PureWindowsPath(settings["init"]).name
        changed_keys = [
            key
            for key in sorted((before.keys() | now.keys()) - {*defaults.LOCATIONS, *origin.unread_keys})
            if before.get(key) != now.get(key) and not defaults.is_free_on_resume(key)
        ]
        changes = [f"{key} was {before.get(key)!r} and is now {now.get(key)!r}" for key in changed_keys]
        if compares_weights and recorded.init != origin.init:
            changes.append(f"it started from other weights than those in {config['init']}")
        if recorded.model_source and origin.model_source and recorded.model_source != origin.model_source:
            changes.append(f"the source of {' or '.join(origins.model_code(config))} has changed")
        if recorded.recipe_source and origin.recipe_source and recorded.recipe_source != origin.recipe_source:
            changes.append(f"the source of {' or '.join(origins.recipe_code(config))} has changed")
        if recorded.own_dataset != origin.own_dataset:
            changes.append(
                f"it trained on {'a dataset of your own' if recorded.own_dataset else 'the data of its config'}"
            )
        changed_data = [key for key in data if identity.get(key) != data[key]]
        is_built_in = all(not now.get(key) or now[key] in defaults.BUILT_IN_SETS for key in defaults.LOCATIONS)
        same_places = all(before.get(key) == now.get(key) for key in defaults.LOCATIONS)
        if changed_data and not changes and same_places and is_built_in and not origin.own_dataset:
            say(f"The built-in set has changed since {self.name} began. The run carries on with today's.")
            return
        if changed_data and not changes and same_places and not (self.path / SPLIT).exists():
            say(f"{self.name} does not list what it held out. It carries on with today's split of its data.")
            return
        changes = changes or [f"the data's {key} changed" for key in changed_data]
        if changes:
            message = f"{self.name} holds a different run: {'; '.join(changes)}. Give the new run its own --workdir."
            if len(changes) == len(changed_keys) and (flags := self._flags_to_resume(changed_keys, config)):
                message += f" Or resume this one with: {flags}"
            raise UserError(message)

    def _flags_to_resume(self, changed_keys: Sequence[str], config: Mapping[str, Any]) -> str:
        """Flags that put the keys back. There are none if a key would have to be removed or unset."""
        stored = flatten(self.config().to_dict())
        keys = [*changed_keys, "num_steps"] if stored["num_steps"] != config["num_steps"] else changed_keys
        if "model.name" in keys:  # The stored model passes over the keys of today's.
            keys = [key for key in keys if key in stored or not key.startswith("model.")]
        if any(stored.get(key) is None for key in keys):
            return ""
        values = [tuple(stored[key]) if isinstance(stored[key], list) else stored[key] for key in keys]
        return shlex.join(f"--config.{key}={value}" for key, value in zip(keys, values, strict=True))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against a second run. The system drops the lock if the process dies."""
        if self.remote:  # A bucket has no locks, so this guards against runs on the same machine only.
            path = Path(tempfile.gettempdir(), f"laser_jax-{files.combined_digest([self.path])}.lock")
        else:
            path = Path(self.path, ".lock")
        lock = filelock.FileLock(path)
        try:
            _acquire(lock, path)
        except filelock.Timeout:
            stale = f" If none is, delete {path}." if isinstance(lock, filelock.SoftFileLock) else ""
            raise UserError(
                f"Another run is training in {self.name}. Stop it, or choose another --workdir.{stale}"
            ) from None
        try:
            yield
        finally:
            lock.release()


def _acquire(lock: filelock.BaseFileLock, path: Path) -> None:
    """Without `flock`, the lock is a file that a killed run leaves. Slurm requeues only a dead job."""
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        if not (isinstance(lock, filelock.SoftFileLock) and os.environ.get("SLURM_RESTART_COUNT", "0") != "0"):
            raise
        path.unlink(missing_ok=True)
        lock.acquire(blocking=False)


def flatten(tree: Mapping[str, Any]) -> dict[str, Any]:
    """A config's values by their dotted keys, such as `data.path`."""
    return traverse_util.flatten_dict(dict(tree), sep=".")


def _without_keys(tree: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    flat = traverse_util.flatten_dict(tree, keep_empty_nodes=True, sep=".")
    return traverse_util.unflatten_dict({key: value for key, value in flat.items() if key not in keys}, sep=".")
