"""Refusing pairs whose inputs and labels have slipped against each other, of which training would not complain."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from laser_jax.media import likeness
from laser_jax.messages import UserError

SHIFTS = (3, -3, 2, -2, 1, -1)  # How many places away a better label is looked for. The nearest has the last word.
MIN_LIKENESS = 0.6  # Below this, an input and a label are too unlike to say that they belong together.
GOOD_LIKENESS = 0.97  # Above this, one pair alone is beyond suspicion.
PLAINLY_BETTER = 2.5  # How many times smaller the misfit of another label must be, for one pair to show a slip.
# Neighbours in a video all fit well. There, a slip shows as a smaller gain that nearly every pair shares.
STEADILY_BETTER = 1.5
STEADY_SHARE = 0.9
MIN_STEADY_PAIRS = 8
ROUNDING = 1e-5  # Misfits closer than this are equal.


def refuse(
    inputs: likeness.Readers, labels: likeness.Readers, paths: Sequence[tuple[Path, Path]], by_name: bool
) -> None:
    """`paths` are each pair's input and label. Matching names are some evidence, so they need two misfits, not one."""
    ours, theirs = likeness.edge_sketches(inputs), likeness.edge_sketches(labels)
    count = len(paths)

    def misfits(shift: int) -> np.ndarray:
        """Of each input with the label so many places on. A negative of a picture fits it too."""
        return 1 - np.abs(np.sum(ours * np.roll(theirs, -shift, axis=0), axis=1)) + ROUNDING

    own = misfits(0)
    slipped: dict[int, int] = {}  # By an input's index, that of the label that fits it.
    for shift in SHIFTS:
        other = misfits(shift)
        alike = other < 1 - MIN_LIKENESS
        better = alike & (own > 1 - GOOD_LIKENESS) & (other * PLAINLY_BETTER < own)
        steady = alike & (other * STEADILY_BETTER < own)
        if count >= MIN_STEADY_PAIRS and steady.sum() >= STEADY_SHARE * (count - abs(shift)):
            better |= steady
        slipped |= {int(index): (int(index) + shift) % count for index in np.flatnonzero(better)}
    if len(slipped) < (2 if by_name else 1):
        return
    first = min(slipped)
    (path, label), better_label = paths[first], paths[slipped[first]][1]
    rule, advice = ("name", "Rename the labels that slipped") if by_name else ("order", "Give each pair one name")
    raise UserError(
        f"By {rule}, {path} pairs with {label.name}, but it plainly fits {better_label.name} better. "
        f"{len(slipped)} of {count} inputs fit a neighbour's label better than their own. {advice}."
    )
