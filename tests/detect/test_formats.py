"""Every format, as people really save it, gives the same pixels."""

from pathlib import Path

import numpy as np
import pytest

from laser_jax import UserError
from laser_jax.detect.data import frames
from laser_jax.detect.data.formats import labelme
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.data.formats.numbers import number
from laser_jax.detect.truth import Truth
from tests import made

BEAM, SPOT = [[20.5, 10], [30, 70.25]], [[20.5, 10]]
PICTURE = made.frame((100, 80))
CSV = "file,x1,y1,x2,y2,present\n1.png,20.5,10,30,70.25,1\n2.png,,,,,0\n"


def build(texts, pictures=("1.png", "2.png"), root=Path("data")):
    for name in pictures:
        made.save(root / name, PICTURE)
    for name, text in texts.items():
        made.write(root / name, text)


def read(target="beam", split="train", **options):
    found = getattr(frames.read("data", LabelOptions(target, **options)).usable(), split)
    return [None if frame.points is None else frame.points.round(4).tolist() for frame in found]


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n\r\n"),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", "),
        "Shaft 3, night shift\n\n"
        + CSV.replace(",", ";").replace("20.5", "20,5").replace("70.25", "70,25")
        + ";;;;;\n",
        'Present,FileName,X_Top,Y_Top,X_Bottom,Y_Bottom,Note\nTRUE,"C:\\cam\\1.PNG","30","70,25",20.5,10,hi\nFALSE,.\\2.png,0,0,0,0,\n',
        "file,x1,y1,x2,y2\n2.png\n1.png,20.5,10,30,70.25\n1.png,20.5,10,30,70.25",
    ],
)
def test_labels_csv(text):
    build({"labels.csv": text})
    assert read() == [BEAM, None]


@pytest.mark.parametrize(
    "text",
    [
        "20.5 10 30 70.25 1",
        "\ufeff\r\n20.5\t10\t30\t70.25\t1\r\n\r\n",
        "20.5,10,30,70.25,1\n",
        "20.5, 10, 30, 70.25, 1",
        "20,5 10 30 70,25 1",
        "20,5;10;30;70,25;1",
        "20.5\n10\n30\n70.25\n1\n",
        "20,5\n10\n30\n70,25\n1\n",
        "30 70.25 20.5 10 1.0",
    ],
)
def test_the_original_layout(text):
    texts = {"Annotations/9.txt": text, "Annotations/10.txt": "0 0 0 0 0", "Annotations/11.txt": text}
    lists = {"ImageSets/Main/train.txt": "10\r\n9\r\n\r\n12\r\n", "ImageSets/Main/val.txt": "11"}
    build(texts | lists, [f"Image/{n}.JPG" for n in (9, 10, 11, 12)])
    assert (read(), read(split="val")) == ([BEAM, None], [BEAM])


def test_fractions_of_a_crop_win_over_pixels_of_the_full_frame():
    build(
        {"Annotations/1.txt": "20.5 310 30 370.25 1", "labels/1.txt": f"0.205 0.125 0.3 {70.25 / 80} 1"},
        ["Image/1.jpg"],
    )
    assert read() == [BEAM]


def test_fractions_of_a_crop_are_refused_on_full_frames():
    build({"Annotations/1.txt": "10 35 20 70 1", "labels/1.txt": "0.2 0.1 0.4 0.8 1"}, ["Image/1.jpg"])
    with pytest.raises(UserError, match="fractions of a smaller crop"):
        read()


@pytest.mark.parametrize(
    ("pictures", "texts"), [("train/images", "train/labels"), ("images/train", "labels/train"), ("images", "labels")]
)
@pytest.mark.parametrize(
    ("target", "line", "expected"),
    [
        ("spot", "7 0.21 0.13125 0.1 0.1", SPOT),
        ("spot", "0 1.002 -0.001 0.1 0.1", [[99.5, -0.5]]),
        ("beam", "0 0.25 0.5 0.1 0.8 0.21 0.13125 2 0.305 0.884375 2", BEAM),
        ("beam", "0 0.25 0.5 0.1 0.8 0.305 0.884375 0.21 0.13125", BEAM),
    ],
)
def test_yolo(pictures, texts, target, line, expected):
    build({f"{texts}/a.b.txt": line, "data.yaml": "train: ../gone"}, [f"{pictures}/a.b.jpg", f"{pictures}/c.jpg"])
    assert read(target) == [expected, None]


@pytest.mark.parametrize(
    ("document", "folder"),
    [("train/_annotations.coco.json", "train"), ("annotations/person_keypoints_default.json", "images/default")],
)
@pytest.mark.parametrize(
    ("target", "annotation", "expected"),
    [("beam", {"keypoints": [21, 10.5, 2, 30.5, 70.75, 1]}, BEAM), ("spot", {"bbox": [19, 8.5, 4, 4]}, SPOT)],
)
def test_coco(document, folder, target, annotation, expected):
    listed = [{"id": n, "file_name": f"{n}.png", "width": 100, "height": 80} for n in (1, 2)]
    build(
        {document: {"images": listed, "annotations": [{"image_id": 1, **annotation}]}},
        [f"{folder}/1.png", f"{folder}/2.png"],
    )
    assert read(target) == [expected, None]


@pytest.mark.parametrize(
    ("target", "kind", "points", "expected"),
    [("beam", "line", [[21, 10.5], [30.5, 70.75]], BEAM), ("spot", "point", [[21, 10.5]], SPOT)],
)
def test_labelme(target, kind, points, expected):
    drawn = {"shapes": [{"shape_type": kind, "points": points}], "imagePath": "..\\old\\x.png"}
    build({"1.json": drawn, "2.json": {"shapes": []}}, ["1.png", "2.png", "3.png"])
    assert read(target) == [expected, None]


def test_a_guess_counts_only_once_it_is_confirmed():
    guess = labelme.document("1.png", (100, 80), "beam", Truth.of(np.array(BEAM)), confirmed=False)
    build({"1.json": guess.replace("false", "true"), "2.json": guess})
    assert read() == [BEAM]


def test_labels_on_frames_of_a_video():
    build({"labels.csv": "file,frame,x,y,present\nclip.mp4,3,20.5,10,1\nclip.mp4,0,,,0"}, [])
    made.video(Path("data/clip.mp4"), [np.full((80, 100, 3), 40 * n, np.uint8) for n in range(5)])
    found = frames.read("data", LabelOptions("spot")).train
    assert [(frame.name, round(frame.read().mean() / 40)) for frame in found] == [("clip.mp4#0", 0), ("clip.mp4#3", 3)]


def test_two_targets_and_no_label_are_reported_and_left_out(capsys):
    build({"labels.csv": CSV + "3.png,1,1,9,9,1\n3.png,5,1,9,30,1"}, ["1.png", "2.png", "3.png", "4.png"])
    assert read() == [BEAM, None]
    said = capsys.readouterr().err
    assert "(two or more targets): 3.png" in said and "(no label): 4.png" in said


def test_another_encoding_must_be_named():
    build({}, ["激光.png"])
    made.write(Path("data/labels.csv"), "file,x,y\n激光.png,20.5,10", "gbk")
    with pytest.raises(UserError, match=r"data\.encoding"):
        read("spot")
    assert read("spot", encoding="gbk") == [SPOT]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("20.5", "2o"), r"labels.csv, line 2: '2o' is not a number"),
        (CSV.replace("20.5", "nan"), r"line 2: 'nan' is not a number"),
        (CSV.replace("70.25", "700"), r"line 2: .* lies outside 1.png, which is 100×80"),
        (CSV.replace("20.5", ""), r"line 2: a coordinate is missing"),
        (CSV.replace("20.5", "20,5"), r"line 2 has more cells"),
        (CSV.replace("20.5", '"1,205"'), r"line 2: the comma in 1,205 could mark thousands"),
        (CSV.replace("2.png", "7.png"), r"line 3: '7.png' is not in"),
        (CSV.replace("20.5,10,30,70.25", "0.2,0.1,0.3,0.9"), r"look like fractions"),
        (CSV + "1.png,,,,,0", r"line 4 and .*line 2 disagree"),
        ("file,x,y\n1.png,3,4", r"detect_spot.py"),
        ("1.png,3,4,5,6,1", r"no header"),
    ],
)
def test_a_bad_label_is_named(text, message):
    build({"labels.csv": text})
    with pytest.raises(UserError, match=message):
        read()


def test_a_huge_label_file_is_refused_unread():
    build({})
    with Path("data/labels.csv").open("wb") as file:
        file.truncate(65 << 20)
    with pytest.raises(UserError, match="over the limit of 64 MB"):
        read()


def test_mangled_labels_give_frames_or_a_message():
    rng, messages = np.random.default_rng(0), 0
    build({})
    for _ in range(150):
        text = list(CSV)
        for place in rng.integers(len(text), size=2):
            text[place] = rng.choice(list(',;"\n\t .-e9\\/\0'))
        made.write(Path("data/labels.csv"), "".join(text))
        try:
            assert all(points is None or np.abs(points).max() < 100 for points in read())
        except UserError:
            messages += 1
    assert 0 < messages < 150


def test_the_real_roboflow_export(reference):
    found = frames.read(str(reference / "spots/soil"), LabelOptions("spot"))
    assert (len(found.train), len(found.val), found.left_out) == (98, 48, {})
    assert [len(frame.truth.shapes) for frame in found.train].count(2) == 1
    np.testing.assert_allclose(
        found.val[[f.name[13:29] for f in found.val].index("10_png.rf.7c1e74")].points, [[349, 311]]
    )


def coco_file(*names, **annotation):
    return {
        "images": [{"id": name, "file_name": name} for name in names],
        "annotations": [{"image_id": names[0], "bbox": [19, 8.5, 4, 4], **annotation}],
    }


def test_several_coco_files_are_all_read_and_a_named_one_alone():
    build(
        {"train.json": coco_file("1.png", "2.png"), "val.json": coco_file("3.png")}, [f"{n}.png" for n in range(1, 5)]
    )
    assert (read("spot"), read("spot", "val")) == ([SPOT, None], [SPOT])
    assert frames.read("data", LabelOptions("spot")).left_out == {"no label": ["4.png"]}
    assert [frame.name for frame in frames.read("data/val.json", LabelOptions("spot")).train] == ["3.png"]
    Path("data/val.json").rename("data/monday.json")
    assert read("spot") == [SPOT, None, SPOT]


@pytest.mark.parametrize("pictures", [["day1/1.png", "day3/2.png"], ["1.png"]])
def test_a_missing_image_is_not_replaced_by_its_namesake(pictures):
    build({"labels.csv": "file,x,y\nC:\\cam\\day1\\1.png,5,5\nC:\\cam\\day2\\1.png,9,9"}, pictures)
    with pytest.raises(UserError, match=r"line 3: .*day2"):
        read("spot")


def test_classes_that_are_not_a_laser_are_no_target():
    texts = {"1.txt": "0 0.8 0.8 0.1 0.1\n1 0.21 0.13125 0.1 0.1", "2.txt": "0 0.8 0.8 0.1 0.1"}
    build(texts | {"data.yaml": "names: [person, Laser dot]"})
    assert read("spot") == [SPOT]


@pytest.mark.parametrize("line", ["0 0.5 0.4 0.52 0.4 0.52 0.6 0.5 0.6", "0.5 0.4 0.52 0.6 1"])
def test_a_turned_box_or_another_format_is_not_taken_for_yolo(line):
    build({"1.txt": line})
    with pytest.raises(UserError, match=r"holds a polygon|Export boxes or key points"):
        read()


def test_frames_beside_a_val_folder_are_trained_on():
    drawn = {"shapes": [{"shape_type": "point", "points": [[21, 10.5]]}]}
    build({"1.json": drawn, "val/2.json": {"shapes": []}}, ["1.png", "val/2.png"])
    assert (read("spot"), read("spot", "val")) == ([SPOT], [None])


@pytest.mark.parametrize("text", ["1,070.25", "1.070,25", "1\N{NO-BREAK SPACE}070,25", "１０７０．２５"])
def test_a_number_as_a_spreadsheet_shows_it(text):
    assert number(text, "") == 1070.25


def test_an_empty_file_of_the_original_layout_is_no_label():
    build({"Annotations/1.txt": "20.5 10 30 70.25 1", "Annotations/2.txt": ""}, ["Image/1.jpg", "Image/2.jpg"])
    assert read() == [BEAM]


def test_key_points_win_over_their_box():
    document = {
        "images": [{"id": 1, "file_name": "1.png"}],
        "categories": [{"id": 0, "name": "laser"}, {"id": 1, "name": "default", "keypoints": ["centre"]}],
        "annotations": [
            {"image_id": 1, "category_id": 0, "bbox": [15, 5, 50, 40]},
            {"image_id": 1, "category_id": 1, "keypoints": [21, 10.5, 2], "bbox": [21, 10.5, 0, 0]},
        ],
    }
    build({"result.json": document}, ["1.png"])
    (frame,) = frames.read("data", LabelOptions("spot")).train
    assert [shape.points.tolist() for shape in frame.truth.shapes] == [SPOT]

    Path("data/result.json").unlink()
    shapes = [("rectangle", [[15, 5], [65, 45]]), ("point", [[21, 10.5]])]
    build({"1.json": {"shapes": [{"label": "laser", "shape_type": kind, "points": at} for kind, at in shapes]}}, [])
    (frame,) = frames.read("data", LabelOptions("spot")).train
    assert [shape.points.tolist() for shape in frame.truth.shapes] == [SPOT]
