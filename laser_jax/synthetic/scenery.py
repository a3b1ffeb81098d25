"""Scenes with no laser in them, and the bright things that could be taken for one."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from laser_jax.synthetic.chance import Rng, log_uniform
from laser_jax.synthetic.drawing import Size
from laser_jax.synthetic.light import Glow, Scene, add_dot, add_line, segment


def backdrop(rng: Rng, size: Size, dark_share: float) -> Scene:
    """Things or a bare wall, unevenly lit. `dark_share` of scenes are underground: dim, and nearly grey."""
    if rng.random() < 0.15:
        scene = np.ones((size[1], size[0], 3), np.float32) * paint(rng, 0.4).astype(np.float32)
    else:
        scene = dead_leaves(rng, size)
    if rng.random() < dark_share:
        grey = scene @ np.full((3, 1), 1 / 3, np.float32)
        scene += rng.uniform(0.4, 1) * (grey - scene)
        return scene * rng.uniform(0.02, 1.3) * smooth_field(rng, size, 4)
    scene *= rng.uniform(0.6, 1.7) * (1 - rng.uniform(0, 0.6) * smooth_field(rng, size, 3))
    if rng.random() < 0.3:  # Sunlight through leaves, or on anything rough.
        dapple = np.mean([smooth_field(rng, size, max(2, max(size) // cell)) for cell in (4, 7, 30)], axis=0)
        scene += (dapple - rng.uniform(0.5, 0.7)).clip(0, 0.08) * rng.uniform(2, 7) * paint(rng, 0.6)
    return scene + rng.uniform(0, 0.4) * paint(rng, 0.3).astype(np.float32)


def add_metal(scene: Scene, rng: Rng) -> None:
    """Rails and cables that catch the lamps, some of them blown out."""
    size = scene.shape[1], scene.shape[0]
    tint = rng.uniform(0.82, 1, 3)
    for _ in range(rng.integers(0, 3 + max(size) // 70)):
        tilt = rng.normal(0, 0.2) if rng.random() < 0.7 else rng.uniform(0, np.pi)
        colour = tint * rng.uniform(0.92, 1, 3)
        glow = Glow(colour / colour.max(), log_uniform(rng, 0.2, 2.5), log_uniform(rng, 0.7, 7), speckle=0.05)
        ends = segment(rng, size, tilt, rng.uniform(0.08, 1) * max(size))
        add_line(scene, rng, ends, glow, bend=rng.normal(0, 4), gaps=int(rng.integers(3)))


def add_lamps(scene: Scene, rng: Rng) -> None:
    """Lamps are far larger than a laser's dot, and glints are dimmer, longer or come in clusters."""
    size = scene.shape[1], scene.shape[0]
    for _ in range(rng.poisson(0.4)):
        colour = np.array([1, 0.95, 0.85]) ** rng.uniform(-1.5, 4)
        sigma = rng.uniform(9, 24)
        glow = Glow(colour / colour.max(), rng.uniform(1, 5), sigma, rng.uniform(0, 0.2), sigma * 1.5)
        add_dot(scene, rng, rng.uniform(0, size), glow, stretch=rng.uniform(1, 1.6))
    for _ in range(rng.poisson(5)):
        centre = rng.uniform(0, size)
        if rng.random() < 0.5:
            glow = Glow(rng.uniform(0.85, 1, 3), rng.uniform(0.08, 0.3), log_uniform(rng, 0.6, 4))
            add_dot(scene, rng, centre, glow, stretch=rng.uniform(1, 2))
        else:
            glow = Glow(rng.uniform(0.85, 1, 3), rng.uniform(0.3, 1.2), log_uniform(rng, 0.5, 1.5))
            for _ in range(rng.integers(1, 4)):
                add_dot(scene, rng, centre + rng.normal(0, 5, 2), glow, stretch=rng.uniform(4.5, 9))


def add_caption(scene: Scene, rng: Rng) -> None:
    """The clock that cameras burn into their picture."""
    mask = Image.new("L", (scene.shape[1], scene.shape[0]))
    text = "{:04d}-{:02d}-{:02d} {:02d}:{:02d} Cam".format(*rng.integers(0, (3000, 13, 32, 24, 60)))
    ImageDraw.Draw(mask).text(tuple(rng.uniform(0, mask.size) * 0.9), text, 255, font_size=int(rng.integers(12, 40)))
    scene[np.asarray(mask) > 110] = 1 if rng.random() < 0.7 else paint(rng, 1)


def dusty(scene: Scene, rng: Rng, most: float) -> Scene:
    veil = most * smooth_field(rng, (scene.shape[1], scene.shape[0]), 7)
    return (scene + veil * (rng.uniform(0.3, 0.6) - scene)).astype(np.float32)


def smooth_field(rng: Rng, size: Size, cells: int) -> np.ndarray:
    """Values in 0..1 that vary `cells` times across the frame, with one channel."""
    coarse = Image.fromarray(rng.random((cells, cells), dtype=np.float32))
    return np.asarray(coarse.resize(size, Image.Resampling.BICUBIC)).clip(0, 1)[..., None]


def dead_leaves(rng: Rng, size: Size) -> Scene:
    """Overlapping shapes of every size. Such "dead leaves" have the edges and the spectrum of photographs."""
    palette = [paint(rng, rng.uniform(0.1, 1)) for _ in range(rng.integers(2, 8))]
    picture = Image.new("RGB", size, tuple((255 * palette[0]).astype(int)))
    draw = ImageDraw.Draw(picture)
    count = int(log_uniform(rng, 20, 1500))
    radii = np.sort(log_uniform(rng, 2.5, 25) / np.sqrt(rng.uniform(1e-4, 1, count)))[::-1].clip(0, max(size) / 2)
    centres = rng.uniform(0, size, (count, 2))
    shades = np.array(palette)[rng.integers(len(palette), size=count)] * rng.uniform(0.45, 1.1, (count, 1))
    corners = centres[:, None] + radii[:, None, None] * rng.normal(0, 0.9, (count, 5, 2))
    for centre, radius, shade, outline, kind in zip(centres, radii, shades, corners, rng.random(count), strict=True):
        fill = tuple((255 * shade.clip(0, 1)).astype(int).tolist())
        box = (*(centre - radius), *(centre + radius * (0.3 + kind)))
        if kind < 0.62 or radius < 9:  # A small round shape would be a dot.
            draw.polygon(outline.ravel().tolist(), fill)
        elif kind < 0.75:
            draw.ellipse(box, fill)
        elif kind < 0.8:
            draw.ellipse(box, outline=fill, width=int(2 + radius / 5))
        else:
            draw.rectangle(box, fill)
    scene = np.asarray(picture.filter(ImageFilter.GaussianBlur(log_uniform(rng, 0.5, 3))), np.float32) / 255
    grain = sum(smooth_field(rng, size, max(2, max(size) // cell)) - 0.5 for cell in (3, 9, 40))
    return scene * (1 + rng.uniform(0, 0.8) * smooth_field(rng, size, 5) * grain)


def paint(rng: Rng, saturation: float) -> np.ndarray:
    colour = 1 - saturation * rng.random(3)
    return colour / colour.max() * rng.uniform(0.2, 0.95)
