"""What `predict` keeps of deep, signed, stacked and transparent images."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import laser_jax
from tests import made

GREY = made.texture((24, 20), channels=1)[..., 0] / 255
STACK = np.uint16(4095 * GREY * np.linspace(0.1, 1, 6).reshape(3, 2, 1, 1))


@pytest.fixture
def restore_file(cli, pair_run):
    def run(name, scale=1):
        cli("predict", f"--model={pair_run}", f"--input={name}", "--output=out", f"--scale={scale}")
        return Path("out", name)

    return run


@pytest.fixture
def restorer(pair_run):
    return laser_jax.load(pair_run)


@pytest.mark.parametrize("white", [1023, 4095, 16383, 65535])
def test_a_model_of_8_bits_takes_white_from_a_deep_image(restorer, white):
    deep = np.uint16(white * GREY)
    np.testing.assert_allclose(restorer(deep), white * restorer(deep / white).clip(0, 1), atol=0.52)


def test_a_model_of_8_bits_scores_12_bits_as_it_scores_8(cli, pair_run):
    made.save(Path("8/a.png"), np.uint8(255 * GREY))
    made.save(Path("12/a.png"), np.uint16(4095 * GREY))
    commands = [("eval", f"--model={pair_run}", f"--input={bits}", "--scale=2") for bits in (8, 12)]
    shallow, deep = (json.loads(cli(*command).out) for command in commands)
    assert "peak 4095" in deep["protocol"] and deep["psnr"] == pytest.approx(shallow["psnr"], abs=0.5)


def test_signed_pixels_are_restored_as_signed(restore_file, restorer):
    unsigned = STACK[-1, -1] - STACK[-1, -1].min()
    tifffile.imwrite("a.tif", unsigned.astype(np.int16) - 1000)
    restored = tifffile.imread(restore_file("a.tif"))
    assert restored.dtype == np.int16
    np.testing.assert_array_equal(restored + 1000, restorer(unsigned))


def test_a_hyperstack_keeps_its_axes_its_level_and_its_size_in_microns(restore_file, pair_run):
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 2.0, "Labels": list("abcdef")}
    tifffile.imwrite("a.tif", STACK, imagej=True, resolution=(4, 5), metadata=metadata)
    with tifffile.TiffFile(restore_file("a.tif", scale=3)) as file:
        assert (file.series[0].axes, file.series[0].shape) == ("ZCYX", (3, 2, 60, 72))
        assert file.pages[0].resolution == (12, 15)
        assert [file.imagej_metadata[key] for key in ("unit", "spacing", "Labels")] == ["um", 2.0, list("abcdef")]
        darkest = file.asarray()[0, 0]
    np.testing.assert_allclose(darkest, 4095 * laser_jax.load(pair_run, scale=3)(STACK[0, 0] / 4095), atol=0.52)


def test_an_ome_tiff_keeps_its_axes_its_channels_and_its_size_in_microns(restore_file):
    sizes = {"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.6, "PhysicalSizeZ": 2.0, "PhysicalSizeXUnit": "µm"}
    tifffile.imwrite("a.ome.tif", STACK, metadata={"axes": "ZCYX", "Channel": {"Name": ["DAPI", "GFP"]}, **sizes})
    with tifffile.TiffFile(restore_file("a.ome.tif", scale=3)) as file:
        assert (file.series[0].axes, file.asarray().shape) == ("ZCYX", (3, 2, 60, 72))
        found = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [found[key] for key in sizes] == [pytest.approx(0.1), pytest.approx(0.2), 2.0, "µm"]
    assert [channel["Name"] for channel in found["Channel"]] == ["DAPI", "GFP"]


def test_an_array_saved_by_tifffile_keeps_its_shape(restore_file):
    tifffile.imwrite("a.tif", STACK)
    assert tifffile.imread(restore_file("a.tif", scale=2)).shape == (3, 2, 40, 48)


def test_the_colour_of_transparent_pixels_does_not_bleed(restore_file):
    picture = Image.fromarray(np.pad(np.ones((8, 8), np.uint8), 6), "P")
    picture.putpalette([255, 0, 255, 40, 160, 40])
    picture.save("a.png", transparency=0)
    restored = np.asarray(Image.open(restore_file("a.png", scale=3)))
    assert restored[0, 0, 3] == 0 and restored[30, 30, 3] == 255
    assert np.abs(restored[restored[..., 3] > 0][:, :3] - np.array([40, 160, 40])).max() < 5
