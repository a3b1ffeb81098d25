"""Rewriting an ONNX graph in the plain operators that OpenCV's `dnn` runs, with the same results.

OpenCV has no `ReverseSequence`. Version 4 also has no booleans, and holds a vector as a column, which breaks
broadcasting. So a boolean becomes 0.0 or 1.0, and a scalar or a vector becomes a matrix of one row. The graph's inputs
and outputs keep their names, shapes and types.
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

Shape = tuple[int, ...]

ACTIVATIONS = ("Elu", "LeakyRelu", "Relu", "Sigmoid", "Tanh")
UNARY = ("Abs", "Ceil", "Clip", "Exp", "Floor", "Log", "Neg", "Reciprocal", "Round", "Sqrt", *ACTIVATIONS)
BINARY = {"Add": "Add", "Sub": "Sub", "Mul": "Mul", "Div": "Div", "Max": "Max", "Min": "Min", "And": "Mul", "Or": "Max"}
COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
REDUCTIONS = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")
RESHAPES = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")


def rewrite(model: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.shape_inference.infer_shapes(_with_constants_folded(model))
    graph = _Rewriter(model.graph).rewritten()
    standard = [opset for opset in model.opset_import if not opset.domain]
    return helper.make_model(graph, opset_imports=standard, ir_version=model.ir_version, producer_name="laser_jax")


def _with_constants_folded(model: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"]
        )
        return onnx.load(options.optimized_model_filepath)


def _padded(shape: Sequence[int], rank: int = 2) -> Shape:
    return (1,) * (rank - len(shape)) + tuple(shape)


class _Rewriter:
    """Each handler takes a node of the old graph, and returns the names of its results in the new one."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._old = graph
        self._constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self._shapes: dict[str, Shape] = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        self._types = {tensor.name: tensor.data_type for tensor in graph.initializer}
        for value in (*graph.input, *graph.value_info, *graph.output):
            self._shapes[value.name] = tuple(side.dim_value for side in value.type.tensor_type.shape.dim)
            self._types[value.name] = value.type.tensor_type.elem_type
        self._renamed = {value.name: value.name for value in graph.input}
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: dict[tuple[Any, ...], onnx.TensorProto] = {}

    def rewritten(self) -> onnx.GraphProto:
        handlers: dict[str, Callable[..., list[str]]] = {
            **dict.fromkeys(UNARY, self._unary),
            **dict.fromkeys(BINARY, self._binary),
            **dict.fromkeys(COMPARISONS, self._comparison),
            **dict.fromkeys(REDUCTIONS, self._reduction),
            **dict.fromkeys(RESHAPES, self._reshape),
            "Cast": self._cast,
            "Concat": self._concat,
            "GatherND": self._gather_rows,
            "MatMul": self._matmul,
            "Not": self._not,
            "Pad": self._pad,
            "ReverseSequence": self._reverse,
            "Slice": self._slice,
            "TopK": self._top_k,
        }
        for node in self._old.node:
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            results = handlers.get(node.op_type, self._unchanged)(node, **attributes)
            self._renamed.update(zip(node.output, results, strict=True))
        for output in self._old.output:
            self._finish(output.name)
        return helper.make_graph(
            self._nodes, "laser_jax", self._old.input, self._old.output, list(self._initializers.values())
        )

    def _finish(self, name: str) -> None:
        result = self._get(name)
        if name in self._constants:  # OpenCV 4 drops an output that does not depend on the input.
            result = self._emit("Add", result, self._zero_from_input())
        if self._types[name] == TensorProto.BOOL:
            result = self._emit("Greater", result, self._constant(np.full((1, 1), 0.5, np.float32)))
        self._reshaped(result, self._shapes[name])
        self._nodes[-1].name = self._nodes[-1].output[0] = name  # OpenCV 4 finds an output by its node's name.

    def _zero_from_input(self) -> str:
        values = self._emit("Cast", self._old.input[0].name, to=TensorProto.FLOAT)
        first = self._emit("Slice", self._reshaped(values, (1, -1)), *(self._constant([n]) for n in (0, 1, 1)))
        return self._emit("Mul", first, self._constant(np.float32(0)))

    def _emit(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def _constant(self, value: Any, shared: bool = True) -> str:
        array = np.asarray(value, np.int64) if isinstance(value, list | tuple) else np.asarray(value)
        array = array.astype(np.float32) if array.dtype == bool else array
        key = (array.dtype, array.shape, array.tobytes()) if shared else (len(self._initializers),)
        if key not in self._initializers:
            self._initializers[key] = numpy_helper.from_array(array, f"constant_{len(self._initializers)}")
        return self._initializers[key].name

    def _reshaped(self, new_name: str, shape: Shape) -> str:
        return self._emit("Reshape", new_name, self._constant(shape))

    def _get(self, name: str, shape: Shape | None = None) -> str:
        """An old tensor in the new graph, as at least a matrix unless another shape is asked for."""
        held = _padded(self._shapes[name])
        shape = held if shape is None else shape
        if name in self._constants:
            return self._constant(self._constants[name].reshape(shape))
        return self._renamed[name] if shape == held else self._reshaped(self._renamed[name], shape)

    def _broadcastable(self, node: onnx.NodeProto) -> list[str]:
        rank = len(_padded(self._shapes[node.output[0]]))
        return [self._get(name, _padded(self._shapes[name], rank)) for name in node.input]

    def _axis(self, name: str, axis: int) -> int:
        """Where an old tensor's axis is in the new one."""
        return 1 if len(self._shapes[name]) < 2 else int(axis) % len(self._shapes[name])

    def _one_minus(self, new_name: str) -> str:
        return self._emit("Add", self._emit("Neg", new_name), self._constant(np.float32(1)))

    def _unchanged(self, node: onnx.NodeProto, **attributes: Any) -> list[str]:
        def original(name: str) -> str:
            new_name = self._get(name, self._shapes[name])
            return (
                self._emit("Cast", new_name, to=TensorProto.BOOL) if self._types[name] == TensorProto.BOOL else new_name
            )

        self._emit(node.op_type, *(name and original(name) for name in node.input), **attributes)
        made = self._nodes[-1]
        made.output.extend(f"{made.name}_{number}" for number in range(1, len(node.output)))
        results = []
        for name, result in zip(node.output, made.output, strict=True):
            if self._types[name] == TensorProto.BOOL:
                result = self._emit("Cast", result, to=TensorProto.FLOAT)
            results.append(
                self._reshaped(result, _padded(self._shapes[name])) if len(self._shapes[name]) < 2 else result
            )
        return results

    def _unary(self, node: onnx.NodeProto, **attributes: Any) -> list[str]:
        bounds = [name and self._get(name, ()) for name in node.input[1:]]
        return [self._emit(node.op_type, self._get(node.input[0]), *bounds, **attributes)]

    def _binary(self, node: onnx.NodeProto) -> list[str]:
        return [self._emit(BINARY[node.op_type], *self._broadcastable(node))]

    def _comparison(self, node: onnx.NodeProto) -> list[str]:
        first, second = self._broadcastable(node)
        if node.op_type in ("Less", "GreaterOrEqual"):
            first, second = second, first
        difference = self._emit("Sub", first, second)
        if self._types[node.input[0]] not in (TensorProto.FLOAT, TensorProto.BOOL):
            difference = self._emit("Cast", difference, to=TensorProto.FLOAT)
        holds = self._emit("Abs" if node.op_type == "Equal" else "Relu", self._emit("Sign", difference))
        return [self._one_minus(holds) if node.op_type.endswith("Equal") else holds]

    def _not(self, node: onnx.NodeProto) -> list[str]:
        return [self._one_minus(self._get(node.input[0]))]

    def _cast(self, node: onnx.NodeProto, to: int, **_: Any) -> list[str]:
        source = self._get(node.input[0])
        if to == TensorProto.BOOL:
            return [self._emit("Abs", self._emit("Sign", self._emit("Cast", source, to=TensorProto.FLOAT)))]
        if (self._types[node.input[0]], to) == (TensorProto.BOOL, TensorProto.FLOAT):
            return [source]
        if (self._types[node.input[0]], to) == (TensorProto.FLOAT, TensorProto.UINT8):
            source = self._emit("Floor", source)  # OpenCV 4 ignores a cast.
        return [self._emit("Cast", source, to=to)]

    def _reshape(self, node: onnx.NodeProto, **_: Any) -> list[str]:
        return [self._get(node.input[0], _padded(self._shapes[node.output[0]]))]

    def _reduction(self, node: onnx.NodeProto, axes: Sequence[int] | None = None, **_: Any) -> list[str]:
        """One axis at a time, as OpenCV takes a maximum over several for a faulty softmax."""
        source, result = node.input[0], self._get(node.input[0])
        axes = self._constants[node.input[1]].tolist() if len(node.input) > 1 else axes
        for axis in axes or range(len(self._shapes[source])):
            if node.op_type == "ReduceSum":
                result = self._emit(node.op_type, result, self._constant([self._axis(source, axis)]))
            else:
                result = self._emit(node.op_type, result, axes=[self._axis(source, axis)])
        return [self._reshaped(result, _padded(self._shapes[node.output[0]]))]

    def _concat(self, node: onnx.NodeProto, axis: int) -> list[str]:
        return [self._emit("Concat", *map(self._get, node.input), axis=self._axis(node.output[0], axis))]

    def _matmul(self, node: onnx.NodeProto) -> list[str]:
        left, right = node.input
        column = (*self._shapes[right], 1) if len(self._shapes[right]) == 1 else None
        if left in self._constants:  # OpenCV 4 makes a layer of such a constant, and so refuses to use it twice.
            first = self._constant(np.atleast_2d(self._constants[left]), shared=False)
        else:
            first = self._get(left)
        product = self._emit("MatMul", first, self._get(right, column))
        return [self._reshaped(product, _padded(self._shapes[node.output[0]]))]

    def _pad(self, node: onnx.NodeProto, **attributes: Any) -> list[str]:
        before, after = self._constants[node.input[1]].reshape(2, -1).tolist()
        pads = [0, *before, 0, *after] if len(before) == 1 else before + after
        value = [self._get(name, ()) for name in node.input[2:]]
        return [self._emit("Pad", self._get(node.input[0]), self._constant(pads), *value, **attributes)]

    def _slice(self, node: onnx.NodeProto) -> list[str]:
        source, *limits = node.input
        starts, ends, *rest = (self._constants[name].tolist() for name in limits)
        axes = rest[0] if rest else range(len(starts))
        steps = rest[1] if len(rest) > 1 else [1] * len(starts)
        shape, result = _padded(self._shapes[source]), self._get(source)
        for start, end, old_axis, step in zip(starts, ends, axes, steps, strict=True):
            axis = self._axis(source, old_axis)
            kept = range(shape[axis])[start:end:step]
            if kept == range(shape[axis]):
                continue
            if step == 1:
                result = self._emit("Slice", result, *(self._constant([n]) for n in (kept.start, kept.stop, axis)))
            else:
                result = self._emit("Gather", result, self._constant(list(kept)), axis=axis)
        return [result]

    def _reverse(self, node: onnx.NodeProto, time_axis: int = 0, **_: Any) -> list[str]:
        """tf2onnx writes this only to reverse a whole axis."""
        backwards = list(range(self._shapes[node.input[0]][time_axis]))[::-1]
        return [self._emit("Gather", self._get(node.input[0]), self._constant(backwards), axis=time_axis)]

    def _gather_rows(self, node: onnx.NodeProto, **attributes: Any) -> list[str]:
        table, indices = node.input
        if self._shapes[indices][-1] != 1 or attributes.get("batch_dims"):
            return self._unchanged(node, **attributes)
        rows = self._emit("Gather", self._get(table), self._get(indices), axis=self._axis(table, 0))
        return [self._reshaped(rows, _padded(self._shapes[node.output[0]]))]

    def _top_k(self, node: onnx.NodeProto, axis: int = -1, **attributes: Any) -> list[str]:
        source, count = node.input
        values = self._emit(
            "TopK", self._get(source), self._get(count, (1,)), axis=self._axis(source, axis), **attributes
        )
        self._nodes[-1].output.append(f"{values}_indices")
        return list(self._nodes[-1].output)
