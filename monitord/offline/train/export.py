"""From a PyTorch network to the ONNX file that a screener listens with."""

import io
import warnings
from collections.abc import Sequence

import onnx
import torch

from monitord.detect.model import METADATA_KEY, Listening


def traced(
    network: torch.nn.Module,
    shape: Sequence[int],
    outputs: list[str],
    dynamic_axes: dict[str, dict[int, str]] | None = None,
) -> onnx.ModelProto:
    """The graph of a network that takes `features` of this shape."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The newer exporter needs a further package.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network,
            (torch.zeros(*shape),),
            buffer,
            input_names=["features"],
            output_names=outputs,
            dynamic_axes=dynamic_axes,
            opset_version=17,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def with_metadata(model: onnx.ModelProto, listening: Listening) -> bytes:
    onnx.helper.set_model_props(model, {METADATA_KEY: listening.model_dump_json()})
    return model.SerializeToString()
