"""`--laser_off=FOLDER`: each frame's own picture without the laser."""

from collections.abc import Sequence
from pathlib import Path

from laser_jax.detect.data.formats import on_off
from laser_jax.media import files, images
from laser_jax.media.inputs import Source
from laser_jax.messages import UserError


def paired(sources: Sequence[Source], folder: Path) -> dict[Source, Path]:
    """Each image's namesake in the folder, or else the picture that looks most like it, as in training."""
    if video := next((source for source in sources if source.is_video), None):
        raise UserError(f"{video.path} is a video, and a folder of frames without the laser is for images. Give one.")
    pictures = files.listing(folder, images.SUFFIXES, deep=True)
    if not pictures:
        raise UserError(f"{folder} holds no images without the laser.")
    on = [on_off.named(source.path, source.name, "on") for source in sources]
    off = [on_off.named(path, path.relative_to(folder), "off") for path in pictures]
    if {capture.path.resolve() for capture in on} & {capture.path.resolve() for capture in off}:
        raise UserError(f"The frames without the laser, in {folder}, are among the inputs. Keep them apart.")
    partners = on_off.partners(on, off)
    return {source: partners[capture].path for source, capture in zip(sources, on, strict=True)}
