"""Finding each input's target: by name where all names match, and otherwise in natural order."""

import re
from pathlib import Path

from laser_jax.media import files, images
from laser_jax.messages import UserError, some
from laser_jax.restore.data import pages, slips
from laser_jax.restore.data.pages import Page
from laser_jax.restore.data.pairs import ImagePair

SCALE_SUFFIX = re.compile(r"[_-]?x\d[a-z]?$")  # DIV2K's `0001x3`, and `0001x4m` in its harder tracks.


def read(input_folder: Path, target_folder: Path, prefix: str = "") -> list[ImagePair]:
    """The pairs of two folders, with their subfolders, or of two stacks. `prefix` goes before each pair's name."""
    inputs, targets = _listing(input_folder), _listing(target_folder)
    input_keys, target_keys = [_key(name) for name in inputs], [_key(name) for name in targets]
    unscaled_keys = [SCALE_SUFFIX.sub("", key) for key in input_keys]
    if len(set(unscaled_keys) & set(target_keys)) > len(set(input_keys) & set(target_keys)):
        input_keys = unscaled_keys

    unmatched = sorted(set(input_keys) ^ set(target_keys))
    if len(inputs) != len(targets):
        some_match = unmatched and set(input_keys) & set(target_keys)
        detail = f" Without a partner: {some(unmatched)}." if some_match else ""
        raise UserError(f"{input_folder} holds {len(inputs)} images and {target_folder} holds {len(targets)}.{detail}")

    input_paths, target_paths = list(inputs.values()), list(targets.values())
    partners = dict(zip(target_keys, target_paths, strict=True))
    by_name = not unmatched and len(partners) == len(targets)
    if by_name:
        target_paths = [partners[key] for key in input_keys]
    else:
        for path, key, partner, partner_key in zip(input_paths, input_keys, target_paths, target_keys, strict=True):
            if key != partner_key and key in partners:
                raise UserError(
                    f"By order, {path} pairs with {partner.name}, though a label has its very name. Give each pair one "
                    f"name. Without a partner: {some(unmatched)}."
                )

    names = [prefix + name for name in inputs]
    pairs = []
    for input_pages, target_pages in zip(
        pages.of_files(input_paths, names), pages.of_files(target_paths, names), strict=True
    ):
        scale = _scale(input_pages[0], target_pages[0])
        pairs += [ImagePair(page, target, scale) for page, target in zip(input_pages, target_pages, strict=True)]
    _refuse_mixed_scales(pairs)
    paths = [(pair.input.path, pair.target.path) for pair in pairs]
    slips.refuse([pair.input.read for pair in pairs], [pair.target.read for pair in pairs], paths, by_name)
    return pairs


def _listing(folder: Path) -> dict[str, Path]:
    """The images by their paths from the folder. Subfolders count only if it holds no image itself."""
    if folder.is_file():
        return {folder.name: folder}
    paths = files.listing(folder, images.SUFFIXES) or files.listing(folder, images.SUFFIXES, deep=True)
    if not paths:
        raise UserError(f"{folder} holds no images. See docs/data.md for the layouts of pairs.")
    return {path.relative_to(folder).as_posix(): path for path in paths}


def _key(name: str) -> str:
    return name.rpartition(".")[0].casefold()


def _scale(page: Page, target: Page) -> int:
    """How many times larger the target is. Shrinking rounds a side up or down, so it may be off by less than that."""
    small, large = page.info, target.info
    scale = max(1, round(max(large.width, large.height) / max(small.width, small.height)))
    excess = max(abs(large.width - scale * small.width), abs(large.height - scale * small.height))
    if excess >= scale or small.pages != large.pages:
        raise UserError(
            f"{page.path} is {_size(page)}, and its label {target.path} is {_size(target)}. A pair must be of one "
            "size, or the label a whole number of times as wide and as high."
        )
    return scale


def _refuse_mixed_scales(pairs: list[ImagePair]) -> None:
    first = pairs[0]
    for pair in pairs:
        if pair.scale != first.scale:
            raise UserError(
                f"{first.input.path} is an input for ×{first.scale}, and {pair.input.path} for ×{pair.scale}. "
                "Keep the pairs of one scale together."
            )


def _size(page: Page) -> str:
    size = f"{page.info.width}×{page.info.height}"
    return f"{size}×{page.info.pages} pages" if page.info.pages > 1 else size
