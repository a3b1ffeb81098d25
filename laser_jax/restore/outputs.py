"""What `predict` writes for a restorer."""

from collections.abc import Sequence
from pathlib import Path

from laser_jax.media import images, inputs, outputs, recoding
from laser_jax.media.inputs import Source
from laser_jax.restore.predictor import Restorer

FLOAT_SUFFIXES = {".pfm", ".fit", ".fits"}  # These may hold floating-point pixels, which a PNG can't.


def write_all(restorer: Restorer, sources: Sequence[Source], folder: outputs.Folder) -> list[str]:
    """Restore each file, and return the faults of those that failed."""

    def write(source: Source, path: Path) -> None:
        if source.is_video:
            recoding.recode(source.path, path, restorer)
        else:
            _write_image(restorer, source.path, path)

    paths = inputs.output_paths(sources, folder.path, _suffix)
    folder.claim(paths)
    return inputs.work_through(sources, paths, write)


def _suffix(source: Source) -> str:
    if source.is_video:
        return ".mp4"
    if source.path.suffix.lower() in images.TIFF_SUFFIXES:
        return source.path.suffix
    return ".tif" if source.path.suffix.lower() in FLOAT_SUFFIXES else ".png"


def _write_image(restorer: Restorer, source: Path, path: Path) -> None:
    levels = images.stack_levels(source)
    layout = images.read_layout(source, restorer.preparation.scale)
    images.write(
        path, (restorer(page, levels) for page in images.read_pages(source)), layout, images.read_profile(source)
    )
