import struct
from pathlib import Path

import av
import numpy as np
import pytest

from laser_jax import UserError
from laser_jax.media import video
from tests import made

FRAMES = [made.frame((65, 49), [[(10 + n, 5), (10 + n, 40)]], seed=n) for n in range(40)]


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.mp4", "libx264", "yuv444p"),
        ("a.avi", "mjpeg", "yuvj444p"),
        ("a.ts", "libx264", "yuv444p"),
        ("a.mkv", "libx264", "yuv444p"),
    ],
)
def test_odd_sizes_in_each_container(name, codec, layout, capsys):
    frames = list(video.read(made.video(Path(name), FRAMES, codec=codec, pixel_format=layout)))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(40) / 25, abs=1e-3)
    assert np.abs(frames[7].pixels().astype(int) - FRAMES[7]).mean() < 3
    assert not capsys.readouterr().err


def test_a_variable_frame_rate_keeps_its_times_in_and_out(capsys):
    times = [0, 0.04, 0.5, 0.52, 2.0]
    with video.writer(Path("out.mp4")) as add:
        for frame in video.read(made.video(Path("a.mp4"), FRAMES[:5], times)):
            add(frame.pixels(), frame.time_s)
    assert not capsys.readouterr().err
    with av.open("out.mp4") as file:
        stream = file.streams.video[0]
        context = stream.cctx
        assert (context.codec.name, context.format.name, context.width, context.height) == ("h264", "yuv420p", 66, 50)
        assert [frame.time for frame in file.decode(stream)] == pytest.approx(times, abs=1e-3)
    content = Path("out.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_a_phone_held_upright_reads_upright():
    """Such a phone stores its frames turned anticlockwise, and this matrix tells a player to turn them back."""
    path = made.video(Path("a.mp4"), [np.ascontiguousarray(np.rot90(frame)) for frame in FRAMES[:2]])
    content = bytearray(path.read_bytes())
    start = content.index(b"tkhd") + 44
    content[start : start + 36] = struct.pack(">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    path.write_bytes(content)
    assert np.abs(next(video.read(path)).pixels().astype(int) - FRAMES[0]).mean() < 3


@pytest.mark.parametrize(("name", "codec", "layout"), [("a.mkv", "libx264", "yuv444p"), ("a.avi", "mjpeg", "yuvj444p")])
def test_a_recording_cut_off_keeps_what_decodes_and_says_so(name, codec, layout, capsys):
    path = made.video(Path(name), FRAMES, codec=codec, pixel_format=layout)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert 10 < len(list(video.read(path))) < 40
    assert "cut off or damaged" in capsys.readouterr().err


def test_tags_in_a_recorders_own_code_page_do_not_stop_it():
    path = made.video(Path("a.mkv"), FRAMES, pixel_format="yuv444p")
    content = path.read_bytes()
    assert b"Lavf" in content  # In the tag that names the encoder.
    path.write_bytes(content.replace(b"Lavf", "煤矿".encode("gbk")))
    assert len(list(video.read(path))) == len(FRAMES)


def test_what_is_no_video_is_refused():
    with pytest.raises(UserError, match="can't be opened as a video"):
        list(video.read(made.write(Path("a.mp4"), "hello")))


def record(name, codec="libx264", start_s=0, count=12):
    """Ten frames a second, with B-frames."""
    with av.open(name, "w") as file:
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = file.add_stream(codec, rate=10, options={"bf": "2"} | quiet)
        stream.cctx.width = stream.cctx.height = 64
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(np.full((64, 64, 3), 3 * number, np.uint8), format="rgb24")
            frame.pts = 10 * start_s + number
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return Path(name)


WRAP_S = 2**33 // 90_000  # Where the 33 bits of a transport stream's clock run out.


@pytest.mark.parametrize(
    ("name", "codec", "start_s"),
    [
        ("a.avi", "libx264", 0),
        ("a.avi", "mpeg4", 0),
        ("a.h264", "libx264", 0),
        ("a.h265", "libx265", 0),
        ("a.mts", "libx264", 0),
        ("a.ts", "libx264", WRAP_S),
    ],
)
def test_times_are_true_with_b_frames_in_raw_streams_and_across_a_wrap(name, codec, start_s, capsys):
    assert [frame.time_s for frame in video.read(record(name, codec, start_s))] == pytest.approx(np.arange(12) / 10)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(("starts_s", "pause_s"), [((500, 0), 0), ((0, 0), 0), ((0, 50_000), 0), ((10, 40), 28.8)])
def test_time_runs_on_where_a_clock_restarts_and_keeps_a_pause(starts_s, pause_s, capsys):
    Path("joined.ts").write_bytes(b"".join(record("part.ts", start_s=start).read_bytes() for start in starts_s))
    times = [frame.time_s for frame in video.read(Path("joined.ts"))]
    assert times == pytest.approx(np.arange(24) / 10 + np.repeat([0, pause_s], 12))
    assert ("restarts" in capsys.readouterr().err) == (pause_s == 0)


@pytest.mark.parametrize("layout", ["gray16le", "gray12le"])
def test_12_bits_keep_one_level_through_a_video(layout):
    dark_then_bright = [FRAMES[0][..., 0] // 8, FRAMES[0][..., 0]]
    with av.open("a.mkv", "w") as file:
        stream = file.add_stream("ffv1", rate=10, width=65, height=49, pix_fmt=layout)
        for grey in dark_then_bright:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.uint16(grey * (4095 / 255)), format=layout)))
        file.mux(stream.encode())
    np.testing.assert_allclose(
        [frame.pixels()[..., 1] for frame in video.read(Path("a.mkv"))], dark_then_bright, atol=1
    )
