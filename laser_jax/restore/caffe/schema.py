"""Reading Caffe's text and binary files, by the schema in `caffe.proto`."""

import functools
import re
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

from laser_jax.media import files
from laser_jax.messages import UserError

MAX_WEIGHT_BYTES = 256 << 20
DESCRIPTORS = Path(__file__).with_name("caffe.binpb")  # caffe.proto, compiled. Every release of protobuf reads it.


def read_text(path: Path, kind: str) -> Any:
    """A `.prototxt` as a "Solver" or a "Net"."""
    text = files.read_text(path)
    try:
        return text_format.Parse(text, message_classes()[f"caffe.{kind}"]())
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
        net = message_classes()["caffe.Net"].FromString(path.read_bytes())
    except message.DecodeError:
        raise UserError(f"{path} is damaged, or is not a .caffemodel.") from None
    if not net.layer:
        raise UserError(
            f"{path} holds no layers. If it is from before 2015, run Caffe's upgrade_net_proto_binary on it."
        )
    return net


def enum_name(parsed: Any, field: str) -> str:
    """The value of an enum field, as the text file spells it."""
    values = parsed.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return values[getattr(parsed, field)].name


@functools.cache
def message_classes() -> dict[str, Any]:
    """By their full names, such as "caffe.Net"."""
    descriptors = descriptor_pb2.FileDescriptorSet.FromString(DESCRIPTORS.read_bytes())
    return message_factory.GetMessages(descriptors.file, descriptor_pool.DescriptorPool())
