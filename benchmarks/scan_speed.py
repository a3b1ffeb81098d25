"""`scan` beside `predict` on one video of a rendered rig, and its peak memory for a short and a long video.

python -m benchmarks.scan_speed
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np

from tests.measure import rendered

RIG = Path(rendered.__file__).parent / "format_1/rig.json"


def write_video(path: Path, frames: list[np.ndarray], count: int) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "ultrafast", "crf": "23"})
        stream.cctx.width, stream.cctx.height = rendered.SIZE
        for frame in itertools.islice(itertools.cycle(frames), count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def measured(*arguments: str) -> tuple[float, float]:
    """A command's seconds, and its peak memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "laser_jax.main", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    frames = [rendered.View().profile(rendered.heap, travel) for travel in np.arange(-38, 39, 2)]
    with tempfile.TemporaryDirectory() as folder:
        for count in (1000, 10_000):
            write_video(video := Path(folder, f"{count}.mp4"), frames, count)
            source = f"--input={video}"
            predict_s, _ = measured("predict", "--model=stripe", "--nooverlays", source, f"--output={folder}/p{count}")
            scan_s, peak_mb = measured("scan", f"--rig={RIG}", "--travel_mm=2", source, f"--output={folder}/s{count}")
            rate = f"{count / scan_s:.0f} a second, which is {predict_s / scan_s:.0%} of predict's rate"
            print(f"{count} frames: {rate}, in {peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
