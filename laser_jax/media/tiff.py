"""TIFF stacks: their pages, and the axes and pixel size that ImageJ and OME keep beside them."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a TIFF says of its pages, as arguments for writing the first page of a file like it."""

    channels: int
    description: str | None
    resolution: tuple[float, float]  # Pixels to a unit, along x and y.
    resolution_unit: int
    imagej_tags: tuple[Any, ...]  # Lookup tables, display ranges and the slices' labels.


@contextlib.contextmanager
def open_pages(path: Path) -> Iterator[list[Any]]:
    """The pages, without the thumbnails that some programs add."""
    with tifffile.TiffFile(path) as tiff:
        stored: Iterable[Any] = tiff.pages
        pages = [page for page in stored if not page.keyframe.is_reduced]
        if not pages:
            raise ValueError("it has no page")
        # A page that was split from a stack may still claim the whole, but its file has no room for another.
        claims_more = (tiff.imagej_metadata or {}).get("images", 0) > len(pages)
        if claims_more and tiff.filehandle.size > (len(pages) + 1) * pages[0].nbytes:
            raise ValueError("it lists too few pages: it is cut off, or one of ImageJ's files over 4 GB")
        yield pages


def is_plain(page: tifffile.TiffPage) -> bool:
    """Whether the stored values are the pixels, with no palette or colour model to apply."""
    if page.photometric not in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB):
        return False
    return page.bitspersample > 8 or (page.bitspersample == 8 and not page.extrasamples)


def plain_pixels(page: tifffile.TiffPage) -> np.ndarray:
    pixels = page.asarray()
    if pixels.dtype not in (np.uint8, np.uint16, np.int16) and pixels.dtype.kind != "f":
        raise ValueError(f"its pixels are {pixels.dtype}, not uint8, uint16, int16 or floating point")
    if not np.isfinite(pixels).all():
        raise ValueError("some of its pixels are NaN or infinite")
    return np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels


def read_layout(path: Path, scale: int) -> Layout:
    """The layout of a copy that is `scale` times as wide and as high, and so has smaller pixels."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        imagej = tiff.imagej_metadata or {}
        kept: dict[str, Any] = {key: imagej[key] for key in ("Info", "Labels", "Ranges", "LUTs") if key in imagej}
        x_resolution, y_resolution = page.resolution
        return Layout(
            channels=page.samplesperpixel,
            description=_scaled_description(tiff, scale),
            resolution=(x_resolution * scale, y_resolution * scale),
            resolution_unit=page.resolutionunit,
            imagej_tags=tifffile.imagej_metadata_tag(kept, "<"),
        )


def write(
    path: Path, pages: Iterable[np.ndarray], layout: Layout | None, profile_for: Callable[[np.ndarray], bytes | None]
) -> None:
    with tifffile.TiffWriter(path, byteorder="<") as tiff:
        for number, pixels in enumerate(pages):
            channels = pixels.shape[2]
            tags: dict[str, Any] = {}
            if layout and all(layout.resolution):
                tags |= {"resolution": layout.resolution, "resolutionunit": layout.resolution_unit}
            if layout and layout.description and number == 0 and channels == layout.channels:
                tags |= {"description": layout.description.encode(), "extratags": layout.imagej_tags}
            tiff.write(
                pixels[..., 0] if channels == 1 else pixels,
                photometric="rgb" if channels > 2 else "minisblack",
                extrasamples=["unassalpha"] if channels in (2, 4) else None,
                compression="zlib",
                metadata=None,
                iccprofile=profile_for(pixels),
                **tags,
            )


def _scaled_description(tiff: tifffile.TiffFile, scale: int) -> str | None:
    """The text that arranges the pages into slices, channels and times, in each of its three dialects."""
    page = tiff.pages.first
    if page.tags.valueof("Orientation", 1) != 1:  # The copy is upright, so its axes are not these.
        return None
    if tiff.is_ome:
        xml = re.sub(r'\b(Size[XY])="(\d+)"', lambda m: f'{m[1]}="{int(m[2]) * scale}"', page.description)
        xml = re.sub(r'\b(PhysicalSize[XY])="([^"]+)"', lambda m: f'{m[1]}="{float(m[2]) / scale}"', xml)
        return xml.replace('Interleaved="false"', 'Interleaved="true"') if page.samplesperpixel > 1 else xml
    if tiff.is_imagej:
        return page.description
    if tiff.is_shaped and len(tiff.series) == 1 and not page.axes.startswith("S"):
        series = tiff.series[0]
        shape = [size * scale if axis in "XY" else size for axis, size in zip(series.axes, series.shape, strict=True)]
        return json.dumps({"shape": shape, "axes": series.axes})
    return None
