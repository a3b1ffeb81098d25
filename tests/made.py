"""Data that the tests make for themselves. None of it comes from the product's renderer or its writers."""

import csv
import json
import time
from fractions import Fraction

import av
import jax
import numpy as np
from PIL import Image
from scipy import ndimage

import laser_jax

RED, GREEN = (200, 40, 50), (30, 200, 60)


def frame(size, lines=(), colour=RED, seed=0):
    """A noisy grey frame with lines on it. A line whose ends are one point is a dot."""
    y, x = np.mgrid[: size[1], : size[0]]
    image = 45 + np.random.default_rng(seed).normal(0, 2, (size[1], size[0], 3))
    for start, end in np.array(lines, float).reshape(-1, 2, 2):
        length = np.hypot(*(end - start))
        if length:
            ux, uy = (end - start) / length
            along, across = (x - start[0]) * ux + (y - start[1]) * uy, (y - start[1]) * ux - (x - start[0]) * uy
            light = np.exp(-(across**2) / 4) * (0.5 + np.minimum(along, length - along) / 3).clip(0, 1)
        else:
            light = 6 * np.exp(-((x - start[0]) ** 2 + (y - start[1]) ** 2) / 8)
        image += light[..., None] * colour
    return image.round().clip(0, 255).astype(np.uint8)


def texture(size, seed=0, channels=3):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(size[1], size[0], channels)), (2, 2, 0))
    return (128 + 80 * np.tanh(3 * noise / noise.std())).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).save(path, **options)
    return path


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((text if isinstance(text, str) else json.dumps(text)).encode(encoding))
    return path


def beam_set(root):
    """Green beams that lie nearly flat, in frames of two sizes, labelled with their ends in either order.

    Most frames also hold a shorter line and a fragment of the same colour.
    """
    rng = np.random.default_rng(0)
    for split, count in (("train", 48), ("val", 16)):
        rows = ["file,x1,y1,x2,y2,present"]
        for number in range(count):
            size = (176, 112) if number % 2 else (161, 97)
            lanes = rng.permutation([18, 48, 78])

            def line(lane, length, size=size):
                left = rng.uniform(8, size[0] - 8 - length)
                return [(left, lane + rng.uniform(-7, 7) * length / 140), (left + length, lane)]

            beam = line(lanes[0], rng.uniform(100, 140))
            lines = [line(lanes[2], 7)] + ([beam, line(lanes[1], rng.uniform(30, 55))] if number % 4 else [])
            save(root / split / f"{number}.png", frame(size, lines, GREEN, seed=number + 100 * len(split)))
            cells = ",".join(f"{value:.2f}" for value in rng.permutation(beam).flat) + ",1" if number % 4 else ",,,,0"
            rows.append(f"{number}.png,{cells}")
        write(root / split / "labels.csv", "\n".join(rows))
    return root


def pair_set(root, size=(40, 36)):
    """Blurred textures in, sharp ones out, in the four folders."""
    for split, seeds in (("Train", range(6)), ("Test", range(6, 9))):
        for seed in seeds:
            sharp = texture(size, seed)
            save(root / f"{split}Photos/{seed}.png", ndimage.gaussian_filter(sharp, (1, 1, 0)))
            save(root / f"{split}Labels/{seed}.png", sharp)
    return root


def flags(config, **keys):
    return [f"--config={config}", *(f"--config.{key.replace('__', '.')}={value}" for key, value in keys.items())]


def beam_flags(data, **keys):
    small = {"data__window": 128, "batch_size": 8, "model__widths": (12, 16), "optimizer__warmup_steps": 20}
    if "model__name" in keys:
        del small["model__widths"]
    return flags("detect", **{"data__path": data, "num_steps": 500, **small, **keys})


def pair_flags(data, **keys):
    small = {"model__widths": (8, 6), "model__kernels": (5, 1, 3), "data__window": 16, "optimizer__warmup_steps": 10}
    quick = {"num_steps": 200, "batch_size": 4, "log_every": 10, "data__on_device": True}
    return flags("srcnn", **{"data__path": data, **small, **quick, **keys})


def video(path, frames, times=None, codec="libx264", pixel_format="yuv444p", rate=25):
    with av.open(str(path), "w") as file:
        stream = file.add_stream(
            codec, rate=rate, options={"crf": "8", "g": "5", "bf": "0"} if codec == "libx264" else {}
        )
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt = pixel_format
        tick = Fraction(1, rate if times is None else 1000)
        stream.cctx.time_base = tick
        for number, pixels in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            picture.pts, picture.time_base = number if times is None else round(1000 * times[number]), tick
            file.mux(stream.encode(picture))
        file.mux(stream.encode())
    return path


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def weights(run):
    """All of a run's variables, as one vector."""
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(laser_jax.load(run).saved.variables)])


def saved_steps(run):
    return sorted(int(path.name) for path in (run / "checkpoints").glob("*") if path.name.isdigit())


def wait_until(condition, *processes):
    deadline = time.monotonic() + 180
    while not condition():
        for process in processes:
            assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def finished(process, status=0):
    out, err = process.communicate(timeout=300)
    assert process.returncode == status, err
    assert "Traceback" not in err, err
    return out, err
