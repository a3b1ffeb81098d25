"""What the program says to people. All of it goes to stderr, which leaves stdout to JSON."""

import contextlib
import sys
from collections.abc import Iterable, Mapping, Sequence

from tqdm import tqdm


class UserError(Exception):
    """A mistake that the user can mend. The message names the file, the line and the mend."""


def say(message: str) -> None:
    """Print a line without tearing a progress bar. A closed terminal or a full log must not stop a watch."""
    with contextlib.suppress(OSError):
        tqdm.write(message, file=sys.stderr)


def progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Show a bar on a terminal, once the work has proved slow."""
    return tqdm(items, desc=label, total=total, delay=1, leave=False, disable=None)


def some(names: Sequence[object], most: int = 3) -> str:
    """The first few names, and how many follow."""
    listed = ", ".join(str(name) for name in names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most} more"


def choose[T](options: Mapping[str, T], name: str, setting: str) -> T:
    """Look up the value of a setting that names one of a few options."""
    if name not in options:
        raise UserError(f"{setting} is {name!r}. Use one of: {', '.join(options)}.")
    return options[name]
