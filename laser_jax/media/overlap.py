"""Work in threads, so that decoding, the nets and Python overlap."""

import collections
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor


def ahead[T](items: Iterable[T]) -> Generator[T]:
    """The items, each made while the caller works on the one before. None of them may be None."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            yield item


def mapped[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R]:
    """The results in order. Unlike `Executor.map`, it runs only one item a thread ahead of the caller.

    With no threads, each item waits until the caller asks for it.
    """
    if not threads:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        coming = collections.deque[Future[R]]()
        for item in items:
            coming.append(pool.submit(work, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        yield from (future.result() for future in coming)
