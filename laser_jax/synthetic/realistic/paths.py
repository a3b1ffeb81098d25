"""Where laser lines and wires run."""

import numpy as np

from laser_jax.lines.polylines import resampled, runs
from laser_jax.synthetic.chance import Rng, log_uniform, sometimes
from laser_jax.synthetic.drawing import Curve, Size, wander

SHORTEST_PIECE_PX = 8


def over_relief(rng: Rng, size: Size, angle: float, scale: float = 1, among_girders: bool = False) -> list[Curve]:
    """The pieces of a sheet of laser light that runs at `angle` across faces, edges, round things and rubble.

    Seen from beside the laser, a surface's height becomes a sideways shift of the line. An edge makes a kink, a step
    breaks the line, and whatever is hidden or in shadow leaves a gap. `scale` enlarges the relief, as a closer
    camera does. Girders cut the line into many short pieces.
    """
    half = np.hypot(*size) / 2 / scale
    along, end = -half, half
    if rng.random() < 0.3:  # The line ends inside the frame.
        along = rng.uniform(-0.8, 0.2) * half
        end = along + rng.uniform(0.15, 1.2) * half
    typical_face_px, across = log_uniform(rng, *((20, 250) if among_girders else (35, 900))), 0.0
    pieces: list[list[Curve]] = [[]]
    while along < end:
        steps = np.arange(max(SHORTEST_PIECE_PX, min(end - along, typical_face_px * rng.uniform(0.2, 1.8))))
        heights = _face(rng, steps, towards=-np.sign(across))
        pieces[-1].append(np.column_stack([along + steps, across + heights]))
        along, across = along + steps[-1] + 1, across + heights[-1]
        if rng.random() < 0.55:
            is_step = rng.random() < 0.7
            if is_step:
                across += rng.choice([-1, 1]) * log_uniform(rng, 4, 70)
            along += log_uniform(rng, 5, 50) if not is_step or rng.random() < 0.5 else rng.uniform(-2, 2)
            pieces.append([])
    centre = rng.uniform(0.15, 0.85, 2) * size
    return [_placed(scale * np.concatenate(faces), centre, angle) for faces in pieces if faces]


def parallel(rng: Rng, size: Size, angle: float, spacing: float) -> list[Curve]:
    """The pieces of a few or many evenly spaced lines, as a diffraction grating casts them on one surface."""
    diagonal = np.hypot(*size)
    count = int(min(log_uniform(rng, 3, 80), diagonal / spacing))
    reach = rng.uniform(0.3, 1.2, 2) * diagonal / 2
    along = np.arange(-reach[0], reach[1])
    centre, fanning = rng.uniform(0.3, 0.7, 2) * size, sometimes(rng, 0.5, rng.normal(0, 0.3)) / diagonal
    # One round hill shifts them all, and a step may cut across it.
    hill_px, hill_place = rng.uniform(0.1, 0.4) * diagonal, rng.normal(0, 0.15 * diagonal, 2)
    hill_height = sometimes(rng, 0.7, rng.uniform(-0.45, 0.45) * hill_px)
    step_place, step_height = rng.uniform(-reach[0], reach[1]), sometimes(rng, 0.25, rng.uniform(0.3, 0.7) * spacing)
    pieces = []
    for across in spacing * (np.arange(count) - count / 2):
        hill = np.exp(-((along - hill_place[0]) ** 2 + (across - hill_place[1]) ** 2) / hill_px**2)
        line = np.column_stack([along, across * (1 + fanning * along) + hill_height * hill])
        before, after = line[along < step_place], line[along >= step_place] + (0, step_height)
        pieces += [before, after] if step_height else [line]
    return [_placed(piece, centre, angle) for piece in pieces if len(piece) >= SHORTEST_PIECE_PX]


def ring(rng: Rng, size: Size) -> list[Curve]:
    """All or most of an ellipse, as a cone of light draws it inside a pipe."""
    radius = rng.uniform(0.15, 0.7) * min(size)
    turn = np.arange(0, 2 * np.pi * min(1, rng.uniform(0.4, 1.5)), 1 / radius)
    outline = radius * np.column_stack([np.cos(turn), rng.uniform(0.5, 1) * np.sin(turn)])
    return [_placed(outline, rng.uniform(0.3, 0.7, 2) * size, rng.uniform(0, 2 * np.pi))]


def ruled(rng: Rng, size: Size, angle: float) -> list[Curve]:
    """The pieces of a line along a row or a column, whichever is nearer to `angle`, over a bed and blocks on it."""
    axis = int(abs(np.sin(angle)) > abs(np.cos(angle)))
    first, last = sometimes(rng, 0.3, rng.uniform(0, 0.4)), 1 - sometimes(rng, 0.3, rng.uniform(0, 0.4))
    along = np.arange(first * size[axis], last * size[axis])
    across = rng.uniform(0.1, 0.9) * size[1 - axis] + sometimes(rng, 0.5, rng.normal(0, 0.006)) * along
    edges = np.sort(rng.integers(len(along), size=rng.choice(4, p=(0.45, 0.2, 0.2, 0.15))))
    pieces: list[Curve] = []
    for face in np.split(np.column_stack([along, across]), edges):
        height = sometimes(rng, 0.7, rng.choice([-1, 1]) * log_uniform(rng, 6, 70)) if pieces else 0.0
        shadow = int(log_uniform(rng, 6, 30)) if not height or rng.random() < 0.3 else 0
        pieces.append(np.add(face[shadow if pieces else 0 :], (0, height))[:, :: -1 if axis else 1])
    return [piece for piece in pieces if len(piece) >= SHORTEST_PIECE_PX]


def nearly_straight(rng: Rng, ends: Curve) -> list[Curve]:
    """The pieces of a line between two ends, which a lens has bent a little and things in front have cut."""
    span = ends[1] - ends[0]
    length = float(np.hypot(*span))
    share = np.linspace(0, 1, int(length) + 2)
    bend = sometimes(rng, 0.5, rng.normal(0, 0.012) * length) * 4 * share * (1 - share)
    curve = ends[0] + share[:, None] * span + bend[:, None] * span[::-1] * (1, -1) / length
    lit = np.ones(len(curve), bool)
    for _ in range(rng.choice(3, p=(0.5, 0.3, 0.2))):
        lit &= np.abs(share - rng.uniform(0.2, 0.8)) > rng.uniform(0.005, 0.06)
    return [curve[run] for run in runs(lit) if run.stop - run.start > 2]


def over_a_heap(rng: Rng, pieces: list[Curve]) -> tuple[list[Curve], list[Curve]]:
    """What a heap in the middle leaves of a nearly straight line, and the lumpy part that it shifts aside."""
    start, span = pieces[0][0], pieces[-1][-1] - pieces[0][0]
    first, last = rng.uniform(0.2, 0.45), rng.uniform(0.55, 0.8)
    left = []
    for piece in pieces:
        share = (piece - start) @ span / (span @ span)
        left += [piece[run] for run in runs((share < first) | (share > last)) if run.stop - run.start > 2]

    length = float(np.hypot(*span))
    steps = np.arange(max(SHORTEST_PIECE_PX, (last - first) * length * rng.uniform(0.3, 1)))
    dome = np.sin(np.linspace(rng.uniform(0.1, 1), rng.uniform(2, 3), len(steps)))
    heights = rng.choice([-1, 1]) * rng.uniform(8, 50) * dome + rng.uniform(0, 4) * wander(rng, len(steps), 20)
    profile = np.column_stack([steps - steps.mean(), heights])
    return left, [_placed(profile, start + span * (first + last) / 2, np.arctan2(span[1], span[0]))]


def hanging_wire(rng: Rng, size: Size) -> Curve:
    """A straight or gently curling line of any length."""
    count = int(rng.uniform(0.15, 1.4) * max(size))
    curl = rng.choice([0, 0.05, 0.3, 0.8]) * wander(rng, count, rng.uniform(50, 200))
    heading = curl + (rng.normal(np.pi / 2, 0.25) if rng.random() < 0.5 else rng.uniform(0, np.pi))
    return following(heading, middle=rng.uniform(0, size))


def following(heading: np.ndarray, middle: np.ndarray) -> Curve:
    """The curve that goes one pixel in each of these directions, and is half way along at `middle`."""
    curve = np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(axis=0)
    return curve - curve[len(curve) // 2] + middle


def _face(rng: Rng, steps: np.ndarray, towards: float) -> np.ndarray:
    """The height of one face, from 0. Steep faces lead back `towards` the middle, so the line stays in view."""
    kind, length = rng.random(), len(steps)
    heights = steps * rng.normal(0, 0.06)
    if kind < 0.25:
        slope = (towards or 1) * log_uniform(rng, 0.2, 2.5)
        heights = slope * np.minimum(steps, rng.uniform(8, 120))
    elif kind < 0.45:
        across_cylinder = np.linspace(rng.uniform(-0.97, 0), rng.uniform(0, 0.97), length)
        heights = heights + rng.uniform(-0.5, 0.5) * length * np.sqrt(1 - across_cylinder**2)
    elif kind < 0.62:
        lump_px = log_uniform(rng, 7, 60)
        heights = heights + rng.uniform(0.03, 0.3) * lump_px * wander(rng, length, lump_px)
    elif kind < 0.74:  # A thread, a weld's scales or corrugation.
        heights = heights + log_uniform(rng, 0.3, 3) * np.sin(2 * np.pi * steps / log_uniform(rng, 25, 100))
    return heights - heights[0]


def _placed(profile: Curve, centre: np.ndarray, angle: float) -> Curve:
    """The profile turned, moved into the frame, and sampled once a pixel."""
    cos, sin = np.cos(angle), np.sin(angle)
    return resampled(centre + profile @ np.array([[cos, sin], [-sin, cos]]))
