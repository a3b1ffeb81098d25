"""Point clouds, as binary PLY files."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import plyfile

from laser_jax.measure.rig import Cloud
from laser_jax.media import files

VERTEX = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity", "confidence")])


@contextlib.contextmanager
def writer(path: Path) -> Iterator[Callable[[Cloud, np.ndarray], None]]:
    """Give `add(points, light)`. The header holds the count, so the points wait in a file and not in memory."""
    with tempfile.TemporaryFile(dir=path.parent) as body:

        def add(points: Cloud, light: np.ndarray) -> None:
            body.write(np.column_stack([points, light["intensity"], light["confidence"]]).astype("<f4").tobytes())

        yield add
        vertices = np.broadcast_to(np.zeros(1, VERTEX), body.tell() // VERTEX.itemsize)
        layout = plyfile.PlyData(
            [plyfile.PlyElement.describe(vertices, "vertex")], byte_order="<", comments=["millimetres"]
        )
        with files.atomic_write(path) as partial, partial.open("wb") as file:
            file.write(f"{layout.header}\n".encode())
            body.seek(0)
            shutil.copyfileobj(body, file)
