"""Fetch the photographs that the bundled restorers learn from: python tools/restorer_photos.py FOLDER

Each line of restorer_photos.txt has a split, a zoom and a path. Shrinking takes a photograph's own noise and JPEG
artefacts out.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import skimage
from PIL import Image

PACKAGES = ("lomiri-wallpapers-16.04", "libjxl-testdata", "opencv-doc")


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as fetched:
        subprocess.run(["apt-get", "download", *PACKAGES], cwd=fetched, check=True)
        for package in Path(fetched).glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, fetched], check=True)
        shutil.copytree(skimage.data.data_dir, Path(fetched, "skimage"))
        for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
            split, zoom, name = line.split()
            photo = Image.open(Path(fetched, name)).convert("RGB")
            photo = photo.resize([round(float(zoom) * side) for side in photo.size], Image.Resampling.LANCZOS)
            (folder / split).mkdir(parents=True, exist_ok=True)
            photo.save(folder / split / f"{Path(name).stem}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
