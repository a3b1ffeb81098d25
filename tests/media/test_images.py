import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from laser_jax import UserError
from laser_jax.media import files, images, inputs, video
from tests import made

UPRIGHT = made.texture((13, 9))
DEEP = np.random.default_rng(0).integers(0, 65536, (9, 13, 4), np.uint16)
# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def png(width, height, depth, kind, rows):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize("orientation", STORED)
def test_rotated_photographs_come_upright(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    for name in ("a.JPG", "a.png", "a.tif"):
        path = (
            made.save(Path(name), STORED[orientation](UPRIGHT), exif=exif, quality=100, subsampling=0)
            if name == "a.JPG"
            else made.save(Path(name), STORED[orientation](UPRIGHT), exif=exif)
        )
        np.testing.assert_allclose(images.read(path), UPRIGHT, atol=4)
        assert [(survey.width, survey.height) for survey in images.survey([path])] == [(13, 9)]
    tifffile.imwrite(
        "deep.tif", STORED[orientation](DEEP[..., :3]), photometric="rgb", extratags=[(274, "H", 1, orientation)]
    )
    np.testing.assert_array_equal(images.read(Path("deep.tif")), DEEP[..., :3])


@pytest.mark.parametrize(
    ("mode", "name"), [("P", "a.png"), ("RGBA", "a.png"), ("CMYK", "a.jpeg"), ("CMYK", "激光 1.tif"), ("P", "a.bmp")]
)
def test_every_colour_mode_reads_as_rgb(mode, name):
    picture = Image.fromarray(UPRIGHT)
    (picture.quantize(method=Image.Quantize.MEDIANCUT) if mode == "P" else picture.convert(mode)).save(
        name, **{"quality": 100} if "jp" in name else {}
    )
    np.testing.assert_allclose(images.to_rgb(images.read(Path(name))), UPRIGHT, atol=3)


@pytest.mark.parametrize(("channels", "kind"), [(1, 0), (2, 4), (3, 2), (4, 6)])
def test_16_bits_are_read_and_written_exactly(channels, kind):
    pixels = DEEP[..., :channels]
    Path("a.png").write_bytes(png(13, 9, 16, kind, b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)))
    np.testing.assert_array_equal(images.read(Path("a.png")), pixels)
    for name in ("b.png", "b.tiff"):
        images.write(Path(name), [pixels])
        np.testing.assert_array_equal(images.read(Path(name)), pixels)


def test_a_planar_compressed_tiff_and_a_stack():
    tifffile.imwrite(
        "a.tif", np.moveaxis(DEEP[..., :3], 2, 0), photometric="rgb", planarconfig="separate", compression="lzw"
    )
    np.testing.assert_array_equal(images.read(Path("a.tif")), DEEP[..., :3])
    tifffile.imwrite("stack.tif", np.moveaxis(DEEP, 2, 0), imagej=True)
    assert images.count_pages(Path("stack.tif")) == 4
    np.testing.assert_array_equal(images.read(Path("stack.tif"), 2), DEEP[..., 2:3])
    with pytest.raises(UserError, match="stack of 4 pages"):
        images.read(Path("stack.tif"))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_a_file_that_is_cut_off_is_refused_by_name(name, share):
    path = made.save(Path(name), made.texture((80, 80)))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match=f"{name} can't be decoded"):
        images.survey([path])


@pytest.mark.parametrize("side", [10_000, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")  # Our own limit is the stricter.
def test_a_huge_claim_is_refused_before_decoding(side):
    Path("a.png").write_bytes(png(side, side, 8, 2, b""))
    with pytest.raises(UserError, match="over the limit of 80 million pixels"):
        images.read(Path("a.png"))


def test_listings_are_in_natural_order_without_clutter():
    for name in ("10.jpg", "9.JPG", "._9.jpg", ".DS_Store", "Thumbs.db", "__MACOSX/1.jpg", "b/2.jpeg"):
        made.write(Path(name), "")
    assert [path.as_posix() for path in files.listing(Path(), images.SUFFIXES, deep=True)] == [
        "9.JPG",
        "10.jpg",
        "b/2.jpeg",
    ]


def test_a_failed_write_leaves_the_old_file_and_nothing_else():
    path = made.write(Path("a.txt"), "old")
    with pytest.raises(OSError, match="full"), files.atomic_write(path) as partial:
        partial.write_text("half")
        raise OSError("full")
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("a.txt", "old")]


def test_no_two_outputs_share_a_name():
    names = ["a.jpg", "A.png", "a.jpg.png", "x/a.jpg", "y/a.jpg", "b.bmp"]
    for name in names:
        made.write(Path("in", name), "")
    paths = inputs.output_paths(inputs.find(Path("in")), Path("out"), lambda source: ".png")
    assert len({str(path).casefold() for path in paths}) == len(names)
    assert {Path("out/b.png"), Path("out/x/a.png")} <= set(paths)


@pytest.mark.parametrize("suffix", [".ppm", ".gif", ".avif", ".tga", ".jp2", ".pcx", ".qoi", ".sgi"])
def test_what_pillow_reads_is_found_and_read(suffix):
    path = made.save(Path("in", f"a{suffix}"), UPRIGHT)
    (source,) = inputs.find(Path("in"))
    assert not source.is_video
    np.testing.assert_array_equal(images.read(path), Image.open(path).convert("RGB"))


@pytest.mark.parametrize(("name", "magic", "channels"), [("a.pgm", b"P5", 1), ("a.ppm", b"P6", 3)])
def test_16_bit_netpbm_keeps_its_depth(name, magic, channels):
    Path(name).write_bytes(magic + b" 13 9 65535\n" + DEEP[..., :channels].astype(">u2").tobytes())
    np.testing.assert_array_equal(images.read(Path(name)), DEEP[..., :channels])


def test_files_that_are_left_out_are_counted(capsys):
    for name in ("a.pgm", "b.h265", "c.MTS", "d.cr2", "e.cr2", "notes", "f.eps", ".hidden"):
        made.write(Path("in", name), "")
    assert [source.is_video for source in inputs.find(Path("in"))] == [False, True, True]
    said = capsys.readouterr().err
    assert "Left out 4 of the 7 files" in said and "2 .cr2" in said


def test_an_animation_is_never_taken_for_its_first_frame():
    for name in ("a.gif", "a.webp"):
        made.save(Path(name), UPRIGHT, save_all=True, append_images=[Image.fromarray(255 - UPRIGHT)], duration=200)
    assert inputs.find(Path("a.gif"))[0].is_video
    assert [frame.time_s for frame in video.read(Path("a.gif"))] == [0, 0.2]
    with pytest.raises(UserError, match="is an animation"):
        images.read(Path("a.webp"))


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_cameras_bits_in_16_read_as_8_bits_would_at_one_level(bits):
    dark_and_bright = np.stack([UPRIGHT // 20, UPRIGHT])
    stored = np.uint16((dark_and_bright * ((2**bits - 1) / 255)).round())
    np.testing.assert_array_equal(images.to_rgb(stored[1]), UPRIGHT)
    tifffile.imwrite("stack.tif", stored, photometric="rgb")
    np.testing.assert_array_equal(list(images.read_rgb_pages(Path("stack.tif"))), dark_and_bright)


def test_a_stack_that_lists_only_its_first_page_is_refused_but_a_split_page_is_read():
    stack = np.moveaxis(made.texture((60, 60)), 2, 0)
    tifffile.imwrite("huge.tif", stack, imagej=True, truncate=True)
    with pytest.raises(UserError, match="too few pages"):
        images.count_pages(Path("huge.tif"))
    tifffile.imwrite("split.tif", stack[0], description="ImageJ=1.54\nimages=3\n", metadata=None)
    np.testing.assert_array_equal(images.read(Path("split.tif"))[..., 0], stack[0])
