"""Watch a beam's length, and print a JSON line at each change of state and at each heartbeat.

The states are absent, ok, alarm and no_signal.

Example: laser-jax watch --model=runs/detect --input=rtsp://camera/stream --min_length=450 --hold_s=5
"""

import datetime
import json
import math
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from laser_jax import api
from laser_jax.commands import parsing
from laser_jax.detect import alarm, pictures, watching
from laser_jax.detect.predictor import Detector
from laser_jax.media import images, live
from laser_jax.messages import UserError, say


def run(arguments: Sequence[str]) -> None:
    values = flags.FlagValues()
    parsing.define_model_flags(values, restores=False)
    flags.DEFINE_string(
        "input", None, "An RTSP or HTTP address, a camera (0, /dev/video0) or a video.", flag_values=values
    )
    numbers = {
        "min_length": (0, "A shorter beam, in pixels, is an alarm."),
        "max_length": (math.inf, "A longer beam, in pixels, is an alarm."),
        "hold_s": (2, "How long a state must last before it counts."),
        "max_absent_s": (60, "No beam for longer than this is an alarm."),
        "timeout_s": (3, "No new frame for longer than this is no_signal."),
        "heartbeat_s": (10, "How often the state is repeated."),
    }
    for name, (default, about) in numbers.items():
        flags.DEFINE_float(name, default, about, lower_bound=0, flag_values=values)
    flags.DEFINE_string("save_alarms", None, "A folder for the frame behind each alarm.", flag_values=values)
    parsing.parse(values, arguments, __doc__, required=["model", "input"])

    detector = api.load(values.model, **parsing.model_options(values))
    if not isinstance(detector, Detector):
        raise UserError(f"{values.model} restores images, and watch needs a detector.")
    if not detector.target.has_length and (values.min_length or values.max_length < math.inf):
        raise UserError("A spot has no length. Leave out --min_length and --max_length.")
    if not (values.timeout_s > 0 and values.heartbeat_s > 0):
        raise UserError("--timeout_s and --heartbeat_s must be above 0.")
    machine = alarm.Alarm(values.min_length, values.max_length, values.hold_s, values.max_absent_s)
    if values.save_alarms:
        Path(values.save_alarms).mkdir(parents=True, exist_ok=True)
    for event in watching.watch(detector, machine, live.ticks(values.input, values.timeout_s), values.heartbeat_s):
        clock = datetime.datetime.now().astimezone()
        line = event.as_json() | {"clock": clock.isoformat(timespec="milliseconds")}
        if values.save_alarms and event.raises_alarm and event.pixels is not None and event.detection:
            path = Path(values.save_alarms, f"{clock:%Y%m%d-%H%M%S-%f}-frame{event.frame}.jpg")
            try:
                images.write(path, [pictures.overlay(event.pixels, event.detection, detector)])
                line["image"] = str(path)
            except OSError as error:  # A full disk must not silence the alarm.
                say(f"The alarm's frame was not saved: {error}")
        print(json.dumps(line), flush=True)
