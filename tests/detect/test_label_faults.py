"""Label files that are easy to misread: each gives the right pixels, or a message that names the cause."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from laser_jax import UserError
from laser_jax.detect.data import frames
from laser_jax.detect.data.formats.label import LabelOptions
from tests import made
from tests.detect.test_formats import BEAM, PICTURE, SPOT, build, coco_file, read

LINE = {"label": "laser", "shape_type": "line", "points": [[21, 10.5], [30.5, 70.75]]}
SKIP = {"label": "skip", "shape_type": "rectangle", "points": [[5, 5], [60, 60]]}
YOLO_BEAM, YOLO_SPOT = "0.25 0.5 0.1 0.8 0.21 0.13125 2 0.305 0.884375 2", "0.21 0.13125 0.1 0.1"
COCO_WITH_SKIP = {
    "images": [{"id": n, "file_name": f"{n}.png"} for n in (1, 2)],
    "categories": [{"id": 0, "name": "laser"}, {"id": 1, "name": "skip"}],
    "annotations": [
        {"image_id": 1, "category_id": 0, "keypoints": [21, 10.5, 2, 30.5, 70.75, 2]},
        {"image_id": 1, "category_id": 1, "bbox": [5, 5, 50, 50], "keypoints": [0] * 6},
        {"image_id": 2, "category_id": 1, "bbox": [5, 5, 50, 50]},
    ],
}


@pytest.mark.parametrize(
    "texts",
    [
        {"1.json": {"shapes": [SKIP, LINE]}, "2.json": {"shapes": [SKIP]}},
        {"1.json": {"shapes": [SKIP, LINE | {"label": "red"}]}, "2.json": {"shapes": [SKIP]}},
        {"all.json": COCO_WITH_SKIP},
        {"1.txt": f"1 .5 .5 .8 .8\n0 {YOLO_BEAM}", "2.txt": "1 .5 .5 .8 .8", "data.yaml": "names: [laser, skip]"},
        {"1.txt": f"1 .5 .5 .8 .8 0 0 0 0 0 0\n0 {YOLO_BEAM}", "2.txt": "1 .5 .5 .8 .8 0 0 0 0 0 0"},
    ],
)
def test_a_box_of_another_class_does_not_spoil_a_beam_set(texts):
    build(texts)
    assert read() == [BEAM]


def test_a_laser_drawn_as_a_box_is_not_replaced_by_another_classes_line():
    build({"1.json": {"shapes": [SKIP | {"label": "laser"}, LINE | {"label": "rope"}]}})
    with pytest.raises(UserError, match=r"holds a rectangle, but a beam is wanted.*detect_spot"):
        read()


@pytest.mark.parametrize(
    "names",
    [
        {"classes.txt": "board\r\nlaser\r\n"},
        {"labels/classes.txt": "board\nlaser"},
        {"obj.names": "board\nlaser\n"},
        {"data.yaml": 'train: "C:\\Users\\cam\\images"\nnames:\n  0: board\n  1: laser\n'},
    ],
)
def test_yolo_class_names_wherever_they_are(names):
    texts = {"labels/1.txt": f"0 .5 .5 .8 .8\n1 {YOLO_SPOT}", "labels/2.txt": "0 .5 .5 .8 .8"}
    build(texts | names, ["images/1.png", "images/2.png"])
    assert read("spot") == [SPOT]


def test_another_class_does_not_stand_in_for_a_laser_that_is_listed_and_never_drawn():
    build({"1.txt": "0 .5 .5 .8 .8", "classes.txt": "board\nlaser"}, ["1.png"])
    with pytest.raises(UserError, match="only other classes"):
        read("spot")


def test_an_outline_of_a_dot_gives_the_centre_of_its_area():
    square = [[19, 8.5], [20, 8.5], [21, 8.5], [22, 8.5], [23, 8.5], [23, 12.5], [19, 12.5]]  # Its vertices crowd.
    build({"1.txt": "0 " + " ".join(map(str, (np.array(square) / (100, 80)).flat)), "2.txt": f"0 {YOLO_SPOT}"})
    assert read("spot") == [SPOT, SPOT]


def test_four_corners_are_never_two_key_points_and_two_key_points_never_four_corners():
    rng = np.random.default_rng(0)
    build({}, ["1.png"])
    for _ in range(40):
        ends = rng.uniform(0.35, 0.65, 2) + rng.uniform(0.03, 0.25, 2) * [[-1, -1], [1, 1]] * rng.choice([-1, 1], 2)
        side = (ends[1] - ends[0])[::-1] * (1, -1) * rng.uniform(0.02, 0.1)
        corners = np.array([ends[0] - side, ends[0] + side, ends[1] + side * 1.3, ends[1] - side])
        build({"1.txt": "0 " + " ".join(map(str, np.roll(corners, rng.integers(4), axis=0).flat))}, [])
        with pytest.raises(UserError, match="kpt_shape"):
            read()
        box = [*ends.mean(axis=0), *np.ptp(ends, axis=0) + 0.02]
        build({"1.txt": "0 " + " ".join(map(str, [*box, *ends.flat]))}, [])
        np.testing.assert_allclose(read()[0], ends[ends[:, 1].argsort()] * (100, 80) - 0.5, atol=1e-3)


def test_a_stated_kpt_shape_settles_a_loose_box():
    build({"1.txt": "0 .5 .5 1 1 0.21 0.13125 0.305 0.884375", "data.yaml": "kpt_shape: [2, 2]"}, ["1.png"])
    assert read() == [BEAM]


def test_a_set_in_which_no_label_has_a_target_is_refused(cli):
    build({"all.json": coco_file("1.png", "2.png") | {"annotations": []}})
    for verb in ("check", "train"):
        said = cli(verb, "--config=detect_spot", "--config.data.path=data", status=2).err
        assert "No label of the 2 training frames" in said
    assert read("spot") == [None, None]  # It can still be scored, for false alarms.


def cvat(*shapes):
    images = (f'<image name="{n}.png" width="100" height="80">{shape}</image>' for n, shape in enumerate(shapes, 1))
    return {"annotations.xml": f"<annotations><version>1.1</version>{''.join(images)}</annotations>"}


@pytest.mark.parametrize(
    ("target", "shape", "expected"),
    [
        ("spot", '<points label="laser" points="21,10.5"/>', SPOT),
        ("spot", '<box label="laser" xtl="19" ytl="8.5" xbr="23" ybr="12.5" rotation="30"/>', SPOT),
        ("spot", '<ellipse label="laser" cx="21" cy="10.5" rx="3" ry="2"/>', SPOT),
        ("beam", '<polyline label="laser" points="30.5,70.75;26,40;21,10.5"/>', BEAM),
        ("beam", '<points label="laser" points="21,10.5;30.5,70.75"/>', BEAM),
        ("beam", '<skeleton label="a"><points points="21,10.5"/><points points="30.5,70.75"/></skeleton>', BEAM),
    ],
)
def test_cvat_xml(target, shape, expected):
    build(cvat(shape, ""), ["images/1.png", "images/2.png", "images/3.png"])
    assert read(target) == [expected, None]


def test_label_studio_names_images_by_paths_of_its_own():
    build({"result.json": coco_file("..\\..\\ls\\media\\upload\\4\\ab0cd0ef-f0.png")}, ["images/ab0cd0ef-f0.png"])
    assert read("spot") == [SPOT]


def test_yolo_labels_on_images_that_exif_turns_are_refused(cli):
    for number, orientation in enumerate((1, 3, 6)):
        exif = Image.Exif()
        exif[0x0112] = orientation
        made.write(made.save(Path(f"data/{number}.jpg"), PICTURE, exif=exif).with_suffix(".txt"), f"0 {YOLO_SPOT}")
    said = cli("check", "--config=detect_spot", "--config.data.path=data", "--workdir=out", status=2).err
    assert "2 images are EXIF-rotated (1.jpg, 2.jpg)" in said and Path("out/check.jpg").exists()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1.301,5;3;1.309;6", [[1301.5, 3], [1309, 6]]),
        ("1301,5;3;1,309;6", [[1301.5, 3], [1.309, 6]]),
        ("1301.5;3;1.309;6", [[1301.5, 3], [1.309, 6]]),
        ("1.301;3;1.309;6", "the point in 1.301 could mark thousands"),
        ("1,301;3;1,309;6", "the comma in 1,301 could mark thousands"),
    ],
)
def test_a_mark_before_three_digits_is_read_as_the_other_numbers_show(cells, expected):
    made.save(Path("data/a.png"), np.zeros((8, 1400), np.uint8))
    build({"labels.csv": f"file;x1;y1;x2;y2\na.png;{cells}"}, [])
    if isinstance(expected, str):
        with pytest.raises(UserError, match=f"line 2: {expected}"):
            read()
    else:
        assert read() == [expected]


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(16)) + "names: [*a16]"


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"1.txt": f"0 {YOLO_SPOT}", "data.yaml": ALIASES}, "`names` must list the classes"),
        ({"1.txt": f"0 {YOLO_SPOT}", "data.yaml": "names: " + "[" * 600 + "]" * 600}, r"data\.yaml"),
        ({"1.txt": f"0 {YOLO_SPOT}", "data.yaml": "names: [board, laser"}, "not valid YAML"),
        ({"1.json": "[" * 100_000 + "]" * 100_000}, r"1\.json is nested too deeply"),
        ({"1.json": '{"shapes": [{"points": ' + "[" * 200 + "]" * 200 + "}]}"}, "not LabelMe as expected"),
        ({"1.json": {"shapes": [{"shape_type": "point", "points": []}]}}, "too few points"),
        ({"annotations.xml": '<!DOCTYPE a [<!ENTITY b "c">]><annotations/>'}, "DOCTYPE"),
        ({"annotations.xml": "<annotations><image"}, "not valid XML"),
        ({"annotations.xml": '<annotations><track id="0"/></annotations>'}, "CVAT for images"),
        (cvat('<points label="laser"/>'), "not CVAT XML as expected"),
    ],
)
def test_a_malformed_file_gets_one_message(texts, message):
    build(texts)
    with pytest.raises(UserError, match=message):
        read("spot")


def test_mangled_cvat_gives_frames_or_a_message():
    rng, messages = np.random.default_rng(0), 0
    (text,) = cvat('<polyline label="a" points="3,7;26,40;21,10"/><polygon label="a" points="5,5;60,9;5,9"/>').values()
    build({})
    digits = [index for index, letter in enumerate(text) if letter in "0123456789,;"]
    for _ in range(50):
        letters = list(text)
        for place in rng.choice(digits, 2):
            letters[place] = rng.choice(["", ",", ";", "-", "e9", "0", '"', "nan"])
        build({"annotations.xml": "".join(letters)}, [])
        try:
            truth = frames.read("data", LabelOptions("stripe")).usable().train[0].truth
            assert all(len(shape.points) > 1 and np.abs(shape.points).max() < 100 for shape in truth.shapes)
        except UserError:
            messages += 1
    assert 0 < messages < 50


SPLIT_IMAGES = ["train/1.png", "valid/2.png", "test/3.png"]


@pytest.mark.parametrize(
    "texts",
    [
        {name.replace("png", "txt"): f"0 {YOLO_SPOT}" for name in SPLIT_IMAGES},
        {"labels.csv": "file,x,y\n" + "\n".join(f"{name},20.5,10" for name in SPLIT_IMAGES)},
        {f"annotations/instances_{name.split('/')[0]}2017.json": coco_file(name) for name in SPLIT_IMAGES},
    ],
)
def test_the_test_split_is_read_on_request_only(texts):
    build(texts, SPLIT_IMAGES)

    def names(*wanted):
        data = frames.read("data", LabelOptions("spot"), wanted)
        return [frame.name for frame in data.train + data.val + data.test]

    assert (names("train", "val"), names("test"), names()) == (SPLIT_IMAGES[:2], SPLIT_IMAGES[2:], SPLIT_IMAGES)
