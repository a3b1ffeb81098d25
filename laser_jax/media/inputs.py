"""What `--input` names, and a name in `--output` for each file that replaces no input and no other output."""

import dataclasses
import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from laser_jax.media import files, images, video
from laser_jax.messages import UserError, progress

RECORD = ".laser_jax_outputs.json"  # Names the files in an output folder that a later command may replace.


@dataclasses.dataclass(frozen=True)
class Source:
    path: Path
    name: Path  # From the folder that was given, so that subfolders are kept.

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() not in images.SUFFIXES


def find(path: Path, skip: Path | None = None) -> list[Source]:
    """The file itself, or the images and videos in a folder and below it, except those in the folder `skip`."""
    if path.is_file():
        return [Source(path, Path(path.name))]
    if not path.is_dir():
        raise UserError(f"{path}: no such file or folder.")
    found = files.listing(path, images.SUFFIXES | video.SUFFIXES, deep=True)
    if skip and path.resolve() in skip.resolve().parents:
        found = [file for file in found if not file.resolve().is_relative_to(skip.resolve())]
    if not found:
        raise UserError(f"{path} holds no images or videos.")
    return [Source(file, file.relative_to(path)) for file in found]


def output_paths(sources: Sequence[Source], output: Path, suffix: Callable[[Source], str]) -> list[Path]:
    """`<stem><suffix>`, or `<name><suffix>` where two sources would share that, as `a.jpg` and `a.png` do."""
    short = [source.name.with_name(source.name.stem + suffix(source)) for source in sources]
    uses = Counter(str(name).casefold() for name in short)
    taken = {name for name, count in uses.items() if count == 1}
    paths = []
    for source, name in zip(sources, short, strict=True):
        if uses[str(name).casefold()] > 1:
            name = source.name.with_name(source.name.name + suffix(source))
            while str(name).casefold() in taken:
                name = name.with_stem(name.stem + "_")
            taken.add(str(name).casefold())
        paths.append(output / name)
    return paths


def claim(paths: Sequence[Path], sources: Sequence[Source], output: Path) -> None:
    """Refuse to write among the inputs, or over any file that is not an earlier output."""
    given = {source.path.resolve() for source in sources}
    folders = {path.parent for path in given}
    ours = set(files.read_json(output / RECORD)) if (output / RECORD).is_file() else set()
    names = [path.relative_to(output).as_posix() for path in paths]
    for path, name in zip(paths, names, strict=True):
        if path.resolve() in given or (path.resolve().parent in folders and (len(given) > 1 or path.exists())):
            raise UserError(f"--output={output} would write {path.name} among the inputs. Choose another folder.")
        if path.exists() and name not in ours:
            raise UserError(
                f"--output={output} would replace {path}, which is no earlier output. Choose another folder."
            )
    files.write_text(output / RECORD, json.dumps(sorted(ours.union(names))))


def work_through(sources: Sequence[Source], paths: Sequence[Path], work: Callable[[Source, Path], None]) -> list[str]:
    """Do every file, though some fail, and return the faults. If all fail, raise them."""
    faults = []
    for source, path in progress(zip(sources, paths, strict=True), "Predicting", len(sources)):
        try:
            work(source, path)
        except (UserError, OSError) as error:
            faults.append(str(error) if str(source.path) in str(error) else f"{source.path}: {error}")
    if len(faults) == len(sources):
        raise UserError("\nError: ".join(faults))
    return faults
