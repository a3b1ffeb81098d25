"""What a restoration set holds, and what is wrong with it."""

from ml_collections import ConfigDict

from laser_jax.messages import some
from laser_jax.report.sheets import Findings
from laser_jax.restore import hdf5, pairs, patches, pictures, scores, task
from laser_jax.restore.sources import Item, Picture
from laser_jax.training.membership import Membership
from laser_jax.training.sampling import spread


def examine(config: ConfigDict) -> Findings:
    train, val = task.read_data(config)
    preparation = pairs.prepare_for(train, config.data)
    lines, samples = [], []
    for name, items in {"train": train, "val": val}.items():
        scores.check(preparation, items)
        lines.append(f"{name}: {_describe(items)}")
        for item in spread(items, 9 if name == "train" else 3):
            pair = preparation.pair(item) if isinstance(item, Picture) else [part[0] for part in item.read()]
            peak = preparation.peak_of(item.label.survey.dtype) if isinstance(item, Picture) else 1
            samples.append((f"{name}: {item.name} (input, label)", pictures.side_by_side(pair, peak)))
    lines.append(f"Channels in: {preparation.inputs}. Out: {preparation.outputs}. Scale: {preparation.scale}.")
    if isinstance(train[0], Picture):
        lines.append(f"Pixels are {preparation.dtype}, and white is {preparation.peak:g}.")
        twins = Membership.of(train, val, task.near_copies(train, val))
        lines.append(f"Validation images with a near copy in training: {twins.describe_copies()}")
    return Findings(lines, samples, [])


def _describe(items: list[Item]) -> str:
    if blocks := [item for item in items if isinstance(item, hdf5.Block)]:
        patches.label_margins(blocks[0])
        return (
            f"{sum(b.count for b in blocks)} patches of {blocks[0].input_shape}, with labels of {blocks[0].label_shape}"
        )
    found = [item for item in items if isinstance(item, Picture)]
    sizes = sorted({f"{picture.label.survey.width}×{picture.label.survey.height}" for picture in found})
    return f"{len(found)} {'pairs' if found[0].input else 'clean images'}, of {some(sizes)}" if found else "nothing"
