import json
import shutil
import unicodedata
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from edgesift import Audio, EdgesiftError, Filter
from edgesift_edge.features.audio import LogMelFeaturizer
from edgesift_proto.bundle import file_digests
from edgesift_proto.kinds.audio import AudioInput
from edgesift_proto.kinds.image import ImageInput, Thumbnail
from edgesift_proto.onnx_session import open_session
from edgesift_tools.export import export
from edgesift_tools.export.fronts import front_for
from edgesift_tools.inspection import inspect
from edgesift_tools.student.sounds import log_mel
from made_up import picture, sound

STORED = Path(__file__).parents[1] / "stored" / "format-1"


def in_onnx(folder, values):
    session = open_session(folder / "filter.onnx", threads=1)
    score, forward = session.run(["score", "forward"], {session.get_inputs()[0].name: values})
    return score.item(), forward.item()


def in_litert(folder, values):
    run = Interpreter(str(folder / "filter.tflite")).get_signature_runner()
    result = run(**dict.fromkeys(run.get_input_details(), values))
    return result["score"].item(), result["forward"].item()


def vectors_of(folder):
    patterns = (folder / "vectors.bin").read_bytes()
    for vector in json.loads((folder / "manifest.json").read_text())["vectors"]:
        pattern = np.frombuffer(patterns[vector["offset"] :][: vector["size"]], vector["dtype"])
        values = np.resize(pattern, vector["shape"])
        yield vector, values / np.float32(32768) if vector["dtype"] == "int16" else values


@pytest.fixture(scope="module")
def stored_exports(tmp_path_factory):
    out = tmp_path_factory.mktemp("exports")
    return {each: export(STORED / each, out / each, platform="mobile") for each in ("audio", "image", "text", "table")}


def test_the_certificate_covers_what_export_copies(sound_bundle, tmp_path, cli):
    status, out, _ = cli("export", sound_bundle, "--for", "mobile", "--out", tmp_path / "out")
    assert status == 0
    assert "does not cover" not in out
    assert file_digests(tmp_path / "out") == file_digests(sound_bundle / "mobile")
    assert {"mobile-onnx", "mobile-litert"} < set(Filter(sound_bundle).certificate.runtimes)
    measured = json.loads((sound_bundle / "report.json").read_text())["mobile"]
    assert [each["largest_gap_steps"] <= 2 for each in measured] == [True, True]
    assert "service Inference" in (tmp_path / "out" / "inference.proto").read_text()
    assert "already exists" in cli("export", sound_bundle, "--for", "mobile", "--out", tmp_path / "out")[2]


def test_raw_audio_gets_the_score_that_python_gives(sound_bundle):
    gate, decisions = Filter(sound_bundle), set()
    window = gate.manifest.input.window_samples
    for name in ("rise", "fall", "low", "high"):
        clip = np.resize(sound(name), window).astype(np.float32)
        for run in (in_onnx, in_litert):
            score, forward = run(sound_bundle / "mobile", clip[None])
            assert abs(score - gate.score(Audio(clip, 16_000))) < 2.5 * gate.manifest.score_step
            assert forward == (score >= gate.threshold)
            decisions.add(forward)
    assert decisions == {True, False}


@pytest.mark.parametrize("kind", ["audio", "image", "text", "table"])
def test_an_older_bundle_exports_honestly_and_passes_its_vectors(stored_exports, kind):
    exported = stored_exports[kind]
    manifest = json.loads((exported.folder / "manifest.json").read_text())
    assert not manifest["covered"]
    assert "edgesift certify" in exported.summary()
    onnx.checker.check_model(exported.folder / "filter.onnx", full_check=True)
    assert {node.domain for node in onnx.load(exported.folder / "filter.onnx").graph.node} == {""}
    fixed_shape = Interpreter(str(exported.folder / "filter.tflite")).get_input_details()[0]["shape"].tolist()
    for vector, values in vectors_of(exported.folder):
        for run in [in_onnx] + [in_litert] * (vector["shape"] == fixed_shape):
            score, forward = run(exported.folder, values)
            assert round(abs(score - vector["score"]) / manifest["score_step"]) <= manifest["tolerance_steps"]
            assert forward == (score >= manifest["threshold"])
    assert len({vector["score"] for vector in manifest["vectors"]}) > 2


@pytest.mark.parametrize(("rate", "window"), [(16_000, 16_000), (8_000, 3_333), (22_050, 11_025), (44_100, 132_300)])
def test_the_graphs_log_mel_is_the_devices_at_any_rate(rate, window):
    spec = AudioInput(rate, window)
    features = log_mel(spec, 40)
    clip = np.random.default_rng(0).uniform(-1, 1, window).astype(np.float32) * np.geomspace(1e-4, 1, window, dtype="f")
    (expected,) = LogMelFeaturizer(spec, features)(clip)
    chain = front_for(spec, features).chain()
    tflite = Interpreter(model_content=chain.file.finish(chain.inputs, {"mel": chain.index}, signature=True))
    chain.nodes.gives("mel", "float32", chain.shape)
    model = onnx.helper.make_model_gen_version(chain.nodes.graph, opset_imports=[onnx.helper.make_opsetid("", 17)])
    (from_onnx,) = open_session(model.SerializeToString(), threads=1).run(None, {"audio": clip[None]})
    for found in (from_onnx, tflite.get_signature_runner()(audio=clip[None])["mel"]):
        np.testing.assert_allclose(found[0], expected, atol=2e-3)


@settings(max_examples=25)
@given(
    st.integers(1, 150),
    st.integers(1, 120),
    st.sampled_from([None, 1.0, 0.875]),
    st.sampled_from(["bilinear", "bicubic", "lanczos", "nearest"]),
)
def test_the_graph_resizes_as_python_does(width, height, crop, resample):
    spec = ImageInput(48, 32, crop, resample)
    if crop or resample in ("nearest", "lanczos"):  # edges fall on whole pixels, which shows where there are few
        width, height = width + 200, height + 200
    photo = picture("ant").resize((12, 9)).resize((width, height), Image.Resampling.BICUBIC)
    session = open_session(front_for(spec, Thumbnail(8, 8)).other_files()["fit.onnx"], threads=1)
    (fitted,) = session.run(None, {"pixels": np.asarray(photo)[None]})
    assert np.abs(fitted.astype(int) - spec.windows(photo)).mean() < (1.5 if crop else 0.5)


def test_the_text_page_is_enough_to_reach_the_vectors(stored_exports):
    folder = stored_exports["text"].folder
    settings = json.loads((folder / "manifest.json").read_text())["features"]
    for vector, expected in vectors_of(folder):
        plain = unicodedata.normalize("NFKC", vector["sample"]).lower().encode()
        plain = bytes(48 if 48 <= byte <= 57 else byte for byte in plain)
        words = bytes(32 if 32 < byte < 127 and not chr(byte).isalnum() else byte for byte in plain).split()
        line = b" " + b" ".join(plain.split()) + b" "
        keys = [(zlib.crc32(word), settings["word_weight"]) for word in words]
        keys += [
            (int.from_bytes(line[at : at + size], "little"), 1)
            for size in settings["gram_bytes"]
            for at in range(len(line) - 1)
        ]
        buckets = np.zeros(settings["buckets"])
        for key, weight in keys:
            mixed = (key * 0x9E3779B97F4A7C15) % 2**64 >> 32
            buckets[mixed * len(buckets) >> 32] += -weight if mixed % 2 else weight
        np.testing.assert_allclose(buckets / np.hypot.reduce([each for _, each in keys]), expected.ravel(), atol=1e-6)


def test_the_tables_page_is_enough_to_reach_the_vectors(stored_exports):
    folder = stored_exports["table"].folder
    manifest = json.loads((folder / "manifest.json").read_text())

    def value(column, cell):
        if cell is None or column["categories"] is None:
            return cell
        spelling = str(cell).strip().casefold()
        code = zlib.crc32((f"{float(spelling):.15g}" if spelling[0].isdigit() else spelling).encode())
        return [*column["categories"], code].index(code)

    def passes(number, low, high):
        if number is None or low is high is None:
            return number is None and low is high is None
        return (low is None or np.float32(number) >= low) and (high is None or np.float32(number) <= high)

    for vector, expected in vectors_of(folder):
        values = [value(column, vector["sample"][column["name"]]) for column in manifest["input"]["columns"]]
        assert [passes(values[at], *bounds) for at, *bounds in manifest["features"]["tests"]] == list(expected.ravel())


def test_a_damaged_or_foreign_mobile_folder_is_refused(bundle_copy, sound_bundle, tmp_path):
    with (bundle_copy / "mobile" / "filter.onnx").open("ab") as file:
        file.write(b"0")
    for use in (inspect, lambda bundle: export(bundle, tmp_path / "out", platform="mobile")):
        with pytest.raises(EdgesiftError, match="does not match its digest"):
            use(bundle_copy)
    shutil.rmtree(bundle_copy / "mobile")
    shutil.copytree(sound_bundle / "mobile", bundle_copy / "mobile")
    with pytest.raises(EdgesiftError, match="another bundle"):
        export(bundle_copy, tmp_path / "out", platform="mobile")
    assert not (tmp_path / "out").exists()
