"""How much of a taught path its laser lights, from the pixels along that path alone.

The path is cut into stations. A station is lit where the profile across it has a narrow ridge, within the tolerance,
whose brightness and colour are a fair share of what the taught view shows there. A heap moves or hides the ridge, and a
rope has the ridge without the colour.
"""

import dataclasses
import math

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from laser_jax.lines import polylines, smoothing, strips
from laser_jax.lines.polylines import Polyline
from laser_jax.media.images import Rgb

PerStation = Float[np.ndarray, " stations"]
Lit = Bool[np.ndarray, " stations"]
Strip = Float[np.ndarray, "stations across 3"]
Colour = tuple[int, int, int]

STATION_SPACING_PX = 2
RIDGE_STATIONS, TINT_STATIONS = 3, 7  # Averaged along the path, against speckle and the greater noise of colour.
LEAST_FLANK_PX = 20  # Surveillance cameras smear a line's colour over some 20 px, so the background is read beyond it.
ROPE_SHARE = 0.5  # The most of a line's band that a rope hides, and with it the background's own colour.
LEAST_RIDGE, LEAST_TINT = 6.0, 2.0  # In levels. Less can't be told from noise.
# A station with less than this of the beam's usual ridge is a gap, and is not judged. A clipped line on a pale surface
# stands only a third as high as on a dark one, and must still count.
TAUGHT_SHARE = 0.25
LIT_SHARE = 0.25  # Of the taught ridge and tint. Dust and a lamp's glare leave more than this.
PURITY_SHARE = 0.4  # Of the taught tint for each level of ridge. A rusty rope is much paler than a laser.
MOST_HUE_TURN_DEG = 40.0  # At one station, where noise turns it too.
MOST_BEAM_HUE_TURN_DEG = 22.0  # Over the whole beam. A tan rope is some 30° from a red laser.
WHITE = np.ones(3, np.float32) / math.sqrt(3)


@dataclasses.dataclass(frozen=True)
class Profile:
    """At each station: the ridge's height, its tint towards the laser's hue, and its tint at right angles to that."""

    ridge: PerStation
    tint: PerStation
    other_tint: PerStation
    flank_other_tint: PerStation
    crests: Polyline  # Where the ridge is.


class Gauge:
    def __init__(self, path: Polyline, colour: Colour, width_px: float, tolerance_px: float, taught: Rgb) -> None:
        self.stations = polylines.resampled(path)[::STATION_SPACING_PX]
        self.length_px = polylines.length(path)
        self._tolerance = round(tolerance_px)
        self._half_band, self._flank = _band_and_flank(width_px)
        self._normals = _normals(self.stations)
        light = _unit(np.array(colour, np.float32))
        self._hue = _unit(light - (light @ WHITE) * WHITE)
        self._light = _unit(light + WHITE)  # The laser's own channel may be clipped, and the others still rise.

        profile = self._profile(taught, self.stations, self._normals)
        usual_ridge = float(np.percentile(profile.ridge, 60))
        self.judged: Lit = profile.ridge >= max(LEAST_RIDGE, TAUGHT_SHARE * usual_ridge)
        usual_tint = float(np.median(profile.tint[self.judged])) if self.judged.any() else 0.0
        self.is_coloured = usual_tint >= LEAST_TINT
        # A glint in the taught view must not raise the bar at its station.
        self._ridge = profile.ridge.clip(LEAST_RIDGE, max(usual_ridge, LEAST_RIDGE))
        self._tint = profile.tint.clip(LEAST_TINT, max(usual_tint, LEAST_TINT))
        # Where the sensor clips to white there is no colour to ask for.
        self._tinted = self.is_coloured & (profile.tint >= LEAST_TINT) & _is_own_hue(profile)
        self._taught = profile

    def lit(self, pixels: Rgb, offset: Float[np.ndarray, "2"], use_colour: bool = True) -> Lit:
        """Which stations the laser lights, with the path moved by the camera's `offset`."""
        profile = self._profile(pixels, self.stations + offset, self._normals)
        brightness = profile.ridge / self._ridge
        lit = self.judged & (brightness >= LIT_SHARE) & (profile.ridge >= LEAST_RIDGE / 2)
        if use_colour:
            least_tint = self._tint * np.maximum(LIT_SHARE, PURITY_SHARE * brightness.clip(max=1))
            coloured = (profile.tint >= least_tint) & _is_own_hue(profile)
            lit &= coloured | ~self._tinted
            if self._tinted.any() and not self._is_own_laser(profile, lit & self._tinted):
                lit[:] = False
        return lit

    def probe(self, pixels: Rgb, stations: Polyline) -> tuple[Lit, Polyline]:
        """Which of some other stations have a ridge like this beam's usual one, and where those ridges are."""
        profile = self._profile(pixels, stations, _normals(stations))
        lit = profile.ridge >= max(LEAST_RIDGE, TAUGHT_SHARE * self._ridge.max())
        if self.is_coloured:
            lit &= (profile.tint >= max(LEAST_TINT, TAUGHT_SHARE * self._tint.max())) & _is_own_hue(profile)
        return lit, profile.crests

    def coverage(self, lit: Lit) -> float:
        return float(lit.sum() / max(self.judged.sum(), 1))

    def span(self, lit: Lit) -> float:
        """The share of the path from the first lit station to the last, whatever lies between."""
        numbers = np.flatnonzero(lit[self.judged])
        return float((numbers[-1] - numbers[0] + 1) / self.judged.sum()) if len(numbers) else 0.0

    def _is_own_laser(self, profile: Profile, coloured: Lit) -> bool:
        """Whether these stations together have the hue that they were taught with."""
        if not coloured.any():
            return False
        tint, taught = profile.tint[coloured].mean(), self._taught
        expected = taught.other_tint[coloured].mean() * tint / taught.tint[coloured].mean()
        # The flanks only estimate what lies under the line, so a change in their colour may be partly an error.
        doubt = abs((profile.flank_other_tint - taught.flank_other_tint)[coloured].mean()) / 2
        allowed = tint * math.tan(math.radians(MOST_BEAM_HUE_TURN_DEG)) + doubt
        return bool(abs(profile.other_tint[coloured].mean() - expected) <= allowed)

    def _profile(self, pixels: Rgb, centres: Polyline, normals: Polyline) -> Profile:
        radius_px = self._tolerance + self._flank
        strip = _strip(pixels, centres, normals, radius_px)
        brightness = ndimage.uniform_filter1d(strip @ self._light, RIDGE_STATIONS, axis=0)
        brightness = ndimage.gaussian_filter1d(brightness, self._half_band / 6, axis=1)
        # A top-hat keeps what is narrower than the laser's line, and so ignores edges and glare.
        ridges = brightness - ndimage.grey_opening(brightness, size=(1, 2 * self._half_band + 1))
        is_crest = brightness >= ndimage.maximum_filter1d(brightness, 3, axis=1)
        crests = (ridges * is_crest)[:, self._flank : -self._flank]
        stations, crest = np.arange(len(strip)), crests.argmax(axis=1) + self._flank

        # A bright line's core clips to white, and its colour is in the halo. So colour is read over the whole band.
        band = ndimage.uniform_filter1d(strip, 2 * self._half_band + 1, axis=1)[stations, crest]
        flanks = (strip[stations, crest - self._flank] + strip[stations, crest + self._flank]) / 2
        # A white rope is redder than the green wall that it hides, and earns nothing by that.
        background_tint = np.maximum(flanks @ self._hue, (1 - ROPE_SHARE) * flanks @ self._hue)
        tint = band @ self._hue - background_tint
        other_tint = (band - flanks) @ np.cross(WHITE, self._hue)
        return Profile(
            crests.max(axis=1),
            ndimage.uniform_filter1d(tint, TINT_STATIONS),
            ndimage.uniform_filter1d(other_tint, TINT_STATIONS),
            flanks @ np.cross(WHITE, self._hue),
            centres + (crest - radius_px)[:, None] * normals,
        )


def laser_colour(pixels: Rgb, path: Polyline, width_px: float) -> Colour:
    """The light that a line adds to its surroundings, scaled so that its strongest channel is 255."""
    half_band, flank = _band_and_flank(width_px)
    stations = polylines.resampled(path)[::STATION_SPACING_PX]
    strip = _strip(pixels, stations, _normals(stations), flank)
    added = strip[:, flank - half_band : flank + half_band + 1].mean(axis=1) - strip[:, [0, -1]].mean(axis=1)
    # Brightness and colour are taken apart, as an edge beside the line can make either flank the brighter.
    chroma = np.median(added - added.mean(axis=1, keepdims=True), axis=0)
    light = chroma + max(float(np.median(added.mean(axis=1))), -float(chroma.min()), 1.0)
    red, green, blue = (round(255 * float(level) / max(float(light.max()), 1)) for level in light)
    return red, green, blue


def _band_and_flank(width_px: float) -> tuple[int, int]:
    """How far from a line's centre its band reaches, and where the background is read."""
    half_band = math.ceil(width_px) + 1
    return half_band, max(LEAST_FLANK_PX, 3 * half_band)


def _is_own_hue(profile: Profile) -> Lit:
    return np.abs(profile.other_tint) <= profile.tint * math.tan(math.radians(MOST_HUE_TURN_DEG)) + 2 * LEAST_TINT


def _normals(stations: Polyline) -> Polyline:
    return polylines.normals(smoothing.blurred(stations, 1.5))


def _strip(pixels: Rgb, centres: Polyline, normals: Polyline, radius_px: int) -> Strip:
    """A station beyond the frame is black, so a path that drifts out of view is unlit."""
    strip = strips.cut(pixels, centres, normals, np.arange(-radius_px, radius_px + 1)).astype(np.float32)
    strip[((centres < -1) | (centres > pixels.shape[1::-1])).any(axis=1)] = 0
    return strip


def _unit(vector: np.ndarray) -> np.ndarray:
    """Zero where the vector is as good as zero, as a white laser's hue is."""
    norm = float(np.linalg.norm(vector))
    return vector / norm if norm > 1e-3 else np.zeros_like(vector)
