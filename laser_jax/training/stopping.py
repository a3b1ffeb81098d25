"""Ctrl+C and SIGTERM as a request that the loop answers between two steps."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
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

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
