"""A user's own cloud model: an ONNX file, a Hugging Face classifier, or a torch module."""

import copy
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pandas as pd
import torch
from onnx import external_data_helper
from scipy import optimize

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
_CHECKED_ROWS = 300
_ABOVE_CHANCE = 0.15


def own(model: PathLike | torch.nn.Module, options: TeacherOptions, data: Dataset) -> Teacher:
    """`data` tells the kind, and gives samples to try the model on."""
    if isinstance(model, torch.nn.Module):
        teacher = _from_module(model, options, data)
    elif Path(model).suffix.lower() == ".onnx" or Path(model).is_file():
        teacher = from_onnx(Path(model), options, data)
    else:
        from edgesift_tools.teachers.hub_classifiers import from_hub

        teacher = from_hub(str(model), options, data)
    return tried(teacher, data, must_be_named=True)


def from_onnx(path: Path, options: TeacherOptions, data: Dataset) -> Teacher:
    """The file, and any weight files that it names, are copied as they are."""
    graph = load_onnx(path, with_weights=False).graph
    stored = (each for each in graph.initializer if external_data_helper.uses_external_data(each))
    companions = sorted({external_data_helper.ExternalDataInfo(each).location for each in stored})
    companions += KINDS[data.kind].companions
    for name in companions:
        if Path(name).is_absolute() or ".." in Path(name).parts or not (path.parent / name).is_file():
            raise EdgesiftError(f"{path} needs {name}, which must be a file in or under its own folder")
    files = {MODEL_ONNX: path} | {name: path.parent / name for name in companions}
    folder = cache_path("teachers", {name: file_digest(source) for name, source in files.items()})
    if not folder.exists():
        with staged(folder, shared=True) as draft:
            for name, source in files.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, draft / name)

    inputs = open_session(folder / MODEL_ONNX).get_inputs()
    shape = tuple(size if isinstance(size, int) else None for size in inputs[0].shape[1:])
    declared = ModelInput(shape, inputs[0].type == "tensor(uint8)", tuple(each.name for each in inputs))
    spec, feed = KINDS[data.kind].own_input(declared, options, data)
    described = CloudSpec(input=spec, feed=feed, labels=read_labels(options.labels), multilabel=options.multilabel)
    return Teacher(folder, described, path.name)


def load_onnx(path: Path, with_weights: bool = True) -> onnx.ModelProto:
    if not path.is_file():
        raise EdgesiftError(f"there is no model file at {path}")
    try:
        return onnx.load(path, format="protobuf", load_external_data=with_weights)
    except Exception as error:  # protobuf's, the checker's or the file system's
        raise EdgesiftError(f"cannot read {path} as an ONNX model: {error}") from error


def check_against_labels(teacher: Teacher, labelled: Dataset) -> None:
    """Stops where the teacher does little better than chance, and names the likely cause."""
    rows = labelled.where(labelled.rows.label.isin(teacher.spec.labels)).at_most(_CHECKED_ROWS)
    truth = rows.rows.label.to_numpy()
    if len(set(truth)) < 2:
        return
    logits = teacher.logits(KINDS[rows.kind].first_windows(teacher.spec.input, rows))
    answers = np.array(teacher.spec.labels, object)[logits.argmax(1)]
    shares = pd.crosstab(truth, answers, normalize="index")
    accuracy, chance = pd.Series(answers == truth).groupby(truth).mean().mean(), 1 / len(shares)
    if accuracy > chance + _ABOVE_CHANCE * (1 - chance):
        return
    rematched = shares.to_numpy()[optimize.linear_sum_assignment(shares, maximize=True)].sum() / len(shares)
    if rematched > (1 + chance) / 2:
        cause = f"with its labels in another order it would score {rematched:.0%}, so check the order in --labels"
    elif pd.Series(answers).value_counts(normalize=True).iloc[0] > 0.8:
        cause = "it gives nearly every sample one answer, so its input is probably scaled wrongly (--mean, --std)"
    else:
        cause = "check its preprocessing (--mean, --std, --channel-order, --layout, --sample-rate) and its --labels"
    raise EdgesiftError(f"the teacher scores {accuracy:.0%} on the labels, where chance is {chance:.0%}; {cause}")


def _from_module(module: torch.nn.Module, options: TeacherOptions, data: Dataset) -> Teacher:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{type(module).__name__}.onnx")
        shape = KINDS[data.kind].module_input(options, data)
        export_module(copy.deepcopy(module), {"input": torch.rand(3, *shape)}, path)
        return from_onnx(path, options, data)


def tried(teacher: Teacher, data: Dataset, *, must_be_named: bool) -> Teacher:
    """Runs a few samples, to count the outputs and to tell probabilities from logits.

    A model that need not be named and has no labels gets its class numbers.
    """
    spec = teacher.spec
    windows = np.stack(list(KINDS[data.kind].first_windows(spec.input, data.at_most(_TRIAL_ROWS))))
    try:
        outputs = teacher.model.raw_outputs(windows)
    except EdgesiftError:
        raise
    except Exception as error:  # ONNX Runtime's share no base class
        raise EdgesiftError(f"the teacher does not take these {data.kind} samples: {error}") from error
    if not (spec.labels or must_be_named):
        spec = msgspec.structs.replace(spec, labels=tuple(map(str, range(outputs.shape[1]))))
    if outputs.shape[1] != len(spec.labels):
        named = f"{len(spec.labels)} labels were given" if spec.labels else "their names are unknown"
        raise EdgesiftError(f"the teacher has {outputs.shape[1]} outputs, and {named}; list them all in --labels")
    if len(spec.labels) < 2 and must_be_named:
        raise EdgesiftError("the teacher has one output; it needs one for each class, and two classes at least")
    in_range = bool(((outputs >= 0) & (outputs <= 1)).all())
    sums_to_one = np.allclose(outputs.sum(1), 1, atol=0.02)
    if in_range and (sums_to_one or spec.multilabel or len(spec.labels) == 1):
        return replace(teacher, spec=msgspec.structs.replace(spec, output="probabilities"))
    if in_range and np.ptp(outputs) > 0.5:
        raise EdgesiftError(
            "the teacher's outputs lie from 0 to 1 but do not sum to 1; if each is a yes or no, pass --multilabel"
        )
    return replace(teacher, spec=spec)
