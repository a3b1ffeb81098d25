"""A TFDS set as folders of images."""

import io
from pathlib import Path
from typing import Any

from PIL import Image

from laser_jax.messages import UserError
from laser_jax.synthetic import catalog


def unpack(examples: catalog.Examples, info: Any, folder: Path) -> None:
    subfolders: dict[str, str] = {}
    for index, example in enumerate(examples):
        subfolders = subfolders or _subfolders(example, info)
        for key, name in subfolders.items():
            catalog.save_image(example[key], folder / name, index)


def _subfolders(example: Any, info: Any) -> dict[str, str]:
    """Where each feature goes. Two supervised images of one size are a pair, and otherwise the last is clean."""
    image_keys = [key for key in example if type(info.features[key]).__name__ == "Image"]
    keys = [key for key in info.supervised_keys or () if key in image_keys] or image_keys[:1]
    if not keys:
        raise UserError(f"The TFDS set {info.name} has no image feature.")
    sizes = {Image.open(io.BytesIO(example[key])).size for key in keys}
    if len(keys) == 2 and len(sizes) == 1:
        return {keys[0]: "Photos", keys[1]: "Labels"}
    return {keys[-1]: ""}
