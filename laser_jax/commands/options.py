"""Each verb's help and flags. It loads nothing heavy, so `--help` and a mistyped flag are answered at once."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from absl import flags

from laser_jax.detect import alarm
from laser_jax.monitor import settings

CAMERA_SETTINGS = ("camera_size", "camera_fps", "camera_certificate", "camera_insecure")
LIMITS = {
    "min_length": (0, "With --model: a shorter beam, in pixels, is an alarm."),
    "max_length": (math.inf, "With --model: a longer beam, in pixels, is an alarm."),
    "min_coverage": (alarm.MIN_COVERAGE, "With --model: a beam with less of its length lit is an alarm."),
}
DEFINERS: dict[object, Any] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_bool,
    list: flags.DEFINE_list,
    list[str]: flags.DEFINE_multi_string,
}


class Options:
    """A verb's flags, as they are being defined."""

    def __init__(self) -> None:
        self.values = flags.FlagValues()
        self.required: list[str] = []
        self.takes_names = False  # Whether arguments may belong to no flag.

    def add(self, name: str, kind: object, about: str, default: Any = None, **bounds: float) -> None:
        DEFINERS[kind](name, default, about, flag_values=self.values, **bounds)

    def require(self, name: str, about: str) -> None:
        self.add(name, str, about)
        self.required.append(name)


def train(options: Options) -> None:
    """Train a model. The same command carries on after a stop.

    Example: laser-jax --config=detect --config.data.path=my_frames
    """
    _config(options)


def evaluate(options: Options) -> None:
    """Score a model: a table on stderr, one JSON object on stdout, scores.csv and a report with pictures.

    With several sets, the JSON object holds each set's scores under its name.

    Example: laser-jax eval --model=runs/restore --input=Set5 --input=Set14
    """
    _model(options)
    _restorer(options)
    options.required.append("model")
    options.add("input", list[str], "Labelled data. Repeat the flag for several sets. Unset: the run's validation set.")
    options.add("split", str, "The part of split data: val, train, test or all.", "val")
    options.add("encoding", str, "Of the label files. Unset: the model's data.encoding.")
    options.add("output", str, "The folder for scores.csv and report.html. Unset: under runs/.")
    _overwrite(options)


def compare(options: Options) -> None:
    """Compare runs: a table on stderr, runs.csv and a report with their curves overlaid.

    Runs that differ only in their seed form one experiment, which gets a mean and a standard deviation.

    Example: laser-jax compare runs/restore* --output=comparison
    """
    options.takes_names = True
    options.add("output", str, "The folder for runs.csv and report.html.", "runs/compare")
    _overwrite(options)


def predict(options: Options) -> None:
    """Run a model on an image, a folder or a video.

    A detector writes predictions.csv and overlays. A restorer writes an image for each image.

    Example: laser-jax predict --model=beam --input=clip.mp4 --output=out
    """
    _model(options)
    _restorer(options)
    options.required.append("model")
    options.require("input", "An image, a video, or a folder of them.")
    options.require("output", "The folder to write to.")
    options.add("overlays", bool, "Draw detections on the frames. --nooverlays is quicker.", True)
    options.add("maps", bool, "Draw a detector's heat maps beside each overlay.", False)
    about = "An image of the same view without the laser, or a folder with one for each. What shows there is no laser."
    options.add("laser_off", str, about)
    about = "Save this many frames of each video in OUTPUT/to_label, with guesses to correct in LabelMe."
    options.add("to_label", int, about, 0, lower_bound=0)
    _overwrite(options)


def teach(options: Options) -> None:
    """Record where the beams lie when all is well, for `watch --site`.

    It reads the first five seconds of a video or a camera, or a still. It writes the site file, the view that `watch`
    compares with, and a picture with the beams numbered.

    Example: laser-jax teach --input=empty_skips.mp4 --output=site.yaml
    """
    about = (
        "A video, a still or a camera, when all is well. Repeat the flag to teach how far a skip parks off its mark."
    )
    options.add("input", list[str], about)
    _settings(options, CAMERA_SETTINGS)
    options.add("output", str, "The site file to write.", "site.yaml")
    options.required += ["input", "output"]
    options.add("laser_off", str, "A video or a still of the same view, without the laser.")
    _model(options, default="stripe")
    _overwrite(options)


def watch(options: Options) -> None:
    """Watch a site's beams, or the one that a model finds. Each change of state and each heartbeat prints a JSON line.

    The states are ok, absent, alarm and no_signal. With a recording as input, it also writes a report.

    Examples: laser-jax watch --site=site.yaml --input=rtsp://admin@camera/stream --http=8080 --modbus=5020
              laser-jax watch --model=beam --input=clip.mp4 --min_length=450 --hold_s=5

    Passwords come from LASER_JAX_CAMERA_PASSWORD, LASER_JAX_MQTT_PASSWORD and LASER_JAX_HTTP_PASSWORD.
    """
    options.add("site", str, "A file from `teach`. It can hold the flags from --input on.")
    _model(options)
    for name, (default, about) in LIMITS.items():
        options.add(name, float, about, default, lower_bound=0)
    _overwrite(options)
    _settings(options, settings.FIELDS)


def calibrate(options: Options) -> None:
    """Calibrate a rig of a camera and its lasers, from photos of a board or of blocks. It writes the rig and a report.

    Photos named NAME_off, NAME_laser, NAME_laser1 and NAME_laser2 are one pose. In a pose named `bed`, the board lies
    flat on the bed.

    Examples: laser-jax calibrate --input=boards --board=11x8 --square_mm=20 --output=rig.json
              laser-jax calibrate --input=blocks --heights=heights.csv --mm_per_px=0.1 --output=rig.json
    """
    options.require("input", "A folder of photos.")
    options.add("output", str, "The rig file to write.", "rig.json")
    options.add("board", str, "ACROSSxDOWN: how many inner corners, or circles, the board has.")
    options.add("square_mm", str, "The distance between them, or both distances, such as 21.2x21.1.")
    options.add("pattern", str, "chess, circles or charuco.", "chess")
    options.add("camera", str, "Intrinsics in OpenCV's or ROS's YAML. Unset: they are fitted too.")
    options.add("turntable", bool, "The board stood on the turntable, which turned between the photos.", False)
    options.add("heights", str, "With no board: a table of file and height_mm, for frames of blocks on a flat bed.")
    options.add("mm_per_px", float, "With --heights: the scale on the bed, along the line.", lower_bound=1e-6)
    about = "With --heights: the camera's height above the bed, which makes widths more exact. Unset: it is fitted."
    options.add("distance_mm", float, about, lower_bound=1e-3)
    _model(options, default="stripe")
    _overwrite(options)


def scan(options: Options) -> None:
    """Measure work that passes or turns under a rig: cloud.ply, profiles.csv, a report, and one JSON object on stdout.

    Example: laser-jax scan --rig=rig.json --input=belt.mp4 --travel_mm=0.5 --output=out
    """
    options.require("rig", "A file from `calibrate`.")
    options.require("input", "A video, or a folder of frames, which are taken in natural order.")
    options.require("output", "The folder to write to.")
    options.add("travel_mm", float, "How far the work moves for each frame: to the right or down, or else negative.")
    options.add("turn_deg", float, "How far the turntable turns for each frame, anticlockwise from above.")
    options.add("positions", str, "Or a table of measured positions: file or frame, and travel_mm or turn_deg.")
    options.add("empty", str, "An image of the line on the bare bed, which need then not be flat.")
    options.add("depth_mm", str, "NEAR:FAR from the camera. Light outside that is left out.")
    options.add("laser", int, "Which of the rig's lasers is on, where the files' names don't say.", lower_bound=1)
    _model(options, default="stripe")
    _overwrite(options)


def check(options: Options) -> None:
    """Show what a data set holds and what is wrong with it, and draw a sheet of samples. It takes the flags of train.

    Example: laser-jax check --config=detect --config.data.path=my_frames
    """
    _config(options)


def render(options: Options) -> None:
    """Write a labelled synthetic set: images, with a labels.csv or, for stripes, LabelMe files.

    With --backgrounds, the targets are drawn on a site's own target-free frames, just as training draws them.

    Example: laser-jax render --output=rendered --backgrounds=empty_skip.mp4
    """
    options.require("output", "A new or empty folder.")
    options.add("backgrounds", str, "A folder or a video of frames without a target.")
    options.add("like", str, "Labelled frames whose targets to imitate on the backgrounds.")
    options.add("target", str, "What to draw: beam, spot, stripe, or a target of your own as module:Class.", "beam")
    about = "A folder of any photographs without a laser, to use as scenery. Unset: all scenery is drawn."
    options.add("photos", str, about)
    options.add("count", int, "How many frames.", 200, lower_bound=1)
    options.add("size", str, "WIDTHxHEIGHT, where there are no backgrounds.", "640x640")
    options.add("seed", int, "The same seed gives the same frames.", 0, lower_bound=0)
    _overwrite(options)


def export(options: Options) -> None:
    """Write a model as one file, in the format of the file's ending.

    .onnx, .tflite   all of prediction, for 8-bit frames of one size. They need the extras of the same names.
    .mat             the three layers of an SRCNN, for MATLAB or Octave.
    .npz             the weights alone, which --model takes.

    Example: laser-jax export --model=runs/detect --output=beam.onnx --size=1920x1080
    """
    _model(options)
    _restorer(options)
    options.required.append("model")
    options.require("output", "The file to write.")
    options.add("size", str, "WIDTHxHEIGHT of the frames, for .onnx and .tflite.")
    options.add("grey", bool, "Take one channel in place of RGB, for .onnx and .tflite.", False)
    _overwrite(options)


VERBS: dict[str, Callable[[Options], None]] = {
    "train": train,
    "eval": evaluate,
    "compare": compare,
    "predict": predict,
    "teach": teach,
    "watch": watch,
    "calibrate": calibrate,
    "scan": scan,
    "check": check,
    "render": render,
    "export": export,
}


def _config(options: Options) -> None:
    _overwrite(options)
    _trust(options)
    options.add("workdir", str, "The run's folder. Unset: under runs/, named after the config.")
    options.add("config", str, "A config's file or name. Change any key with --config.KEY=VALUE.", "detect")


def _model(options: Options, default: str | None = None) -> None:
    options.add(
        "model", str, "A run's folder, a model file, or a bundled one: beam, spot, stripe, denoise, x2, x4.", default
    )
    options.add("step", str, "Which of a run's checkpoints: its step, or best. Unset: the last.")
    _trust(options)
    options.add("crop", list, "x,y,width,height: where a detector looks.")
    options.add("threshold", float, "The confidence above which a target is present.")


def _restorer(options: Options) -> None:
    options.add("ensemble", bool, "Give a restorer's mean over the eight flips and turns of the image.")
    options.add("scale", int, "The scale of super-resolution, for a filter file.")
    options.add("h5_order", str, "Who wrote a .caffemodel's patches: matlab or python.", "matlab")


def _settings(options: Options, names: Iterable[str]) -> None:
    for name in names:
        field = settings.FIELDS[name]
        options.add(name, field.type, field.metadata["about"], field.default)


def _overwrite(options: Options) -> None:
    options.add("overwrite", bool, "Replace files that are not laser-jax's own earlier output.", False)


def _trust(options: Options) -> None:
    options.add("trust_code", bool, "Let a saved model import, and so run, the Python code that it names.", False)
