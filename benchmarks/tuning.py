"""Whether tuning on two frames of a camera helps on a third. Each of its first three frames is held out in turn.

python benchmarks/tuning.py "$LASER_JAX_DATA/lines/mine"
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import laser_jax


def scores(labels: list[Path], held_out: Path, scratch: Path) -> list[float]:
    """The F-score of the bundled model, and of the tuned one."""
    for label in labels:
        folder = scratch / ("val" if label == held_out else "train")
        folder.mkdir(exist_ok=True)
        for path in (label, label.with_suffix(".jpg")):
            shutil.copy(path, folder)
    config = laser_jax.get_config("detect_stripe")
    config.data.path, config.eval_every = str(scratch), 0
    tuned = laser_jax.train(config, scratch / "run")
    return [laser_jax.evaluate("stripe", scratch / "val").scores["f_score"], tuned["f_score"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("camera", type=Path)
    labels = sorted(parser.parse_args().camera.glob("*.json"))[:3]
    print("| Held out | Untuned | Tuned |\n|---|---|---|")
    for held_out in labels:
        with tempfile.TemporaryDirectory() as scratch:
            untuned, tuned = scores(labels, held_out, Path(scratch))
        print(f"| `{held_out.stem}.jpg` | {untuned:.3f} | {tuned:.3f} |", flush=True)


if __name__ == "__main__":
    main()
