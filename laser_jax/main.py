"""Find laser lines, beams and dots in camera frames, and learn image-to-image mappings.

Usage: laser-jax [VERB] --flag=value ...

  train     train a model, or carry on training it (the default)
  eval      score a model on labelled data
  compare   set runs side by side, with their means over seeds
  predict   run a model on an image, a folder or a video
  teach     record where a site's beams lie when all is well
  watch     judge live beams, and tell the control room
  calibrate fit a rig of a camera and its lasers, for millimetres
  scan      measure heights, sections and the volume, and write a point cloud
  check     show what a data set holds and what is wrong with it
  render    write a labelled synthetic set
  export    write a model as .onnx, .tflite, .mat or .npz

`laser-jax VERB --help` shows a verb's flags, with an example.
"""

import logging
import os
import re
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from laser_jax import runtime
from laser_jax.commands import parsing
from laser_jax.commands.options import VERBS
from laser_jax.messages import UserError, say


def run(arguments: Sequence[str]) -> int:
    """Carry out one command line, and return its exit status."""
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print(__doc__)
        return 0
    # A shell leaves the ~ of --flag=~/folder as it is.
    arguments = [re.sub(r"(?<=[=:])~(?=[/\\])", lambda _: str(Path.home()), argument) for argument in arguments]
    verb, *rest = ("train", *arguments) if arguments[0].startswith("-") else arguments
    try:
        if verb not in VERBS:
            raise UserError(f"{verb!r} is not a verb. Use one of: {', '.join(VERBS)}.")
        parsed = parsing.parse(verb, rest)
        runtime.import_for_good(f"laser_jax.commands.{verb}").run(*parsed)
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt as stop:
        say(str(stop) or "Stopped.")
        return getattr(stop, "exit_status", 128 + signal.SIGINT)
    except BrokenPipeError:  # Whatever read our output has gone.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError) as error:
        say(f"Error: {_without_addresses(str(error), arguments)}")
        return 2
    return 0


def main() -> None:
    runtime.silence_native_logs()
    runtime.cache_compilations()
    runtime.share_the_gpu()
    runtime.keep_freed_memory()
    for name in ("absl", "asyncio"):  # Orbax and TFDS narrate through these. Their failures are exceptions.
        logging.getLogger(name).disabled = True
    sys.unraisablehook = _report_unraisable
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that half-written files are cleared away.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))


def _report_unraisable(event: Any) -> None:
    """After one read of a damaged checkpoint fails, the others find Orbax's event loop closed. That is no news."""
    modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(event.exc_traceback)]
    raised_by_event_loop = event.exc_type is RuntimeError and modules[-1:] == ["asyncio.base_events"]
    if not raised_by_event_loop:
        sys.__unraisablehook__(event)


def _without_addresses(message: str, arguments: Sequence[str]) -> str:
    """A camera's address may hold a password anywhere in it, and may have been typed after any flag."""
    for argument in arguments:
        address = argument.partition("=")[2] if argument.startswith("-") else argument
        if "://" in address and not address.startswith("gs://"):
            for spelling in (address, repr(address)[1:-1], os.path.normpath(address)):
                message = message.replace(spelling, address.partition("://")[0] + "://...")
    return message


if __name__ == "__main__":
    main()
