"""The part of Caffe's protobuf schema that is supported. Protobuf itself refuses any other field, by name."""

import functools
import re
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

from laser_jax.media import files
from laser_jax.messages import UserError

MAX_WEIGHT_BYTES = 256 << 20

ENUMS = {
    "Phase": ("TRAIN", "TEST"),
    "VarianceNorm": ("FAN_IN", "FAN_OUT", "AVERAGE"),
    "Engine": ("DEFAULT", "CAFFE", "CUDNN"),
    "SolverMode": ("CPU", "GPU"),
    "SolverType": ("SGD", "NESTEROV", "ADAGRAD", "RMSPROP", "ADADELTA", "ADAM"),
    "SnapshotFormat": ("HDF5", "BINARYPROTO"),
}
# Fields are `name:number:type`, with `*` on a repeated type and `=` before a default.
MESSAGES = {
    "Shape": "dim:1:int64*",
    "Blob": "num:1:int32 channels:2:int32 height:3:int32 width:4:int32 data:5:float* shape:7:Shape "
    "double_data:8:double*",
    "Filler": "type:1:string=constant value:2:float min:3:float max:4:float=1 mean:5:float std:6:float=1 "
    "variance_norm:8:VarianceNorm",
    "Rule": "phase:1:Phase",
    "ParamSpec": "name:1:string lr_mult:3:float=1 decay_mult:4:float=1",
    "Convolution": "num_output:1:uint32 bias_term:2:bool=true pad:3:uint32* kernel_size:4:uint32* group:5:uint32=1 "
    "stride:6:uint32* weight_filler:7:Filler bias_filler:8:Filler pad_h:9:uint32 pad_w:10:uint32 kernel_h:11:uint32 "
    "kernel_w:12:uint32 stride_h:13:uint32=1 stride_w:14:uint32=1 engine:15:Engine dilation:18:uint32*",
    "Hdf5Data": "source:1:string batch_size:2:uint32 shuffle:3:bool",
    "Relu": "negative_slope:1:float engine:2:Engine",
    "Layer": "name:1:string type:2:string bottom:3:string* top:4:string* loss_weight:5:float* param:6:ParamSpec* "
    "blobs:7:Blob* include:8:Rule* exclude:9:Rule* phase:10:Phase convolution_param:106:Convolution "
    "hdf5_data_param:112:Hdf5Data relu_param:123:Relu",
    "Net": "name:1:string force_backward:5:bool layer:100:Layer*",
    "Solver": "train_net:1:string test_net:2:string* test_iter:3:int32* test_interval:4:int32 base_lr:5:float "
    "display:6:int32 max_iter:7:int32 lr_policy:8:string gamma:9:float power:10:float momentum:11:float "
    "weight_decay:12:float stepsize:13:int32 snapshot:14:int32 snapshot_prefix:15:string snapshot_diff:16:bool "
    "solver_mode:17:SolverMode device_id:18:int32 test_compute_loss:19:bool random_seed:20:int64=-1 debug_info:23:bool "
    "net:24:string snapshot_after_train:28:bool regularization_type:29:string=L2 solver_type:30:SolverType "
    "test_initialization:32:bool average_loss:33:int32 stepvalue:34:int32* clip_gradients:35:float=-1 "
    "iter_size:36:int32=1 snapshot_format:37:SnapshotFormat type:40:string=SGD weights:42:string*",
}


def read_text(path: Path, kind: str) -> Any:
    """A `.prototxt` as a "Solver" or a "Net"."""
    text = files.read_text(path)
    try:
        return text_format.Parse(text, _message(kind)())
    except text_format.ParseError as error:
        if not (unknown := re.search(r'has no field named "(\w+)"', str(error))):
            raise UserError(f"{path}, line {error}") from None
        if unknown[1] == "layers":
            raise UserError(
                f"{path} is in the old `layers` format. Run Caffe's upgrade_net_proto_text on it."
            ) from None
        before = "\n".join(text.splitlines()[: error.GetLine()])
        layers = re.findall(r'type\s*:\s*"([A-Z]\w*)"', before) if kind == "Net" else []
        inside = f" in a {layers[-1]} layer" if layers else ""
        raise UserError(f"{path}, line {error.GetLine()}: `{unknown[1]}`{inside} is not supported.") from None


def read_weights(path: Path) -> Any:
    if path.stat().st_size > MAX_WEIGHT_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_WEIGHT_BYTES >> 20} MB for a weight file.")
    try:
        net = _message("Net").FromString(path.read_bytes())
    except message.DecodeError:
        raise UserError(f"{path} is damaged, or is not a .caffemodel.") from None
    if not net.layer:
        raise UserError(
            f"{path} holds no layers. If it is from before 2015, run Caffe's upgrade_net_proto_binary on it."
        )
    return net


def _message(kind: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"caffe.{kind}"))


@functools.cache
def _pool() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="caffe.proto", package="caffe")
    for name, values in ENUMS.items():
        file.enum_type.add(name=name, value=[{"name": value, "number": i} for i, value in enumerate(values)])
    for name, fields in MESSAGES.items():
        declared = file.message_type.add(name=name)
        for field, number, kind, repeated, default in re.findall(r"(\w+):(\d+):(\w+)(\*?)=?(\S*)", fields):
            typed = {"type_name": f".caffe.{kind}"} if kind[0].isupper() else {"type": f"TYPE_{kind.upper()}"}
            label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
            declared.field.add(name=field, number=int(number), label=label, default_value=default or None, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool
