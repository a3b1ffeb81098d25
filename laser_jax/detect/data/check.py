"""What a detection set holds, and what is wrong with it."""

from ml_collections import ConfigDict

from laser_jax.detect.data import configured, copies
from laser_jax.detect.data.frames import Frame
from laser_jax.detect.geometry import Crop
from laser_jax.detect.output import pictures
from laser_jax.detect.targets import Target
from laser_jax.messages import some
from laser_jax.report.sheets import Findings
from laser_jax.training.membership import Membership
from laser_jax.training.sampling import spread

SAMPLES = {"train": 6, "val": 3, "rendered": 3}  # How many frames of each kind the sheet shows.


def examine(config: ConfigDict) -> Findings:
    data, crop, target = configured.read_data(config), Crop.parse(config.data.crop), configured.target_of(config)
    train, val = ([frame.cropped(crop) for frame in split] for split in (data.train, data.val))
    rendered: list[Frame] = []
    if not data.faults:
        _, rendered = configured.training_frames(config, data.train, configured.background_frames(config))
    splits = {"train": train, "val": val, "rendered": rendered}

    lines = [line for name, frames in splits.items() if frames for line in _describe(name, frames, target)]
    lines += [f"Left out, {reason}: {len(names)} ({some(names)})" for reason, names in data.left_out.items()]
    lines.append(f"Labels that don't fit their image: {len(data.faults)}")
    membership = Membership.of(train, val, copies.near_copies(train, val))
    lines.append(f"Validation frames with a near copy in training: {membership.describe_copies()}")
    samples = [
        (f"{name}: {frame.name}", pictures.with_close_ups(frame.read(), frame.truth))
        for name, frames in splits.items()
        for frame in spread(frames, SAMPLES[name])
    ]
    return Findings(lines, samples, data.faults)


def _describe(split: str, frames: list[Frame], target: Target) -> list[str]:
    truths = [frame.truth for frame in frames if frame.truth.present]
    no_file = sum(frame.no_file for frame in frames)
    counts = [
        f"{len(frames)} frames",
        f"{len(truths)} with a {target.name}",
        f"{len(frames) - len(truths) - no_file} labelled empty",
    ]
    if no_file:
        counts.append(f"{no_file} with no label file (empty, as YOLO has it)")
    if ignoring := sum(bool(frame.truth.ignored) for frame in frames):
        counts.append(f"{ignoring} with ignored areas")

    details = [f"sizes: {some(sorted({f'{frame.width}×{frame.height}' for frame in frames}))}"]
    if truths:
        details += target.describe(truths)
    if len(truths) == len(frames):
        consequence = "untested" if split == "val" else "not learnt well"
        details.append(f"No frame is without a {target.name}, so presence is {consequence}.")
    return [f"{split}: {', '.join(counts)}", *(f"  {line.strip()}" for line in details)]
