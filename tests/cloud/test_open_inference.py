import json
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2 as theirs
from tritonclient.grpc import service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from edgesift import Client
from edgesift_cloud import Server
from edgesift_proto.v1 import open_inference_pb2 as ours
from tiny_clouds import code_of, vector

TABLE = Path(__file__).parents[1] / "stored/format-1/table"


def tensor(name, values):
    return triton.InferInput(name, values.shape, np_to_triton_dtype(values.dtype)).set_data_from_numpy(values)


def test_every_field_has_tritonclients_number_and_type():
    def compare(message, other):
        for field in message.fields:
            twin = other.fields_by_name[field.name]
            assert (field.number, field.type, field.is_repeated) == (twin.number, twin.type, twin.is_repeated)
            if field.message_type:
                compare(field.message_type, twin.message_type)

    for name, message in ours.DESCRIPTOR.message_types_by_name.items():
        compare(message, theirs.DESCRIPTOR.message_types_by_name[name])


def test_tritonclient_calls_a_tensor_model(server):
    batch = np.stack([vector(2), np.full(4, np.nan, "f4"), vector(1)])
    with triton.InferenceServerClient(server.address) as client:
        assert (client.is_server_live(), client.is_server_ready()) == (True, True)
        assert (client.is_model_ready("tiny"), client.is_model_ready("other")) == (True, False)
        assert client.get_server_metadata().name == "edgesift"
        assert list(client.get_model_metadata("tiny").inputs[0].shape) == [-1, 4]
        result = client.infer("tiny", [tensor("tensor", batch)], request_id="r1")
        assert (result.get_response().id, result.get_response().model_version) == ("r1", server.current["tiny"])
        assert result.as_numpy("label").tolist() == [b"c", b"", b"b"]
        assert np.isnan(result.as_numpy("confidence")).tolist() == [False, True, False]
        assert b"NaN" in result.as_numpy("error")[1]
        for inputs, outputs, cause in [
            ([tensor("x", batch)], ["label"], "sample 1: the tensor holds NaN"),
            ([tensor("x", batch)], ["logits"], "outputs are label"),
            ([tensor("x", batch[:, :3])], [], r"shape \[-1, 4\], not \[3, 3\]"),
            ([tensor("x", np.zeros((1025, 4), "f4"))], [], "1024 samples"),
            ([], [], "takes the input tensor"),
        ]:
            with pytest.raises(InferenceServerException, match=cause):
                client.infer("tiny", inputs, outputs=list(map(triton.InferRequestedOutput, outputs)))


def test_contents_in_fields_are_answered_in_fields(stub):
    infer = service_pb2_grpc.GRPCInferenceServiceStub(stub.channel).ModelInfer
    given = {"name": "x", "datatype": "INT64", "shape": [1, 4], "contents": {"int64_contents": [0, 0, 0, 9]}}
    assert infer(theirs.ModelInferRequest(inputs=[given])).outputs[0].contents.bytes_contents == [b"d"]
    assert code_of(infer, theirs.ModelInferRequest(inputs=[given | {"shape": [2, 4]}])) == "INVALID_ARGUMENT"


def test_tritonclient_sends_photos(picture_server, pictures):
    files = np.array([(pictures / name / "0.png").read_bytes() for name in ("ant", "zebra")], object)
    with triton.InferenceServerClient(picture_server) as client:
        assert client.infer("bars", [tensor("media", files)]).as_numpy("label").tolist() == [b"ant", b"zebra"]


def test_a_table_has_an_input_for_each_column():
    columns = json.loads((TABLE / "cloud/manifest.json").read_text())["model"]["input"]["columns"]
    row = {column["name"]: 1.5 if column["categories"] is None else "x" for column in columns}
    inputs = [tensor(name, np.array([cell], object if cell == "x" else "f8")) for name, cell in row.items()]
    with Server(TABLE, port=0) as server, triton.InferenceServerClient(server.address) as client:
        result = client.infer(server.name, inputs[::-1])
        with Client(server.address) as own:
            expected = own.classify(row)
    assert (result.as_numpy("label")[0].decode(), result.as_numpy("confidence")[0]) == (
        expected.label,
        expected.confidence,
    )
