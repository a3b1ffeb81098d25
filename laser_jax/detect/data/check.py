"""What a detection set holds, and what is wrong with it."""

import numpy as np
from ml_collections import ConfigDict

from laser_jax.detect import geometry, pictures, task
from laser_jax.detect.data.frames import Frame
from laser_jax.detect.geometry import Crop
from laser_jax.media import likeness
from laser_jax.messages import some
from laser_jax.report.sheets import Findings
from laser_jax.training.sampling import spread

SAME_LABEL_PX = 3


def examine(config: ConfigDict) -> Findings:
    data, crop = task.read_data(config), Crop.parse(config.data.crop)
    splits = {"train": data.train, "val": data.val}
    splits = {name: [frame.cropped(crop) for frame in frames] for name, frames in splits.items()}
    splits["rendered"] = task.training_frames(config, data.train)[1] if not data.faults else []
    lines = [line for name, frames in splits.items() if frames for line in _describe(name, frames, config.target)]
    lines += [f"Left out, {reason}: {len(names)} ({some(names)})" for reason, names in data.left_out.items()]
    lines.append(f"Labels that don't fit their image: {len(data.faults)}")

    train, val = splits["train"], splits["val"]
    # A fixed camera's frames all look alike, so a copy must have its target in the same place too.
    alike = likeness.near_copies([frame.read for frame in val], [frame.read for frame in train])
    copies = [
        f"{frame.name} ~ {twins[0].name}"
        for frame, indices in zip(val, alike, strict=True)
        if (twins := [train[i] for i in indices if _same_label(frame, train[i])])
    ]
    lines.append(f"Validation frames with a near copy in training: {len(copies)}" + f" ({some(copies)})" * bool(copies))
    shown = [(name, frame) for name, frames in splits.items() for frame in spread(frames, 6 if name == "train" else 3)]
    samples = [(f"{name}: {frame.name}", pictures.card(frame.read(), frame.points)) for name, frame in shown]
    return Findings(lines, samples, data.faults)


def _describe(split: str, frames: list[Frame], target: str) -> list[str]:
    targets = [frame.points for frame in frames if frame.points is not None]
    no_file = sum(frame.no_file for frame in frames)
    lines = [
        f"{split}: {len(frames)} frames, {len(targets)} with a {target}, {len(frames) - len(targets) - no_file} "
        "labelled empty" + f", {no_file} with no label file (empty, as YOLO has it)" * bool(no_file),
        f"  sizes: {some(sorted({f'{frame.width}×{frame.height}' for frame in frames}))}",
    ]
    if targets and target == "beam":
        lengths, tilts = np.array([(geometry.length(points), geometry.tilt_deg(points)) for points in targets]).T
        lines.append(
            f"  lengths: {lengths.min():.0f} to {lengths.max():.0f} px, at {tilts.min():.0f}° to {tilts.max():.0f}°"
        )
    if len(targets) == len(frames):
        lines.append(
            f"  No frame is without a {target}, so presence is {'untested' if split == 'val' else 'not learnt well'}."
        )
    return lines


def _same_label(a: Frame, b: Frame) -> bool:
    if a.points is None or b.points is None:
        return a.points is None and b.points is None
    return geometry.error_px(a.points, b.points) <= SAME_LABEL_PX
