"""The one image reader and writer. Pixels are upright arrays of height × width × channels, at the file's own depth."""

import contextlib
import dataclasses
import struct
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from jaxtyping import Shaped, UInt8
from PIL import ExifTags, Image, ImageOps

from laser_jax.media import files, levels, tiff
from laser_jax.media.levels import Levels
from laser_jax.messages import UserError, progress

Pixels = Shaped[np.ndarray, "height width channels"]
Rgb = UInt8[np.ndarray, "height width 3"]
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # Each channel's share of the brightness, by BT.601.

pillow_heif.register_heif_opener()

TIFF_SUFFIXES = {".tif", ".tiff"}
# Pillow registers these too. EPS would start Ghostscript, three are icons, and it can't decode the rest.
NOT_READ = {"EPS", "CUR", "ICNS", "ICO", "BUFR", "GRIB", "HDF5", "IPTC", "MPEG", "PALM", "PDF", "WMF"}
SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name not in NOT_READ}
FORMATS = sorted(Image.OPEN.keys() - NOT_READ)
ANIMATED_FORMATS = {"AVIF", "FLI", "GIF", "PNG", "WEBP"}  # In the others, further frames are previews or layers.
MAX_PIXELS, MAX_SIDE = 80_000_000, 32_000  # OpenCV samples from no longer a side.
OVER_THE_LIMITS = f"over the limit of {MAX_PIXELS // 10**6} million pixels, or of {MAX_SIDE:,} on a side"
PNG_HEADER_BYTES = 33  # The signature and the chunk that must come first.
MOSAIC_PERCENTILE, MOSAIC_SHARE, LEAST_MOSAIC_PIXELS = 99.8, 0.9, 30
# EXIF's orientations, by what makes the image upright: swapping its axes, and then reversing its rows or its columns.
TRANSPOSED, ROWS_REVERSED, COLUMNS_REVERSED = (5, 6, 7, 8), (3, 4, 7, 8), (2, 3, 6, 7)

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
        if path.suffix.lower() not in TIFF_SUFFIXES:
            return _read_still(path)
        with tiff.open_pages(path) as pages:
            if page is None and len(pages) > 1:
                raise UserError(f"{path} is a stack of {len(pages)} pages, where one image is needed. Split it.")
            return _read_tiff_page(path, pages[page or 0].aspage())


def read_pages(path: Path) -> Iterator[Pixels]:
    """Each page of a stack in turn, or the one image of any other file."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        yield read(path)
        return
    with _explained(path), tiff.open_pages(path) as pages:
        for page in pages:
            yield _read_tiff_page(path, page.aspage())


def read_rgb_pages(path: Path) -> Iterator[Rgb]:
    """Each page as a detector reads it, all at one level."""
    common = stack_levels(path)
    return (to_rgb(pixels, common) for pixels in read_pages(path))


def stack_levels(path: Path) -> Levels | None:
    """Black and white for all the pages of a 16-bit stack. Any other file needs none."""
    if count_pages(path) == 1 or not levels.is_16_bit(read(path, 0).dtype):
        return None
    return levels.measure(split_alpha(pixels)[0] for pixels in read_pages(path))


def count_pages(path: Path) -> int:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return 1
    with _explained(path), tiff.open_pages(path) as pages:
        return len(pages)


def read_layout(path: Path, scale: int) -> tiff.Layout | None:
    """The axes and pixel size for an enlarged copy of a TIFF. Other files have none."""
    with _explained(path):
        return tiff.read_layout(path, scale) if path.suffix.lower() in TIFF_SUFFIXES else None


def read_profile(path: Path) -> bytes | None:
    """The ICC profile, which says what the pixels' colours mean."""
    with _explained(path):
        if path.suffix.lower() in TIFF_SUFFIXES:
            with tiff.open_pages(path) as pages:
                return pages[0].keyframe.iccprofile
        with _open(path) as image:
            return image.info.get("icc_profile")


def is_within_limits(width: int, height: int, weight: float = 1) -> bool:
    return width * height * weight <= MAX_PIXELS and max(width, height) <= MAX_SIDE


def looks_like_a_mosaic(pixels: Rgb) -> bool:
    """Whether this is a colour sensor's raw picture: grey, with its brightest pixels under filters of one colour."""
    grey = pixels[..., 1]
    if np.ptp(pixels[::4, ::4], axis=2).any():
        return False
    rows, columns = np.nonzero(grey > np.percentile(grey, MOSAIC_PERCENTILE) - 1)
    on_one_diagonal = np.mean((rows + columns) % 2)
    return len(rows) >= LEAST_MOSAIC_PIXELS and bool(max(on_one_diagonal, 1 - on_one_diagonal) > MOSAIC_SHARE)


def is_moving_picture(path: Path) -> bool:
    """Whether this is an animation that FFmpeg plays. A file that won't open counts as an image, and fails as one."""
    if path.suffix.lower() not in (".gif", ".apng"):
        return False
    with contextlib.suppress(UserError), _explained(path), _open(path) as image:
        return _is_animated(image)
    return False


def to_rgb(pixels: np.ndarray, known_levels: Levels | None = None) -> Rgb:
    """Any image as the 8-bit RGB that a detector reads. Floats span 0..1, and 16 bits the levels that they fill."""
    pixels, _ = split_alpha(with_channels(pixels))
    if pixels.dtype.kind == "f" and not pixels.max() <= 2:
        raise UserError(
            f"Floating-point pixels run from 0 to 1, and these reach {pixels.max():g}. Divide them by white."
        )
    if pixels.dtype != np.uint8:
        found = Levels(0, 1) if pixels.dtype.kind == "f" else known_levels or levels.measure([pixels])
        scaled = (pixels - np.float32(found.black)) * np.float32(255 / found.span)
        pixels = scaled.round().clip(0, 255).astype(np.uint8)
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)


def with_channels(pixels: np.ndarray) -> Pixels:
    """Check a caller's array, and give a grey one its channel axis."""
    pixels = np.asarray(pixels)
    if pixels.ndim not in (2, 3) or not pixels.size or np.atleast_3d(pixels).shape[2] > 4:
        raise UserError(f"An image is height × width, or height × width × 1 to 4 channels, not {pixels.shape}.")
    if pixels.dtype not in (np.uint8, np.uint16, np.int16) and pixels.dtype.kind != "f":
        raise UserError(f"Pixels must be uint8, uint16, int16 or floating point, not {pixels.dtype}.")
    return np.atleast_3d(pixels)


def split_alpha(pixels: Pixels) -> tuple[Pixels, Pixels | None]:
    return (pixels[..., :-1], pixels[..., -1:]) if pixels.shape[2] in (2, 4) else (pixels, None)


def full_scale(dtype: Any) -> float:
    return 1.0 if np.dtype(dtype).kind == "f" else float(np.iinfo(dtype).max)


def survey(paths: Sequence[Path]) -> list[ImageInfo]:
    """Decode every file once, so that a broken one stops a run before it starts."""
    with ThreadPoolExecutor(4) as pool:
        return list(progress(pool.map(_survey, paths), "Checking images", len(paths)))


def write(path: Path, pages: Iterable[Pixels], layout: tiff.Layout | None = None, profile: bytes | None = None) -> None:
    """Save in the format of the path's ending. Only a TIFF takes pages and a layout, and a JPEG takes no profile."""

    def profile_for(pixels: Pixels) -> bytes | None:
        """One for CMYK, or for grey where these are in colour, no longer holds."""
        return profile if profile and profile[16:20] == (b"RGB " if pixels.shape[2] > 2 else b"GRAY") else None

    with files.atomic_write(path) as partial:
        if path.suffix.lower() in TIFF_SUFFIXES:
            tiff.write(partial, pages, layout, profile_for)
            return
        (pixels,) = pages
        if path.suffix.lower() == ".png":
            import imagecodecs  # It writes 16-bit colour, and makes no copy of a huge image.

            png = imagecodecs.png_encode(np.ascontiguousarray(pixels), level=3)
            partial.write_bytes(_with_profile(bytes(png), own) if (own := profile_for(pixels)) else png)
        else:
            Image.fromarray(to_rgb(pixels)).save(partial, quality=92)


def _with_profile(png: bytes, profile: bytes) -> bytes:
    chunk = b"iCCP" + b"ICC profile\0\0" + zlib.compress(profile)
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:PNG_HEADER_BYTES] + framed + png[PNG_HEADER_BYTES:]


def _survey(path: Path) -> ImageInfo:
    pages, brightest = count_pages(path), 0.0
    if path.suffix.lower() in (".jpg", ".jpeg"):
        with _explained(path), _open(path) as image:
            if image.format == "JPEG":
                turned = image.getexif().get(ExifTags.Base.Orientation) in TRANSPOSED
                width, height = image.size[::-1] if turned else image.size
                image.draft(image.mode, (1, 1))  # Reads all of the data in a third of the time.
                image.load()
                return ImageInfo(width, height, image.mode != "L", "uint8", 0, 1, files.digest(path))
    shapes = set()
    for page in read_pages(path):
        pixels, _ = split_alpha(page)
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
    except (OSError, ValueError, TypeError, SyntaxError, RuntimeError, IndexError, EOFError, struct.error) as error:
        advice = (
            "Replace it or remove it" if path.suffix.lower() in SUFFIXES else "If it is a video, give it its ending"
        )
        raise UserError(f"{path} can't be decoded as an image ({error}). {advice}.") from None


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} is {OVER_THE_LIMITS}. Crop it or shrink it.")


@contextlib.contextmanager
def _open(path: Path) -> Iterator[Any]:
    with Image.open(path, formats=FORMATS) as image:
        if not is_within_limits(*image.size):
            raise _too_large(path)
        yield image


def _from_pillow(image: Image.Image) -> Pixels:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F":
        return np.atleast_3d(np.asarray(image))
    if image.mode.startswith("I"):  # Converting these to "L" or "RGB" would clip them at 255.
        values = np.atleast_3d(np.asarray(image))
        if values.min() < 0 or values.max() > np.iinfo(np.uint16).max:
            raise ValueError("its pixels don't fit in 16 bits")
        return values.astype(np.uint16)
    alpha = "A" if image.has_transparency_data else ""
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + alpha
    pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    if image.mode == "P" and (pixels[..., 1:3] == pixels[..., :1]).all():
        return np.delete(pixels, (1, 2), axis=2)  # A palette of greys is how many programs save a grey image.
    return pixels


def _is_animated(image: Any) -> bool:
    return image.format in ANIMATED_FORMATS and image.is_animated


def _read_still(path: Path) -> Pixels:
    """Pillow would drop the low byte of 16-bit colour, so other decoders take that."""
    with _open(path) as image:
        if _is_animated(image):
            raise UserError(f"{path} is an animation, where one image is needed. Save it as a video, or as frames.")
        if image.format == "PNG" and "16" in str(image.tile[0].args):
            import imagecodecs

            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            return _upright(imagecodecs.png_decode(path.read_bytes()), orientation)
        if image.format == "PPM" and image.mode == "RGB" and image.tile[0].codec_name != "raw":
            import av

            (frame,) = av.CodecContext.create("ppm", "r").decode(av.Packet(path.read_bytes()))
            return frame.to_ndarray()
        return _from_pillow(image)


def _read_tiff_page(path: Path, page: Any) -> Pixels:
    if not is_within_limits(page.imagewidth, page.imagelength, max(1, page.samplesperpixel / 4)):
        raise _too_large(path)
    if tiff.is_plain(page):
        return _upright(tiff.plain_pixels(page), page.tags.valueof("Orientation", 1))
    if page.bitspersample > 8:
        raise ValueError("a deep TIFF must be RGB, or grey with black at zero")
    with _open(path) as image:  # Pillow knows palettes, CMYK and YCbCr.
        image.seek(page.index)
        return _from_pillow(image)


def _upright(pixels: np.ndarray, orientation: int) -> Pixels:
    pixels = with_channels(pixels)
    if orientation in TRANSPOSED:
        pixels = pixels.swapaxes(0, 1)
    if orientation in ROWS_REVERSED:
        pixels = pixels[::-1]
    if orientation in COLUMNS_REVERSED:
        pixels = pixels[:, ::-1]
    return pixels
