"""Work in threads keeps its order, and runs only a little ahead."""

import threading

import pytest

from laser_jax.media import overlap


@pytest.mark.parametrize("threads", [0, 1, 2])
def test_only_one_item_a_thread_is_taken_ahead(threads):
    items = iter(range(10))
    results = overlap.mapped(str, items, threads)
    assert next(results) == "0" and next(items) == 1 + threads


def test_results_keep_their_order_when_a_later_one_is_ready_first():
    second_is_done = threading.Event()

    def work(number):
        assert number or second_is_done.wait(timeout=60)
        second_is_done.set()
        return number

    assert list(overlap.mapped(work, range(5), threads=2)) == [0, 1, 2, 3, 4]
