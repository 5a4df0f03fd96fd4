import json
import shutil

import av
import numpy as np
import onnx
import pytest
import torch
import transformers
from onnx import helper, numpy_helper
from PIL import Image

from edgesift import Client, EdgesiftError, Filter
from edgesift_cloud import Server
from edgesift_tools.build import build
from edgesift_tools.data.sources import read_data
from edgesift_tools.options import Columns, TeacherOptions
from edgesift_tools.task import read_checked, task_for
from edgesift_tools.teachers.own import own
from made_up import SHAPES, message, picture, sound, whisper_config, write_bert, write_messages, write_resnet

# Each class's bar has a colour, so the picture's mean colour tells them apart.
BY_COLOUR = 40 * np.array([[2, -1, -1], [-1, 2, -1], [-1, -1, 2], [1.5, 1.5, -3]], np.float32)
UNIT = {"mean": [0], "std": [1]}
QUICK = {"targets": ["zebra", "ant"], "max_size": "16KB", "steps": 80}


def colour_model(path, *, batch="n", nhwc=False, bgr=False, last="Identity", bias=0, external=False):
    weights = [BY_COLOUR[:, ::-1] if bgr else BY_COLOUR, np.full(4, bias, np.float32)]
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["colour"], axes=[1, 2] if nhwc else [2, 3], keepdims=0),
        helper.make_node("Gemm", ["colour", "w", "b"], ["z"], transB=1),
        helper.make_node(last, ["z"], ["y"]),
    ]
    inputs = [helper.make_tensor_value_info("x", 1, [batch, 16, 24, 3] if nhwc else [batch, 3, 16, 24])]
    stored = list(map(numpy_helper.from_array, weights, "wb"))
    graph = helper.make_graph(nodes, "colours", inputs, [helper.make_tensor_value_info("y", 1, [batch, 4])], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, path, save_as_external_data=external, location="weights.bin", size_threshold=0)
    return path


@pytest.fixture(scope="module")
def rows(pictures):
    return read_checked(pictures, None)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ({}, {}),
        ({"last": "Softmax"}, {}),
        ({"last": "LogSoftmax", "batch": 3}, {}),
        ({"batch": 1, "nhwc": True, "bgr": True, "external": True}, {"channel_order": "bgr"}),
    ],
)
def test_every_form_of_one_model_gives_its_probabilities(model, options, rows, tmp_path):
    teacher = own(colour_model(tmp_path / "m.onnx", **model), TeacherOptions(labels=SHAPES, **UNIT, **options), rows)
    windows = np.stack([np.asarray(picture(name, size=(24, 16))) for name in (*SHAPES, "ant")])
    wanted = torch.tensor(windows.mean((1, 2)) / 255 @ BY_COLOUR.T).softmax(1)
    np.testing.assert_allclose(torch.tensor(teacher.model.logits(windows)).softmax(1), wanted, atol=1e-4)


def test_unlabelled_data_is_enough_and_that_very_model_is_served(pictures, tmp_path, cli):
    (tmp_path / "flat").mkdir()
    for path in pictures.glob("*/*.png"):
        shutil.copy(path, tmp_path / "flat" / f"{path.parent.name}-{path.name}")
    model = colour_model(tmp_path / "m.onnx", batch=2, last="Softmax", external=True)
    (tmp_path / "labels.txt").write_text("\r\n".join(SHAPES) + "\r\n\r\n", encoding="utf-8-sig")
    teacher = ["--teacher", model, "--labels", tmp_path / "labels.txt", "--mean", 0, "--std", 1]
    words = ["--target", "zebra", "--target", "ant", "--max-size", "16KB", "--steps", 80, "--json"]
    report = json.loads(cli("build", tmp_path / "flat", "--out", tmp_path / "out", *teacher, *words)[1])
    assert (report["certified"], report["certificate"]["against"], report["leak"] < 0.05) == (True, "teacher", True)
    assert (tmp_path / "out/cloud/model.onnx").read_bytes() == model.read_bytes()
    (tmp_path / "weights.bin").unlink()
    with Server(tmp_path / "out", port=0) as server, Client(server.address) as client:
        assert [client.classify(picture(name)).label for name in SHAPES] == list(SHAPES)


def test_a_multilabel_model_finds_a_target_beside_a_stronger_class(pictures, tmp_path):
    model = colour_model(tmp_path / "m.onnx", last="Sigmoid", bias=-3)
    with pytest.raises(EdgesiftError, match="--multilabel"):
        build(pictures, tmp_path / "out", teacher=model, teacher_options=TeacherOptions(labels=SHAPES, **UNIT), **QUICK)
    options = TeacherOptions(labels=SHAPES, multilabel=True, **UNIT)
    report = build(pictures, tmp_path / "out", teacher=model, teacher_options=options, **QUICK)
    assert report.leak < 0.05
    with Server(tmp_path / "out", port=0) as server, Client(server.address) as client:
        assert client.classify(Image.new("RGB", (9, 9), (200, 180, 40))).label == "zebra"
    assert Filter(tmp_path / "out").score(picture("10")) < 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": SHAPES}, "pass --mean and --std"),
        ({"labels": SHAPES, "mean": [123], "std": [58]}, "divide them by 255"),
        (UNIT, "4 outputs, and their names are unknown"),
        ({"labels": SHAPES[:3], **UNIT}, "4 outputs, and 3 labels"),
        ({"labels": SHAPES, "size": (224, 224), **UNIT}, "takes 24x16"),
        ({"labels": SHAPES[::-1], **UNIT}, "check the order in --labels"),
        ({"labels": SHAPES, "mean": [0, 1, 1], "std": [1]}, "scaled wrongly"),
    ],
)
def test_what_cannot_be_known_or_is_wrong_is_named(options, cause, rows, tmp_path):
    with pytest.raises(EdgesiftError, match=cause):
        task_for(
            rows, own(colour_model(tmp_path / "m.onnx"), TeacherOptions(**options), rows), ["ant"], [], 0.95, False
        )


def test_a_hub_picture_classifier_brings_its_own_preprocessing(rows, tmp_path):
    processor = {"size": 16, "crop_pct": 0.5, "resample": 3}
    folder = write_resnet(tmp_path, "ResNetForImageClassification", processor, id2label=dict(enumerate("aab")))
    teacher = own(folder, TeacherOptions(), rows)
    assert (teacher.spec.labels, teacher.origin) == (("a", "a (1)", "b"), tmp_path.name)
    image = picture("2", size=(96, 64))
    pixels = np.asarray(image.resize((48, 32), Image.Resampling.BICUBIC).crop((16, 8, 32, 24))) / 255
    inputs = torch.tensor((pixels - [0.5, 0.4, 0.3]) / [0.2, 0.3, 0.4]).permute(2, 0, 1)[None].float()
    wanted = transformers.ResNetForImageClassification.from_pretrained(folder)(inputs).logits.detach()
    np.testing.assert_allclose(teacher.model.logits(teacher.spec.input.windows(image)), wanted, atol=1e-3)


SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "initializer_range": 0.3,
}
WAV2VEC = {"conv_dim": [8, 8], "conv_stride": [8, 8], "conv_kernel": [8, 8], "num_conv_pos_embeddings": 4}


@pytest.mark.filterwarnings("ignore:At least one mel filter")
@pytest.mark.parametrize(
    ("config", "extractor"),
    [
        (transformers.Wav2Vec2Config(**SMALL, **WAV2VEC), transformers.Wav2Vec2FeatureExtractor),
        (whisper_config(), transformers.WhisperFeatureExtractor),
        (transformers.ASTConfig(**SMALL, max_length=64), lambda: transformers.ASTFeatureExtractor(max_length=64)),
    ],
    ids=["wav2vec2", "whisper", "ast"],
)
def test_a_hub_audio_classifier_gives_what_its_own_extractor_would(config, extractor, sounds, tmp_path):
    torch.manual_seed(0)
    model = transformers.AutoModelForAudioClassification.from_config(config).eval()
    model.save_pretrained(tmp_path)
    extractor().save_pretrained(tmp_path)
    teacher, clip = own(tmp_path, TeacherOptions(), read_checked(sounds / "rise", None)), sound("fall")
    wanted = model(**extractor()(clip, sampling_rate=16_000, return_tensors="pt")).logits.detach()
    np.testing.assert_allclose(teacher.model.logits(clip[None]), wanted, atol=5e-3, rtol=5e-3)


def test_a_hub_text_classifier_and_its_onnx_file_give_torch_s_answers(tmp_path):
    folder = write_bert(tmp_path / "bert", "BertForSequenceClassification", initializer_range=0.5)
    data = read_checked(write_messages(tmp_path / "messages.csv", each=5), Columns(ignore_labels=True))
    texts = ["loan", message("food") * 3]
    tokenize, model = (
        each.from_pretrained(folder)
        for each in (transformers.AutoTokenizer, transformers.BertForSequenceClassification)
    )
    wanted = [model(**tokenize(text, return_tensors="pt")).logits.detach()[0] for text in texts]
    teacher = own(folder, TeacherOptions(), data)
    for each in (teacher, own(teacher.folder / "model.onnx", TeacherOptions(labels=["no", "yes"]), data)):
        np.testing.assert_allclose(each.model.logits(np.array(texts, object)), wanted, atol=1e-4)
    with pytest.raises(EdgesiftError, match="not a trained classifier"):
        own(write_bert(tmp_path / "bare"), TeacherOptions(), data)


def test_a_video_is_data_and_neighbouring_frames_are_one_group(tmp_path):
    with av.open(tmp_path / "clip.mp4", "w") as video:
        stream = video.add_stream("mpeg4", rate=10, width=48, height=32)
        for number in range(70):
            video.mux(stream.encode(av.VideoFrame.from_image(picture("zebra", number))))
        video.mux(stream.encode())
    picture("ant").save(tmp_path / "still.png")
    assert read_data(tmp_path / "clip.mp4").rows.groupby("group").size().tolist() == [15, 15, 5]
    data = read_checked(tmp_path, None)
    assert data.rows.key.tolist()[-2:] == ["clip.mp4#t=6.80", "still.png"]
    assert np.argmax(next(iter(data)).array.mean((0, 1))) == 0
    (tmp_path / "clip.mp4").write_bytes(b"junk")
    with pytest.raises(EdgesiftError, match="as a video"):
        read_data(tmp_path)
