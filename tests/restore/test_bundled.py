"""The bundled restorers, on photographs that they did not learn from, beside classical methods."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data, restoration
from skimage.metrics import peak_signal_noise_ratio as psnr

import laser_jax

SIDE = 128
PHOTOS = {
    "grey": lambda: data.camera()[100 : 100 + SIDE, 180 : 180 + SIDE],
    "colour": lambda: data.stereo_motorcycle()[0][150 : 150 + SIDE, 300 : 300 + SIDE],
    "jpeg": lambda: data.rocket()[250 : 250 + SIDE, 260 : 260 + SIDE],
}


@pytest.fixture(params=PHOTOS)
def photo(request):
    return PHOTOS[request.param]()


@pytest.fixture(scope="module")
def denoise():
    return laser_jax.load("denoise")


def is_all_but_unchanged(before, after):
    return np.sqrt(np.mean((after - before.astype(float)) ** 2)) < 255 * 10 ** (-42 / 20)


def test_denoise_leaves_a_clean_photograph_alone(denoise, photo):
    assert is_all_but_unchanged(photo, denoise(photo))


def test_denoise_keeps_the_faint_grain_of_a_good_jpeg(denoise, photo):
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=photo.shape), 0.6, axes=(0, 1))
    Image.fromarray((photo + 3 * grain / grain.std()).round().clip(0, 255).astype(np.uint8)).save("a.jpg", quality=92)
    saved = np.asarray(Image.open("a.jpg"))
    assert is_all_but_unchanged(saved, denoise(saved))


@pytest.mark.parametrize("level", [10, 50])
def test_denoise_beats_non_local_means_that_are_told_the_level(denoise, photo, level):
    clean, sigma = photo / 255, level / 255
    noisy = np.random.default_rng(0).normal(clean, sigma).astype(np.float32)
    channel_axis = -1 if photo.ndim == 3 else None
    classical = restoration.denoise_nl_means(noisy, 5, 6, 0.8 * sigma, sigma=sigma, channel_axis=channel_axis)
    ours, theirs = (psnr(clean, result.clip(0, 1), data_range=1) for result in (denoise(noisy), classical))
    assert ours > theirs


def test_denoise_treats_16_bits_as_it_treats_8(denoise, photo):
    noisy = np.random.default_rng(0).normal(photo, 20).clip(0, 255).astype(np.uint8)
    deep = denoise(noisy * np.uint16(257))
    assert deep.dtype == np.uint16
    np.testing.assert_allclose(deep / 257, denoise(noisy), atol=0.51)


@pytest.mark.parametrize("scale", [2, 4])
def test_an_enlarger_beats_bicubic_by_a_decibel(scale):
    photo = PHOTOS["grey"]()
    small = Image.fromarray(photo).resize((SIDE // scale,) * 2, Image.Resampling.BICUBIC)
    bicubic = np.asarray(small.resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    assert psnr(photo, laser_jax.load(f"x{scale}")(np.asarray(small))) > psnr(photo, bicubic) + 1
