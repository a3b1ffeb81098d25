"""What `--input` names, and a name of its own in `--output` for each file."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from laser_jax.media import files, images, video
from laser_jax.messages import UserError, progress, say, some


@dataclasses.dataclass(frozen=True)
class Source:
    path: Path
    name: Path  # From the folder that was given, so that subfolders are kept.

    @functools.cached_property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in video.SUFFIXES or images.is_moving_picture(self.path)


def find(path: Path, skip: Path | None = None) -> list[Source]:
    """The file itself, or the images and videos in a folder and below it, except those in the folder `skip`."""
    if path.is_file():
        return [Source(path, Path(path.name))]
    if not path.is_dir():
        raise UserError(f"{path}: no such file or folder.")
    found = files.listing(path, None, deep=True)
    if skip and path.resolve() in skip.resolve().parents:
        found = [file for file in found if not file.resolve().is_relative_to(skip.resolve())]
    known = images.SUFFIXES | video.SUFFIXES
    sources = [Source(file, file.relative_to(path)) for file in found if file.suffix.lower() in known]
    others = Counter(file.suffix.lower() or "with no ending" for file in found if file.suffix.lower() not in known)
    if others:
        kinds = some([f"{count} {suffix}" for suffix, count in others.most_common()], most=6)
        say(f"Left out {others.total()} of the {len(found)} files in {path}, as neither image nor video: {kinds}.")
    if not sources:
        raise UserError(f"{path} holds no images or videos.")
    return sources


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
