"""A user's own cloud model: an ONNX file, a Hugging Face classifier, or a torch module."""

import copy
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from onnx import external_data_helper

from edgesift_proto.bundle import MODEL_ONNX, PathLike, file_digest
from edgesift_proto.errors import EdgesiftError
from edgesift_proto.manifests import CloudSpec
from edgesift_proto.onnx_session import open_session
from edgesift_tools.cache import cache_path
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.kinds import KINDS
from edgesift_tools.kinds.base import ModelInput
from edgesift_tools.options import TeacherOptions
from edgesift_tools.staging import staged
from edgesift_tools.teachers.export import export_module
from edgesift_tools.teachers.labels import read_labels
from edgesift_tools.teachers.teacher import Teacher

_TRIAL_ROWS = 16


def own(model: PathLike | torch.nn.Module, options: TeacherOptions, data: Dataset) -> Teacher:
    """`data` tells the kind, and gives samples to try the model on."""
    if isinstance(model, torch.nn.Module):
        teacher = _from_module(model, options, data)
    elif Path(model).suffix.lower() == ".onnx" or Path(model).is_file():
        teacher = from_onnx(Path(model), options, data)
    else:
        from edgesift_tools.teachers.hub_classifiers import from_hub

        teacher = from_hub(str(model), options, data)
    return _tried(teacher, data)


def from_onnx(path: Path, options: TeacherOptions, data: Dataset) -> Teacher:
    """The file, and any weight files that it names, are copied as they are."""
    graph = load_onnx(path, with_weights=False).graph
    stored = (each for each in graph.initializer if external_data_helper.uses_external_data(each))
    companions = sorted({external_data_helper.ExternalDataInfo(each).location for each in stored})
    for name in companions:
        if Path(name).is_absolute() or ".." in Path(name).parts or not (path.parent / name).is_file():
            raise EdgesiftError(f"{path} keeps weights in {name}, which must be a file in or under its own folder")
    files = {MODEL_ONNX: path} | {name: path.parent / name for name in companions}
    folder = cache_path("teachers", {name: file_digest(source) for name, source in files.items()})
    if not folder.exists():
        with staged(folder, shared=True) as draft:
            for name, source in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, draft / name)

    inputs = open_session(folder / MODEL_ONNX).get_inputs()
    if len(inputs) != 1:
        raise EdgesiftError(f"{path} has {len(inputs)} inputs, and an ONNX teacher must have one")
    shape = tuple(size if isinstance(size, int) else None for size in inputs[0].shape[1:])
    spec, feed = KINDS[data.kind].own_input(ModelInput(shape, inputs[0].type == "tensor(uint8)"), options, data)
    described = CloudSpec(input=spec, feed=feed, labels=read_labels(options.labels), multilabel=options.multilabel)
    return Teacher(folder, described, path.name)


def load_onnx(path: Path, with_weights: bool = True) -> onnx.ModelProto:
    if not path.is_file():
        raise EdgesiftError(f"there is no model file at {path}")
    try:
        return onnx.load(path, format="protobuf", load_external_data=with_weights)
    except Exception as error:  # protobuf's, the checker's or the file system's
        raise EdgesiftError(f"cannot read {path} as an ONNX model: {error}") from error


def _from_module(module: torch.nn.Module, options: TeacherOptions, data: Dataset) -> Teacher:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{type(module).__name__}.onnx")
        shape = KINDS[data.kind].module_input(options, data)
        export_module(copy.deepcopy(module), {"input": torch.rand(3, *shape)}, path)
        return from_onnx(path, options, data)


def _tried(teacher: Teacher, data: Dataset) -> Teacher:
    """Runs a few samples, to count the outputs and to tell probabilities from logits."""
    spec = teacher.spec
    windows = np.stack([KINDS[data.kind].excerpts(spec.input, sample)[0] for sample in data.at_most(_TRIAL_ROWS)])
    try:
        outputs = teacher.model.raw_outputs(windows)
    except EdgesiftError:
        raise
    except Exception as error:  # ONNX Runtime's share no base class
        raise EdgesiftError(f"the teacher does not take these {data.kind} samples: {error}") from error
    if outputs.shape[1] != len(spec.labels):
        named = f"{len(spec.labels)} labels were given" if spec.labels else "their names are unknown"
        raise EdgesiftError(f"the teacher has {outputs.shape[1]} outputs, and {named}; list them all in --labels")
    if len(spec.labels) < 2:
        raise EdgesiftError("the teacher has one output; it needs one for each class, and two classes at least")
    in_range = bool(((outputs >= 0) & (outputs <= 1)).all())
    sums_to_one = np.allclose(outputs.sum(1), 1, atol=0.02)
    if in_range and (sums_to_one or spec.multilabel):
        return replace(teacher, spec=msgspec.structs.replace(spec, output="probabilities"))
    if in_range and np.ptp(outputs) > 0.5:
        raise EdgesiftError(
            "the teacher's outputs lie from 0 to 1 but do not sum to 1; if each is a yes or no, pass --multilabel"
        )
    return teacher
