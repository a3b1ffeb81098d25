"""Finding the bed among a scan's points."""

import numpy as np
import pytest

from laser_jax.measure import sections

TOLERANCE_MM = 0.3


def level(rng, start_mm, stop_mm, height_mm, count):
    return np.column_stack([rng.uniform(start_mm, stop_mm, count), rng.normal(height_mm, TOLERANCE_MM / 3, count)])


@pytest.mark.parametrize("seed", range(5))
def test_a_faint_reflection_that_points_at_the_bed_is_not_a_lower_bed(seed):
    rng = np.random.default_rng(seed)
    reflection = level(rng, -6, 0, 2, 80)
    reflection[:, 1] -= 0.12 * reflection[:, 0]
    flat = np.concatenate([level(rng, -22, -11, 4, 4000), level(rng, 14, 22, 4, 3000), reflection])
    bed = sections._bed_among(flat, TOLERANCE_MM, is_calibrated=True)
    np.testing.assert_allclose(bed.across(np.array([[-22, 4], [22, 4]])), 0, atol=0.05)


@pytest.mark.parametrize("is_calibrated", [True, False])
@pytest.mark.parametrize("seed", range(5))
def test_a_bed_on_one_side_of_the_work_is_still_found(seed, is_calibrated):
    rng = np.random.default_rng(seed)
    flat = np.concatenate([level(rng, -40, -10, 5, 3000), level(rng, -10, 40, 0, 5000)])
    bed = sections._bed_among(flat, TOLERANCE_MM, is_calibrated)
    np.testing.assert_allclose(bed.across(np.array([[-40, 0], [40, 0]])), 0, atol=0.05)
