"""How exactly a stripe's centre is found, on lines whose true centre has a known ripple.

    python benchmarks/centre_error.py stripe

The lines are drawn here, not by the renderer that trained the model. Each classical method gets its best setting for
each width and noise.
"""

import argparse
import itertools

import numpy as np
import steger

import laser_jax

WIDTH, HEIGHT, BORDER = 360, 160, 20
WIDTHS_PX = (2, 4, 8, 16)
NOISES = (2, 5, 10)  # In levels of 255, against a line of 150.
RIPPLE_PX, RIPPLE_PERIOD_PX, SLOPE = 1.5, 60, 0.1


def true_y(x: np.ndarray) -> np.ndarray:
    return HEIGHT / 2 + SLOPE * (x - WIDTH / 2) + RIPPLE_PX * np.sin(2 * np.pi * x / RIPPLE_PERIOD_PX)


def frame(width_px: float, noise: float) -> np.ndarray:
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    light = 150 * np.exp(-0.5 * ((y - true_y(x)) / (width_px / 2.355)) ** 2)
    image = 40 + light[..., None] * (1, 0.3, 0.3) + np.random.default_rng(0).normal(0, noise, (HEIGHT, WIDTH, 3))
    return image.round().clip(0, 255).astype(np.uint8)


def rms_error(points: np.ndarray) -> float:
    """Infinite if a tenth of the line is missed. Points that are nowhere near the line don't count."""
    x, y = points.T
    errors = (y - true_y(x))[(x > BORDER) & (x < WIDTH - BORDER) & (np.abs(y - true_y(x)) < 3)]
    return float(np.sqrt(np.mean(errors**2))) if len(errors) > 0.9 * (WIDTH - 2 * BORDER) else np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    detector = laser_jax.load(parser.parse_args().model)
    rows = []
    print("| Width, px | Noise | laser_jax | Steger | Grey centroid |\n|---|---|---|---|---|")
    for width_px, noise in itertools.product(WIDTHS_PX, NOISES):
        rgb = frame(width_px, noise)
        ours = np.concatenate([np.empty((0, 2)), *(stripe.points for stripe in detector(rgb).stripes)])
        by_steger = [steger.find(rgb, "red", sigma, threshold=8) for sigma in (1, 1.5, 2, 3, 4, 6)]
        by_centroid = [steger.grey_centroid(steger.channel(rgb, "red"), share) for share in (0.1, 0.2, 0.3, 0.5)]
        rows.append([rms_error(ours), min(map(rms_error, by_steger)), min(map(rms_error, by_centroid))])
        print(f"| {width_px} | {noise} | " + " | ".join(f"{error:.3f}" for error in rows[-1]) + " |")
    print("| All | | " + " | ".join(f"{error:.3f}" for error in np.sqrt(np.mean(np.square(rows), axis=0))) + " |")


if __name__ == "__main__":
    main()
