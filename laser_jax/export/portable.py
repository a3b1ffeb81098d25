"""A model as ONNX or TFLite, with its preprocessing and decoding inside: jax2tf, then TFLite, then tf2onnx.

jax2onnx would be shorter. But its version 0.20 gives a graph that does not run for the residual restorers, and it
brings twenty packages, which hold Orbax back to 0.11.
"""

import contextlib
import importlib.util
import io
import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from laser_jax import runtime
from laser_jax.media import files
from laser_jax.messages import UserError
from laser_jax.models.exportable import Exportable

FORMATS = {".onnx": ("tf2onnx", "onnxruntime"), ".tflite": ("ai_edge_litert",)}  # And the modules that each needs.


def export(model: Exportable, path: Path) -> str:
    """Convert, run the result in its own runtime, and write it only if it agrees. Returns what was compared."""
    ending = path.suffix.lower()
    if not all(importlib.util.find_spec(module) for module in FORMATS[ending]):
        raise UserError(f'Exporting to {ending} needs an extra. In the checkout: pip install ".[{ending[1:]}]"')
    frame, expected, tolerances = model.frame, model.expected, model.tolerances
    metadata = {"size": f"{frame.shape[1]}x{frame.shape[0]}", **model.metadata}
    with _hushed():
        content, names = _to_tflite(model.function, frame.shape)
        content = _to_onnx(content, names, metadata) if ending == ".onnx" else content
        found = _run_onnx(content, frame) if ending == ".onnx" else _run_tflite(content, frame)
    gaps = {name: float(np.abs(found[name] - expected[name].astype(float)).max()) for name in tolerances}
    summary = ", ".join(f"{name} by {gap:.2g}" for name, gap in gaps.items())
    if not all(gap <= tolerances[name] for name, gap in gaps.items()):
        raise UserError(f"The converted model differs from the original ({summary}), so {path} was not written.")
    with files.atomic_write(path) as partial:
        partial.write_bytes(content)
    return f"Run in its own runtime on a rendered frame, the export differs in {summary}."


def _to_tflite(function: Callable[..., Any], shape: tuple[int, ...]) -> tuple[bytes, dict[str, str]]:
    """The file's bytes, and what its tensors should be called."""
    tf = runtime.import_tensorflow()
    from jax.experimental import jax2tf

    module = tf.Module()
    converted = jax2tf.convert(function, with_gradient=False, native_serialization_platforms=("cpu",))
    module.run = tf.function(lambda frame: converted(frame), autograph=False)
    concrete = module.run.get_concrete_function(tf.TensorSpec(shape, tf.uint8, name="frame"))
    try:
        content = tf.lite.TFLiteConverter.from_concrete_functions([concrete], module).convert()
        runner = tf.lite.Interpreter(model_content=content).get_signature_runner()
    except Exception as error:  # The converter has no public error type.
        raise UserError(f"TFLite's converter can't express this model: {str(error)[-300:]}") from None
    details = runner.get_input_details() | runner.get_output_details()
    return content, {detail["name"]: name for name, detail in details.items()}


def _to_onnx(tflite: bytes, names: dict[str, str], metadata: dict[str, str]) -> bytes:
    import onnx
    import tf2onnx

    from laser_jax.export import plain_onnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.tflite").write_bytes(tflite)
        model, _ = tf2onnx.convert.from_tflite(str(Path(folder, "model.tflite")), opset=17)
    for tensor in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        tensor.name = names.get(tensor.name, tensor.name)
    for tensors in (tensors for node in model.graph.node for tensors in (node.input, node.output)):
        tensors[:] = [names.get(name, name) for name in tensors]
    if unknown := sorted({node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}):
        raise UserError(f"ONNX's converter can't express {', '.join(unknown)} in this model. Export it to .tflite.")
    model = plain_onnx.rewrite(model)
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


def _run_tflite(content: bytes, frame: np.ndarray) -> dict[str, np.ndarray]:
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(model_content=content).get_signature_runner()(frame=frame)


def _run_onnx(content: bytes, frame: np.ndarray) -> dict[str, np.ndarray]:
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, {"frame": frame}), strict=True))


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """The converters and runtimes write to the terminal from native code, past every logging setting."""
    kept = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere, contextlib.redirect_stdout(io.StringIO()):
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
