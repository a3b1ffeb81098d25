"""What an output is, and the two ways in which one does its work away from the watcher's thread."""

import asyncio
import collections
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from laser_jax.monitor.status import Status

Tell = Callable[[str], None]

CLOSING_S = 5.0  # How long a live watch that is ending waits for an output.


class Output(Protocol):
    def publish(self, status: Status) -> None:
        """Take the newest status, and return at once."""

    def close(self) -> None: ...


class Worker[T]:
    """A thread that does a job for each item. It survives any failure, and reports each new kind of one.

    When it falls `capacity` items behind, the oldest are dropped. A `patient` one makes the caller wait instead,
    which suits a recording, as that is read faster than it was made.
    """

    def __init__(
        self, job: Callable[[T], None], failed: Callable[[str], None], capacity: int, patient: bool = False
    ) -> None:
        self._job, self._failed, self._patient = job, failed, patient
        self._items: collections.deque[T] = collections.deque(maxlen=capacity)
        self._changed = threading.Condition()
        self._closing = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def put(self, item: T) -> None:
        with self._changed:
            if self._patient:
                self._changed.wait_for(lambda: len(self._items) != self._items.maxlen)
            self._items.append(item)
            self._changed.notify_all()

    def close(self, wait_s: float | None = CLOSING_S) -> None:
        """Finish what is queued, unless that takes too long."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(None if self._patient else wait_s)

    def _work(self) -> None:
        last_failure = None
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._items or self._closing)
                if not self._items:
                    return
                item = self._items.popleft()
                self._changed.notify_all()
            try:
                self._job(item)
                last_failure = None
            except Exception as error:  # A full disk must not end the output, which may work again later.
                failure = getattr(error, "strerror", None) or repr(error)
                if failure != last_failure:
                    self._failed(failure)
                last_failure = failure


class EventLoop:
    """An asyncio loop in a thread of its own, for a server."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def run[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
