"""Stripes from every kind of label, against curves whose centre lines and widths are known exactly."""

import base64
import io
import shutil
import types
from pathlib import Path

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

from laser_jax import UserError
from laser_jax.detect.data import centre_lines, difference, frames, outlines
from laser_jax.detect.data.formats import labelme, tfds
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.geometry import Crop
from laser_jax.detect.targets.stripe.labels import StripeLabels
from laser_jax.detect.truth import Shape, Truth
from tests import made

STRIPE = LabelOptions("stripe")
SIZE = (160, 120)
GRID = np.stack(np.mgrid[: SIZE[1], : SIZE[0]][::-1], axis=-1)
SCENE = made.texture(SIZE) // 3


def dense(vertices):
    along = np.r_[0, np.hypot(*np.diff(vertices, axis=0).T).cumsum()]
    steps = np.linspace(0, along[-1], int(along[-1] * 10) + 1)
    return np.column_stack([np.interp(steps, along, axis) for axis in np.transpose(vertices)])


def wave(angle=0.2, amplitude=5.0, length=90, centre=(80, 60)):
    along = np.linspace(-length / 2, length / 2, 100)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return dense(np.column_stack([along, amplitude * np.sin(along / 18)]) @ turn + centre)


def distance_to(*curves):
    return KDTree(np.concatenate(curves)).query(GRID)[0]


WAVE = wave()
MASK = distance_to(WAVE) <= 2.5


def shot(curves=(), width=3.0, gain=1.0, noise=2.0, seed=0, scene=SCENE, colour=made.RED):
    light = 0.5 ** ((2 * distance_to(*curves) / width) ** 2)[..., None] * colour if curves else 0
    grain = np.random.default_rng(seed).normal(0, noise, scene.shape)
    return (gain * (scene + light) + grain).round().clip(0, 255).astype(np.uint8)


def assert_traces(truth, curves, width, rms=0.25):
    """One stripe for each curve. It stays on that curve and covers all of it."""
    assert len(truth.shapes) == len(curves)
    for curve in curves:
        shape = min(truth.shapes, key=lambda shape: KDTree(dense(shape.points)).query(curve)[0].mean())
        found = dense(shape.points)
        errors = KDTree(found).query(curve)[0]
        assert np.sqrt(np.mean(errors**2)) < rms and errors.max() < 1 + width / 8
        assert KDTree(curve).query(found)[0].max() < 1 + 0.7 * width  # A round end reaches half a width further.
        assert shape.width_px == pytest.approx(width, abs=0.6, rel=0.1)


def is_ignored(truth, points):
    return np.any([Polygon(polygon).contains_points(points) for polygon in truth.ignored], axis=0)


def read(path="data"):
    return {frame.name: frame.truth for frame in frames.read(path, STRIPE).usable().everything}


def test_labelme_keeps_vertex_order_widths_and_ignored_areas_and_skips_other_classes():
    shapes = [
        {"label": "laser", "shape_type": "linestrip", "points": [[90.5, 70.5], [50.5, 9.5], [5.5, 30.5]]},
        {"label": "laser", "shape_type": "line", "points": [[1.5, 2.5], [9.5, 2.5]], "description": "dim, width=4,2"},
        {"label": "flat", "shape_type": "line", "points": [[1, 1], [50, 50]]},
        {"label": "skip", "shape_type": "rectangle", "points": [[1, 1], [50, 50]]},
        {"label": "Ignore", "shape_type": "rectangle", "points": [[10, 10], [20, 20]]},
        {"label": "ignore", "shape_type": "circle", "points": [[100, 100], [103, 104]]},
    ]
    for name, drawn in {"a": shapes, "b": shapes[-1:]}.items():
        made.write(made.save(Path(f"data/{name}.png"), SCENE).with_suffix(".json"), {"shapes": drawn})
    truth, empty = read().values()
    assert [shape.points.tolist() for shape in truth.shapes] == [[[90, 70], [50, 9], [5, 30]], [[1, 2], [9, 2]]]
    assert [shape.width_px for shape in truth.shapes] == [None, 4.2]
    assert is_ignored(truth, [[19, 10], [20, 10], [104, 99.5], [104, 104]]).tolist() == [True, False, True, False]
    assert not empty.present and len(empty.ignored) == 1


def test_any_truth_survives_a_labelme_file():
    rng = np.random.default_rng(0)
    truths = []
    for number in range(10):
        shapes = [Shape(rng.uniform(0, 100, (count, 2)), rng.choice([None, 3.25])) for count in range(2, number)]
        truths.append(Truth(tuple(shapes), tuple(rng.uniform(0, 100, (number % 3, 5, 2)))))
        text = labelme.document(f"{number}.png", SIZE, STRIPE.target, truths[-1], confirmed=True)
        made.write(made.save(Path(f"data/{number}.png"), SCENE).with_suffix(".json"), text)
    for found, truth in zip(read().values(), truths, strict=True):
        np.testing.assert_allclose(np.array(found.ignored), np.array(truth.ignored), atol=1e-3)
        for ours, theirs in zip(found.shapes, truth.shapes, strict=True):
            np.testing.assert_allclose(ours.points, theirs.points, atol=1e-3)
            assert ours.width_px == theirs.width_px


def test_a_crop_cuts_a_stripe_into_its_pieces():
    truth = Truth((Shape(np.array([[20.0, 20], [20, 100], [40, 100], [40, 20]]), 3),))
    cropped = frames.Frame("", *SIZE, truth, "", lambda: SCENE).cropped(Crop(10, 10, 50, 50))
    assert [shape.points.tolist() for shape in cropped.truth.shapes] == [[[10, 10], [10, 49.5]], [[30, 49.5], [30, 10]]]


def test_a_batch_of_windows_gets_each_frames_own_segments_and_is_aimed_along_them():
    rng = np.random.default_rng(0)
    lines = [[rng.uniform(0, 200, (4, 2)) for _ in range(count)] for count in (0, 2, 1, 0, 3, 0)]
    labels = StripeLabels([Truth(tuple(map(Shape, each))) for each in lines], side=64)
    records = rng.integers(len(lines), size=50)
    places = labels.aim(rng, records, rng.random(50))
    corners = places.round().astype(int) - 32
    shown = labels.cut(records, corners)["points"].reshape(50, -1, 2, 2)
    for record, place, corner, segments in zip(records, places, corners, shown, strict=True):
        own = np.reshape([line[at : at + 2] for line in lines[record] for at in range(3)], (-1, 2, 2))
        near = [ends for ends in own - corner if (ends.max(axis=0) > -8).all() and (ends.min(axis=0) < 72).all()]
        np.testing.assert_allclose(segments[: len(near)], np.reshape(near, (-1, 2, 2)))
        assert (segments[len(near) :] < -1000).all()
        detours = np.linalg.norm(own - place, axis=2).sum(axis=1) - np.linalg.norm(own[:, 1] - own[:, 0], axis=1)
        assert not len(own) or detours.min() < 1e-6


def test_cvat_polylines_with_widths_ignored_boxes_and_subsets():
    made.write(
        Path("data/annotations.xml"),
        """<?xml version="1.0" encoding="utf-8"?>
        <annotations><version>1.1</version><meta><project><name>shaft</name></project></meta>
          <image id="0" name="1.png" subset="Train" width="160" height="120">
            <polyline label="laser" points="90.50,70.50;50.50,9.50;5.50,30.50"><attribute name="width">4</attribute>
            </polyline>
            <box label="ignore" xtl="40" ytl="58" xbr="80" ybr="62" rotation="45"/>
            <box label="skip" xtl="1" ytl="1" xbr="9" ybr="9"/><tag label="night"/>
          </image>
          <image id="1" name="1.png" subset="Validation" width="160" height="120"/>
        </annotations>""",
    )
    for subset in ("Train", "Validation"):
        made.save(Path(f"data/images/{subset}/1.png"), SCENE)
    data = frames.read("data", STRIPE)
    (train,), (val,) = data.train, data.val
    (shape,) = train.truth.shapes
    assert (shape.points.tolist(), shape.width_px) == ([[90, 70], [50, 9], [5, 30]], 4)
    assert is_ignored(train.truth, [[70, 70], [70, 50], [75, 60]]).tolist() == [True, False, False]
    assert (val.name, val.truth.present) == ("images/Validation/1.png", False)


def test_an_outline_gives_its_centre_line():
    corners = [[20.5, 27], [120.5, 77], [120.5, 84], [20.5, 34]]
    made.write(made.save(Path("data/a.png"), SCENE).with_suffix(".json"), {"shapes": [{"points": corners}]})
    assert_traces(read()["a.png"], [dense([[21, 30.5], [119, 79.5]])], 7 * np.cos(np.arctan(0.5)))


@pytest.mark.parametrize("seed", range(12))
def test_a_masks_centre_line_and_width_at_any_angle(seed):
    rng = np.random.default_rng(seed)
    curve, width = wave(rng.uniform(0, np.pi), rng.uniform(1, 6)), [1.5, 3, 6, 12, 24, 4.5][seed % 6]
    assert_traces(centre_lines.of_mask((distance_to(curve) <= width / 2).astype(np.float32)), [curve], width, rms=0.3)


ANGLES = np.linspace(0, 2 * np.pi, 200)
FIGURES = {
    "crossing": [wave(0.1, 1), wave(1.4, 1)],
    "shallow crossing": [wave(0.1, 0, 130), wave(0.7, 0, 130)],
    "gap": [dense([[10, 50], [70, 53]]), dense([[78, 53], [150, 56]])],
    "step": [dense([[10, 50], [80, 50]]), dense([[80, 58], [150, 58]])],
    "ring": [dense(np.column_stack([80 + 40 * np.cos(ANGLES), 60 + 40 * np.sin(ANGLES)]))],
    "edge to edge": [dense([[0, 20], [159, 70]])],
}


@pytest.mark.parametrize("figure", FIGURES)
def test_a_mask_is_traced_through_crossings_and_not_over_gaps(figure):
    mask = (distance_to(*FIGURES[figure]) <= 2.5).astype(np.float32)
    assert_traces(centre_lines.of_mask(mask), FIGURES[figure], 5, rms=0.35)


def palette(indices):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0, *[0, 0, 0] * 253, 224, 224, 192])
    return image


def picture(pixels, dtype=np.uint8):
    return Image.fromarray(pixels.astype(dtype))


@pytest.mark.parametrize(
    ("image", "mask", "encode"),
    [
        ("images/{}.jpg", "masks/{}.png", picture),
        ("{}.jpg", "{}_mask.png", lambda mask: picture(mask * 255)),
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png", palette),
        ("images/{}.png", "labels/{}.png", lambda mask: picture(mask * 65535, np.uint16)),
        ("Image/{}.png", "labels/{}.png", lambda mask: picture(~mask * 255)),
        ("images/train/{}.png", "masks/train/{}.jpg", lambda mask: picture(mask * 255)),
        ("train/imgs/{}.png", "train/GT/{}-mask.bmp", lambda mask: picture(mask, bool)),
        ("{}.jpg", "masks/{}.jpg.png", lambda mask: picture(mask[..., None] * (0, 0, 0, 255))),
    ],
)
def test_masks_as_people_store_them(image, mask, encode):
    for name, area in {"a": MASK, "b": np.zeros_like(MASK), "c": None}.items():
        made.save(Path("data", image.format(name)), SCENE)
        if area is not None:
            Path("data", mask.format(name)).parent.mkdir(parents=True, exist_ok=True)
            encode(area).save(Path("data", mask.format(name)))
    data = frames.read("data", STRIPE)
    lit, dark = data.train
    assert_traces(lit.truth, [WAVE], 5)
    assert (dark.truth, data.left_out) == (Truth(), {"no label": [image.format("c")]})


@pytest.mark.parametrize("encode", [picture, palette])
def test_void_and_blobs_in_a_mask_are_ignored_and_the_stripe_is_not(encode):
    blob = distance_to([[20, 100]]) < 8
    made.save(Path("data/a.jpg"), SCENE)
    encode(np.select([MASK | blob, distance_to(WAVE) < 5], [1, 255])).save("data/a_mask.png")
    truth = read()["a.jpg"]
    assert_traces(truth, [WAVE], 5)
    assert is_ignored(truth, [[20, 100], [80, 64], [80, 70]]).tolist() == [True, True, False]
    assert not is_ignored(truth, WAVE).any()


def test_a_labelmap_tells_the_laser_from_other_classes():
    made.save(Path("data/JPEGImages/a.jpg"), SCENE)
    rope = distance_to(dense([[5, 5], [150, 9]])) < 2
    colours = MASK[..., None] * (250, 50, 83) + rope[..., None] * (9, 200, 9)
    made.save(Path("data/SegmentationClass/a.png"), colours.astype(np.uint8))
    made.write(Path("data/labelmap.txt"), "# label:color_rgb:parts:actions\nlaser:250,50,83::\nrope:9,200,9::\n")
    assert_traces(read()["JPEGImages/a.jpg"], [WAVE], 5)


def test_a_mask_that_does_not_fit_is_named():
    made.save(Path("data/images/a.png"), SCENE)
    made.save(Path("data/masks/a.png"), MASK[:100])
    with pytest.raises(UserError, match=r"a\.png was drawn on an image of \(160, 100\)"):
        read()
    with pytest.raises(UserError, match="mask images, which label stripes, but a beam is wanted"):
        frames.read("data", LabelOptions("beam"))
    made.save(Path("data/masks/b.png"), MASK)
    with pytest.raises(UserError, match=r"b\.png is a mask, and no image has its name"):
        read()


@pytest.mark.parametrize("seed", range(5))
def test_outlines_cover_just_their_area(seed):
    area = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SIZE[::-1]), 1 + seed) > -0.03
    covered = is_ignored(Truth((), tuple(outlines.of_area(area))), GRID.reshape(-1, 2))
    assert (covered == area.ravel()).all()


@pytest.mark.parametrize(
    ("width", "gain", "noise", "colour"),
    [(2, 1, 1, made.RED), (3, 0.6, 3, made.RED), (6, 1.4, 6, (20, 110, 30)), (20, 1, 2, (120, 120, 120))],
)
def test_a_pair_gives_the_stripe_whatever_the_exposure_and_noise(width, gain, noise, colour):
    truth = difference.trace(shot([WAVE], width, gain, noise, 1, colour=colour), shot(noise=noise, seed=2))
    assert_traces(truth, [WAVE], width)
    assert not truth.ignored or is_ignored(truth, GRID.reshape(-1, 2)).mean() < 0.03


def test_a_line_in_both_frames_is_no_laser_though_the_camera_shakes():
    rope = dense([[5, 105], [155, 112]])
    scene = shot([rope], noise=0, colour=(150, 150, 150))
    truth = difference.trace(shot([WAVE], scene=ndimage.shift(scene, (0.6, 0.4, 0), order=1, mode="nearest")), scene)
    assert_traces(truth, [WAVE], 3, rms=0.4)


def test_a_pair_does_not_bridge_a_small_step():
    pieces = [dense([[10, 50], [79, 50]]), dense([[81, 53.5], [150, 53.5]])]
    truth = difference.trace(shot(pieces, width=2, seed=1), shot())
    assert [np.ptp(shape.points[:, 1]) < 1 for shape in truth.shapes] == [True, True]


def test_faint_light_and_glints_are_ignored():
    faint, glint = dense([[20, 105], [140, 105]]), np.array([[30.0, 15]])
    scene = shot([faint], noise=0, colour=(8, 0, 0))
    truth = difference.trace(shot([WAVE, glint], scene=scene, seed=1), shot())
    assert_traces(truth, [WAVE], 3)
    assert is_ignored(truth, glint).all() and is_ignored(truth, faint).mean() > 0.6
    assert not is_ignored(truth, WAVE).any()


@pytest.mark.parametrize(
    ("on", "off"),
    [
        ("on/{}.png", "off/{}.png"),
        ("{}_on.png", "{}_off.png"),
        ("Laser On/IMG_1{}.png", "Laser Off/IMG_7{}.png"),
        ("on_site/laser_on_{}.png", "on_site/laser_off_{}.png"),
    ],
)
def test_on_and_off_frames_as_people_name_them(on, off):
    for number in (1, 2):
        scene = made.texture(SIZE, number) // 3
        made.save(Path("data", on.format(number)), shot([WAVE], scene=scene, seed=1))
        made.save(Path("data", off.format(3 - number if "IMG" in off else number)), shot(scene=scene))
    truths = read()
    for number in (1, 2):
        assert_traces(truths[on.format(number)], [WAVE], 3)
        assert truths[off.format(number)] == Truth()


def test_one_off_frame_serves_many_and_a_pair_that_proves_nothing_is_left_out():
    made.save(Path("data/off.png"), shot())
    other_scene = shot([WAVE], scene=np.roll(SCENE, 30, axis=1))
    for name, pixels in {"1": shot([WAVE], seed=1), "2": shot(seed=2), "3": other_scene, "4": SCENE[:50]}.items():
        made.save(Path(f"data/on/{name}.png"), pixels)
    data = frames.read("data", STRIPE)
    assert {frame.name: frame.truth.present for frame in data.train} == {"off.png": False, "on/1.png": True}
    assert list(data.left_out.values()) == [["on/2.png"], ["on/3.png"], ["on/4.png"]]


def test_swapped_folders_do_not_teach_that_a_laser_is_none():
    made.save(Path("data/on/1.png"), shot())
    made.save(Path("data/off/1.png"), shot([WAVE], seed=1))
    with pytest.raises(UserError, match="holds no labelled frame"):
        read()


@pytest.mark.parametrize(("on", "off"), [("02", "08"), ("03", "09")])
def test_real_pairs_agree_with_their_labels(reference, on, off):
    camera = reference / "lines/pi_rangefinder"
    labelled = read(str(camera))[f"{on}.jpg"]
    Path("data").mkdir()
    for state, name in {"on": on, "off": off}.items():
        shutil.copy(camera / f"{name}.jpg", f"data/{state}.jpg")
    ours, theirs = (np.vstack([dense(s.points) for s in truth.shapes]) for truth in (read()["on.jpg"], labelled))
    assert np.mean(KDTree(ours).query(theirs)[0] < 2) > 0.9
    assert np.mean((KDTree(theirs).query(ours)[0] < 2) | is_ignored(labelled, ours)) > 0.98


def test_tfds_stripes_are_unpacked():
    import tensorflow as tf

    lines = [[[9.0, 8.0], [2.0, 3.0], [1.0, 50.0]], [[5.0, 5.0], [6.0, 70.0]]]
    example = {
        "image": made.save(Path("a.png"), SCENE).read_bytes(),
        "stripes": {"points": tf.ragged.constant(lines, ragged_rank=1), "width_px": [2.5, 0.0]},
        "ignored": tf.ragged.constant(lines[:1], ragged_rank=1),
    }
    examples = tf.data.Dataset.from_tensors(example).as_numpy_iterator()
    tfds.unpack(STRIPE, examples, types.SimpleNamespace(name="ours"), Path("data"))
    truth = read()["0.png"]
    assert [(shape.points.tolist(), shape.width_px) for shape in truth.shapes] == [(lines[0], 2.5), (lines[1], None)]
    assert [polygon.tolist() for polygon in truth.ignored] == lines[:1]


def test_two_labelled_frames_are_both_trained_on(capsys):
    for name in "ab":
        made.save(Path(f"data/{name}.png"), SCENE)
        made.save(Path(f"data/{name}_mask.png"), MASK)
    data = frames.for_training("data", None, STRIPE)
    assert (len(data.train), data.val) == (2, []) and "none is held out" in capsys.readouterr().err


def runs_of(flat):
    return np.diff(np.flatnonzero(np.diff(flat, prepend=False, append=not flat[-1])), prepend=0).tolist()


def packed(runs):
    """As pycocotools writes them."""
    letters = []
    for index, run in enumerate(runs):
        value, more = run - (runs[index - 2] if index > 2 else 0), True
        while more:
            low, value = value & 0x1F, value >> 5
            more = value != (-1 if low & 0x10 else 0)
            letters.append(chr(48 + low + 0x20 * more))
    return "".join(letters)


@pytest.mark.parametrize("tool", ["labelme", "cvat", "coco", "coco, packed"])
def test_a_stripe_and_an_ignored_area_that_are_stored_as_masks(tool):
    made.save(Path("data/1.png"), SCENE)
    areas = {"\N{FULLWIDTH LATIN SMALL LETTER L}aser": MASK, "ignore": np.hypot(*(GRID - (140, 20)).T).T < 9}
    boxes = {name: ndimage.find_objects(area.astype(int))[0] for name, area in areas.items()}
    if tool == "labelme":
        shapes = []
        for name, (rows, columns) in boxes.items():
            Image.fromarray(areas[name][rows, columns].astype(np.uint8)).save(file := io.BytesIO(), "PNG")
            points = [[columns.start, rows.start], [columns.stop - 1, rows.stop - 1]]
            shapes.append(
                {
                    "label": name,
                    "shape_type": "mask",
                    "points": points,
                    "mask": base64.b64encode(file.getvalue()).decode(),
                }
            )
        made.write(Path("data/1.json"), {"shapes": shapes})
    elif tool == "cvat":
        masks = [
            f'<mask label="{name}" rle="{str(runs_of(areas[name][rows, columns].ravel()))[1:-1]}" '
            f'left="{columns.start}" top="{rows.start}" '
            f'width="{columns.stop - columns.start}" height="{rows.stop - rows.start}"/>'
            for name, (rows, columns) in boxes.items()
        ]
        made.write(
            Path("data/annotations.xml"), f'<annotations><image name="1.png">{"".join(masks)}</image></annotations>'
        )
    else:
        encode = packed if "packed" in tool else list
        masks = [{"counts": encode(runs_of(area.T.ravel())), "size": MASK.shape} for area in areas.values()]
        document = {
            "images": [{"id": 1, "file_name": "1.png"}],
            "categories": [{"id": number, "name": name} for number, name in enumerate(areas)],
            "annotations": [{"image_id": 1, "category_id": n, "segmentation": mask} for n, mask in enumerate(masks)],
        }
        made.write(Path("data/coco.json"), document)
    truth = read()["1.png"]
    assert_traces(truth, [WAVE], 5)
    np.testing.assert_array_equal(is_ignored(truth, GRID.reshape(-1, 2)), areas["ignore"].ravel())


def test_a_turned_rectangle_and_a_line_with_no_class_count_beside_named_lines():
    made.save(Path("data/1.png"), SCENE)
    shapes = [
        {"label": "laser", "shape_type": "oriented_rectangle", "points": [[10, 20], [110, 30], [109.5, 35], [9.5, 25]]},
        {"label": "laser", "shape_type": "line", "points": [[10, 50], [110, 50]]},
        {"label": "", "shape_type": "line", "points": [[10, 70], [110, 70]]},
        {"shape_type": "linestrip", "points": [[10, 90], [110, 90]]},
        {"label": "cable", "shape_type": "line", "points": [[10, 110], [110, 110]]},
    ]
    made.write(Path("data/1.json"), {"shapes": shapes})
    assert [shape.points[:, 1].mean() for shape in read()["1.png"].shapes] == pytest.approx(
        [27, 49.5, 69.5, 89.5], abs=1
    )
