"""The benchmark's models and samples."""

import json
import shutil
from itertools import pairwise

import msgspec
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgesift_proto.bundle import digest_of, file_digests
from edgesift_proto.kinds.tensor import TensorInput
from edgesift_proto.manifests import CloudManifest, CloudSpec

WIDTHS = (256, 1024, 1024, 10)
DIGITS = tuple("0123456789")


def as_bundle(folder, spec):
    """Puts a manifest beside the folder's `model.onnx`, so that edgesift serves the very file that the peers do."""
    files = file_digests(folder)
    manifest = CloudManifest(
        name="model", files=files, targets=(), model=spec, fingerprint=digest_of(files)[:16], origin=""
    )
    fields = msgspec.to_builtins(manifest) | {"half": "cloud"}
    (folder / "manifest.json").write_text(json.dumps(fields | {"checksum": digest_of(fields)}))
    return folder


def small_model(folder):
    """A float perceptron with random weights, and 32 inputs."""
    random, nodes, weights, last = np.random.default_rng(0), [], [], "x"
    for layer, shape in enumerate(pairwise(WIDTHS)):
        if layer:
            nodes.append(helper.make_node("Relu", [last], [last := f"relu{layer}"]))
        for name, size in ((f"w{layer}", shape), (f"b{layer}", shape[1])):
            weights.append(numpy_helper.from_array(random.normal(0, shape[0] ** -0.5, size).astype("f4"), name))
        nodes.append(helper.make_node("Gemm", [last, f"w{layer}", f"b{layer}"], [last := f"sum{layer}"]))
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", WIDTHS[at]]) for name, at in (("x", 0), (last, -1))
    ]
    graph = helper.make_graph(nodes, "small", ends[:1], ends[1:], weights)
    folder.mkdir()
    onnx.save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]), folder / "model.onnx"
    )
    spec = CloudSpec(input=TensorInput(WIDTHS[:1]), labels=DIGITS)
    return as_bundle(folder, spec), random.normal(size=(32, WIDTHS[0])).astype("f4")


def float_resnet(folder, data, targets):
    """The cloud model as a build has it before INT8, from the build's cache."""
    from edgesift_tools.task import read_checked, task_from_labels

    if not folder.exists():
        teacher = task_from_labels(read_checked(data, None), None, targets, (), 0.95, False).teacher
        as_bundle(shutil.copytree(teacher.folder, folder), teacher.spec)
    return folder
