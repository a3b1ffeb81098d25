"""Ctrl+C and SIGTERM as a request that the loop answers between two steps."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

PATIENCE_S = 10  # If the loop has not answered by then, a second Ctrl+C ends it unsaved.


class Stopped(KeyboardInterrupt):
    """Training stopped on request, with its state saved."""

    def __init__(self, step: int, signal_number: int) -> None:
        super().__init__(f"Stopped and saved at step {step}. The same command resumes.")
        self.exit_status = 128 + signal_number


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect the signals in a list, where they would have ended the process."""
    received: list[int] = []
    times: list[float] = []

    def note(number: int, _frame: Any) -> None:
        received.append(number)
        times.append(time.monotonic())
        if number == signal.SIGINT and times[-1] - times[0] > PATIENCE_S:
            raise KeyboardInterrupt("Stopped. The same command resumes from the last checkpoint.")

    with _handled((signal.SIGINT, signal.SIGTERM), note):
        yield received


def sigterm_kills() -> contextlib.AbstractContextManager[None]:
    """Let SIGTERM end the process on the spot, while there is nothing to save."""
    return _handled((signal.SIGTERM,), signal.SIG_DFL)


@contextlib.contextmanager
def _handled(numbers: Sequence[int], handler: Any) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # Only the main thread may set handlers.
        numbers = ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)
