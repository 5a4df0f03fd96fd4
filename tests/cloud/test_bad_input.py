import io
import random
import zlib
from pathlib import Path

import grpc
import numpy as np
import pytest
import soundfile
from google.protobuf import json_format
from PIL import Image

from edgesift_cloud import CallError, Server
from edgesift_cloud.parsing import from_json, from_protobuf
from edgesift_proto import limits
from edgesift_proto.v1 import inference_pb2 as pb
from edgesift_proto.v1 import open_inference_pb2 as oip
from made_up import picture, sound
from tiny_clouds import connect, labels, request, sample, vector, write_text_cloud

CLASSIFY, INFER = "/edgesift.v1.Inference/Classify", "/inference.GRPCInferenceService/ModelInfer"


def damaged(data, count, seed):
    """Cut short, with bytes changed, or wholly random."""
    dice = random.Random(seed)
    for _ in range(count):
        changed = bytearray(data)
        for _ in range(dice.randint(1, 4)):
            changed[dice.randrange(min(len(data), dice.choice([64, 1 << 30])))] = dice.randrange(256)
        yield dice.choice([data[: dice.randrange(len(data))], bytes(changed), bytes(changed), dice.randbytes(50)])


def encoded(write, form):
    write(file := io.BytesIO(), form)
    return file.getvalue()


def photos():
    return [encoded(picture("ant").save, form) for form in ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")]


def clips():
    def write(file, form):
        soundfile.write(file, sound("rise"), 16_000, format=form)

    return [encoded(write, form) for form in ("WAV", "FLAC", "OGG", "MP3")]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("fixture", "files"), [("picture_server", photos), ("sound_server", clips)])
def test_damaged_media_gets_an_answer_or_an_error_each(request, fixture, files):
    with connect(request.getfixturevalue(fixture)) as stub:
        for file in files():
            samples = [pb.Sample(media=each) for each in (*damaged(file, 16, 0), file)]
            answers = stub.Classify(pb.ClassifyRequest(samples=samples)).answers
            assert all(answer.error or answer.prediction.label for answer in answers)
            assert any(answer.error for answer in answers)
            assert answers[-1].prediction.label in ("ant", "rise")


def test_damaged_messages_of_every_other_kind_are_the_callers_fault(tiny, tmp_path):
    table = Path(__file__).parents[1] / "stored/format-1/table"
    with Server([tiny, table, write_text_cloud(tmp_path)], port=0) as server, connect(server.address) as stub:
        _, table_name, _ = server.current
        spec = server._models.named[table_name].current.input
        row = spec.pack(spec.decode({column.name: 1 for column in spec.columns}))
        tensor = {"name": "x", "datatype": "FP32", "shape": [1, 4]}
        text = {"name": "x", "datatype": "BYTES", "shape": [1]}
        messages = [
            (CLASSIFY, request(0, 1, model="tiny")),
            (CLASSIFY, pb.ClassifyRequest(model=table_name, samples=[row])),
            (CLASSIFY, pb.ClassifyRequest(model="words", samples=[{"text": "héllo wörld"}])),
            (
                INFER,
                oip.ModelInferRequest(model_name="tiny", inputs=[tensor], raw_input_contents=[vector(0).tobytes()]),
            ),
            (INFER, oip.ModelInferRequest(model_name="words", inputs=[text], raw_input_contents=[b"\2\0\0\0hi"])),
        ]
        codes = set()
        for path, message in messages:
            call = stub.channel.unary_unary(path)
            codes |= {call.future(each).code().name for each in damaged(message.SerializeToString(), 150, 1)}
            assert call(message.SerializeToString())
    assert codes == {"OK", "INVALID_ARGUMENT", "NOT_FOUND"}


def test_small_files_that_would_expand_are_refused_by_their_headers(picture_server, sound_server):
    png = bytearray(encoded(Image.new("1", (8, 8)).save, "PNG"))
    png[16:24] = (8000).to_bytes(4, "big") * 2
    png[29:33] = zlib.crc32(png[12:29]).to_bytes(4, "big")
    flac = encoded(lambda file, form: soundfile.write(file, np.zeros(1000 * 600, "i2"), 1000, format=form), "FLAC")
    for address, file, cause in ((picture_server, bytes(png), "8000x8000"), (sound_server, flac, "600 s")):
        with connect(address) as stub:
            assert cause in stub.Classify(pb.ClassifyRequest(samples=[{"media": file}])).answers[0].error


def test_long_texts_and_keys_fail_alone(tmp_path):
    samples = [{"text": "x" * (limits.TEXT_CHARACTERS + 1)}, {"text": "a", "key": "k" * 5000}, {"text": "a"}]
    with Server(write_text_cloud(tmp_path), port=0) as server, connect(server.address) as stub:
        assert labels(stub.Classify(pb.ClassifyRequest(samples=samples))) == "!!a"


def inside(numbers, data):
    """As the content of fields with these numbers, the outermost first."""
    for number in reversed(numbers):
        data = bytes([number << 3 | 2]) + pb.FetchResponse(data=data).SerializeToString()[1:]
    return data


@pytest.mark.parametrize(
    ("path", "numbers", "part"),
    [
        pytest.param(CLASSIFY, [], b"\x12\0", id="samples"),
        pytest.param(CLASSIFY, [2, 5], b"\x0a\0", id="cells"),
        pytest.param(CLASSIFY, [2, 6, 1], b"\0\0", id="axes"),
        pytest.param(INFER, [], b"\x2a\0", id="inputs"),
        pytest.param(INFER, [5, 5], b"\x42\0", id="texts"),
    ],
)
def test_millions_of_empty_parts_are_refused_unparsed_at_any_depth(stub, path, numbers, part):
    refusal = stub.channel.unary_unary(path).future(inside(numbers, part * 2_000_000))
    assert (refusal.code().name, "fields at most" in refusal.details()) == ("INVALID_ARGUMENT", True)


def test_a_full_message_of_wide_rows_is_not_too_many_fields():
    row = pb.Sample(event_id="e", row={"cells": {f"column {number}": {"number": 1} for number in range(150)}})
    message = pb.ClassifyRequest(samples=[row] * limits.SAMPLES_PER_MESSAGE)
    assert from_protobuf(pb.ClassifyRequest, message.SerializeToString()) == message


def test_damaged_large_messages_and_json_are_the_callers_fault():
    large = pb.ClassifyRequest(
        samples=[sample(np.random.default_rng(0).normal(size=50_000)), *request(0, 1).samples] * 3
    )
    text = json_format.MessageToJson(request(0, 1, model="tiny", tallies=[{"scores": [1, 2]}])).encode()
    for parse, data in ((from_protobuf, large.SerializeToString()), (from_json, text)):
        codes = set()
        for each in damaged(data, 300, 2):
            try:
                parse(pb.ClassifyRequest, each)
            except CallError as error:
                codes.add(error.code.name)
        assert codes == {"INVALID_ARGUMENT"}


def test_the_largest_message_passes_and_a_larger_one_is_told_apart_from_overload(stub):
    nearly = pb.ClassifyRequest(samples=[sample(vector(1)), *[pb.Sample(media=bytes(16_000))] * 1023])
    assert labels(stub.Classify(nearly)) == "b" + "!" * 1023
    for compression in (None, grpc.Compression.Gzip):
        with pytest.raises(grpc.RpcError) as refusal:
            stub.Classify(pb.ClassifyRequest(samples=[{"media": bytes(limits.MESSAGE_BYTES)}]), compression=compression)
        assert (refusal.value.code().name, "larger than max" in refusal.value.details()) == ("RESOURCE_EXHAUSTED", True)
