"""Data sets by their TFDS name, unpacked once into plain files, which training can read in any order."""

import contextlib
import io
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
from PIL import Image

from laser_jax import defaults, runtime
from laser_jax.messages import UserError, progress, say
from laser_jax.runs import splits

Examples = Iterator[dict[str, Any]]  # Images in them are still encoded.
Unpack = Callable[[Examples, Any, Path], None]  # Given a split's examples and the set's info, fills a folder.


def locate(path: str, kind: str, unpack: Unpack) -> Path:
    """The file or folder at `path`, or else a folder with the splits of the TFDS set so named."""
    if Path(path).expanduser().exists():
        return Path(path).expanduser()
    builder = _builder(path)
    folder = runtime.cache_folder() / kind / re.sub(r"\W+", "-", "-".join(Path(builder.data_dir).parts[-3:]))
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_name(f".{folder.name}.lock")):
        prepared = Path(builder.data_dir, "dataset_info.json")
        rebuilt = folder.exists() and prepared.exists() and prepared.stat().st_mtime > folder.stat().st_mtime
        incomplete = prepared.exists() and not all((folder / name).exists() for name in _splits(builder))
        if rebuilt or incomplete or not folder.exists():
            partial = folder.with_name(f".{folder.name}")
            for stale in (partial, folder):
                shutil.rmtree(stale, ignore_errors=True)
            _unpack(builder, unpack, partial)
            partial.rename(folder)
    return folder


def save_image(encoded: bytes, folder: Path, number: int) -> Path:
    with Image.open(io.BytesIO(encoded)) as image:
        path = folder / f"{number}.{str(image.format).lower()}"
    folder.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded)
    return path


def _builder(name: str) -> Any:
    """Not `tfds.builder`: given a mistyped folder, that would search the community index on the network."""
    if re.fullmatch(r"[a-z]\w*(/[\w.-]+)?(:[\d.*]+)?", name):
        runtime.silence_native_logs()
        import tensorflow_datasets as tfds

        from laser_jax.synthetic.builders import BUILDERS

        tfds.core.utils.gcs_utils._is_gcs_disabled = True  # Its constructors would look for metadata in a bucket.
        if name in defaults.BUILT_IN_SETS:
            return BUILDERS[defaults.BUILT_IN_SETS[name]]()
        with contextlib.suppress(tfds.core.registered.DatasetNotFoundError):
            return tfds.core.read_only_builder.builder_from_files(name)
        with contextlib.suppress(tfds.core.registered.DatasetNotFoundError, ValueError):
            dataset, options = tfds.core.naming.parse_builder_name_kwargs(name)
            return tfds.core.registered.imported_builder_cls(dataset.name)(**options)
    raise UserError(f"{name}: no such file or folder, and no TFDS data set of that name. Check the path.")


def _splits(builder: Any) -> dict[str, str]:
    """The set's own name for each of our folders that it has a split for."""
    own_names = builder.info.splits
    found = {split: [name for name in names if name in own_names] for split, names in splits.NAMES.items()}
    return {split: names[0] for split, names in found.items() if names}


def _unpack(builder: Any, unpack: Unpack, folder: Path) -> None:
    runtime.import_tensorflow()
    import tensorflow_datasets as tfds

    if not builder.is_prepared():
        say(f"Preparing {builder.name}, once, in {builder.data_dir}")
        tfds.disable_progress_bar()
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        except (OSError, tfds.download.DownloadError) as error:
            raise UserError(f"TFDS can't prepare {builder.name}: {error}") from None
    features: Mapping[str, Any] = builder.info.features
    encoded = {key: tfds.decode.SkipDecoding() for key in features if isinstance(features[key], tfds.features.Image)}
    for name, split in _splits(builder).items():
        examples = builder.as_dataset(split=split, decoders=encoded).as_numpy_iterator()
        (folder / name).mkdir(parents=True)
        unpack(iter(progress(examples, f"Unpacking {split}")), builder.info, folder / name)
    if not folder.exists():
        raise UserError(f"The TFDS set {builder.name} has no train, validation or test split.")
