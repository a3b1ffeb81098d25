"""What an export gives for stripes: a point for each cell, checked and centred by the reader on a short strip."""

import numpy as np

from laser_jax.detect import arrays
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.model.readers import ACROSS, TOKEN_ROWS
from laser_jax.detect.model.scanning import NOTHING_LOGIT, Scan, enlarged_points
from laser_jax.detect.targets.base import Outputs
from laser_jax.detect.targets.stripe import maps as meaning
from laser_jax.detect.targets.stripe.maps import DIRECTION, LINE, LOG_WIDTH, OFFSET
from laser_jax.lines import strips

ROWS = 32  # Of each cell's strip.
ALONG = np.arange(ROWS, dtype=np.float32) - ROWS // 2
READ_LOGIT = -1.0  # A cell above this is read.
CELLS_FOR_A_STRIP, LEAST_STRIPS = 24, 128  # There is room for so many. Any further cells keep the backbone's answer.


def outputs(scan: Scan, factor: int) -> Outputs:
    maps = scan.maps(factor, logit_count=1)
    xp, (rows, columns, _) = arrays.namespace(maps.values), maps.values.shape
    cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1).astype(np.float32)
    logits = xp.where(maps.outside(), NOTHING_LOGIT, maps.values[..., LINE])
    points = enlarged_points(maps.to_frame(cells + maps.values[..., OFFSET]), 1 / factor).reshape(-1, 2)
    direction = maps.values[..., DIRECTION].reshape(-1, 2)
    width_px = xp.exp(maps.values[..., LOG_WIDTH]).reshape(-1, 1)
    table = xp.concatenate([logits.reshape(-1, 1), points, width_px], axis=1)
    if scan.nets.has_reader:
        table = _with_likely_cells_read(table, direction, logits, scan, factor)
    return {
        "points": enlarged_points(table[:, 1:3], factor),
        "confidence": arrays.sigmoid(table[:, 0]),
        "direction": direction,
        "width_px": factor * table[:, 3],
        "cell_px": xp.full(1, maps.stride * maps.factor, np.float32),
    }


def _with_likely_cells_read(
    table: AnyArray, direction: AnyArray, logits: AnyArray, scan: Scan, factor: int
) -> AnyArray:
    """The table has each cell's logit, x, y and width.

    A converter can gather and can't scatter. So the cells are read in their own order, and each finds its answer by
    counting the likely cells before it.
    """
    xp, image, (rows, columns) = arrays.namespace(table), scan.reduced(factor), logits.shape
    room = min(len(table), max(LEAST_STRIPS, len(table) // CELLS_FOR_A_STRIP))
    is_likely = (logits > READ_LOGIT).astype(np.float32)
    earliness = len(table) - np.arange(len(table), dtype=np.float32)
    chosen = arrays.top_k(earliness + len(table) * is_likely.ravel(), room)
    before_in_row = is_likely @ np.triu(np.ones((columns, columns), np.float32), 1)
    in_rows_above = np.tril(np.ones((rows, rows), np.float32), -1) @ is_likely.sum(axis=1, keepdims=True)
    rank = (before_in_row + in_rows_above).ravel()

    cells = arrays.rows_at(table, chosen)
    along = meaning.tangents(arrays.rows_at(direction, chosen)) * (steps := meaning.step_px(cells[:, 3:]))
    across = along @ np.array([[0, -1], [1, 0]], np.float32)
    places = strips.places(strips.places(cells[:, 1:3], along, ALONG), across[:, None], ACROSS)
    pixels = arrays.interpolated(image, places.clip(0, np.array(image.shape[1::-1], np.float32) - 1))
    reading = scan.nets.read(pixels[None], np.zeros((1, room, ROWS // TOKEN_ROWS), np.float32))
    logit, offset, width = (xp.asarray(each)[0, :, ROWS // 2, None] for each in reading[:3])
    logit = meaning.verdict(logit, cells[:, :1])
    answers = xp.concatenate([logit, cells[:, 1:3] + offset * across, width * steps], axis=1)

    is_read = (is_likely.ravel() * (rank < room).astype(np.float32))[:, None]
    return is_read * arrays.rows_at(answers, rank.clip(0, room - 1).astype(np.int32)) + (1 - is_read) * table
