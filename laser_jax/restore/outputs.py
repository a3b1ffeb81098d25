"""What `predict` writes for a restorer."""

from collections.abc import Sequence
from pathlib import Path

from laser_jax.media import images, inputs, video
from laser_jax.media.inputs import Source
from laser_jax.messages import progress
from laser_jax.restore.predictor import Restorer


def write_all(restorer: Restorer, sources: Sequence[Source], output: Path) -> list[str]:
    """Restore each file, and return the faults of those that failed."""

    def suffix(source: Source) -> str:
        is_tiff = source.path.suffix.lower() in images.TIFF_SUFFIXES
        return ".mp4" if source.is_video else source.path.suffix if is_tiff else ".png"

    def write(source: Source, path: Path) -> None:
        if source.is_video:
            with video.writer(path) as add:
                for frame in progress(video.read(source.path), source.path.name):
                    add(images.to_rgb(restorer(frame.pixels())), frame.time_s)
        else:
            pages = range(images.count_pages(source.path))
            images.write(path, (restorer(images.read(source.path, page)) for page in pages))

    paths = inputs.output_paths(sources, output, suffix)
    inputs.claim(paths, sources, output)
    return inputs.work_through(sources, paths, write)
