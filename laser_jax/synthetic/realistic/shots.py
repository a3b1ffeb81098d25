"""One picture being taken: a lit scene with its decoys, a camera, and the frame that comes out."""

import dataclasses

import cv2
import numpy as np

from laser_jax.media.images import Rgb
from laser_jax.synthetic import codecs, scenery, sensor
from laser_jax.synthetic.camera import VIVID_SATURATION, Camera
from laser_jax.synthetic.chance import Rng, log_uniform
from laser_jax.synthetic.drawing import Curve, Field, Size, noise, resized
from laser_jax.synthetic.light import Scene
from laser_jax.synthetic.realistic import decoys, overlays, surfaces
from laser_jax.synthetic.realistic.surfaces import Photos

GREY_SHARE = 0.17
ROW_OR_COLUMN = [0.0, np.pi / 2]  # The headings of a line that is square to the frame.
DARK_WHITE = 0.12  # A scene is dark if a white surface in it is no brighter than this.
BRICK = np.array([1, 0.55, 0.58], np.float32)  # Much paving is red, and a green line on it looks painted on.
# A plant's software draws much on its frames. Elsewhere a straight, coloured line is far likelier to be a laser.
PLANT_OVERLAYS, OTHER_OVERLAYS, GREY_OVERLAYS = 3.5, 0.25, 0.2
# How many of each a scene has on average, and how many it has for each bead.
THINGS = {decoys.add_moire: 0.06, decoys.add_wire: 0.75, decoys.add_bevel: 0.4, decoys.add_print: 0.2}
ROUND_THINGS = {decoys.add_bush: 0.06, decoys.add_glossy_thing: 0.15, decoys.add_bead: 1}


@dataclasses.dataclass(frozen=True)
class Shot:
    camera: Camera
    surfaces: Scene
    unlit: Scene  # The scene's light without the laser, in linear units.
    frame_size: Size  # Many cameras enlarge their picture, so this may be more than `size`.
    white: float  # How bright a white surface is, in the same units.
    heading: float  # The angle at which a laser line runs, if the shot has one.
    in_plant: bool
    is_compressed: bool = True

    @classmethod
    def random(cls, rng: Rng, frame_size: Size, photos: Photos, plant_share: float, beads: float = 0.8) -> "Shot":
        """`plant_share` of shots are of steelwork, mostly by a surveillance camera. Others have about so many beads."""
        enlargement = log_uniform(rng, 1, 2.5) if rng.random() < 0.33 else 1
        size = round(frame_size[0] / enlargement), round(frame_size[1] / enlargement)
        in_plant = rng.random() < plant_share
        camera = Camera.random(rng, grey=rng.random() < GREY_SHARE, surveillance=in_plant and rng.random() < 0.75)
        heading = _heading(rng)
        if in_plant:
            picture = surfaces.steelwork(rng, size, photos)
        else:
            picture = surfaces.any_surfaces(rng, size, photos, heading)
            for add, usual_count in (THINGS | {add: beads * share for add, share in ROUND_THINGS.items()}).items():
                for _ in range(rng.poisson(usual_count)):
                    add(picture, rng)
        exposure = _exposure(rng, camera, in_plant)
        scene = (picture.clip(0) * _lighting(rng, size, exposure, in_plant)) ** np.float32(camera.gamma)
        # Without colour, a rope that outshines the scene can't be told from a laser.
        white = exposure**camera.gamma
        brightest_rope = (0.5 if camera.grey else 2.5) * white
        for _ in range(rng.poisson(1.8 if in_plant else 0.7)):
            decoys.add_shining_rope(scene, rng, brightest_rope)
        for _ in range(rng.poisson(0.6 if camera.grey else 0.2)):
            decoys.add_rim(scene, rng, 1.5 * white)
        for _ in range(rng.poisson(0.7 if camera.grey and white > DARK_WHITE else 0.1)):
            decoys.add_pale_band(scene, rng, log_uniform(rng, 1, 5) * white)
        for _ in range(rng.poisson(0.2)):
            decoys.add_pale_patch(scene, rng, rng.uniform(0.8, 3) * white)
        if rng.random() < 0.04:
            decoys.add_led_strip(scene, rng)
        if rng.random() < 0.25:  # Dust or haze.
            veil = (rng.uniform(0, 0.3) * (1 + 0.6 * noise(rng, size, rng.uniform(40, 150)))).clip(0, 1)[..., None]
            scene += veil * (np.float32((exposure * rng.uniform(0.3, 0.7)) ** camera.gamma) - scene)
        return cls(camera, picture, scene, frame_size, white, heading, in_plant)

    @classmethod
    def of_a_toy(cls, rng: Rng, size: Size) -> "Shot":
        """A bright thing before a dark backdrop, as on a turntable. The camera exposes for the backdrop, and clips."""
        picture = surfaces.bare_wall(rng, size) * np.float32(rng.uniform(0.2, 0.6))
        is_washed_out = rng.random() < 0.5  # A line is then only a soft, white band on peach.
        surfaces.add_toy(picture, rng, is_washed_out)
        shot = cls._of(picture, rng, rng.uniform(0.9, 1.2 if is_washed_out else 1.5), _heading(rng))
        mild = dataclasses.replace(shot.camera, saturation=rng.uniform(0.8, 1.2), keeps_hue=False)
        return dataclasses.replace(shot, camera=mild) if is_washed_out else shot

    @classmethod
    def of_a_seam(cls, rng: Rng, size: Size) -> "Shot":
        """Metal that is ready for welding, whose scratches shine in long lines."""
        grain = _heading(rng)
        picture = surfaces.machined_metal(rng, size, grain) * np.float32(rng.uniform(0.4, 1))
        for _ in range(rng.poisson(2)):
            decoys.add_bevel(picture, rng)
        for _ in range(rng.poisson(1)):
            decoys.add_scratches(picture, rng, grain)
        return cls._of(picture, rng, exposure=rng.uniform(0.6, 1.4), heading=_heading(rng))

    @classmethod
    def of_a_weld(cls, rng: Rng, size: Size) -> "Shot":
        """The same metal afterwards, with drops of spatter, under a lamp that it mirrors."""
        picture = surfaces.machined_metal(rng, size, _heading(rng))
        for _ in range(int(log_uniform(rng, 1, 12))):
            decoys.add_crumb(picture, rng)
        shot = cls._of(picture, rng, exposure=rng.uniform(0.6, 1.4), heading=_heading(rng))
        for _ in range(rng.poisson(2)):
            decoys.add_flare(shot.unlit, rng)
        return shot

    @classmethod
    def of_a_board(cls, rng: Rng, size: Size) -> "Shot":
        """A calibration board, or bare paving of any colour, square to the camera."""
        picture, heading = surfaces.bare_wall(rng, size), rng.choice(ROW_OR_COLUMN)
        if rng.random() < 0.5:
            surfaces.add_calibration_board(picture, rng, heading)
            return cls._of(picture, rng, exposure=rng.uniform(0.4, 1.2), heading=heading)
        picture *= BRICK ** np.float32(rng.uniform(0.3, 1)) if rng.random() < 0.5 else scenery.paint(rng, 1) ** 0.5
        shot = cls._of(picture, rng, exposure=rng.uniform(0.6, 1.4), heading=heading)
        vivid = dataclasses.replace(shot.camera, saturation=rng.uniform(1, VIVID_SATURATION))
        return dataclasses.replace(shot, camera=vivid)

    @classmethod
    def in_a_scanner(cls, rng: Rng, size: Size) -> "Shot":
        """A dark box, by a webcam. Most of those take the colour out of what they blow out."""
        shot = cls._of(surfaces.bare_wall(rng, size), rng, log_uniform(rng, 0.01, 0.2), rng.choice(ROW_OR_COLUMN))
        whitening_px = int(rng.integers(4))
        return dataclasses.replace(shot, camera=dataclasses.replace(shot.camera, whitening_px=whitening_px))

    @classmethod
    def on_a_bench(cls, rng: Rng, size: Size) -> "Shot":
        """An even surface, by an industrial camera that does not sharpen, hide its noise or compress."""
        gamma, exposure = float(rng.choice([1, sensor.GAMMA])), log_uniform(rng, 0.05, 0.8)
        camera = Camera(grey=rng.random() < GREY_SHARE, gamma=gamma, noise_levels=log_uniform(rng, 1, 10), is_raw=True)
        picture = surfaces.bare_wall(rng, size).clip(0, 1)
        picture += np.float32(rng.uniform(0.5, 1)) * (picture.mean() - picture)
        scene = (picture * np.float32(exposure)) ** np.float32(gamma)
        return cls(camera, picture, scene, size, exposure**gamma, _heading(rng), in_plant=False, is_compressed=False)

    @classmethod
    def of_gravel(cls, rng: Rng, size: Size, photos: Photos) -> "Shot":
        """Soil, coal or a rough seam, strewn with pale crumbs."""
        picture = surfaces.any_surfaces(rng, size, photos, heading=0) * np.float32(rng.uniform(0.2, 0.9))
        roughness = sum(noise(rng, size, grain_px) for grain_px in log_uniform(rng, 2, 6) * np.array([1, 2.5, 6]))
        picture *= np.exp(np.float32(rng.uniform(0.05, 0.35)) * roughness)[..., None]
        for _ in range(int(log_uniform(rng, 2, 25))):
            decoys.add_crumb(picture, rng)
        return cls._of(picture, rng, exposure=rng.uniform(0.5, 1.4), heading=_heading(rng))

    @classmethod
    def in_daylight(cls, rng: Rng, size: Size, photos: Photos) -> "Shot":
        """A snapshot, full of colour and of highlights that the sun blows out."""
        picture = surfaces.photograph(rng, size, photos) if photos else scenery.dead_leaves(rng, size)
        for add in (decoys.add_wire, decoys.add_bevel, decoys.add_bush, decoys.add_glossy_thing):
            for _ in range(rng.poisson(0.7)):
                add(picture, rng)
        return cls._of(picture, rng, exposure=rng.uniform(0.9, 1.6), heading=_heading(rng))

    @classmethod
    def of_a_screen(cls, rng: Rng, size: Size, photos: Photos) -> "Shot":
        """A projector's picture, which the camera washes out. A dot has little room left to stand out in."""
        picture = surfaces.any_surfaces(rng, size, photos, heading=0)
        picture += np.float32(rng.uniform(0.3, 0.85)) * (scenery.paint(rng, 0.3).astype(np.float32) ** 0.3 - picture)
        return cls._of(picture, rng, exposure=rng.uniform(0.9, 1.3), heading=_heading(rng))

    @classmethod
    def _of(cls, picture: Scene, rng: Rng, exposure: float, heading: float) -> "Shot":
        """By an ordinary colour camera."""
        camera, size = Camera.random(rng, grey=False, surveillance=False), (picture.shape[1], picture.shape[0])
        scene = (picture.clip(0) * _lighting(rng, size, exposure, in_plant=False)) ** np.float32(camera.gamma)
        return cls(camera, picture.clip(0, 1), scene, size, exposure**camera.gamma, heading, in_plant=False)

    @property
    def size(self) -> Size:
        return self.unlit.shape[1], self.unlit.shape[0]

    def darken(self, kept: Field, irradiance: Field) -> None:
        """Print on the scene, which keeps this share of its brightness. Ink dims a laser just as it does the room."""
        reflected = kept ** np.float32(self.camera.gamma)
        self.unlit[:] *= reflected[..., None]
        irradiance *= reflected

    def laser_power(self, rng: Rng, brightest: float) -> float:
        """Anything from a little more than the scene's own light up to `brightest`."""
        scene_light = float(np.percentile(self.unlit[::6, ::6], 99 if self.camera.grey else 60))
        faintest = (1.5 if self.camera.grey else 0.6) * scene_light + 0.15**self.camera.gamma
        if rng.random() < 0.45:  # Most people expose so that the laser about fills the sensor's range.
            return max(faintest, log_uniform(rng, 0.4, min(4, brightest)))
        return log_uniform(rng, faintest, max(faintest, brightest) if rng.random() < 0.6 else 4 * faintest)

    def finish(self, developed: Rgb, rng: Rng) -> Rgb:
        """Add noise, enlarge, and perhaps draw on the frame and pass it through a video codec."""
        frame = resized(self.camera.add_noise(developed, rng), self.frame_size)
        self.camera.add_stuck_pixels(frame, rng)
        if self.white > DARK_WHITE:  # On black, nothing would tell a drawn line from a laser's.
            in_colour = PLANT_OVERLAYS if self.in_plant else OTHER_OVERLAYS
            overlays.add_any(frame, rng, GREY_OVERLAYS if self.camera.grey else in_colour)
        if rng.random() < 0.15 and self.is_compressed:
            frame = codecs.h264(frame, int(rng.integers(20, 33)))
        if self.camera.grey:
            frame = cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        return frame

    def to_frame(self, points: Curve) -> Curve:
        """Points of the scene, in the pixels of the finished frame."""
        return (points + 0.5) * self.frame_size / self.size - 0.5


def _heading(rng: Rng) -> float:
    return rng.choice(ROW_OR_COLUMN) + rng.normal(0, 0.08) if rng.random() < 0.5 else rng.uniform(0, np.pi)


def _exposure(rng: Rng, camera: Camera, in_plant: bool) -> float:
    """How bright a white surface comes out. Scanners work in the dark, or behind a filter that hides the room."""
    dark_share_in_colour = 0.1 if in_plant else 0.25
    if rng.random() < (0.5 if camera.grey else dark_share_in_colour):
        return log_uniform(rng, 0.01, 0.35)
    return rng.uniform(0.35, 1.2) if camera.grey else rng.uniform(0.35, 1.45)


def _lighting(rng: Rng, size: Size, exposure: float, in_plant: bool) -> np.ndarray:
    """Uneven light with a colour cast, which is strong where the white balance is wrong."""
    if in_plant:
        cast = np.array([0.98, 0.99, 0.88]) ** rng.normal(0.3, 0.8) * rng.uniform(0.985, 1.015, 3)
    elif rng.random() < 0.15:  # Tungsten lamps.
        cast = np.array([1, 0.85, 0.5]) ** rng.uniform(0.3, 3.5)
    else:
        cast = scenery.paint(rng, 0.8 if rng.random() < 0.25 else 0.2)
    unevenness = np.exp(rng.uniform(0, 0.45) * noise(rng, size, rng.uniform(80, 300)))
    return unevenness[..., None] * (exposure * cast / cast.max()).astype(np.float32)
