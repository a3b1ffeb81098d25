import functools
import subprocess
import sys
from pathlib import Path

import cv2
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest

import laser_jax
from laser_jax.export import portable
from tests import made

WITHOUT_JAX = """
import sys, numpy as np
frame = np.load("frame.npy")
if sys.argv[1].endswith("onnx"):
    import onnxruntime
    session = onnxruntime.InferenceSession(sys.argv[1])
    found = dict(zip([output.name for output in session.get_outputs()], session.run(None, {"frame": frame})))
else:
    from ai_edge_litert.interpreter import Interpreter
    found = Interpreter(sys.argv[1]).get_signature_runner()(frame=frame)
assert not {"jax", "tensorflow"} & sys.modules.keys()
np.savez("found.npz", **found)
"""


def run_alone(name, frame):
    np.save("frame.npy", frame)
    subprocess.run([sys.executable, "-c", WITHOUT_JAX, name], check=True, capture_output=True)
    return np.load("found.npz")


def run_in_opencv(name, frame, outputs):
    net = cv2.dnn.readNetFromONNX(name)
    net.setInput(cv2.Mat(frame, wrap_channels=False))
    return dict(zip(outputs, net.forward(outputs), strict=True))


def metadata(name):
    return {entry.key: entry.value for entry in onnx.load(name).metadata_props}


@pytest.mark.parametrize("name", ["beam.onnx", "beam.tflite", "spot.onnx"])
def test_a_detector_gives_pixels_of_the_whole_frame(cli, name):
    frame = made.frame((250, 245), [[(100.3, 30), (130, 200.6)] if "beam" in name else [(100.3, 30)] * 2])
    cli("export", f"--model={name[:4]}", f"--output={name}", "--size=250x245", "--crop=20,10,200,230")
    found, expected = run_alone(name, frame), laser_jax.load(name[:4], crop=(20, 10, 200, 230))(frame)
    np.testing.assert_allclose(found["points"], expected.points, atol=0.05)
    assert found["present"] and found["confidence"] == pytest.approx(expected.confidence, abs=1e-3)
    if name.endswith("onnx"):
        in_opencv = run_in_opencv(name, frame, ["points", "present"])
        np.testing.assert_allclose(in_opencv["points"], expected.points, atol=0.05)
        assert in_opencv["present"].all() and found["present"].dtype == bool
        threshold = {"beam": "0.85", "spot": "0.65"}[name[:4]]
        assert metadata(name) == {
            "target": name[:4],
            "size": "250x245",
            "crop": "20,10,200,230",
            "threshold": threshold,
        }


def test_the_lit_cells_of_a_stripe_export_lie_on_the_line_in_opencv(cli):
    frame = made.frame((200, 150), [[(20, 60.3), (180, 60.3)]])
    cli("export", "--model=stripe", "--output=a.onnx", "--size=200x150")
    found = run_in_opencv("a.onnx", frame, ["points", "present", "cell_px"])
    x, y = found["points"][found["present"].ravel() > 0].T
    assert np.median(np.abs(y - 60.3)) < 0.5 and np.ptp(x) == pytest.approx(160, abs=4 * found["cell_px"].item())
    assert metadata("a.onnx")["crop"] == "0,0,200,150"


@pytest.mark.parametrize("name", ["a.onnx", "a.tflite"])
def test_a_restorer_enlarges_in_colour(cli, pair_run, name):
    cli("export", f"--model={pair_run}", f"--output={name}", "--size=31x20", "--scale=2")
    frame = made.texture((31, 20))
    expected = laser_jax.load(pair_run, scale=2)(frame).astype(int)
    np.testing.assert_allclose(run_alone(name, frame)["image"], expected, atol=1)
    if name.endswith("onnx"):
        np.testing.assert_allclose(run_in_opencv(name, frame, ["image"])["image"], expected, atol=1)


def test_an_export_that_disagrees_is_not_written(cli, pair_run, monkeypatch):
    monkeypatch.setattr(portable, "_run_tflite", lambda content, frame: {"image": frame // 2})
    assert (
        "differs from the original"
        in cli("export", f"--model={pair_run}", "--output=a.tflite", "--size=31x20", status=2).err
    )
    assert not list(Path().iterdir())


def test_an_npz_is_the_model_and_is_never_unpickled(cli, beam_run):
    cli("export", f"--model={beam_run}", "--output=a.npz", "--threshold=0.7")
    np.testing.assert_array_equal(made.weights("a.npz"), made.weights(beam_run))
    assert laser_jax.load("a.npz").threshold == 0.7
    np.savez("b.npz", description=np.array([{}], object))
    assert "is damaged" in cli("eval", "--model=b.npz", status=2).err


def test_a_net_of_other_layers_survives_the_rewrite_for_opencv():
    class Net(nn.Module):
        @nn.compact
        def __call__(self, frame):
            x = nn.Conv(8, (3, 3), strides=2)(frame[None].astype(jnp.float32) / 255)
            x = nn.max_pool(nn.leaky_relu(nn.GroupNorm(2)(x)), (2, 2), (2, 2))
            x = nn.ConvTranspose(4, (2, 2), (2, 2))(nn.silu(nn.LayerNorm()(x)))[0, ::-1, 1::2]
            vector = nn.Dense(6)(jnp.where(x >= 0, x, x * x.mean(axis=(0, 1))).ravel())
            return {"shares": nn.softmax(vector), "total": (vector[1:] * (vector[:-1] < 0)).sum()[None]}

    frame = made.texture((24, 16))
    function = functools.partial(Net().apply, jax.jit(Net().init)(jax.random.key(0), frame))
    Path("a.onnx").write_bytes(portable._to_onnx(*portable._to_tflite(function, frame.shape), {}))
    expected = jax.jit(function)(frame)
    for found in (portable._run_onnx(Path("a.onnx").read_bytes(), frame), run_in_opencv("a.onnx", frame, [*expected])):
        for name, value in expected.items():
            np.testing.assert_allclose(found[name].ravel(), value, atol=1e-3)
