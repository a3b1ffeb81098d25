"""Strips, smoothing and joining, each against an independent reference."""

import numpy as np
import pytest
from scipy import ndimage, sparse

from laser_jax.lines import joining, polylines, smoothing, strips


def test_a_strip_is_the_image_interpolated_across_the_curve():
    rng = np.random.default_rng(0)
    image = ndimage.gaussian_filter(rng.random((40, 60)), 1.5).astype(np.float32)
    for rows in (1, 7, 40_000):  # OpenCV can't remap as many as the last at once.
        centres, spans, across = rng.uniform(-5, 65, (rows, 2)), rng.normal(0, 1, (rows, 2)), np.arange(-3.0, 4)
        x, y = np.moveaxis(strips.places(centres, spans, across), -1, 0)
        expected = ndimage.map_coordinates(image, (y, x), order=1, mode="nearest")
        np.testing.assert_allclose(strips.cut(image, centres, spans, across), expected, atol=2e-3)


@pytest.mark.parametrize("count", [2, 5, 300])
def test_smoothing_leaves_a_straight_line_and_every_end_where_it_is(count):
    line = np.linspace((3.0, 4), (50, -20), count)
    np.testing.assert_allclose(smoothing.blurred(line, 3), line, atol=1e-9)
    np.testing.assert_allclose(smoothing.fitted(line, (4, 9)), line, atol=1e-9)
    rough = line + np.random.default_rng(0).normal(0, 1, line.shape)
    np.testing.assert_allclose(smoothing.blurred(rough, 3)[[0, -1]], rough[[0, -1]], atol=1e-9)


@pytest.mark.parametrize(("period", "most_error"), [(50, 0.09), (2000, 0.045)])
def test_fitting_keeps_ripples_and_averages_noise_away(period, most_error):
    x = np.arange(1000.0)
    true_y = 3 * np.sin(2 * np.pi * x / period)
    noisy = np.column_stack([x, true_y + np.random.default_rng(0).normal(0, 0.2, len(x))])
    assert np.std(smoothing.fitted(noisy, (4, 6, 9, 13, 20))[:, 1] - true_y) < most_error


def test_routes_hold_every_piece_once_and_are_the_greedy_choice():
    rng = np.random.default_rng(0)
    for count in rng.integers(1, 30, 50).tolist():
        links = rng.integers(2 * count, size=(2 * count, 2)).tolist()
        links = [link for link in links if link[0] // 2 != link[1] // 2]
        taken = []
        for one, other in links:
            graph = np.zeros((count, count))
            for a, b in taken:
                graph[a // 2, b // 2] = 1
            groups = sparse.csgraph.connected_components(graph, directed=False)[1]
            if groups[one // 2] != groups[other // 2] and not {one, other} & {end for link in taken for end in link}:
                taken.append((one, other))
        routes = joining.routes(count, links)
        assert sorted(end // 2 for route in routes for end in route) == list(range(count))
        made = {frozenset((route[i] ^ 1, route[i + 1])) for route in routes for i in range(len(route) - 1)}
        assert made == set(map(frozenset, taken))


def test_pieces_that_overlap_become_one_line_and_a_step_stays_a_step():
    seam = joining.Seam(gap=2, overlap=20, sidestep=1.5, turn_deg=30, heading=8)
    rng = np.random.default_rng(0)
    for angle in rng.uniform(0, 2 * np.pi, 20):
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        ends = np.array([[(0, 0), (60, 0)], [(48, 0.2), (100, 0)], [(101, 0), (150, 0)], [(148, 5), (190, 5)]])
        pieces = [polylines.resampled(each[:: rng.choice([-1, 1])] @ turn) for each in rng.permutation(ends)]
        lengths = sorted(map(polylines.length, joining.joined(pieces, seam)))
        assert lengths == pytest.approx([42, 150], abs=0.5)
