import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import laser_jax
from laser_jax import portable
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


@pytest.mark.parametrize("name", ["beam.onnx", "beam.tflite", "spot.onnx"])
def test_a_detector_gives_pixels_of_the_whole_frame(cli, name):
    frame = made.frame((250, 245), [[(100.3, 30), (130, 200.6)] if "beam" in name else [(100.3, 30)] * 2])
    cli("export", f"--model={name[:4]}", f"--output={name}", "--size=250x245", "--crop=20,10,200,230")
    found, expected = run_alone(name, frame), laser_jax.load(name[:4], crop=(20, 10, 200, 230))(frame)
    np.testing.assert_allclose(found["points"], expected.points, atol=0.05)
    assert found["present"] and found["confidence"] == pytest.approx(expected.confidence, abs=1e-3)


@pytest.mark.parametrize("name", ["a.onnx", "a.tflite"])
def test_a_restorer_enlarges_in_colour(cli, pair_run, name):
    cli("export", f"--model={pair_run}", f"--output={name}", "--size=31x20", "--scale=2")
    frame = made.texture((31, 20))
    np.testing.assert_allclose(
        run_alone(name, frame)["image"].astype(int), laser_jax.load(pair_run, scale=2)(frame), atol=1
    )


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
