"""`edgesift quantize`: static INT8 for a float ONNX model that the user made."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from ai_edge_litert.interpreter import Interpreter

from edgesift_edge.features import featurizer
from edgesift_proto.bundle import MODEL_ONNX, PathLike
from edgesift_proto.errors import DataError, EdgesiftError
from edgesift_proto.onnx_session import open_session
from edgesift_tools.data.dataset import Dataset
from edgesift_tools.data.labels import aligned
from edgesift_tools.data.splits import split
from edgesift_tools.finishing import finish
from edgesift_tools.int8.collapsing import as_filter
from edgesift_tools.int8.gate import Attempt, Comparison, Judge, milliseconds, search
from edgesift_tools.int8.lowering import LoweringError, to_tflite
from edgesift_tools.int8.static import Quantizer
from edgesift_tools.kinds import KINDS
from edgesift_tools.options import EVENT_RATE, MAX_DROP, RECALL, Columns, TeacherOptions, check_share
from edgesift_tools.report.figures import Report
from edgesift_tools.staging import staged
from edgesift_tools.student.export import FilterFiles
from edgesift_tools.task import Task, read_checked, task_for
from edgesift_tools.teachers.lighter import CALIBRATION_ROWS, judge_on
from edgesift_tools.teachers.own import check_against_labels, from_onnx, load_onnx, tried
from edgesift_tools.teachers.teacher import Teacher

_MOST_JUDGED_ROWS = 2000
_TFLITE_CHECKED_ROWS = 64


@dataclass(frozen=True, kw_only=True)
class Quantized:
    """`held_out` are the rows on which the way to quantize was chosen; `test` had no say in it."""

    calibration: str
    layers: int
    float_layers: tuple[str, ...]
    held_out: Comparison
    test: Comparison | None
    float_bytes: int
    int8_bytes: int
    float_milliseconds: float
    int8_milliseconds: float
    tflite_bytes: int | None
    # The share of samples on which the two INT8 files give one answer, or why there is no TFLite file.
    tflite_agreement: float | None
    tflite_obstacle: str | None
    bundle: Report | None = None


def quantize(
    model: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    max_drop: float = MAX_DROP,
    targets: Sequence[str] = (),
    background: Sequence[str] = (),
    recall: float = RECALL,
    uncertified: bool = False,
    event_rate: float = EVENT_RATE,
    teacher_options: TeacherOptions | None = None,
    columns: Columns | None = None,
) -> Quantized:
    """Writes `model.onnx` and, where it can, `model.tflite`. With targets, `out` is a bundle as well."""
    check_share("--recall", recall)
    check_share("--event-rate", event_rate)
    options = teacher_options or TeacherOptions()
    with staged(Path(out)) as draft:
        float_model = load_onnx(Path(model))
        rows = read_checked(data, columns)
        teacher = tried(from_onnx(Path(model), options, rows), rows, must_be_named=False)
        rows, by_labels = _matched_to(teacher, rows, named=options.labels is not None)
        task = task_for(rows, teacher, targets, background, recall, uncertified) if targets or background else None
        # Rows need no label to be judged by agreement, so for the cut they all count as labelled.
        rows = task.data if task else split(rows.with_columns(label=rows.rows.label if by_labels else "?"), recall)

        train = rows.part("train")
        calibration = train.at_most(min(CALIBRATION_ROWS, len(train) // 2))
        spare = rows.rows.split.isin(("train",) if task else ("train", "val")) & (rows.rows.label != "")
        held_out = rows.where(spare & ~rows.rows.digest.isin(calibration.rows.digest)).sample(_MOST_JUDGED_ROWS)
        if len(calibration) < 2 or not held_out:
            raise DataError("there are too few different samples to calibrate on and to judge the result")
        if by_labels and not task:
            if calibration.rows.label.nunique() < 2:
                raise DataError("the calibration samples are all of one class, so other classes would be clipped")
            check_against_labels(teacher, train)

        windows = KINDS[rows.kind].first_windows(teacher.spec.input, calibration)
        judge = judge_on(teacher, held_out, by_labels=by_labels)
        found = _within(search(float_model, windows, judge, max_drop), max_drop)
        onnx.save(found.model, draft / MODEL_ONNX)
        test = rows.part("test").sample(_MOST_JUDGED_ROWS)
        before, after = milliseconds(teacher, found.model, windows)
        tflite, agreement, obstacle = _lowered(found.model, judge)
        if tflite:
            (draft / "model.tflite").write_bytes(tflite)
        result = Quantized(
            calibration=found.calibration,
            layers=found.layers,
            float_layers=found.float_layers,
            held_out=found.comparison,
            test=judge_on(teacher, test, by_labels=by_labels).compare(found.model) if test else None,
            float_bytes=sum(path.stat().st_size for path in teacher.folder.rglob("*") if path.is_file()),
            int8_bytes=(draft / MODEL_ONNX).stat().st_size,
            float_milliseconds=before,
            int8_milliseconds=after,
            tflite_bytes=len(tflite) if tflite else None,
            tflite_agreement=agreement,
            tflite_obstacle=obstacle,
        )
        if task is None:
            return result
        name = Path(out).resolve().name
        return replace(
            result, bundle=_bundle(draft, name, task, float_model, calibration, found.calibration, event_rate)
        )


def _matched_to(teacher: Teacher, rows: Dataset, named: bool) -> tuple[Dataset, bool]:
    """Whether accuracy can be measured: that takes labels that are the model's names, or its class numbers."""
    labels = set(rows.rows.label) - {""}
    if not labels or not (named or labels <= set(teacher.spec.labels)) or len(teacher.spec.labels) < 2:
        return rows.with_columns(label="", target=False), False
    return aligned(rows, teacher.spec.labels, ()), True


def _within(found: Attempt | None, max_drop: float) -> Attempt:
    if found is None:
        raise EdgesiftError("the model has no float convolution or dense layer to quantize")
    if found.comparison.drop > max_drop + 1e-9:
        raise EdgesiftError(
            f"INT8 loses {found.comparison.drop:.2f} points at best, with {len(found.float_layers)} of {found.layers} "
            f"layers in float, and --max-drop is {max_drop:g}; raise that, or check the data and its preprocessing"
        )
    return found


def _lowered(model: onnx.ModelProto, judge: Judge) -> tuple[bytes | None, float | None, str | None]:
    """The TFLite file, reloaded and compared with the ONNX one, or else what stood in its way."""
    try:
        tflite = to_tflite(model)
        interpreter = Interpreter(model_content=tflite)
        interpreter.allocate_tensors()
    except (LoweringError, RuntimeError, ValueError) as error:
        return None, None, str(error)
    source, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    wanted = judge.outputs(model, min(_TFLITE_CHECKED_ROWS, len(judge.windows)))
    outputs = []
    for at in range(len(wanted)):
        (values,) = judge.teacher.model.feeds(judge.windows.take([at])).values()
        scale, zero = source["quantization"]
        interpreter.set_tensor(
            source["index"], np.clip(np.rint(values[:1] / np.float32(scale)) + zero, -128, 127).astype(np.int8)
        )
        interpreter.invoke()
        scale, zero = result["quantization"]
        outputs.append((interpreter.get_tensor(result["index"]).reshape(-1).astype(np.float32) - zero) * scale)
    return tflite, judge.agreement(wanted, np.array(outputs)), None


def _bundle(
    folder: Path, name: str, task: Task, model: onnx.ModelProto, calibration: Dataset, method: str, event_rate: float
) -> Report:
    """The INT8 model is the filter, and the float one the cloud model."""
    spec = task.teacher.spec
    float_filter, features, pinned = as_filter(model, spec, task.targets)
    compute = featurizer(spec.input, features)
    runs = [{"features": each[None]} for sample in calibration for each in compute(spec.input.decode(sample))]
    written = Quantizer(float_filter, runs, pinned).write(method)
    FilterFiles(written.SerializeToString(), to_tflite(written)).save(folder / "device")
    shutil.copytree(task.teacher.folder, folder / "cloud")
    session = open_session(float_filter.SerializeToString(), threads=1)
    return finish(
        folder,
        name,
        task,
        features,
        recipe={"quantized_by": method},
        event_rate=event_rate,
        float_filter=lambda values: float(session.run(None, {"features": values[None]})[0].item()),
    )
