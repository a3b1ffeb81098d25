"""Training speed of the two original recipes beside PyTorch, on whatever device is there.

    pip install ".[bench]"
    python benchmarks/speed.py [--recipes srcnn_original detect_original] [--on_device] [--dtype bfloat16]

Each contender runs in a process of its own, on the same batches. Ours is timed with its feed, and PyTorch with the
data already in device tensors. The first call, which compiles, is timed apart, and the rest give a median.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

# Steps in one timed round, and rounds, on a CPU. An accelerator takes ten times the steps.
RECIPES = {"srcnn_original": (200, 9), "detect_original": (1, 3)}
CONTENDERS = ("laser_jax", "plain", "tuned")


def write_data(recipe: str, folder: Path) -> None:
    from laser_jax.detect.data.formats import table
    from laser_jax.detect.truth import Truth
    from laser_jax.synthetic import lasers

    rngs = [np.random.default_rng(seed) for seed in range(12)]
    if recipe == "srcnn_original":
        for number, rng in enumerate(rngs):
            for name, pixels in zip(("TrainPhotos", "TrainLabels"), lasers.dusty_pair(rng, (256, 256)), strict=True):
                (folder / name).mkdir(exist_ok=True)
                Image.fromarray(pixels).save(folder / name / f"{number}.png")
        return
    rows = []
    for number, rng in enumerate(rngs):
        pixels, points = lasers.beam_frame(rng, (1000, 1000))
        Image.fromarray(pixels).save(folder / f"{number}.jpg", quality=88)
        rows.append((f"{number}.jpg", Truth.of(points)))
    table.write(folder / table.NAME, "beam", rows)


def timed(run: Callable[[], None], steps: int, rounds: int) -> dict[str, float]:
    """`run` takes that many steps, and returns when the device has finished them."""
    seconds = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    median = statistics.median(seconds[1:])
    return {"steps_per_s": steps / median, "compile_s": max(0, seconds[0] - median)}


def time_ours(recipe: str, folder: Path, options: argparse.Namespace) -> dict[str, object]:
    from laser_jax import runtime

    runtime.silence_native_logs()
    runtime.keep_freed_memory()
    import jax

    from laser_jax import api
    from laser_jax.training import devices, feed, step

    config = api.get_config(recipe)
    config.update_from_flattened_dict({"data.path": str(folder), "dtype": options.dtype})
    parts = api.build(config)
    steps, rounds = RECIPES[recipe]
    steps *= 1 if jax.default_backend() == "cpu" else 10
    per_call, source = config.steps_per_call, feed.on_device if options.on_device else feed.streamed
    batches = source(parts.task.sampler, range(0, 10**7, per_call), slice(None))
    np.savez(folder / "batches.npz", **jax.device_get(next(batches)))
    state = jax.jit(lambda: step.initial_state(parts), out_shardings=devices.replicated())()
    run_steps = step.compile_steps(parts)

    def run() -> None:
        nonlocal state
        for _ in range(steps // per_call):
            state, _ = run_steps(state, next(batches), 0, per_call)
        jax.block_until_ready(state)

    result = timed(run, steps, rounds)
    batches.close()
    return result | {"device": devices.describe()}


def time_pytorch(recipe: str, folder: Path, tuned: bool) -> dict[str, object]:
    import torch
    from torch import nn

    device = "cuda" if torch.cuda.is_available() else "cpu"
    layout = torch.channels_last if tuned else torch.contiguous_format
    stored = {name: torch.from_numpy(array).to(device) for name, array in np.load(folder / "batches.npz").items()}
    if recipe == "srcnn_original":
        net = nn.Sequential(nn.Conv2d(1, 64, 5), nn.ReLU(), nn.Conv2d(64, 32, 1), nn.ReLU(), nn.Conv2d(32, 1, 5))
        batches = list(
            zip(stored["input"].movedim(4, 2), stored["target"].movedim(4, 2)[..., 4:7, 4:7].contiguous(), strict=True)
        )
        settings = {"lr": 1e-4, "momentum": 0.9}

        def measure(outputs, labels):
            return ((outputs - labels) ** 2).sum() / (2 * len(labels))
    else:
        pixels = [(batch.permute(0, 3, 1, 2) / 255) for batch in stored["pixels"]]
        blocks = [(3, 128, 10), (128, 256, 6), (256, 512, 3)]
        layers = [layer for b in blocks for layer in (nn.Conv2d(*b, stride=2), nn.LeakyReLU(), nn.MaxPool2d(2))]
        net = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(115_200, 2000), nn.LeakyReLU(), nn.Linear(2000, 5), nn.Sigmoid()
        )
        truths = torch.cat([stored["points"].flatten(2) / 1000, stored["present"][..., None]], dim=2)
        batches = list(zip(pixels, truths, strict=True))
        settings = {"lr": 0.01, "momentum": 0.9, "weight_decay": 5e-4}

        def measure(outputs, labels):
            errors = (outputs - labels) ** 2
            return torch.where(labels[:, 4] > 0, errors.sum(dim=1), 5 * errors[:, 4]).mean()

    net = net.to(device, memory_format=layout)
    batches = [(inputs.contiguous(memory_format=layout), labels) for inputs, labels in batches]
    optimizer = torch.optim.SGD(net.parameters(), fused=tuned or None, **settings)
    torch.backends.cudnn.benchmark = tuned

    def loss(inputs, labels):
        with torch.autocast(device, torch.bfloat16, enabled=tuned):
            return measure(net(inputs).float(), labels)

    if tuned:
        loss = torch.compile(loss, mode="reduce-overhead" if device == "cuda" else None)  # That mode uses CUDA graphs.
    steps, rounds = RECIPES[recipe]
    steps *= 1 if device == "cpu" else 10

    def run() -> None:
        for number in range(steps):
            optimizer.zero_grad()
            loss(*batches[number % len(batches)]).backward()
            optimizer.step()
        if device == "cuda":
            torch.cuda.synchronize()

    return timed(run, steps, rounds) | {"device": torch.cuda.get_device_name() if device == "cuda" else "cpu"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--on_device", action="store_true", help="Time ours with data.on_device.")
    parser.add_argument("--dtype", default="float32", help="What ours computes in.")
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        contender, recipe, folder = options.worker
        if contender == "laser_jax":
            print(json.dumps(time_ours(recipe, Path(folder), options)))
        else:
            print(json.dumps(time_pytorch(recipe, Path(folder), tuned=contender == "tuned")))
        return
    print("| Recipe | Contender | Device | Steps a second | Compiling, s | Ours is |\n|---|---|---|---|---|---|")
    for recipe in options.recipes:
        with tempfile.TemporaryDirectory() as folder:
            write_data(recipe, Path(folder))
            results = {}
            for contender in CONTENDERS:
                command = [sys.executable, __file__, *sys.argv[1:], "--worker", contender, recipe, folder]
                done = subprocess.run(command, capture_output=True, text=True, check=False)
                if done.returncode:
                    sys.exit(f"{contender} failed on {recipe}:\n{done.stderr[-2000:]}")
                result = results[contender] = json.loads(done.stdout.splitlines()[-1])
                name = contender if contender == "laser_jax" else f"PyTorch, {contender}"
                ratio = results["laser_jax"]["steps_per_s"] / result["steps_per_s"]
                cells = [recipe, name, result["device"], f"{result['steps_per_s']:.3g}", f"{result['compile_s']:.0f}"]
                print(f"| {' | '.join(cells)} | {ratio:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
