"""The one image reader and writer. Pixels are upright arrays of height × width × channels, at the file's own depth."""

import contextlib
import dataclasses
import struct
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Shaped, UInt8
from PIL import ExifTags, Image, ImageOps

from laser_jax.media import files
from laser_jax.messages import UserError, progress

Pixels = Shaped[np.ndarray, "height width channels"]
Rgb = UInt8[np.ndarray, "height width 3"]

TIFF_SUFFIXES = {".tif", ".tiff"}
SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", *TIFF_SUFFIXES}
MAX_PIXELS = 80_000_000

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is stricter.


@dataclasses.dataclass(frozen=True)
class ImageInfo:
    """What is known of an image file that has been seen to decode."""

    width: int
    height: int
    colour: bool
    dtype: str
    brightest: float  # Measured in deep images only.
    pages: int
    digest: str


def read(path: Path, page: int | None = None) -> Pixels:
    """Grey or RGB, with alpha last where the file has it. A TIFF stack needs `page`."""
    with _explained(path):
        if path.suffix.lower() in TIFF_SUFFIXES:
            return _read_tiff(path, page)
        with _open(path) as image:
            if image.format == "PNG" and "16" in str(image.tile[0].args):
                import imagecodecs  # Pillow would drop the low byte of colour.

                orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
                return _upright(imagecodecs.png_decode(path.read_bytes()), orientation)
            return _from_pillow(image)


def count_pages(path: Path) -> int:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return 1
    import tifffile

    with _explained(path), tifffile.TiffFile(path) as tiff:
        return len(_full_pages(tiff))


def to_rgb(pixels: np.ndarray) -> Rgb:
    """Any image as the 8-bit RGB that a detector reads. Deep types span their whole range, and floats 0..1."""
    pixels, _ = split_alpha(with_channels(pixels))
    if pixels.dtype.kind == "f" and not pixels.max() <= 2:
        raise UserError(
            f"Floating-point pixels run from 0 to 1, and these reach {pixels.max():g}. Divide them by white."
        )
    if pixels.dtype != np.uint8:
        pixels = (pixels * np.float32(255 / full_scale(pixels.dtype))).round().clip(0, 255).astype(np.uint8)
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)


def with_channels(pixels: np.ndarray) -> Pixels:
    """Check a caller's array, and give a grey one its channel axis."""
    pixels = np.asarray(pixels)
    if pixels.ndim not in (2, 3) or not pixels.size or np.atleast_3d(pixels).shape[2] > 4:
        raise UserError(f"An image is height × width, or height × width × 1 to 4 channels, not {pixels.shape}.")
    if pixels.dtype not in (np.uint8, np.uint16) and pixels.dtype.kind != "f":
        raise UserError(f"Pixels must be uint8, uint16 or floating point, not {pixels.dtype}.")
    return np.atleast_3d(pixels)


def split_alpha(pixels: Pixels) -> tuple[Pixels, Pixels | None]:
    return (pixels[..., :-1], pixels[..., -1:]) if pixels.shape[2] in (2, 4) else (pixels, None)


def full_scale(dtype: Any) -> float:
    return 1.0 if np.dtype(dtype).kind == "f" else float(np.iinfo(dtype).max)


def survey(paths: Sequence[Path]) -> list[ImageInfo]:
    """Decode every file once, so that a broken one stops a run before it starts."""
    with ThreadPoolExecutor(4) as pool:
        return list(progress(pool.map(_survey, paths), "Checking images", len(paths)))


def write(path: Path, pages: Iterable[Pixels]) -> None:
    """Save in the format of the path's ending. Only a TIFF takes several pages."""
    with files.atomic_write(path) as partial:
        if path.suffix.lower() in TIFF_SUFFIXES:
            _write_tiff(partial, pages)
            return
        (pixels,) = pages
        if path.suffix.lower() == ".png":
            import imagecodecs  # It writes 16-bit colour, and makes no copy of a huge image.

            partial.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=3))
        else:
            Image.fromarray(to_rgb(pixels)).save(partial, quality=92)


def _survey(path: Path) -> ImageInfo:
    pages, brightest = count_pages(path), 0.0
    if path.suffix.lower() in (".jpg", ".jpeg"):
        with _explained(path), _open(path) as image:
            if image.format == "JPEG":
                turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                width, height = image.size[::-1] if turned else image.size
                image.draft(image.mode, (1, 1))  # Reads all of the data in a third of the time.
                image.load()
                return ImageInfo(width, height, image.mode != "L", "uint8", 0, 1, files.digest(path))
    shapes = set()
    for page in range(pages):
        pixels, _ = split_alpha(read(path, page))
        shapes.add(pixels.shape)
        if pixels.dtype != np.uint8:
            brightest = max(brightest, float(pixels.max()))
    if len(shapes) > 1:
        raise UserError(f"{path}: its pages differ in size. Save them as separate files.")
    height, width, channels = pixels.shape
    return ImageInfo(width, height, channels == 3, pixels.dtype.name, brightest, pages, files.digest(path))


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{path}: no such image.") from None
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except (OSError, ValueError, SyntaxError, RuntimeError, IndexError, struct.error) as error:
        raise UserError(f"{path} can't be decoded as an image ({error}). Replace it or remove it.") from None


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} is over the limit of {MAX_PIXELS // 10**6} million pixels. Crop it or shrink it.")


@contextlib.contextmanager
def _open(path: Path) -> Iterator[Any]:
    with Image.open(path, formats=("JPEG", "PNG", "BMP", "WEBP", "TIFF")) as image:
        if image.width * image.height > MAX_PIXELS:
            raise _too_large(path)
        yield image


def _from_pillow(image: Image.Image) -> Pixels:
    ImageOps.exif_transpose(image, in_place=True)
    alpha = "A" if image.has_transparency_data else ""
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + alpha
    pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    if image.mode == "P" and (pixels[..., 1:3] == pixels[..., :1]).all():
        return np.delete(pixels, (1, 2), axis=2)  # A palette of greys is how many programs save a grey image.
    return pixels


def _full_pages(tiff: Any) -> list[Any]:
    """Without the thumbnails that some programs add."""
    return [page for page in tiff.pages if not page.keyframe.is_reduced]


def _read_tiff(path: Path, number: int | None) -> Pixels:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        pages = _full_pages(tiff)
        if number is None and len(pages) > 1:
            raise UserError(f"{path} is a stack of {len(pages)} pages, where one image is needed. Split it.")
        page = pages[number or 0].aspage()
        if page.imagewidth * page.imagelength * max(1, page.samplesperpixel / 4) > MAX_PIXELS:
            raise _too_large(path)
        if page.bitspersample <= 8:  # Pillow knows palettes, CMYK and YCbCr.
            with _open(path) as image:
                image.seek(page.index)
                return _from_pillow(image)
        if page.photometric not in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB):
            raise ValueError("a deep TIFF must be RGB, or grey with black at zero")
        pixels = page.asarray()
        if page.dtype != np.uint16 and pixels.dtype.kind != "f":
            raise ValueError(f"its pixels are {page.dtype}, not uint8, uint16 or floating point")
        if not np.isfinite(pixels).all():
            raise ValueError("some of its pixels are NaN or infinite")
        pixels = np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels
        return _upright(pixels, page.tags.valueof("Orientation", 1))


def _upright(pixels: np.ndarray, orientation: int) -> Pixels:
    pixels = with_channels(pixels)
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _write_tiff(path: Path, pages: Iterable[Pixels]) -> None:
    import tifffile

    with tifffile.TiffWriter(path) as tiff:
        for pixels in pages:
            channels = pixels.shape[2]
            tiff.write(
                pixels[..., 0] if channels == 1 else pixels,
                photometric="rgb" if channels > 2 else "minisblack",
                extrasamples=["unassalpha"] if channels in (2, 4) else None,
                compression="zlib",
                metadata=None,
            )
