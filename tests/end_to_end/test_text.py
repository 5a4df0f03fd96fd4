import io
import json
import unicodedata
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgesift import Cascade, Client, Filter, SampleError
from edgesift_cloud import Server
from edgesift_edge.features.text import HashedTextFeaturizer
from edgesift_proto.kinds.text import HashedText, TextInput
from edgesift_tools.build import build
from edgesift_tools.kinds.text import is_english
from made_up import TOPICS, message, write_bert, write_messages


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    return write_messages(tmp_path_factory.mktemp("text") / "messages.csv")


@pytest.fixture(scope="module")
def bundle(messages):
    out = messages.with_name("bank")
    build(messages, out, targets=["bank"], encoder=write_bert(messages.with_name("bert")), max_size="24KB", steps=150)
    return out


def as_specified(text, features):
    """The steps in docs/text.md, one at a time."""
    plain = bytes(48 if 48 <= byte <= 57 else byte for byte in unicodedata.normalize("NFKC", text).lower().encode())
    words = bytes(32 if 32 < byte < 127 and not chr(byte).isalnum() else byte for byte in plain).split()
    padded = b" " + b" ".join(plain.split()) + b" "
    keys = [(zlib.crc32(word), features.word_weight) for word in words]
    keys += [
        (int.from_bytes(padded[at : at + size], "little"), 1)
        for size in features.gram_bytes
        for at in range(len(padded) - 1)
    ]
    vector = np.zeros(features.buckets)
    for key, weight in keys:
        hashed = key * 0x9E3779B97F4A7C15 % 2**64 >> 32
        vector[hashed * features.buckets >> 32] += -weight if hashed & 1 else weight
    return vector / sum(weight**2 for _, weight in keys) ** 0.5


@given(st.text(max_size=60))
def test_the_features_are_the_specified_ones(text):
    features = HashedText(192, (4, 6), 2)
    (found,) = HashedTextFeaturizer(TextInput(), features)(text)
    np.testing.assert_allclose(found.reshape(-1), as_specified(text, features), atol=1e-6)


def test_any_script_goes_through_the_cascade(bundle):
    with Server(bundle, port=0) as server, Cascade(bundle, server.address) as cascade, Client(server.address) as client:
        assert [client.classify(message(topic, 7777)).label for topic in TOPICS] == list(TOPICS)
        assert cascade.classify("银行 银行 счёт please my the").label == "bank"
        assert [cascade.classify(text).status for text in ("晚饭 晚饭 ужин please my the", "")] == ["filtered"] * 2
        assert client.classify("loan " * 10_000).label == "bank"


def test_a_str_is_the_text_even_if_a_file_has_that_name(bundle, tmp_path, monkeypatch):
    gate = Filter(bundle)
    before = gate.score("pizza")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pizza").write_text("loan account")
    assert gate.score("pizza") == before == Filter(bundle, "onnx").score("PIZZA")
    for bad in (tmp_path / "pizza", b"pizza", "\ud800", "x" * 100_001):
        with pytest.raises(SampleError):
            gate.score(bad)


def test_the_commands_take_texts(bundle, messages, cli, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.stdin", io.StringIO("soup for dinner\n\nhotel\n"))
    lines = cli("run", bundle, "my loan", "-", messages, "--json")[1].splitlines()
    assert [json.loads(line)["key"] for line in lines[:4]] == ["my loan", "soup for dinner", "hotel", "row 1"]
    assert json.loads(cli("eval", bundle, messages, "--json")[1])["leak"] < 0.02
    assert cli("certify", bundle, messages, "--recall", 0.9, "--out", tmp_path / "new")[0] == 0


def test_the_encoder_follows_the_language():
    assert is_english(["what is the balance of my account", "lol ok", "book a table for two at the café please"] * 5)
    assert not is_english(["cuál es el saldo de mi cuenta", "quiero reservar una mesa para dos"])
    assert not is_english(["我的余额是多少", "what is the balance of my account"])
