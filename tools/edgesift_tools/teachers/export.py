"""Writes a torch module as ONNX, and checks that the file gives torch's answers."""

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from edgesift_proto.errors import EdgesiftError
from edgesift_proto.onnx_session import open_session

_OPSET = 18
_TOLERANCE = 2e-3


def export_module(module: nn.Module, examples: Mapping[str, Tensor], path: Path, free_axes: int = 1) -> None:
    """`examples` are the module's arguments for three samples or more. Their first `free_axes` axes may vary."""
    module = module.cpu().eval()
    shapes = tuple(dict.fromkeys(range(free_axes), torch.export.Dim.DYNAMIC) for _ in examples)
    for name in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                module,
                tuple(values[:2].clone() for values in examples.values()),
                input_names=list(examples),
                output_names=["logits"],
                dynamic_shapes=shapes,
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise EdgesiftError(f"the model cannot be exported to ONNX: {cause}") from error
    assert program is not None
    model = program.model_proto
    _forget_source(model)
    onnx.save(model, path)

    with torch.no_grad():
        wanted = module(*examples.values()).numpy()
    (found,) = open_session(path).run(None, {name: values.numpy() for name, values in examples.items()})
    error_size = np.abs(found - wanted).max() / max(1.0, np.abs(wanted).max())
    if not error_size <= _TOLERANCE:
        raise EdgesiftError(f"the ONNX export does not give torch's answers: they differ by {error_size:.2%}")


def _forget_source(model: onnx.ModelProto) -> None:
    """The exporter notes stack traces, with this machine's paths, on every node."""
    graph = model.graph
    functions = [part for function in model.functions for part in (function, *function.node, *function.value_info)]
    for part in (
        model,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
        *functions,
    ):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
