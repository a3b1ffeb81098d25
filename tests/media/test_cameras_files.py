"""The files that cameras and phones make."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageCms

import laser_jax
from laser_jax.media import images, recoding, video
from tests import made

LINE = [(40, 15), (46, 145)]
FRAME = made.frame((120, 160), [LINE])


def first_frame(path):
    return next(video.read(Path(path))).pixels()


def test_a_phones_heic_is_read_whole(cli):
    Image.fromarray(made.frame((1024, 768), [[(100, 700), (900, 600)]])).save("a.heic", quality=90, tile_size=512)
    cli("predict", "--model=stripe", "--input=a.heic", "--output=out", "--nooverlays")
    (row,) = made.rows(Path("out/predictions.csv"))
    assert row["time_s"] == "" and float(row["length_px"]) == pytest.approx(806, abs=6)


def test_an_unknown_ending_is_no_video(cli):
    made.video(Path("a.mkv"), [FRAME]).rename("a.raw")
    assert "If it is a video" in cli("predict", "--model=stripe", "--input=a.raw", "--output=out", status=2).err


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirror", [1, -1])
def test_a_display_matrix_is_applied_whole(turns, mirror):
    matrix = np.diag([mirror, 1]) @ np.linalg.matrix_power([[0, 1], [-1, 0]], turns)  # Mirrored, then turned clockwise.
    content = bytearray(made.video(Path("a.mp4"), [FRAME]).read_bytes())
    start, ((a, b), (c, d)) = content.index(b"tkhd") + 44, matrix << 16
    content[start : start + 36] = struct.pack(">9i", a, b, 0, c, d, 0, 0, 0, 1 << 30)
    Path("a.mp4").write_bytes(content)
    assert np.abs(first_frame("a.mp4").astype(int) - np.rot90(FRAME[:, ::mirror], -turns)).mean() < 3


def test_an_interlaced_video_gives_one_field():
    woven = FRAME.copy()
    woven[1::2] = np.roll(FRAME, 6, axis=1)[1::2]
    with av.open("a.ts", "w") as file:
        stream = file.add_stream("libx264", 25, options={"crf": "8", "flags": "+ildct+ilme", "x264-params": "tff=1"})
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = 120, 160, "yuv422p"
        file.mux(stream.encode(av.VideoFrame.from_ndarray(woven, "rgb24")) + stream.encode())
    (stripe,) = laser_jax.load("stripe")(first_frame("a.ts")).stripes
    assert np.abs(stripe.points[:, 0] - np.interp(stripe.points[:, 1], (15, 145), (40, 46))).max() < 0.5


def test_a_bayer_mosaic_is_named(cli):
    raw = FRAME[..., 1].copy()
    raw[::2, ::2], raw[1::2, 1::2] = FRAME[::2, ::2, 0], FRAME[1::2, 1::2, 2]
    for name, pixels, is_named in (("raw", raw, True), ("grey", FRAME[..., 0], False)):
        said = cli("predict", "--model=stripe", f"--input={made.save(Path(f'{name}.png'), pixels)}", "--output=out").err
        assert ("Bayer" in said) == is_named


def test_each_side_has_a_limit():
    with pytest.raises(laser_jax.UserError, match="32,000 on a side"):
        images.read(made.save(Path("a.png"), np.zeros((1, 40_000), np.uint8)))


@pytest.mark.parametrize(("name", "result"), [("a.jpg", "a.png"), ("a.tif", "a.tif")])
def test_a_restorer_keeps_the_colour_profile(cli, name, result):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    made.save(Path(name), FRAME[:32, :32], icc_profile=profile)
    cli("predict", "--model=x2", f"--input={name}", "--output=out")
    with Image.open(f"out/{result}") as restored:
        assert restored.info["icc_profile"] == profile and np.asarray(restored).shape == (64, 64, 3)


@pytest.mark.parametrize("sound", ["aac", "pcm_s16le"])
def test_a_changed_video_keeps_its_depth_its_tags_its_pixels_shape_and_its_sound(sound):
    ramp = np.tile(np.linspace(9000, 11000, 64).astype(np.uint16)[:, None] * np.uint16([3, 2, 1]), (48, 1, 1))
    with av.open("a.mov", "w") as file:
        stream, track = (
            file.add_stream("libx264", 10, options={"qp": "0"}),
            file.add_stream(sound, 16_000, layout="mono"),
        )
        context = stream.cctx
        context.width, context.height, context.pix_fmt = 64, 48, "yuv420p10le"
        context.colorspace, context.color_primaries, context.color_trc = 9, 9, 18  # BT.2020 and HLG.
        context.sample_aspect_ratio = Fraction(2)
        for _ in range(10):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(ramp, "rgb48le")))
        tone = av.AudioFrame.from_ndarray(np.sin(np.arange(16_000, dtype=np.float32))[None] / 2, "flt", "mono")
        tone.sample_rate, tone.pts = 16_000, 0
        file.mux(stream.encode() + track.encode(tone) + track.encode())
    recoding.recode(Path("a.mov"), Path("b.mp4"), lambda pixels: pixels)

    with av.open("a.mov") as original, av.open("b.mp4") as file:
        before, after = (next(each.decode(video=0)) for each in (original, file))
        assert (after.format.name, after.colorspace, after.color_primaries, after.color_trc) == (
            "yuv420p10le",
            9,
            9,
            18,
        )
        assert file.streams.video[0].sample_aspect_ratio == 2
        pixels = [frame.to_ndarray(format="rgb48le").astype(int) for frame in (before, after)]
        assert np.abs(np.subtract(*pixels)).mean() < 250
    with av.open("b.mp4") as file:
        frames = list(file.decode(audio=0))
        assert sum(frame.samples / frame.sample_rate for frame in frames) == pytest.approx(1, abs=0.15)
        assert frames[5].to_ndarray().std() > 0.2
