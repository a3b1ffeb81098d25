"""What a restoration set holds, and what is wrong with it."""

from ml_collections import ConfigDict

from laser_jax.report.sheets import Findings
from laser_jax.restore import pictures
from laser_jax.restore.data import dataset, splitting
from laser_jax.training.membership import Membership
from laser_jax.training.sampling import spread

SAMPLES = {"train": 9, "val": 3}  # Together they fill the sheet.


def examine(config: ConfigDict) -> Findings:
    train, val = splitting.read(config)
    training_set = dataset.of(train)
    preparation = training_set.prepare(config.data)
    lines, samples = [], []
    for split, items in {"train": train, "val": val}.items():
        if not items:
            lines.append(f"{split}: nothing")
            continue
        data = dataset.of(items)
        data.check(preparation)
        lines.append(f"{split}: {data.describe()}")
        for item in spread(items, SAMPLES[split]):
            pair = item.pair(preparation)
            enlarged = preparation.enlarged_input(pair)
            samples.append((f"{split}: {item.name}", pictures.side_by_side(enlarged, pair.target, pair.peak)))
    lines.append(f"Channels in: {preparation.inputs}. Out: {preparation.outputs}. Scale: {preparation.scale}.")
    if training_set.holds_whole_images:
        lines.append(f"Pixels are {preparation.dtype}, and white is {preparation.peak:g}.")
        membership = Membership.of(train, val, splitting.near_copies(train, val))
        lines.append(f"Validation images with a near copy in training: {membership.describe_copies()}")
    return Findings(lines, samples, [])
